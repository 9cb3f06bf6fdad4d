//! A failure of any one call gives an error or the right result, and never a hang, a panic or a leak.

use std::collections::{BTreeMap, BTreeSet};

use warpbox_device::{Code, Device, Result};

use super::rig::{Class, Rig, eventually, with_fake};
use crate::driver::fake::{CUresult, Failure, Fake, Spec};

const REFUSED: Failure = Failure::Status(CUresult::CUDA_ERROR_INVALID_VALUE);

fn two_gpus(seed: u64) -> Spec {
    Spec { seed, gpus: 2, ..Spec::default() }
}

/// Uses a partition of one GPU and the whole of another, with graphs, a peer copy and a cancellation.
fn use_everything(fake: &'static Fake) -> Result<()> {
    let mut rig = Rig::open_partitions(fake, 2)?.remove(0);
    rig.prepare(4)?;
    for first in 0..8 {
        rig.segment(0, first..first + 10);
        rig.finish()?;
    }
    let endless = rig.endless(3);
    rig.run_random(1, 3, 80)?;
    let download = rig.download(0, true)?;
    rig.wait_for(download)?;
    rig.device.cancel(endless);
    rig.finish()?;

    let mut peer = Rig::open(fake, 1)?;
    peer.prepare(1)?;
    if peer.device.reach(&rig.device) {
        peer.copy_from(0, &rig.buffers[0]);
    }
    peer.download(0, true)?;
    peer.finish()
}

/// Fails the first, the middle and the last call of each function, in a run of its own. Returns the functions whose
/// failure was reported.
fn fail_each_call(failure: Failure) -> BTreeSet<&'static str> {
    let mut calls = BTreeMap::new();
    eventually("a run that launches a graph", || {
        let fake = Fake::new(two_gpus(0));
        use_everything(fake).unwrap();
        calls = fake.calls();
        calls.contains_key("cuGraphLaunch")
    });
    let mut reported = BTreeSet::new();
    for (seed, (function, count)) in (0..).zip(calls) {
        for skipped in BTreeSet::from([0, count / 2, count - 1]) {
            println!("{failure:?} in {function}, after {skipped} calls");
            let fake = Fake::new(two_gpus(seed));
            fake.fail(function, skipped, failure);
            if use_everything(fake).is_err() {
                reported.insert(function);
            }
            assert_eq!(fake.complaints(), [""; 0]);
        }
    }
    reported
}

#[test]
fn any_call_may_be_refused() {
    let reported = fail_each_call(REFUSED);
    for function in [
        "cuInit",
        "cuMemMap",
        "cuModuleLoadData",
        "cuLaunchKernel",
        "cuStreamWriteValue32_v2",
        "cuEventRecord",
    ] {
        assert!(reported.contains(function), "{function}");
    }
    assert!(!reported.contains("cuGraphLaunch"), "a graph's launches go one by one instead");
}

#[test]
fn any_call_may_run_out_of_memory() {
    let reported = fail_each_call(Failure::Status(CUresult::CUDA_ERROR_OUT_OF_MEMORY));
    assert!(reported.contains("cuEventCreate") && reported.contains("cuMemCreate"));
    assert!(!reported.contains("cuLaunchKernel"), "a launch is tried again");
}

#[test]
fn the_context_may_break_in_any_call() {
    let reported = fail_each_call(Failure::BrokenContext);
    assert!(reported.contains("cuLaunchKernel") && reported.contains("cuCtxEnablePeerAccess"));
}

#[test]
fn a_refused_operation_fails_alone() {
    with_fake(Spec::default(), |fake| {
        let mut rig = Rig::open(fake, 0)?;
        rig.prepare(1)?;
        fake.fail("cuLaunchKernel", 0, REFUSED);
        let refused = rig.step(0, Class::Ordinary, 1);
        let next = rig.step(0, Class::Ordinary, 2);
        assert_eq!(rig.wait_for(refused).unwrap_err().code(), Code::InvalidArgument);
        rig.wait_for(next)
    });
}

/// With a context that still works, the kernel must be stopped too, or the fake complains of it.
#[test]
fn a_lost_device_fails_what_runs_what_waits_and_what_comes_later() {
    for failure in [Failure::BrokenContext, REFUSED] {
        with_fake(Spec::default(), |fake| {
            let mut rig = Rig::open(fake, 0)?;
            rig.prepare(1)?;
            let running = rig.endless(0);
            let queued = rig.endless(0);
            let waiting = rig.download(0, false)?;
            rig.wait_until("the kernel to start", |rig| rig.started.contains(&running));
            fake.fail("cuStreamQuery", 0, failure);
            assert_eq!(rig.wait_for(running).unwrap_err().code(), Code::DeviceLost);
            let later = rig.step(0, Class::Brief, 1);
            for id in [queued, waiting, later] {
                assert_eq!(rig.wait_for(id).unwrap_err().code(), Code::DeviceLost);
            }
            assert_eq!(rig.prepare(0).unwrap_err().code(), Code::DeviceLost);
            Ok(())
        });
    }
}
