//! Placement, dependencies and cancelling.

use std::collections::BTreeSet;

use warpbox_device::Device;

use super::rig::{Class, Rig, eventually, with_fake};
use crate::driver::fake::Spec;

#[test]
fn any_order_of_completion_gives_the_sequential_result() {
    for seed in 0..24 {
        with_fake(Spec { seed, maps_memory: seed % 2 == 0, ..Spec::default() }, |fake| {
            // A partition of eight has the fewest streams.
            let mut rig =
                if seed % 3 == 0 { Rig::open_partitions(fake, 8)?.remove(0) } else { Rig::open(fake, 0)? };
            let buffers = [2, 5, 12, 40][seed as usize / 6];
            rig.prepare(buffers)?;
            rig.run_random(seed, buffers, 400)?;
            rig.finish()
        });
    }
}

#[test]
fn a_chain_that_is_longer_than_a_stream_runs_in_order() {
    with_fake(Spec::default(), |fake| {
        let mut rig = Rig::open(fake, 0)?;
        rig.prepare(1)?;
        for addend in 0..1000 {
            rig.step(0, Class::Brief, addend);
            if addend % 100 == 0 {
                rig.segment(0, 0..100);
            }
        }
        rig.download(0, true)?;
        rig.finish()
    });
}

#[test]
fn a_segment_that_recurs_becomes_a_graph_that_takes_other_buffers_and_arguments() {
    with_fake(Spec::default(), |fake| {
        let mut rig = Rig::open(fake, 0)?;
        rig.prepare(2)?;
        let mut turn = 0;
        eventually("ten segments to run as graphs", || {
            turn += 1;
            rig.segment(turn as usize % 2, turn..turn + 100);
            rig.download(turn as usize % 2, true).unwrap();
            rig.finish().unwrap();
            rig.device.graph_launches() >= 1000
        });
        Ok(())
    });
}

#[test]
fn a_running_kernel_holds_up_only_what_depends_on_it() {
    for seed in 0..4 {
        with_fake(Spec { seed, ..Spec::default() }, |fake| {
            let mut rig = Rig::open(fake, 0)?;
            rig.prepare(5)?;
            let endless = rig.endless(4);
            let dependent = rig.step(4, Class::Brief, 7);
            rig.run_random(seed, 4, 100)?;
            let last = rig.download(0, true)?;
            rig.wait_until("all else to finish", |rig| rig.finished.len() as u64 == last - 2);
            assert!(!rig.finished.contains_key(&endless) && !rig.finished.contains_key(&dependent));
            rig.device.cancel(endless);
            rig.download(4, true)?;
            rig.finish()
        });
    }
}

#[test]
fn copies_get_through_however_many_kernels_run() {
    with_fake(Spec::default(), |fake| {
        let mut rig = Rig::open(fake, 0)?;
        rig.prepare(31)?;
        for buffer in 0..30 {
            rig.endless(buffer);
        }
        rig.wait_until("three quarters of the streams to run kernels", |rig| rig.started.len() >= 18);
        let download = rig.download(30, true)?;
        rig.wait_for(download)?;
        assert_eq!(rig.started.len(), 18);
        Ok(())
    });
}

#[test]
fn bulk_launches_keep_to_the_last_streams() {
    with_fake(Spec::default(), |fake| {
        let mut rig = Rig::open(fake, 0)?;
        rig.prepare(10)?;
        rig.is_timing = true;
        let ids: Vec<u64> = (0..50).map(|index| rig.step(index % 10, Class::Bulk, 1)).collect();
        rig.finish()?;
        let lanes: BTreeSet<u32> = ids.iter().map(|id| rig.finished[id].timing.unwrap().lane).collect();
        assert!(lanes.iter().all(|lane| (20..24).contains(lane)), "{lanes:?}");
        Ok(())
    });
}

#[test]
fn a_launch_that_is_cancelled_on_the_host_never_reaches_the_driver() {
    with_fake(Spec::default(), |fake| {
        let mut rig = Rig::open(fake, 0)?;
        rig.prepare(1)?;
        let running = rig.endless(0);
        // A copy of pageable memory waits on the host, and so does what follows it.
        rig.download(0, false)?;
        let waiting = rig.endless(0);
        rig.wait_until("the kernel to start", |rig| rig.started.contains(&running));
        rig.device.cancel(waiting);
        rig.device.cancel(running);
        rig.finish()?;
        assert_eq!(fake.calls()["cuLaunchKernel"], 1);
        Ok(())
    });
}
