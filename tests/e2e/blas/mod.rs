//! Matrix products. `auto` runs them by the device's library, and the other variants by our own kernels.

mod case;
mod long_sums;
mod refusals;
mod scheduling;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use warpbox_runtime::{Config, Limits, NumberType, Product, Runtime, Variant};

use self::case::{Case, TYPES, product};
use crate::support::rig::config;
use crate::support::{among_others, device, guest, json, on_device, on_gpu};

fn runtime(device: &str, change: impl FnOnce(&mut Config)) -> Runtime {
    let mut config = config(device);
    change(&mut config);
    Runtime::new(&config).unwrap()
}

/// Returns the runtime, for its totals.
fn agrees_on_random_products(variant: Variant, rounds: usize) -> Runtime {
    let runtime = runtime(&device(), |config| config.variant = variant);
    let _turn = among_others();
    let tenant = runtime.tenant(Limits::default());
    let mut random = SmallRng::seed_from_u64(variant as u64);
    // Enough large tiles to be worth using, the last ones partly filled.
    let batches = tenant.device_limits().multiprocessors.div_ceil(8);
    for element in TYPES {
        let edges = [[0, 3, 3, 1], [3, 0, 3, 1], [3, 3, 0, 2], [3, 3, 3, 0], [1; 4], [130, 133, 19, batches]];
        for sizes in edges {
            Case::random(&mut random, element, sizes).check(&tenant, &mut random, 1.0);
        }
        Case::dense(product(element, [128, 256, 32, batches])).check(&tenant, &mut random, 1.0);
        for _ in 0..rounds {
            let [m, n, k] =
                [(); 3].map(|()| *[1, 2, 7, 16, 17, 31, 32, 33, 64, 70].choose(&mut random).unwrap());
            let sizes = [m, n, k, *[1, 1, 2, 3].choose(&mut random).unwrap()];
            Case::random(&mut random, element, sizes).check(&tenant, &mut random, 1.0);
        }
    }
    runtime
}

#[test]
fn the_library_agrees_with_the_reference() {
    let stats = agrees_on_random_products(Variant::Auto, 60).stats();
    // Only those with nothing to multiply are left to the kernels.
    assert!(stats.library_products > stats.products * 3 / 4, "is cuBLAS installed? {stats:?}");
}

#[test]
fn the_checked_kernels_agree_with_the_reference() {
    let stats = agrees_on_random_products(Variant::Checked, 25).stats();
    assert!(stats.products > 100 && stats.library_products == 0, "{stats:?}");
}

#[test]
fn the_lean_kernels_agree_with_the_reference_and_keep_no_check() {
    let stats = agrees_on_random_products(Variant::Lean, if on_gpu() { 2 } else { 10 }).stats();
    assert_eq!([stats.library_products, stats.global_checks_kept, stats.private_checks_kept], [0; 3]);
    assert!(stats.global_checks_removed > 0);
}

#[test]
fn a_product_past_a_grid_or_a_depth_takes_several_launches() {
    let runtime = runtime(&device(), |_| ());
    let _turn = among_others();
    let tenant = runtime.tenant(Limits::default());
    let mut random = SmallRng::seed_from_u64(1);
    for (element, sizes, roundings, launches) in [
        (NumberType::F32, [2, 3, 20_000, 1], 2.0, 2),
        (NumberType::F16, [3, 2, 70_000, 1], 1.0, 3),
        (NumberType::F64, [1, 2, 1, 66_000], 1.0, 2),
        (NumberType::Bf16, [2_100_000, 1, 1, 1], 1.0, 2),
    ] {
        let before = runtime.stats().launches;
        Case::dense(Product { beta: 0.5, ..product(element, sizes) }).check(&tenant, &mut random, roundings);
        assert_eq!(runtime.stats().launches, before + launches);
    }
}

#[test]
fn a_guest_multiplies_and_the_trace_and_totals_show_it() {
    let folder = tempfile::tempdir().unwrap();
    let [trace, stats] = ["trace.json", "stats.json"].map(|name| folder.path().join(name));
    let run = on_device("run").arg("--trace").arg(&trace).arg("--stats").arg(&stats);
    assert_eq!(run.arg(guest("test-guest")).arg("blas").run().succeeds().out, "done\n");
    assert_eq!(["products", "library_products", "launches"].map(|name| json(&stats)[name].clone()), [8; 3]);
    let name = format!("gemm_bf16_32 ({})", if on_gpu() { "cuBLAS" } else { "native" });
    assert!(json(&trace)["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == name));
}
