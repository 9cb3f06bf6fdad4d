//! GPUs of different kinds: compute modes, watchdogs and peers.

use warpbox_device::{Code, Device};

use super::rig::{Class, Rig, with_fake};
use crate::driver::fake::{CUcomputemode, CUresult, Failure, Spec};

#[test]
fn a_compute_mode_that_keeps_us_out_is_named() {
    use CUcomputemode as Mode;
    for (compute_mode, is_in_use, refusal) in [
        (Mode::CU_COMPUTEMODE_DEFAULT, true, None),
        (Mode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS, false, None),
        (Mode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS, true, Some("EXCLUSIVE_PROCESS")),
        (Mode::CU_COMPUTEMODE_PROHIBITED, false, Some("PROHIBITED")),
    ] {
        with_fake(Spec { compute_mode, is_in_use, ..Spec::default() }, |fake| {
            let opened = Rig::open(fake, 0).map(drop);
            let Some(mode) = refusal else { return opened };
            let error = opened.unwrap_err();
            assert_eq!(error.code(), Code::AccessDenied);
            assert!(error.message().contains(mode), "{}", error.message());
            Ok(())
        });
    }
}

#[test]
fn a_kernel_is_stopped_before_a_watchdog_would_and_the_device_goes_on() {
    with_fake(Spec { has_watchdog: true, ..Spec::default() }, |fake| {
        let mut rig = Rig::open(fake, 0)?;
        assert!(rig.device.has_watchdog());
        rig.prepare(1)?;
        let endless = rig.endless(0);
        let next = rig.step(0, Class::Ordinary, 1);
        assert_eq!(rig.wait_for(endless).unwrap_err().code(), Code::TimedOut);
        rig.wait_for(next)
    });
}

#[test]
fn a_peer_copies_memory_that_was_allocated_before_or_after_it_was_reached() {
    for maps_memory in [true, false] {
        with_fake(Spec { gpus: 2, maps_memory, ..Spec::default() }, |fake| {
            let mut owner = Rig::open(fake, 0)?;
            let mut peer = Rig::open(fake, 1)?;
            owner.prepare(1)?;
            peer.prepare(2)?;
            assert!(peer.device.reach(&owner.device) && peer.device.reach(&owner.device));
            // The next buffer lies beyond this, in memory that the driver has not given out yet.
            let size = (64 << 20) - 256;
            let filler = owner.device.alloc(size)?.unwrap();
            owner.prepare(1)?;
            owner.device.free(filler, size);
            owner.run_random(0, 2, 20)?;
            owner.finish()?;
            for buffer in 0..2 {
                peer.copy_from(buffer, &owner.buffers[buffer]);
                peer.download(buffer, true)?;
            }
            peer.finish()
        });
    }
}

#[test]
fn a_gpu_that_cannot_reach_another_says_so() {
    for has_peer_access in [false, true] {
        with_fake(Spec { gpus: 2, has_peer_access, ..Spec::default() }, |fake| {
            let mut owner = Rig::open(fake, 0)?;
            let mut peer = Rig::open(fake, 1)?;
            owner.prepare(1)?;
            peer.prepare(1)?;
            fake.fail("cuMemSetAccess", 0, Failure::Status(CUresult::CUDA_ERROR_NOT_SUPPORTED));
            assert!(!peer.device.reach(&owner.device));
            let copy = peer.copy_from(0, &owner.buffers[0]);
            assert_eq!(peer.wait_for(copy).unwrap_err().code(), Code::InvalidArgument);
            Ok(())
        });
    }
}
