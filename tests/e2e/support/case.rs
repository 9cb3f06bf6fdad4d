//! The recorded cases, and how their results are compared.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Ran, data, json, on_device, on_gpu};

/// Every folder in `corpus` or `faults`.
pub fn all(kind: &str) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = fs::read_dir(data().join(kind))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    folders.sort();
    folders
}

/// The faulty kernels that this device may run. A GPU gets only those that end by themselves, and the tests of time
/// limits stand in for the others there.
pub fn runnable_faults() -> Vec<PathBuf> {
    const ENDLESS: [&str; 3] = ["barrier-against-shuffle", "endless-loop", "huge-grid"];
    let mut cases = all("faults");
    assert_eq!(cases.len(), 18);
    if on_gpu() {
        cases.retain(|folder| !ENDLESS.iter().any(|name| folder.ends_with(name)));
    }
    cases
}

/// A copy of a case that a test can change.
pub fn copy(name: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(data().join(name)).unwrap().map(Result::unwrap) {
        fs::write(folder.path().join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
    }
    folder
}

/// Changes the `case.json` in `folder`.
pub fn edit(folder: &Path, change: impl FnOnce(&mut Value)) {
    let mut case = json(folder.join("case.json"));
    change(&mut case);
    fs::write(folder.join("case.json"), case.to_string()).unwrap();
}

pub fn run(folder: &Path, out: &Path, flags: &str) -> Ran {
    on_device("kernel run").arg(folder.join("case.json")).arg("--out").arg(out).args(flags).run()
}

/// Whether a run ended as the case in `folder` allows.
pub fn judge(folder: &Path, out: &Path, ran: &Ran) -> Result<(), String> {
    let recorded = json(folder.join("case.json"));
    let outcomes = match &recorded["outcome"] {
        Value::Null => serde_json::json!(["ok"]),
        listed => listed.clone(),
    };
    let verdict = match ran.outcome() {
        outcome if !outcomes.as_array().unwrap().contains(&serde_json::json!(outcome)) => {
            Err(format!("expected {outcomes}, got {ran:?}"))
        }
        "ok" => compare(folder, out),
        _ => Ok(()),
    };
    verdict.map_err(|why| format!("{}: {why}", folder.display()))
}

/// Compares what a run saved with what the case in `folder` expects.
pub fn compare(folder: &Path, out: &Path) -> Result<(), String> {
    let args = json(folder.join("case.json"))["args"].as_array().unwrap().clone();
    for name in args.iter().filter_map(|arg| arg["buffer"].as_str()) {
        let changed = args.iter().find(|arg| arg["buffer"] == name && arg["expect"].is_string());
        let got = fs::read(out.join(name)).map_err(|error| format!("{name}: {error}"))?;
        let wanted =
            fs::read(folder.join(changed.map_or(name, |arg| arg["expect"].as_str().unwrap()))).unwrap();
        match changed {
            _ if got == wanted => {}
            Some(arg) if got.len() == wanted.len() => {
                close(&got, &wanted, arg).map_err(|why| format!("{name}: {why}"))?
            }
            _ => return Err(format!("{name} should not have changed so")),
        }
    }
    Ok(())
}

/// Compares two `.npy` files within the tolerances of `arg`. Only floats may differ.
fn close(got: &[u8], wanted: &[u8], arg: &Value) -> Result<(), String> {
    let start = 10 + usize::from(u16::from_le_bytes([wanted[8], wanted[9]]));
    let header = String::from_utf8_lossy(&wanted[..start]);
    let (size, number): (usize, fn(&[u8]) -> f64) = if arg["as"] == "bf16" {
        (2, |bytes| bytemuck::pod_read_unaligned::<half::bf16>(bytes).into())
    } else if header.contains("<f2") {
        (2, |bytes| bytemuck::pod_read_unaligned::<half::f16>(bytes).into())
    } else if header.contains("<f4") {
        (4, |bytes| bytemuck::pod_read_unaligned::<f32>(bytes).into())
    } else if header.contains("<f8") {
        (8, bytemuck::pod_read_unaligned)
    } else {
        let first = got.iter().zip(wanted).position(|(a, b)| a != b);
        return Err(format!("byte {:?} differs", first.map(|at| at - start)));
    };
    let [rtol, atol] = ["rtol", "atol"].map(|name| arg[name].as_f64().unwrap());
    for (index, (got, wanted)) in got[start..].chunks(size).zip(wanted[start..].chunks(size)).enumerate() {
        let a = number(got);
        let b = number(wanted);
        let is_near = rtol + atol > 0.0 && (a - b).abs() <= atol + rtol * b.abs();
        if got != wanted && !(a.is_nan() && b.is_nan()) && !is_near {
            return Err(format!("element {index} is {a:?}, not {b:?}"));
        }
    }
    Ok(())
}
