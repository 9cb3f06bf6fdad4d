//! Products in `f16` and `bf16` that are cut along `k`.

use std::time::Duration;

use pollster::block_on;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use warpbox_runtime::NumberType::{Bf16, F16};
use warpbox_runtime::{Code, Limits, Matrix, Split, Variant};

use super::case::{Case, product};
use super::runtime;
use crate::support::long_sums::check;
use crate::support::rig::{Rig, fails};
use crate::support::{among_others, device};

const LONG: u32 = 131_072;

#[test]
fn sums_are_rounded_once_by_the_library_and_by_our_kernels() {
    let _turn = among_others();
    for variant in [Variant::Auto, Variant::Checked, Variant::Lean] {
        let runtime = runtime(&device(), |config| config.variant = variant);
        for element in [F16, Bf16] {
            check(&runtime.tenant(Limits::default()), element, LONG, 1);
        }
        let stats = runtime.stats();
        assert_eq!(stats.library_products, if variant == Variant::Auto { 2 } else { 0 });
        assert!(variant != Variant::Lean || stats.global_checks_kept == 0, "{stats:?}");
    }
}

#[test]
fn sums_are_rounded_once_when_split_and_when_paged() {
    let _turn = among_others();
    let split = runtime(&format!("{}/2", device()), |config| config.split = Split::Always);
    let paged = runtime(&format!("{},memory=96KiB", device()), |_| ());
    for element in [F16, Bf16] {
        check(&split.tenant(Limits::default()), element, LONG, 2);
        check(&paged.tenant(Limits::default()), element, 40_000, 3);
    }
    assert!(split.stats().parts >= 2 * split.stats().launches && paged.stats().bytes_evicted > 0);
}

#[test]
fn any_layout_is_rounded_once() {
    let _turn = among_others();
    let mut random = SmallRng::seed_from_u64(6);
    for variant in [Variant::Auto, Variant::Checked] {
        // So little memory cuts a short `k`.
        let runtime = runtime(&format!("{},memory=96KiB", device()), |config| config.variant = variant);
        let tenant = runtime.tenant(Limits::default());
        for element in [F16, Bf16] {
            for sizes in [[37, 35, 900, 1], [3, 5, 4000, 2]] {
                Case::random(&mut random, element, sizes).check(&tenant, &mut random, 1.0);
            }
        }
    }
}

/// Its sums take five of the largest scratch matrices, which is more than a tenant may hold at once.
#[test]
fn a_long_one_stops_at_the_time_limit_and_gives_its_scratch_back() {
    let runtime = runtime(&device(), |_| ());
    let rig = Rig::on(&runtime, Duration::from_millis(5));
    let side = 128;
    let batches = 5 * 256;
    // The whole batch shares its inputs.
    let input = block_on(rig.tenant.zeroed(2 * side * u64::from(LONG))).unwrap();
    let out = block_on(rig.tenant.zeroed(2 * side * side * batches)).unwrap();
    let matrix =
        |data, row_stride, batch_stride| Matrix { data, transposed: false, row_stride, batch_stride };
    let a = matrix(&input, LONG.into(), 0);
    let b = matrix(&input, side, 0);
    let long = product(F16, [side as u32, side as u32, LONG, batches as u32]);
    block_on(rig.tenant.gemm(long, a, b, matrix(&out, side, side * side))).unwrap();
    fails(block_on(out.wait()), Code::TimedOut, "gemm_");
    assert!(runtime.loss().is_none());
    drop((input, out));
    let _ = block_on(rig.tenant.synchronize());
    assert!(runtime.is_empty());
}
