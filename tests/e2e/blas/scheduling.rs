//! A product is ordered, placed, limited and metered like a launch.

use std::time::Duration;

use pollster::block_on;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use warpbox_runtime::NumberType::{F32, F64};
use warpbox_runtime::{Arg, Code, Limits, Split, Variant};

use super::case::{Case, TYPES, product};
use super::refusals::matrix;
use super::runtime;
use crate::support::rig::{Rig, fails, ptx, shape, words};
use crate::support::{among_others, device, guest, on_device, on_gpu};

#[test]
fn products_follow_their_inputs_and_inherit_failures() {
    let rig = Rig::on(&runtime(&device(), |_| ()), Duration::from_secs(20));
    let floats = |values: [f32; 4]| rig.buffer(&values.map(f32::to_bits));
    let step = floats([1.0, 1.0, 0.0, 1.0]);
    let mut now = floats([1.0, 0.0, 0.0, 1.0]);
    let mut next = floats([9.0; 4]);
    let multiply = |buffers: [&_; 3]| {
        let [a, b, c] = buffers.map(|data| matrix(data, 2, 0));
        block_on(rig.tenant.gemm(product(F32, [2, 2, 2, 1]), a, b, c)).unwrap();
    };
    for _ in 0..600 {
        multiply([&now, &step, &next]);
        std::mem::swap(&mut now, &mut next);
    }
    assert_eq!(words(&now).unwrap(), [1.0, 600.0, 0.0, 1.0].map(f32::to_bits));

    let careless = rig.kernel(&ptx("", "st.global.u32 [%mine], 0;")).unwrap();
    let wide = rig.buffer(&[5; 8]);
    block_on(careless.launch(shape(1, 5), &[Arg::from(&now), Arg::U32(0)])).unwrap();
    multiply([&now, &step, &wide]);
    fails(words(&wide.slice(12, 4).unwrap()), Code::KernelFault, "tried to write");
    assert_eq!(words(&wide.slice(16, 16).unwrap()).unwrap(), [5; 4]);
}

#[test]
fn a_long_product_runs_in_parts_and_stops_at_the_time_limit() {
    // Seconds of work, from matrices that the whole batch shares.
    let [side, depth, batches] = if on_gpu() { [1024, 16_384, 100] } else { [256, 4096, 60] };
    for variant in [Variant::Auto, Variant::Checked] {
        let runtime = runtime(&device(), |config| config.variant = variant);
        let rig = Rig::on(&runtime, Duration::from_millis(5));
        let [input, out] =
            [depth, side * batches].map(|n| block_on(rig.tenant.zeroed(side * n * 8)).unwrap());
        let long = product(F64, [side, side, depth, batches].map(|size| size as u32));
        let a = matrix(&input, depth, 0);
        let b = matrix(&input, side, 0);
        let c = matrix(&out, side, side * side);
        block_on(rig.tenant.gemm(long, a, b, c)).unwrap();
        fails(block_on(out.wait()), Code::TimedOut, "gemm_f64");
        assert!(runtime.loss().is_none());
        assert_eq!(words(&input.slice(0, 4).unwrap()).unwrap(), [0]);
    }
}

#[test]
fn a_fair_runtime_meters_products() {
    let runtime = runtime(&device(), |config| config.fair = true);
    let _turn = among_others();
    let tenant = runtime.tenant(Limits::default());
    let mut random = SmallRng::seed_from_u64(3);
    Case::dense(product(F32, [150, 140, 130, 2])).check(&tenant, &mut random, 1.0);
    assert!(tenant.usage().gpu_time > Duration::ZERO && tenant.usage().launches == 1);
}

#[test]
fn a_product_splits_over_devices() {
    let runtime = runtime(&format!("{}/2", device()), |config| config.split = Split::Always);
    let tenant = runtime.tenant(Limits::default());
    let mut random = SmallRng::seed_from_u64(4);
    let _turn = among_others();
    for sizes in [[100, 20, 30, 1], [20, 20, 9, 4]] {
        let before = runtime.stats().parts;
        Case::dense(product(F32, sizes)).check(&tenant, &mut random, 1.0);
        assert!(runtime.stats().parts >= before + 2);
        for _ in 0..5 {
            Case::random(&mut random, F32, sizes).check(&tenant, &mut random, 1.0);
        }
    }
}

#[test]
fn a_product_larger_than_the_device_is_paged() {
    let runtime = runtime(&format!("{},memory=96KiB", device()), |_| ());
    let _turn = among_others();
    let tenant = runtime.tenant(Limits::default());
    let mut random = SmallRng::seed_from_u64(5);
    for element in TYPES {
        // Any one of the three may be the large one.
        for sizes in [[260, 250, 8, 1], [240, 6, 260, 1], [5, 250, 270, 1], [40, 30, 20, 50]] {
            let roundings = if element.size() == 2 { 1.0 } else { 32.0 };
            Case::random(&mut random, element, sizes).check(&tenant, &mut random, roundings);
        }
    }
    assert!(runtime.stats().bytes_evicted > 0);
}

#[test]
fn a_slow_kernel_is_stopped_whatever_products_are_started_beside_it() {
    let run = on_device("run --kernel-timeout 1s").arg(guest("test-guest")).arg("blas-beside-slow");
    assert_eq!(run.run_alone().succeeds().out, "done\n");
}
