use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::smallvec;
use warpbox_device::{Code, Device, Launch, Segment, SegmentRun, StandIn, Step, Work};

use crate::Machine;
use crate::rig::{BYTES, Kernel, Rig, WORDS};

/// What `step` makes of zero with these addends. It depends on their order.
fn stepped(addends: impl IntoIterator<Item = u32>) -> [u32; WORDS] {
    [addends.into_iter().fold(0u32, |value, addend| value.wrapping_mul(3).wrapping_add(addend)); WORDS]
}

fn stand_in() -> u64 {
    StandIn { storage: 0, offset: 0 }.address()
}

fn as_step(launch: Arc<Launch>) -> Step {
    Step::Launch(Box::new(Launch::clone(&launch)), launch.shape.whole())
}

fn segment(outline: u64, steps: impl IntoIterator<Item = Step>) -> Arc<Segment> {
    Arc::new(Segment { outline, steps: steps.into_iter().collect(), is_brief: true })
}

fn chain(kernel: &Kernel, addends: impl IntoIterator<Item = u32>) -> Arc<Segment> {
    segment(1, addends.into_iter().map(|addend| as_step(kernel.step(stand_in(), 0, addend))))
}

fn run(rig: &mut Rig, segment: &Arc<Segment>, buffer: u64) -> u64 {
    rig.then(Work::Segment(SegmentRun { segment: segment.clone(), origins: smallvec![buffer] }))
}

/// Runs a segment, and waits for it.
fn round(rig: &mut Rig, segment: &Arc<Segment>, buffer: u64) -> Duration {
    let start = Instant::now();
    run(rig, segment, buffer);
    assert!(rig.finish().iter().all(|finished| finished.failed_steps.is_empty()));
    start.elapsed()
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn give_the_sequential_result_with_any_buffer_and_arguments() {
    let machine = Machine::take();
    for mut rig in machine.partitions(2, None).unwrap().into_iter().chain([machine.whole()]) {
        let step = rig.kernel("step");
        let buffers = [rig.buffer(), rig.buffer(), rig.buffer()];
        let steady = chain(&step, 0..100);
        let mut orders = [Vec::new(), Vec::new(), Vec::new()];
        for turn in 0..300 {
            // They all have one outline, though some are shorter and some have new arguments.
            let addends = match turn % 7 {
                5 => turn..turn + 100,
                6 => 0..turn % 100 + 1,
                _ => 0..100,
            };
            let segment = if turn % 7 < 5 { steady.clone() } else { chain(&step, addends.clone()) };
            run(&mut rig, &segment, buffers[turn as usize % 3]);
            orders[turn as usize % 3].extend(addends);
            if turn < 250 {
                rig.finish();
            }
        }
        for (buffer, order) in buffers.into_iter().zip(orders) {
            assert_eq!(rig.read(buffer), stepped(order));
        }
        assert!(rig.device.graph_launches() > 15_000, "{}", rig.device.graph_launches());
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn keep_a_fill_in_its_place() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let step = rig.kernel("step");
    let buffer = rig.buffer();
    let fill = Step::Fill { to: stand_in(), size: BYTES, pattern: 0, width: 4 };
    let launch = |addend| as_step(step.step(stand_in(), 0, addend));
    let segment = segment(1, (0..10).map(launch).chain([fill]).chain((10..20).map(launch)));
    for _ in 0..20 {
        round(&mut rig, &segment, buffer);
        assert_eq!(rig.read(buffer), stepped(10..20));
    }
    assert!(rig.device.graph_launches() > 0);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn report_each_fault_every_time() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let step = rig.kernel("step");
    let buffer = rig.buffer();
    let mut first_message = None;
    for turn in 0..80 {
        // Only the last thread of a faulty launch is out of bounds. The faults move, and sometimes there is none.
        let faulty = if turn % 4 == 3 { Vec::new() } else { vec![10, 11, 12 + turn] };
        let launch = |place: u32| as_step(step.step(stand_in(), faulty.contains(&place).into(), place));
        let id = run(&mut rig, &segment(1, (0..100).map(launch)), buffer);
        let failures = rig.wait_for(id).pop().unwrap().failed_steps;
        assert_eq!(failures.iter().map(|failure| failure.step as u32).collect::<Vec<_>>(), faulty);
        for error in failures.into_iter().map(|failure| failure.error) {
            assert_eq!((error.code(), error.detail("offset")), (Code::KernelFault, Some("128")));
            assert_eq!(first_message.get_or_insert(error.message().to_owned()), error.message());
        }
    }
    assert!(rig.device.graph_launches() > 5000, "{}", rig.device.graph_launches());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn run_whole_after_one_that_was_cancelled() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let step = rig.kernel("step");
    let spin = rig.kernel("spin");
    let segment = chain(&step, 0..100);
    let spoiled = rig.buffer();
    for _ in 0..20 {
        round(&mut rig, &segment, spoiled);
    }
    let blocker = rig.launch(&spin.launch(1, 32, spoiled, [500_000_000, 1]));
    let cancelled = run(&mut rig, &segment, spoiled);
    std::thread::sleep(Duration::from_millis(20));
    rig.device.cancel(cancelled);
    rig.device.cancel(blocker);
    rig.wait_for(cancelled);

    let buffer = rig.buffer();
    let before = rig.device.graph_launches();
    for _ in 0..5 {
        round(&mut rig, &segment, buffer);
    }
    assert_eq!(rig.read(buffer), stepped((0..500).map(|place| place % 100)));
    assert!(rig.device.graph_launches() > before);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn outlive_unloaded_kernels() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let buffer = rig.buffer();
    for _ in 0..10 {
        let segment = chain(&rig.kernel("step"), 0..100);
        let before = rig.device.graph_launches();
        for _ in 0..20 {
            round(&mut rig, &segment, buffer);
        }
        assert!(rig.device.graph_launches() > before);
    }
    assert_eq!(rig.read(buffer), stepped((0..20_000).map(|place| place % 100)));
}

/// Graphs made earlier run beside a long kernel, and no new one makes the worker wait for it.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn do_not_wait_for_other_kernels() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let step = rig.kernel("step");
    let spin = rig.kernel("spin");
    let buffer = rig.buffer();
    let other = rig.buffer();
    let launch = |threads: u32, addend| as_step(step.launch(1, threads, stand_in(), [0, addend]));
    let of_width = |threads: u32| segment(threads.into(), (0..100).map(|addend| launch(threads, addend)));
    let segments: Vec<_> = (1..=32).map(of_width).collect();
    for _ in 0..20 {
        round(&mut rig, &segments[0], buffer);
    }
    let before = rig.device.graph_launches();
    let blocker = rig.launch(&spin.launch(1, 32, other, [1_000_000_000, 1]));
    rig.submit(Work::Nothing, false, false);
    rig.finish();
    let rounds = segments.iter().flat_map(|segment| [segment; 8]);
    let slowest = rounds.map(|segment| round(&mut rig, segment, buffer)).max().unwrap();
    assert!(slowest < Duration::from_millis(100), "a round waited {slowest:?}, for the long kernel");
    assert!(rig.device.graph_launches() > before);
    rig.device.cancel(blocker);
    rig.wait_for(blocker);
}
