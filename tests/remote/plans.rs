//! Plans on a borrowed device.

use pollster::block_on;
use warpbox_runtime::{Arg, Compression};

use crate::rig::{Borrower, Lender};
use crate::support::rig::{shape, words};
use crate::support::script::{Coverage, MIX, compare_ways, whole};

#[test]
fn random_scripts_give_the_same_results_and_errors_however_they_run() {
    let lender = Lender::start("");
    let Borrower { runtime, tenant, .. } = &lender.borrow();
    let mix = block_on(async { tenant.module_from_ptx("mix.ptx", MIX).await?.kernel("k").await }).unwrap();
    let mut coverage = Coverage::default();
    for seed in 0..12 {
        compare_ways(runtime, tenant, &mix, seed, &mut coverage);
    }
    coverage.check();
}

#[test]
fn a_plan_crosses_the_link_once() {
    let lender = Lender::start("");
    let mut config = lender.config(lender.address);
    config.compression = Compression::Off;
    let borrower = Borrower::new(&config);
    let add = borrower.kernel("add");
    let ones = borrower.buffer(&[1; 64]);
    let mut recording = borrower.tenant.record();
    let sum = recording.buffer_input(256, None).unwrap();
    for _ in 0..100 {
        recording.launch(&add, shape(1, 64), &[Arg::from(&ones), Arg::from(&sum)]).unwrap();
    }
    let plan = recording.finish();
    let bytes_for_a_run = || {
        let before = borrower.runtime.stats().wire_bytes_sent;
        let sum = borrower.buffer(&[0; 64]);
        block_on(plan.run(&[whole(&sum)])).unwrap();
        assert_eq!(words(&sum).unwrap(), [100; 64]);
        borrower.runtime.stats().wire_bytes_sent - before
    };
    assert!(bytes_for_a_run() > 5000);
    for _ in 0..3 {
        assert!(bytes_for_a_run() < 1000);
    }
}
