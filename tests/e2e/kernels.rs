//! The idioms of `data/kernels`, as NVRTC compiles them with and without optimisation.

use pollster::block_on;
use warpbox_runtime::CudaOptions;

use crate::support::data;
use crate::support::rig::{Rig, each_variant, shape};

fn run_idioms(flags: &[&str]) {
    let rig = Rig::new();
    let source = std::fs::read_to_string(data().join("kernels/idioms.cu")).unwrap();
    let options = CudaOptions {
        compiler_flags: flags.iter().map(|&flag| flag.into()).collect(),
        ..CudaOptions::default()
    };
    let module = block_on(rig.tenant.module_from_cuda("idioms.cu", &source, options))
        .unwrap_or_else(|error| panic!("{error}"));
    for (name, checks) in [
        ("maths", 20 * 288),
        ("integers", 6 * 288),
        ("small_floats", 4 * 288),
        ("groups", 3 * (3 * 96 + 42 + 48)),
        ("large_tiles", 3 * 64),
        ("locks", 1),
        ("pointers", 4 * 288),
        ("masks", 3 * 288),
    ] {
        let outcome =
            block_on(module.kernel(name)).and_then(|kernel| rig.launch(&kernel, shape(3, 96), &[0, 0], 7));
        assert_eq!(
            outcome.unwrap_or_else(|error| panic!("{error}")),
            [0, checks],
            "mistakes and checks in `{name}`"
        );
    }
}

#[test]
fn optimised_kernels_check_out() {
    each_variant(|| {
        run_idioms(&["-w"]);
    });
}

#[test]
fn debug_kernels_check_out() {
    each_variant(|| {
        run_idioms(&["-G", "--device-int128"]);
    });
}
