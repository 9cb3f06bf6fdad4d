//! The corpus and the faulty kernels, through `warpbox kernel run`.

#[cfg(target_os = "linux")]
mod cuda_types;
mod types;

use std::path::Path;

use serde_json::json;

use crate::support::{case, complaints, data, device, json, warpbox};

fn check(folder: &Path, flags: &str) -> Result<(), String> {
    let out = tempfile::tempdir().unwrap();
    case::judge(folder, out.path(), &case::run(folder, out.path(), flags))
}

#[test]
fn the_corpus_gives_its_recorded_results() {
    let cases = case::all("corpus");
    assert_eq!(cases.len(), 69);
    for variant in ["checked", "lean"] {
        assert_eq!(complaints(&cases, |folder| check(folder, &format!("--variant {variant}"))), [""; 0]);
    }
}

#[test]
fn the_corpus_is_right_when_split_and_a_third_of_it_is() {
    let cases = case::all("corpus");
    let split = std::sync::Mutex::new(Vec::new());
    let check = |folder: &std::path::PathBuf| {
        let out = tempfile::tempdir().unwrap();
        let stats = out.path().join("stats.json");
        let flags = format!("kernel run --device {}/4 --split always", device());
        let ran = warpbox(&flags)
            .arg(folder.join("case.json"))
            .arg("--out")
            .arg(out.path())
            .arg("--stats")
            .arg(&stats)
            .run();
        case::judge(folder, out.path(), &ran)?;
        if json(&stats)["parts"].as_u64() > json(&stats)["launches"].as_u64() {
            split.lock().unwrap().push(folder.file_name().unwrap().to_string_lossy().into_owned());
        }
        Ok(())
    };
    assert_eq!(complaints(&cases, check), [""; 0]);
    let split = split.into_inner().unwrap();
    println!("{} were split: {split:?}", split.len());
    assert!(3 * split.len() >= cases.len());
    for (word, least) in [("saxpy", 1), ("stencil", 1), ("sgemm", 2)] {
        assert!(split.iter().filter(|name| name.starts_with(word)).count() >= least, "{word}");
    }
}

#[test]
fn the_comparison_notices_a_wrong_result() {
    let folder = case::copy("corpus/saxpy");
    case::edit(folder.path(), |case| case["grid"][0] = json!(3));
    assert!(check(folder.path(), "").unwrap_err().contains("element 768"));
}

#[test]
fn every_faulty_kernel_ends_as_listed() {
    let cases = case::runnable_faults();
    for variant in ["checked", "lean"] {
        let flags = format!("--kernel-timeout 1s --variant {variant}");
        assert_eq!(complaints(&cases, |folder| check(folder, &flags)), [""; 0]);
    }
}

/// It has no loop, and would take a GPU about three seconds.
#[test]
fn a_grid_that_is_merely_large_times_out() {
    let folder = case::copy("faults/huge-grid");
    case::edit(folder.path(), |case| case["grid"] = json!([2147483647, 2, 1]));
    case::run(folder.path(), &folder.path().join("out"), "--kernel-timeout 200ms")
        .fails("timed-out", "200ms");
}

#[test]
fn a_fault_says_what_happened_and_where() {
    for (name, words) in [
        ("off-by-one", "kernel `k` tried to write 4 bytes at offset 400 of argument 0, which has 400 bytes"),
        ("off-by-one", "in block (1,0,0), thread (36,0,0)"),
        ("negative-index", "read 4 bytes at offset -4 of argument 0"),
        ("misaligned-vector", "not aligned to 16 bytes"),
        ("null-pointer", "of argument 1, which is null"),
        ("integer-as-pointer", "of argument 0, which is a number"),
        ("atomic-out-of-range", "tried to update 4 bytes"),
        ("constant-overrun", "of variable `"),
        ("shared-overflow", "of shared memory"),
        ("local-overflow", "of local memory"),
        ("failed-assert", "failed the assertion `"),
    ] {
        let out = tempfile::tempdir().unwrap();
        case::run(&data().join("faults").join(name), out.path(), "")
            .fails("kernel-fault", words)
            .fails("kernel-fault", "kernel.ptx:");
        assert_eq!(std::fs::read_dir(out.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_fault_names_the_source_line_where_the_ptx_has_one() {
    let folder = case::copy("corpus/triton_add");
    case::edit(folder.path(), |case| case["args"][3] = json!({"i32": 1 << 20}));
    case::edit(folder.path(), |case| case["grid"][0] = json!(100));
    case::run(folder.path(), &folder.path().join("out"), "").fails("kernel-fault", "--> kernel.py:9 (");
}
