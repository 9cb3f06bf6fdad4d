//! Several devices: what moves between them, what is split and paged, and what is lost with one.

mod cards;

use std::time::Duration;

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_cpu::{Cpu, Options};
use warpbox_runtime::{Arg, Buffer, Code, Kernel, Policy, Runtime, Split};

use crate::support::rig::{Rig, config, fails, ptx, shape, words};
use crate::support::{device, json, on_gpu, warpbox};

const BLOCK: u32 = 64;

/// `to[i] = from[i] + 3 * from[i + reach] + 1`, for each `i` below `n`.
const STEP: &str = ".version 8.0\n.target sm_80\n.address_size 64
    .entry k(.param .u64 from, .param .u64 to, .param .u32 n, .param .u32 reach) {
    .reg .pred %p; .reg .b32 %i, %a, %b, %n; .reg .b64 %from, %far, %to;
    mov.u32 %i, %ctaid.x; mov.u32 %a, %tid.x; mad.lo.u32 %i, %i, 64, %a;
    ld.param.u32 %n, [n]; setp.ge.u32 %p, %i, %n; @%p ret;
    ld.param.u64 %from, [from]; ld.param.u64 %to, [to]; ld.param.u32 %n, [reach];
    mad.wide.u32 %from, %i, 4, %from; mad.wide.u32 %far, %n, 4, %from; mad.wide.u32 %to, %i, 4, %to;
    ld.global.u32 %a, [%from]; ld.global.u32 %b, [%far]; mad.lo.u32 %a, %b, 3, %a; add.u32 %a, %a, 1;
    st.global.u32 [%to], %a; }";

fn step(kernel: &Kernel, from: &Buffer, to: &Buffer, n: usize, reach: usize) -> warpbox_runtime::Result<()> {
    let args = [Arg::from(from), Arg::from(to), Arg::U32(n as u32), Arg::U32(reach as u32)];
    block_on(kernel.launch(shape((n as u32).div_ceil(BLOCK), BLOCK), &args))
}

fn stepped(from: &[u32], reach: usize) -> Vec<u32> {
    from.iter().zip(&from[reach..]).map(|(a, b)| b.wrapping_mul(3).wrapping_add(*a).wrapping_add(1)).collect()
}

/// `suffix` follows the name of the device under test.
fn open(suffix: &str, split: Split) -> (Runtime, Rig) {
    let mut config = config(&format!("{}{suffix}", device()));
    config.split = split;
    let runtime = Runtime::new(&config).unwrap();
    let rig = Rig::on(&runtime, Duration::from_secs(20));
    (runtime, rig)
}

/// With several devices, its pieces wait on the host for the first kernel. There are more than may be on their way at once.
#[test]
fn a_large_stored_file_loads_before_it_has_a_device() {
    const MEBIBYTES: u64 = 80;
    let (_runtime, rig) = open("/2", Split::Auto);
    let buffer = block_on(rig.tenant.zeroed(MEBIBYTES << 20)).unwrap();
    let read = |offset: u64, piece: &mut [u8]| {
        for (number, mebibyte) in (offset >> 20..).zip(piece.chunks_mut(1 << 20)) {
            mebibyte.fill(number as u8);
        }
        Ok(())
    };
    block_on(buffer.write_stored(read)).unwrap();
    for number in 0..MEBIBYTES {
        assert_eq!(block_on(buffer.read(number << 20, 1)).unwrap(), [number as u8]);
    }
}

fn random_program(rig: &Rig, kernel: &Kernel, random: &mut SmallRng) {
    const WORDS: usize = 3000;
    let buffers: Vec<Buffer> =
        (0..3).map(|_| block_on(rig.tenant.zeroed(4 * WORDS as u64)).unwrap()).collect();
    let mut model = vec![vec![0u32; WORDS]; 3];
    let view = |which: usize, start: usize, length: usize| {
        buffers[which].slice(4 * start as u64, 4 * length as u64).unwrap()
    };
    for _ in 0..40 {
        let length = random.random_range(1..WORDS - 100);
        let reach = random.random_range(0..100);
        let [(a, from), (b, to)] =
            [(); 2].map(|()| (random.random_range(0..3), random.random_range(0..=WORDS - length - reach)));
        let target = view(b, to, length);
        let after = match random.random_range(0..10) {
            0 => {
                let data: Vec<u32> = (0..length).map(|_| random.random()).collect();
                block_on(target.write(0, bytemuck::cast_slice(&data))).map(|()| data)
            }
            1 => {
                let value = random.random_range(0..3u32);
                block_on(target.fill(&value.to_le_bytes())).map(|()| vec![value; length])
            }
            2 | 3 => block_on(target.copy_from(&view(a, from, length)))
                .map(|()| model[a][from..][..length].to_vec()),
            _ if a != b => step(kernel, &view(a, from, length + reach), &target, length, reach)
                .map(|()| stepped(&model[a][from..][..length + reach], reach)),
            _ => {
                assert!(words(&target).unwrap() == model[b][to..][..length]);
                continue;
            }
        };
        model[b][to..][..length].copy_from_slice(&after.unwrap());
    }
    assert!(buffers.iter().map(|buffer| words(buffer).unwrap()).eq(model));
}

#[test]
fn random_programs_give_their_sequential_result_on_any_devices() {
    let mut evicted = 0;
    let mut moved = 0;
    let mut extra_parts = 0;
    for seed in 0..if on_gpu() { 4 } else { 48 } {
        println!("seed {seed}");
        let random = &mut SmallRng::seed_from_u64(seed);
        let count = 1 + seed % 4;
        let memory = [4, 9, 20, 1000][random.random_range(0..4)];
        let mut config = config(&format!("{}/{count},memory={memory}KiB", device()));
        // A device that was opened apart can be reached only through the host.
        if random.random_ratio(1, 3) {
            config.devices.push("cpu,memory=12KiB".parse().unwrap());
        }
        config.split = [Split::Always, Split::Auto, Split::Never][seed as usize % 3];
        config.policy = Policy::ALL[random.random_range(0..4)].1;
        config.fair = random.random();
        let runtime = Runtime::new(&config).unwrap();
        let rig = Rig::on(&runtime, Duration::from_secs(20));
        let kernel = rig.kernel(STEP).unwrap();
        for _ in 0..3 {
            random_program(&rig, &kernel, random);
        }
        block_on(rig.tenant.synchronize()).unwrap();
        // Evictions that nothing waited for may still be running.
        while rig.tenant.usage().memory > 0 {
            std::thread::yield_now();
        }
        assert!(runtime.is_empty());
        let stats = runtime.stats();
        evicted += stats.bytes_evicted;
        moved += stats.bytes_between_devices;
        extra_parts += stats.parts - stats.launches;
    }
    assert!(evicted > 0 && moved > 0 && extra_parts > 0);
}

#[test]
fn only_halos_move_between_the_steps_of_a_split_launch() {
    let (runtime, rig) = open("/4", Split::Always);
    let kernel = rig.kernel(STEP).unwrap();
    let n = 1 << 16;
    let mut model: Vec<u32> = (0..n as u32 + 8).collect();
    let buffers = [rig.buffer(&model), rig.buffer(&model)];
    let mut moved = Vec::new();
    for round in 0..6 {
        step(&kernel, &buffers[round % 2], &buffers[1 - round % 2], n, 8).unwrap();
        let next = stepped(&model, 8);
        model[..n].copy_from_slice(&next);
        block_on(rig.tenant.synchronize()).unwrap();
        moved.push(runtime.stats().bytes_between_devices);
    }
    assert!(words(&buffers[0]).unwrap() == model);
    assert_eq!(runtime.stats().parts, 6 * 4);
    assert_eq!(moved[5] - moved[4], 3 * 8 * 4);
}

#[test]
fn blocks_that_share_written_bytes_are_not_split_but_can_be_paged() {
    let sum = ptx(
        "",
        "mov.u32 %r1, %ctaid.x; mad.wide.u32 %mine, %r1, 256, %mine; ld.global.u32 %r2, [%mine];
        red.global.add.u32 [total], %r2;",
    );
    let sum = sum.replacen(".visible", ".global .u32 total; .visible", 1);
    let data: Vec<u32> = (0..64 * BLOCK).collect();
    for (suffix, is_paged) in [("/4", false), (",memory=4KiB", true)] {
        let (runtime, rig) = open(suffix, Split::Always);
        let module = block_on(rig.tenant.module_from_ptx("sum.ptx", &sum)).unwrap();
        rig.launch(&block_on(module.kernel("k")).unwrap(), shape(64, BLOCK), &data, 0).unwrap();
        assert_eq!(words(&module.variable("total").unwrap()).unwrap(), [data.iter().sum::<u32>()]);
        assert_eq!(runtime.stats().parts > 1, is_paged);
    }
}

#[test]
fn a_launch_that_cannot_be_divided_says_why_and_harms_nothing() {
    let (_runtime, rig) = open(",memory=8KiB", Split::Auto);
    let chase = "ld.global.u32 %r1, [%mine]; mad.wide.u32 %d1, %r1, 4, %out; st.global.u32 [%d1], 1;";
    let kernel = rig.kernel(&ptx("", chase)).unwrap();
    let data = rig.buffer(&[7; 4096]);
    for (blocks, reason) in [(1, "only one block"), (16, "any of its blocks may touch all")] {
        let launched = block_on(kernel.launch(shape(blocks, BLOCK), &[Arg::from(&data), Arg::U32(0)]));
        let error = fails(launched, Code::OutOfMemory, reason);
        assert_eq!([error.detail("size"), error.detail("capacity")], [Some("16384"), Some("8192")]);
    }
    assert_eq!(words(&data).unwrap(), [7; 4096]);
}

#[test]
fn a_launch_whose_pieces_all_fail_fails_once() {
    let (runtime, rig) = open("/4", Split::Always);
    let body = "mov.u32 %r1, %ctaid.x; mad.wide.u32 %mine, %r1, 256, %mine; st.global.u32 [%mine], 1; trap;";
    let kernel = rig.kernel(&ptx("", body)).unwrap();
    let out = rig.buffer(&[0; 256]);
    block_on(kernel.launch(shape(4, BLOCK), &[Arg::from(&out), Arg::U32(0)])).unwrap();
    let error = fails(block_on(rig.tenant.synchronize()), Code::KernelFault, "trapped");
    block_on(rig.tenant.synchronize()).unwrap();
    assert!(runtime.stats().parts > 1);
    for piece in 0..4 {
        assert_eq!(words(&out.slice(256 * piece, 256).unwrap()).unwrap_err(), error);
    }
}

#[test]
fn losing_a_device_fails_only_what_it_alone_held() {
    let options = Options { guard: false, ..Options::default() };
    let mut config = config("cpu");
    config.policy = Policy::RoundRobin;
    config.split = Split::Never;
    let open = |notify| {
        Ok(Cpu::open_siblings(2, options, &notify)?.into_iter().map(|cpu| Box::new(cpu) as _).collect())
    };
    let runtime = Runtime::with_devices(&config, open).unwrap();
    let rig = Rig::on(&runtime, Duration::from_secs(20));
    let kernel = rig.kernel(STEP).unwrap();
    let trap = rig.kernel(&ptx("", "trap;")).unwrap();
    let [shared, first, second, later] = [(); 4].map(|()| rig.buffer(&[1; 64]));
    step(&kernel, &shared, &first, 64, 0).unwrap();
    step(&kernel, &shared, &second, 64, 0).unwrap();
    block_on(rig.tenant.synchronize()).unwrap();

    block_on(trap.launch(shape(1, 1), &[Arg::Null, Arg::U32(0)])).unwrap();
    fails(block_on(rig.tenant.synchronize()), Code::DeviceLost, "trap");
    assert_eq!(runtime.loss().unwrap().1.as_deref(), Some(""));
    fails(words(&first), Code::DeviceLost, "trap");
    assert_eq!([words(&shared).unwrap(), words(&second).unwrap()], [[1; 64], [5; 64]]);
    step(&kernel, &second, &later, 64, 0).unwrap();
    assert_eq!(words(&later).unwrap(), [21; 64]);
    step(&kernel, &first, &later, 64, 0).unwrap();
    fails(words(&later), Code::DeviceLost, "trap");
    block_on(first.fill(&[0])).unwrap();
    assert_eq!(words(&first).unwrap(), [0; 64]);
}

#[test]
fn the_trace_shows_each_device_with_its_copies_and_parts() {
    let case = crate::support::data().join("corpus/saxpy/case.json");
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace.json");
    let flags = format!("kernel run --device {}/2 --split always --policy round-robin", device());
    warpbox(&flags).arg(&case).arg("--out").arg(folder.path()).arg("--trace").arg(&trace).run().succeeds();
    let events = json(trace)["traceEvents"].as_array().unwrap().clone();
    let of = |key: &'static str, value: &'static str| events.iter().filter(move |event| event[key] == value);
    assert!(of("name", "process_name").map(|event| &event["pid"]).eq([1, 2].iter()));
    assert!(of("name", "fetch from device").all(|event| event["args"]["bytes"].as_u64() > Some(0)));
    assert!(of("name", "fetch from device").count() > 0);
    let mut parts: Vec<_> =
        of("cat", "kernel").map(|event| (event["pid"].as_u64(), &event["args"])).collect();
    parts.sort_by_key(|(device, _)| *device);
    assert_eq!(parts.len(), 2);
    assert_eq!(parts[0].1["blocks"][0], parts[1].1["first_block"][0]);
}

#[test]
fn devices_that_make_no_sense_are_refused() {
    for (flags, status, words) in [
        ("--device cpu/0", 2, "a count from 1 to 64"),
        ("--device auto/2", 2, "expected `auto`"),
        ("--device cpu,memory=100", 1, "at least 2048 bytes"),
        ("--split maybe", 2, "`always`"),
        ("--policy best", 2, "round-robin"),
    ] {
        let case = crate::support::data().join("corpus/saxpy/case.json");
        let out = tempfile::tempdir().unwrap();
        let ran = warpbox("kernel run").arg(case).arg("--out").arg(out.path()).args(flags).run();
        assert!(ran.status == Some(status) && ran.err.contains(words), "{ran:?}");
    }
}
