use std::time::{Duration, Instant};

use warpbox_device::{Code, Device, Work};

use crate::Machine;
use crate::rig::{BYTES, Rig, WORDS};

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn are_equal_or_refused() {
    let machine = Machine::take();
    for count in [0, 9, u32::MAX] {
        assert_eq!(machine.partitions(count, None).err().unwrap().code(), Code::InvalidArgument);
    }
    for count in [1, 2, 3, 4, 8] {
        let rigs = machine.partitions(count, None).unwrap();
        let first = rigs[0].device.info();
        println!("  {count} of {} SMs and {} MiB", first.multiprocessors, first.memory_bytes >> 20);
        assert!(rigs.len() == count as usize && first.multiprocessors * count <= machine.gpu.multiprocessors);
        for (index, info) in rigs.iter().map(|rig| rig.device.info()).enumerate() {
            assert_eq!(info.id, format!("cuda:0/{count}#{index}"));
            assert_eq!(
                (info.multiprocessors, info.memory_bytes),
                (first.multiprocessors, first.memory_bytes)
            );
        }
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn run_side_by_side() {
    let machine = Machine::take();
    let mut rigs = machine.partitions(4, None).unwrap();
    let spin = |rig: &mut Rig| {
        let buffer = rig.buffer();
        rig.kernel("spin").launch(8 * rig.device.info().multiprocessors, 1024, buffer, [50_000, 1])
    };
    let launches: Vec<_> = rigs.iter_mut().map(spin).collect();
    let [_, one, four] = [4, 1, 4].map(|count| {
        let start = Instant::now();
        for (rig, launch) in rigs.iter_mut().zip(&launches).take(count) {
            rig.launch(launch);
        }
        for rig in rigs.iter_mut().take(count) {
            rig.finish();
        }
        start.elapsed()
    });
    let speedup = 4.0 * one.div_duration_f64(four);
    println!("  one kernel {one:?}, four {four:?}: {speedup:.2}x");
    assert!(speedup > 3.5);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn share_memory_and_staging() {
    let machine = Machine::take();
    let mut rigs = machine.partitions(2, Some(1 << 20)).unwrap();
    let [first, second] = &mut rigs[..] else { panic!("two were asked for") };
    assert!(first.device.reach(&second.device) && second.device.reach(&first.device));
    let from = first.buffer();
    let to = second.buffer();
    let mut staging = second.device.stage(BYTES as usize).unwrap();
    (*staging).as_mut().fill(7);
    first.then(Work::Upload { to: from, from: staging.into() });
    first.finish();
    second.then(Work::Copy { to, from, size: BYTES });
    assert_eq!(second.read(to), [0x0707_0707; WORDS]);
    for rig in rigs {
        assert!(rig.device.alloc((1 << 20) - 512).unwrap().is_some());
        assert_eq!(rig.device.alloc(512).unwrap(), None);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn load_code_while_another_is_busy() {
    let machine = Machine::take();
    let mut rigs = machine.partitions(2, None).unwrap();
    let [busy, loading] = &mut rigs[..] else { panic!("two were asked for") };
    let buffer = busy.buffer();
    let spin = busy.kernel("spin");
    let step = busy.kernel("step");
    let launch = spin.launch(1, 32, buffer, [500_000_000, 1]);
    let start = Instant::now();
    let id = busy.launch(&launch);
    std::thread::scope(|scope| {
        scope.spawn(|| loading.kernel("step"));
        std::thread::sleep(Duration::from_millis(400));
        busy.device.cancel(id);
        busy.finish();
    });
    assert!(start.elapsed() < Duration::from_millis(900), "{:?}", start.elapsed());
    busy.launch(&step.step(buffer, 0, 5));
    assert_eq!(busy.read(buffer), [5; WORDS]);
}
