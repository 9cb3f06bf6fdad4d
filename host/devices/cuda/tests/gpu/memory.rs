use std::time::{Duration, Instant};

use warpbox_device::{Device, Work};

use crate::Machine;
use crate::rig::{BYTES, WORDS};

/// Uses a partition, to fill only an eighth of the GPU.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn can_be_filled_again_in_other_sizes_while_a_kernel_runs() {
    let machine = Machine::take();
    let mut rigs = machine.partitions(8, None).unwrap();
    let [busy, rig, ..] = &mut rigs[..] else { panic!("eight were asked for") };
    let buffer = busy.buffer();
    let id = busy.launch(&busy.kernel("spin").launch(1, 32, buffer, [1_000_000_000, 1]));
    let limit = rig.device.info().memory_bytes;
    let start = Instant::now();
    let size = limit / 100 / 512 * 512;
    let pieces: Vec<u64> = (0..100).map(|_| rig.device.alloc(size).unwrap().unwrap()).collect();
    let filled = start.elapsed();
    for piece in pieces.iter().step_by(2) {
        rig.device.free(*piece, size);
    }
    let large = rig.device.alloc(50 * size).unwrap().unwrap();
    println!("  {} MiB took {filled:?}, and half of it again {:?}", limit >> 20, start.elapsed() - filled);
    assert_eq!(rig.device.alloc(size).unwrap(), None);
    rig.then(Work::Fill { to: large, size: 50 * size, pattern: 9, width: 4 });
    assert_eq!(rig.read(large + 50 * size - BYTES), [9; WORDS]);

    let cancelled = Instant::now();
    busy.device.cancel(id);
    assert_eq!(busy.read(buffer), [0; WORDS], "the kernel ended first");
    assert!(cancelled.elapsed() < Duration::from_millis(100));
    for piece in pieces.iter().skip(1).step_by(2) {
        rig.device.free(*piece, size);
    }
    rig.device.free(large, 50 * size);
}
