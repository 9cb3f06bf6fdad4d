use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpbox_device::{Code, Device, Launch};

use crate::Machine;
use crate::rig::{Kernel, Rig, WORDS, whole};

/// What `step` makes of zero with these addends. It depends on their order.
fn stepped(addends: impl IntoIterator<Item = u32>) -> [u32; WORDS] {
    [addends.into_iter().fold(0u32, |value, addend| value.wrapping_mul(3).wrapping_add(addend)); WORDS]
}

fn steps(kernel: &Kernel, buffer: u64, addends: impl IntoIterator<Item = u32>) -> Vec<Arc<Launch>> {
    addends.into_iter().map(|addend| kernel.step(buffer, 0, addend)).collect()
}

/// Queues the launches, and waits for them.
fn round(rig: &mut Rig, launches: &[Arc<Launch>]) -> Duration {
    let start = Instant::now();
    for launch in launches {
        rig.launch(launch);
    }
    assert_eq!(rig.finish().len(), launches.len());
    start.elapsed()
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn gives_the_sequential_result() {
    let machine = Machine::take();
    for mut rig in machine.partitions(2, None).unwrap().into_iter().chain([machine.whole()]) {
        let step = rig.kernel("step");
        let buffer = rig.buffer();
        let launches = steps(&step, buffer, 0..100);
        let mut order = Vec::new();
        for turn in 0..300 {
            // Some rounds stop short, and some leave a launch out.
            let length = if turn % 7 == 6 { turn % 100 + 1 } else { 100 };
            let skipped = turn % 400 + 1;
            for addend in (0..length).filter(|addend| turn % 5 != 4 || *addend != skipped) {
                rig.launch(&launches[addend as usize]);
                order.push(addend);
            }
            if turn < 150 {
                rig.finish();
            }
        }
        // Arguments that never recur.
        for launch in &steps(&step, buffer, 100..30_000) {
            rig.launch(launch);
        }
        order.extend(100..30_000);
        assert_eq!(rig.read(buffer), stepped(order.iter().copied()));
        println!("  {} of {} were replayed", rig.device.replayed_launches(), order.len());
        assert!(rig.device.replayed_launches() > order.len() as u64 * 2 / 3);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn reports_each_fault_every_time() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let step = rig.kernel("step");
    let buffer = rig.buffer();
    // Only the last thread of a faulty launch is out of bounds. Some always fault, and one moves.
    let is_faulty = |n: u32, turn: u32| [10, 11, 40, 70, turn / 10 * 13].contains(&n);
    let mut first_message = None;
    for (turn, repeats) in (0..).zip([1; 40].into_iter().chain([10; 5])) {
        let launches: Vec<_> = (0..100).map(|n| step.step(buffer, is_faulty(n, turn).into(), n)).collect();
        let ids: Vec<u64> = (0..repeats * 100).map(|n| rig.launch(&launches[n % 100])).collect();
        for finished in rig.wait_for(ids[ids.len() - 1]) {
            let place = (finished.id - ids[0]) as u32 % 100;
            assert_eq!(finished.result.is_err(), is_faulty(place, turn), "launch {place}");
            let Err(error) = finished.result else { continue };
            assert_eq!((error.code(), error.detail("offset")), (Code::KernelFault, Some("128")));
            assert_eq!(first_message.get_or_insert(error.message().to_owned()), error.message());
        }
    }
    assert!(rig.device.replayed_launches() > 5000, "{}", rig.device.replayed_launches());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn leaves_out_timed_and_cancelled_launches() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let step = rig.kernel("step");
    let spin = rig.kernel("spin");
    let buffer = rig.buffer();
    let other = rig.buffer();
    let launches = steps(&step, buffer, 0..100);
    for _ in 0..20 {
        round(&mut rig, &launches);
    }
    assert!(rig.device.replayed_launches() > 0);

    let ids: Vec<u64> = (0..100).map(|n| rig.submit(whole(&launches[n]), true, n == 50)).collect();
    assert!(rig.finish().iter().all(|finished| finished.timing.is_some() == (finished.id == ids[50])));

    // Behind a kernel that runs until it is cancelled, the stream fills, and the last launches stay on the host.
    let blocker = rig.launch(&spin.launch(1, 32, other, [500_000_000, 1]));
    let ids: Vec<u64> = (0..400).map(|n| rig.launch(&launches[n % 100])).collect();
    for id in [ids[350], blocker] {
        rig.device.cancel(id);
    }
    let order = (0..2500).filter(|n| *n != 2450).map(|n| n % 100);
    assert_eq!(rig.read(buffer), stepped(order));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn outlives_unloaded_kernels() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let buffer = rig.buffer();
    for _ in 0..10 {
        let launches = steps(&rig.kernel("step"), buffer, 0..100);
        let before = rig.device.replayed_launches();
        for _ in 0..20 {
            round(&mut rig, &launches);
        }
        assert!(rig.device.replayed_launches() > before);
    }
    assert_eq!(rig.read(buffer), stepped((0..20_000).map(|n| n % 100)));
}

/// Graphs made earlier are replayed beside a long kernel, and no new one makes the worker wait for it.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn does_not_wait_for_other_kernels() {
    let machine = Machine::take();
    let mut rig = machine.whole();
    let step = rig.kernel("step");
    let spin = rig.kernel("spin");
    let buffer = rig.buffer();
    let other = rig.buffer();
    let group =
        |n: u32| (0..100).map(|addend| step.launch(1, 1 + n / 3, buffer, [0, 100 * n + addend])).collect();
    let groups: Vec<Vec<_>> = (0..90).map(group).collect();
    for _ in 0..20 {
        round(&mut rig, &groups[0]);
    }
    let before = rig.device.replayed_launches();
    let blocker = rig.launch(&spin.launch(1, 32, other, [1_000_000_000, 1]));
    rig.submit(whole(&groups[0][0]), false, false);
    rig.finish();
    let rounds = groups.iter().flat_map(|group| [group; 8]);
    let slowest = rounds.map(|group| round(&mut rig, group)).max().unwrap();
    println!("  the slowest round took {slowest:?}, and {} were replayed", rig.device.replayed_launches());
    assert!(slowest < Duration::from_millis(100) && rig.device.replayed_launches() > before);
    rig.device.cancel(blocker);
    rig.wait_for(blocker);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn is_faster() {
    let machine = Machine::take();
    let median = |mut times: Vec<Duration>| {
        times.sort();
        times[times.len() / 2]
    };
    let mut rig = machine.whole();
    let step = rig.kernel("step");
    let buffer = rig.buffer();
    let threads = |n: u32| BuildHasherDefault::<DefaultHasher>::new().hash_one(n) as u32 % WORDS as u32 + 1;
    let erratic: Vec<_> = (0..20_000).map(|n| step.launch(1, threads(n), buffer, [0, n])).collect();
    let direct = median(erratic.chunks(100).map(|launches| round(&mut rig, launches)).collect());
    assert_eq!(rig.device.replayed_launches(), 0);
    let changing = steps(&step, buffer, 1000..21_000);
    let updated = median(changing.chunks(100).map(|launches| round(&mut rig, launches)).collect());
    println!("  100 launches that never recur: {direct:?}; with new arguments each time: {updated:?}");
    assert!(updated < direct);
    for period in [100, 1] {
        let launches = steps(&step, buffer, (0..10_000).map(|n| n % period));
        let waiting = median((0..200).map(|_| round(&mut rig, &launches[..100])).collect());
        let queueing = median((0..9).map(|_| round(&mut rig, &launches) / 100).collect());
        println!("  100 with a period of {period}: {waiting:?} with a wait, {queueing:?} without");
        assert!(waiting < direct && queueing < direct);
    }
    let single = median((0..2000).map(|_| round(&mut rig, &changing[..1])).collect());
    println!("  one launch and a wait: {single:?}");
}
