//! The CPU device with the guard switched off: it must report all that would break a GPU. Otherwise
//! the other tests would prove nothing.

use std::time::Duration;

use warpbox_cpu::{Cpu, Options};
use warpbox_runtime::{Code, Runtime};

use crate::support::rig::{Rig, config, fails};

fn unguarded() -> Rig {
    let options = Options { guard: false, ..Options::default() };
    let mut config = config("cpu");
    config.cancel_grace = Duration::from_millis(100);
    let runtime =
        Runtime::with_devices(&config, |notify| Ok(vec![Box::new(Cpu::open(options, notify)?)])).unwrap();
    Rig::on(&runtime, Duration::from_millis(500))
}

#[test]
fn what_would_break_a_gpu_loses_the_device() {
    for (body, words) in [
        ("st.global.u32 [%mine+4], 1;", "thread 63 made a stray write of 4 bytes at global"),
        ("ld.u8 %r1, [%out+-1];", "stray read of 1 bytes at generic"),
        ("ld.global.u64 %d1, [%mine];", "thread 1 made a misaligned read"),
        ("atom.shared.add.u32 %r1, [tile+16], 1;", "stray write of 4 bytes at shared"),
        (".local .b32 own[4]; st.local.u32 [own+16], 1;", "stray write of 4 bytes at local"),
        ("shfl.sync.idx.b32 %r1, %t, 0, 31, 1;", "leaves it out"),
        ("@%p0 bar.sync 0; @!%p0 bar.warp.sync -1;", "deadlocked"),
        ("@%p0 bar.sync 0; @!%p0 bar.red.popc.u32 %r1, 0, %p0;", "deadlocked"),
        ("list: .branchtargets a; brx.idx %t, list; a:", "entry 1 of a table of 1"),
        ("trap;", "trap"),
        ("top: bra top;", "did not stop"),
    ] {
        let rig = unguarded();
        fails(
            rig.run(".shared .b32 tile[4];", &format!("setp.lt.u32 %p0, %t, 2; {body}"), 64, 0),
            Code::DeviceLost,
            words,
        );
        fails(rig.run("", "", 1, 0), Code::DeviceLost, words);
    }
}

#[test]
fn what_was_never_written_is_poison() {
    let rig = unguarded();
    for read in [
        "",
        "ld.shared.u32 %r1, [tile];",
        ".local .b32 own; ld.local.u32 %r1, [own];",
        "shfl.sync.idx.b32 %r1, %t, 9, 31, -1;",
    ] {
        assert_eq!(
            rig.run(".shared .b32 tile[4];", &format!("{read} st.global.u32 [%mine], %r1;"), 2, 0).unwrap(),
            [0xcdcd_cdcd; 2]
        );
    }
}
