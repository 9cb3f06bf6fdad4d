//! `warpbox model check` and `warpbox model run`.

use std::fs;
use std::path::{Path, PathBuf};

use super::{compare, read_npy, values};
use crate::support::onnx::*;
use crate::support::{Ran, complaints, data, on_device, warpbox};

fn run(model: &Path, inputs: &Path, out: &Path, flags: &str) -> Ran {
    on_device("model run").arg(model).arg("--inputs").arg(inputs).arg("--out").arg(out).args(flags).run()
}

fn check_sample(folder: &Path, shapes: &str, flags: &str) -> Result<(), String> {
    let out = tempfile::tempdir().unwrap();
    let ran = run(&folder.join("model.onnx"), &folder.join(shapes), out.path(), flags);
    let outcome = match ran.outcome() {
        "ok" => compare(
            &read_npy(&out.path().join("output.npy")),
            &read_npy(&folder.join(shapes).join("output.npy")),
            [1e-4, 1e-3],
        ),
        _ => Err(ran.err),
    };
    outcome.map_err(|why| format!("{} at {shapes}: {why}", folder.display()))
}

#[test]
fn the_sample_networks_agree_with_onnx_runtime_at_both_shapes() {
    let folders = fs::read_dir(data().join("models")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<PathBuf> = folders.filter(|folder| folder.is_dir()).collect();
    assert_eq!(folders.len(), 11);
    let wrong = complaints(&folders, |folder| {
        check_sample(folder, "0", "").and(check_sample(folder, "1", "--variant lean"))
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn check_shows_the_ports_and_all_that_is_missing() {
    let ran = warpbox("model check").arg(data().join("models/bert-script/model.onnx")).run().succeeds();
    assert!(
        ran.out.contains("Inputs:\n  input_ids: int64 (")
            && ran.out.contains("Outputs:\n  output: float32 ("),
        "{}",
        ran.out
    );

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    let nodes = [node("Unheard", "x", "a"), node("com.example.Fused", "a", "y")];
    fs::write(&path, model(graph(&[port("x", FLOAT, &[-1, 3])], &[], &nodes, &[untyped("y")]))).unwrap();
    let ran = warpbox("model check").arg(&path).run().fails("unsupported", "Unheard, com.example.Fused");
    assert!(
        ran.out.contains("x: float32 (n1, 3)") && ran.out.contains("Missing:\n  Unheard\n"),
        "{}",
        ran.out
    );

    fs::write(&path, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n").unwrap();
    warpbox("model check").arg(&path).run().fails("invalid-argument", "git lfs pull");
    warpbox("model check").arg(folder.path()).run().fails("invalid-argument", "not a plain file");
}

fn write_npy(path: &Path, fields: &str, data: &[f32]) {
    let header = format!("{{'descr': '<f4', {fields}}}\n");
    let parts = [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        bytemuck::cast_slice(data),
    ];
    fs::write(path, parts.concat()).unwrap();
}

#[test]
fn run_takes_either_order_of_axes_and_keeps_outputs_in_their_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let nodes = [node("Neg", "x", "../y")];
    fs::write(
        path("model.onnx"),
        model(graph(&[port("x", BFLOAT16, &[2, 3])], &[], &nodes, &[untyped("../y")])),
    )
    .unwrap();
    run(&path("model.onnx"), folder.path(), &path("out"), "").fails("not-found", "x.npy");
    write_npy(&path("x.npy"), "'fortran_order': True, 'shape': (2, 3)", &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    run(&path("model.onnx"), folder.path(), &path("out"), "").succeeds();
    assert_eq!(values(&read_npy(&path("out/.._y.npy"))), [-1.0, -2.0, -3.0, -4.0, -5.0, -6.0]);

    fs::write(path("same.onnx"), model(graph(&[untyped("x")], &[], &[], &[untyped("x")]))).unwrap();
    run(&path("same.onnx"), folder.path(), folder.path(), "")
        .fails("invalid-argument", "would overwrite an input");
}

#[test]
fn external_data_is_read_from_the_models_folder_and_from_nowhere_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir_all(path("model/data")).unwrap();
    write_npy(&path("x.npy"), "'fortran_order': False, 'shape': ()", &[2.0]);
    // It spans several of the pieces that files are read in, and starts at an odd byte.
    let weights: Vec<f32> = (0..1_200_000).map(|place| place as f32).collect();
    for name in ["model/data/weights", "secret"] {
        fs::write(path(name), [&[9], bytemuck::cast_slice(&weights)].concat()).unwrap();
    }
    let run_with = |location: &str, offset: u64| {
        let initializers = [
            external("small", FLOAT, &[], location, 13),
            external("large", FLOAT, &[weights.len() as i64], location, offset),
        ];
        let nodes = [node("Mul", "x large", "product"), node("Add", "product small", "y")];
        fs::write(
            path("model/m.onnx"),
            model(graph(&[untyped("x")], &initializers, &nodes, &[untyped("y")])),
        )
        .unwrap();
        run(&path("model/m.onnx"), folder.path(), &path("out"), "")
    };
    run_with("./data/weights", 1).succeeds();
    assert!(
        values(&read_npy(&path("out/y.npy")))
            .iter()
            .zip(&weights)
            .all(|(y, weight)| *y == f64::from(2.0 * weight + 3.0))
    );
    run_with("data/weights", 2).fails("invalid-argument", "ends before");
    run_with("data/weights", u64::MAX).fails("invalid-argument", "ends before");
    run_with("absent", 1).fails("not-found", "absent");
    for outside in ["../secret", "data/../../secret", path("secret").to_str().unwrap()] {
        run_with(outside, 1).fails("access-denied", "outside its folder");
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(path("secret"), path("model/link")).unwrap();
        run_with("link", 1).fails("access-denied", "a link out of its folder");
    }
}
