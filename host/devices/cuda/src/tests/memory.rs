//! The pools, when memory is short and when it is left unused.

use warpbox_device::{Code, Device, MAX_STAGING_BYTES};

use super::rig::{Class, OPTIONS, Rig, eventually, with_fake};
use crate::Options;
use crate::driver::fake::Spec;

const MIB: u64 = 1 << 20;

#[test]
fn a_refusal_by_the_driver_is_no_room_and_costs_nothing() {
    for maps_memory in [true, false] {
        with_fake(Spec { maps_memory, ..Spec::default() }, |fake| {
            let rig = Rig::open(fake, 0)?;
            let limit = rig.device.info().memory_bytes;
            fake.set_foreign_bytes(fake.free_bytes(0) - 100 * MIB);
            assert_eq!(rig.device.alloc(200 * MIB)?, None);
            let offered = rig.device.obtain(200 * MIB);
            assert!((1..=100 * MIB).contains(&offered), "{offered}");
            let address = rig.device.alloc(offered)?.unwrap();
            rig.device.free(address, offered);

            fake.set_foreign_bytes(0);
            let address = rig.device.alloc(limit)?.unwrap();
            assert_eq!(rig.device.alloc(1)?, None);
            rig.device.free(address, limit);
            Ok(())
        });
    }
}

#[test]
fn a_launch_that_runs_out_of_memory_gets_what_the_pool_is_not_using() {
    with_fake(Spec { launch_bytes: 700 * MIB, ..Spec::default() }, |fake| {
        let mut rig = Rig::open(fake, 0)?;
        rig.prepare(1)?;
        let address = rig.device.alloc(400 * MIB)?.unwrap();
        let refused = rig.step(0, Class::Ordinary, 1);
        assert_eq!(rig.wait_for(refused).unwrap_err().code(), Code::OutOfMemory);
        rig.device.free(address, 400 * MIB);
        for class in [Class::Ordinary, Class::Brief] {
            assert_eq!(rig.device.obtain(400 * MIB), 400 * MIB);
            let launch = rig.step(0, class, 1);
            rig.wait_for(launch)?;
        }
        Ok(())
    });
}

#[test]
fn unused_mappings_go_back_while_a_kernel_runs_and_pinned_memory_after_it() {
    with_fake(Spec::default(), |fake| {
        let mut rig = Rig::open(fake, 0)?;
        rig.prepare(1)?;
        let endless = rig.endless(0);
        rig.wait_until("the kernel to start", |rig| rig.started.contains(&endless));
        let free_before = fake.free_bytes(0);
        let staging: Vec<_> = (0..5).map(|_| rig.device.stage(MAX_STAGING_BYTES).unwrap()).collect();
        let most_pinned = fake.pinned_bytes();
        drop(staging);
        let address = rig.device.alloc(200 * MIB)?.unwrap();
        assert!(fake.free_bytes(0) < free_before);
        rig.device.free(address, 200 * MIB);
        eventually("the mappings to go back", || fake.free_bytes(0) == free_before);
        assert_eq!(fake.pinned_bytes(), most_pinned);
        rig.device.cancel(endless);
        eventually("pinned memory to go back", || fake.pinned_bytes() < most_pinned);
        rig.download(0, true)?;
        rig.finish()
    });
}

#[test]
fn unused_slabs_go_back() {
    with_fake(Spec { maps_memory: false, ..Spec::default() }, |fake| {
        let rig = Rig::open(fake, 0)?;
        let free_before = fake.free_bytes(0);
        let address = rig.device.alloc(200 * MIB)?.unwrap();
        assert!(fake.free_bytes(0) < free_before);
        rig.device.free(address, 200 * MIB);
        eventually("the slab to go back", || fake.free_bytes(0) == free_before);
        Ok(())
    });
}

#[test]
fn staging_past_the_cap_is_pageable() {
    with_fake(Spec::default(), |fake| {
        let rig = Rig::open_with(fake, 0, Options { pinned_bytes: MAX_STAGING_BYTES as u64, ..OPTIONS })?;
        let first = rig.device.stage(MAX_STAGING_BYTES)?;
        assert!(first.is_pinned() && !rig.device.stage(1)?.is_pinned());
        drop(first);
        assert!(rig.device.stage(1)?.is_pinned());
        Ok(())
    });
}

#[test]
fn staging_that_cannot_wait_is_pageable_until_the_pool_has_caught_up() {
    with_fake(Spec::default(), |fake| {
        let rig = Rig::open(fake, 0)?;
        assert!(!rig.device.stage_at_once(MAX_STAGING_BYTES)?.is_pinned());
        eventually("the pool to grow", || rig.device.stage_at_once(MAX_STAGING_BYTES).unwrap().is_pinned());
        Ok(())
    });
}
