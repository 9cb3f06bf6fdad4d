//! Guests that run models. Each checks its own results.

use crate::support::{data, guest, on_device};

fn passes(name: &str, args: &str) {
    let run = on_device("run").arg("--dir").arg(format!("{}::/data", data().display()));
    assert_eq!(run.arg(guest(name)).args(args).run().succeeds().out, "done\n");
}

#[test]
fn the_rust_sdk_runs_a_model_on_arrays_and_on_tensors() {
    passes("test-guest", "models");
}

#[test]
fn a_guest_of_the_standard_wasi_nn_runs_unchanged() {
    passes("nn-guest", "");
}
