//! The Rust SDK, through the WIT.

use crate::support::{Warpbox, guest, json, on_device};

fn scenario(name: &str) -> Warpbox {
    on_device("run").arg(guest("test-guest")).arg("arrays").arg(name)
}

macro_rules! scenarios {
    ($($test:ident: $name:literal,)*) => {$(
        #[test]
        fn $test() {
            assert_eq!(scenario($name).run().succeeds().out, "done\n");
        }
    )*};
}

scenarios! {
    the_sdk_has_operators_slices_and_errors: "basics",
    the_sdk_has_every_type: "types",
    functions_of_elements_agree_with_rust: "functions",
    arrays_are_indexed_and_assigned_to: "indexing",
    no_clone_or_slice_sees_a_change: "values",
    a_kernel_writes_only_to_a_mutable_array: "kernels",
    arrays_are_reshaped_and_rearranged: "shapes",
    arrays_are_reduced_and_scanned: "reductions",
    arrays_are_sorted_and_counted: "searches",
    products_and_network_parts_are_right: "products",
    matrices_are_solved_and_factored: "linalg",
    a_seed_gives_the_same_numbers: "random",
    a_compiled_function_is_traced_once_for_each_kind_of_call: "compile",
    both_sides_of_an_offloaded_function_wrap_alike: "offload-same",
}

#[test]
fn an_array_of_a_read_only_buffer_is_that_buffer() {
    assert_eq!(scenario("in-place").args("--gpu-memory 24MiB").run().succeeds().out, "done\n");
}

#[test]
fn the_example_takes_one_launch_for_each_chain() {
    let stats = tempfile::NamedTempFile::new().unwrap();
    let run =
        on_device("run --env WARPBOX_OFFLOAD=gpu").arg("--stats").arg(stats.path()).arg(guest("distances"));
    let points: Vec<(f64, f64)> =
        (1..=1000).map(f64::from).map(|t| (t.sqrt() * t.cos(), t.sqrt() * t.sin())).collect();
    let nearest = |(x, y): &(f64, f64)| {
        points
            .iter()
            .map(|(a, b)| (a - x).hypot(b - y))
            .filter(|gap| *gap > 0.0)
            .fold(f64::INFINITY, f64::min)
    };
    let wanted = (points.iter().map(|point| nearest(point).powi(2)).sum::<f64>() / 1000.0).sqrt();
    assert_eq!(
        run.run().succeeds().out,
        format!("Nearest neighbours are {wanted:.4} apart, as a root mean square.\n")
    );
    assert_eq!(json(stats.path())["launches"], 3);
}

#[test]
fn results_stay_on_the_device_between_offloaded_calls() {
    for (mode, is_fetched, launches, bytes) in [("gpu", false, 2, 4000), ("cpu", true, 0, 0)] {
        let stats = tempfile::NamedTempFile::new().unwrap();
        let run = scenario("offload-chain")
            .args(&format!("--env WARPBOX_OFFLOAD={mode} --stats"))
            .arg(stats.path());
        assert_eq!(run.run().succeeds().out, format!("2998 {is_fetched}\ndone\n"));
        let stats = json(stats.path());
        assert_eq!(
            [&stats["launches"], &stats["bytes_uploaded"], &stats["bytes_downloaded"]],
            [launches, bytes, bytes]
        );
    }
}

#[test]
fn check_mode_stops_at_a_twin_that_disagrees() {
    let ran = scenario("offload-check").run();
    assert_eq!(ran.out, "2998 true\n");
    assert!(
        ran.err.contains("offload::rough` and its GPU twin disagree: element 1 is 2.0 on the CPU, and 2.5"),
        "{ran:?}"
    );
}

#[test]
fn the_faster_side_is_chosen_and_a_broken_twin_is_done_without() {
    let ran = scenario("offload-choice").run().succeeds();
    assert_eq!((&ran.out[..], ran.err.matches("so it ran on the CPU").count()), ("done\n", 1), "{ran:?}");
}

#[test]
fn other_modes_report_a_broken_twin() {
    for mode in ["gpu", "check"] {
        let ran = scenario("offload-broken").args(&format!("--env WARPBOX_OFFLOAD={mode}")).run();
        assert!(ran.status != Some(0) && ran.out.is_empty(), "{ran:?}");
        assert!(
            ran.err.contains("error[invalid-argument]") && !ran.err.contains("so it ran on the CPU"),
            "{ran:?}"
        );
    }
}

#[test]
fn the_manual_shows_the_example() {
    assert!(
        include_str!("../../../docs/arrays.md")
            .contains(include_str!("../../../examples/distances/src/main.rs"))
    );
}

#[test]
fn the_benchmark_checks_its_formulas() {
    for (what, lines) in [("resident 6", 8), ("choice 10", 5)] {
        let ran = on_device("run").arg(guest("bench-offload")).args(what).run().succeeds();
        assert_eq!(ran.out.lines().count(), lines, "{ran:?}");
    }
}
