//! Plans and recognised sequences: they do what their calls would do one by one, and refuse what those would.

use std::time::Duration;

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_runtime::{
    Arg, Buffer, Code, Kernel, Limits, MAX_PLAN_INPUTS, MAX_PLAN_STEPS, Number, Plan, Policy, Runtime,
    TypedArg,
};

use crate::support::rig::{Rig, config, each_variant, fails, ptx, runtime, shape, words};
use crate::support::script::{Coverage, MIX, compare_ways, number, whole};
use crate::support::{device, on_gpu};

/// `out[t + n] += 1`.
const BUMP: &str = "mad.wide.u32 %mine, %n, 4, %mine; ld.global.u32 %r0, [%mine]; add.u32 %r0, %r0, 1;
    st.global.u32 [%mine], %r0;";

/// A plan of `(out, n)` that bumps eight words ten times.
fn bumps(rig: &Rig, bump: &Kernel) -> Plan {
    let mut recording = rig.tenant.record();
    let out = recording.buffer_input(64, None).unwrap();
    let n = recording.number_input().unwrap();
    for _ in 0..10 {
        recording.launch(bump, shape(1, 8), &[Arg::from(&out), Arg::Descriptor(&n)]).unwrap();
    }
    recording.finish()
}

#[test]
fn random_scripts_give_the_same_results_and_errors_however_they_run() {
    let mut coverage = Coverage::default();
    let mut evicted = 0;
    let mut moved = 0;
    for seed in 0..if on_gpu() { 4 } else { 36 } {
        let random = &mut SmallRng::seed_from_u64(seed);
        let count = 1 + seed % 3;
        let memory = [1000, 4, 1000, 6][seed as usize % 4];
        let mut config = config(&format!("{}/{count},memory={memory}KiB", device()));
        config.policy = Policy::ALL[random.random_range(0..4)].1;
        config.fair = random.random();
        let runtime = Runtime::new(&config).unwrap();
        let rig = Rig::on(&runtime, Duration::from_secs(20));
        let mix = rig.kernel(MIX).unwrap();
        for script in 0..3 {
            compare_ways(&runtime, &rig.tenant, &mix, 3 * seed + script, &mut coverage);
        }
        evicted += runtime.stats().bytes_evicted;
        moved += runtime.stats().bytes_between_devices;
    }
    coverage.check();
    assert!(evicted > 0 && moved > 0);
}

#[test]
fn a_run_with_a_shorter_buffer_or_another_number_is_proved_again() {
    each_variant(|| {
        let rig = Rig::new();
        let plan = bumps(&rig, &rig.kernel(&ptx("", BUMP)).unwrap());
        // Each view lies in the middle of its storage, where a stray write would show.
        let run = |length: u64, n: u32| {
            let storage = rig.buffer(&[0; 48]);
            let view = storage.slice(64, 4 * length).unwrap();
            block_on(plan.run(&[whole(&view), number(n.into())])).unwrap();
            for start in [0, 64 + 4 * length] {
                assert_eq!(words(&storage.slice(start, 64).unwrap()).unwrap(), [0; 16]);
            }
            words(&view)
        };
        for _ in 0..8 {
            assert_eq!(run(16, 8).unwrap(), [[0; 8], [10; 8]].concat());
        }
        for (length, n) in [(15, 8), (16, 9), (7, 0), (16, u32::MAX)] {
            let error = fails(run(length, n), Code::KernelFault, "of a plan");
            assert_eq!(error.detail("argument"), Some("0"));
            assert_eq!(run(8, 0).unwrap(), [10; 8]);
        }
        while block_on(rig.tenant.synchronize()).is_err() {}
    });
}

#[test]
fn a_run_that_is_refused_queues_nothing() {
    let rig = Rig::new();
    let mut recording = rig.tenant.record();
    let out = recording.buffer_input(64, None).unwrap();
    let n = recording.number_input().unwrap();
    recording.fill(&out, &[7]).unwrap();
    let second_half = out.slice(32, 32).unwrap();
    let args = [Arg::from(&second_half), Arg::Descriptor(&n)];
    recording.launch(&rig.kernel(&ptx("", BUMP)).unwrap(), shape(1, 8), &args).unwrap();
    let plan = recording.finish();

    let buffer = rig.buffer(&[1; 16]);
    let short = buffer.slice(0, 60).unwrap();
    let frozen = buffer.read_only();
    let foreign = Rig::new().buffer(&[1; 16]);
    let half = TypedArg::Number(Number::Real(0.5));
    let cases = [
        (vec![whole(&buffer)], Code::InvalidArgument, None),
        (vec![number(0), number(0)], Code::InvalidArgument, None),
        (vec![whole(&buffer), whole(&buffer)], Code::InvalidArgument, None),
        (vec![whole(&foreign), number(0)], Code::AccessDenied, None),
        (vec![whole(&out), number(0)], Code::InvalidArgument, None),
        (vec![whole(&frozen), number(0)], Code::AccessDenied, Some("0")),
        (vec![whole(&short), number(0)], Code::InvalidArgument, Some("1")),
        (vec![whole(&buffer), number(1 << 40)], Code::InvalidArgument, Some("1")),
        (vec![whole(&buffer), half], Code::InvalidArgument, Some("1")),
    ];
    for (index, (args, code, step)) in cases.into_iter().enumerate() {
        let error = block_on(plan.run(&args)).unwrap_err();
        assert_eq!((error.code(), error.detail("step")), (code, step), "case {index}: {error}");
        assert_eq!(words(&buffer).unwrap(), [1; 16], "case {index}");
    }
}

#[test]
fn what_stands_for_an_input_is_of_use_only_in_its_own_plan() {
    let rig = Rig::new();
    let bump = rig.kernel(&ptx("", BUMP)).unwrap();
    let real = rig.buffer(&[0; 8]);
    let mut first = rig.tenant.record();
    let input = first.buffer_input(32, None).unwrap();
    let n = first.number_input().unwrap();
    let mut second = rig.tenant.record();
    for args in [[Arg::from(&input), Arg::U32(0)], [Arg::from(&real), Arg::Descriptor(&n)]] {
        fails(second.launch(&bump, shape(1, 8), &args), Code::InvalidArgument, "another plan");
        fails(block_on(bump.launch(shape(1, 8), &args)), Code::InvalidArgument, "plan");
    }
    fails(words(&input), Code::InvalidArgument, "plan");
}

#[test]
fn a_step_that_never_ends_meets_its_time_limit_and_spoils_only_what_follows_from_it() {
    let rig = Rig::on(runtime(), Duration::from_millis(300));
    // On a GPU it ends by itself after some seconds.
    let count =
        "loop: ld.volatile.global.u32 %r0, [%out]; sub.u32 %n, %n, 1; setp.ne.u32 %p0, %n, 0; @%p0 bra loop;
        st.global.u32 [%out], %r0;";
    let slow = rig.kernel(&ptx("", count)).unwrap();
    let bump = rig.kernel(&ptx("", BUMP)).unwrap();
    let spoiled = rig.buffer(&[0; 8]);
    let sound = rig.buffer(&[0; 8]);
    let mut recording = rig.tenant.record();
    let rounds = if on_gpu() { 20_000_000 } else { u32::MAX };
    recording.launch(&slow, shape(1, 1), &[Arg::from(&spoiled), Arg::U32(rounds)]).unwrap();
    for buffer in [&spoiled, &sound, &spoiled, &sound] {
        recording.launch(&bump, shape(1, 8), &[Arg::from(buffer), Arg::U32(0)]).unwrap();
    }
    block_on(recording.finish().run(&[])).unwrap();
    assert_eq!(fails(words(&spoiled), Code::TimedOut, "of a plan").detail("step"), Some("0"));
    assert_eq!(words(&sound).unwrap(), [2; 8]);
}

#[test]
fn a_kept_plan_has_a_snapshot_of_what_it_captured_and_cannot_write_to_that() {
    let rig = Rig::new();
    let weights = rig.buffer(&[5; 8]);
    let copying = |to_input: bool| {
        let mut recording = rig.tenant.record();
        let input = recording.buffer_input(32, None).unwrap();
        let copied =
            if to_input { recording.copy(&input, &weights) } else { recording.copy(&weights, &input) };
        copied.unwrap();
        recording.finish()
    };
    let refusal = block_on(copying(false).snapshot()).map(drop);
    fails(refusal, Code::InvalidArgument, "a plan that is kept cannot write");

    let live = copying(true);
    let kept = block_on(live.snapshot()).unwrap();
    block_on(weights.fill(&6u32.to_le_bytes())).unwrap();
    let result_of = |plan: &Plan| {
        let out = rig.buffer(&[0; 8]);
        block_on(plan.run(&[whole(&out)])).unwrap();
        words(&out).unwrap()
    };
    assert_eq!([result_of(&kept), result_of(&live)], [[5; 8], [6; 8]]);
    fails(Rig::new().tenant.adopt_plan(&kept).map(drop), Code::AccessDenied, "another tenant");
}

#[test]
fn a_plan_past_a_limit_is_refused() {
    let rig = Rig::new();
    let out = rig.buffer(&[0; 8]);
    let mut recording = rig.tenant.record();
    for _ in 0..MAX_PLAN_INPUTS {
        recording.number_input().unwrap();
    }
    fails(recording.buffer_input(4, None).map(drop), Code::InvalidArgument, "at most 1024 inputs");
    for _ in 0..MAX_PLAN_STEPS {
        recording.fill(&out, &[1]).unwrap();
    }
    fails(recording.fill(&out, &[1]), Code::InvalidArgument, "at most 65536 steps");
}

#[test]
fn a_plan_counts_towards_code_memory_until_it_is_dropped() {
    let mut limits = Limits::default();
    limits.code_memory = 1 << 20;
    let tenant = runtime().tenant(limits);
    let out = block_on(tenant.zeroed(600 << 10)).unwrap();
    let record = || {
        let mut recording = tenant.record();
        recording.write(&out, 0, &vec![1; 600 << 10]).map(|()| recording.finish())
    };
    let first = record().unwrap();
    fails(record().map(drop), Code::QuotaExceeded, "code-memory");
    drop(first);
    record().unwrap();
}

#[test]
fn launches_that_are_held_for_a_sequence_run_before_another_invocation_can_tell() {
    let runtime = Runtime::new(&config(&device())).unwrap();
    let rig = Rig::on(&runtime, Duration::from_secs(20));
    let bump = rig.kernel(&ptx("", BUMP)).unwrap();
    let ten_bumps = |out: &Buffer| {
        for _ in 0..10 {
            block_on(bump.launch(shape(1, 8), &[Arg::from(out), Arg::U32(0)])).unwrap();
        }
    };
    for _ in 0..4 {
        let out = rig.buffer(&[0; 8]);
        ten_bumps(&out);
        let other = rig.tenant.invocation();
        assert_eq!(words(&other.adopt(&out).unwrap()).unwrap(), [10; 8]);
        block_on(rig.tenant.synchronize()).unwrap();
    }
    assert!(runtime.stats().batched_launches >= 20);
}
