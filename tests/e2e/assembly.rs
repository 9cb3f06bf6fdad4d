//! NVIDIA's assembler accepts all that is printed here.

use std::fs;
use std::process::Command;

use warpbox_compile::Toolkit;
use warpbox_ptx::{Module, Source};

use crate::support::{case, complaints, warpbox};

pub fn assemble(ptx: &str, capability: u32) -> Result<(), String> {
    static TOOLKIT: std::sync::LazyLock<Toolkit> = std::sync::LazyLock::new(Toolkit::from_environment);
    let ptxas = TOOLKIT.ptxas().expect("ptxas is missing; use `cargo xtask test`");
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), ptx).unwrap();
    let output = Command::new(&ptxas.path)
        .arg(format!("-arch=sm_{capability}"))
        .arg("k.ptx")
        .current_dir(folder.path())
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let quote = |line: &str| {
        let number: Option<usize> =
            line.split("line ").nth(1).and_then(|rest| rest.split(';').next()?.parse().ok());
        format!("{line} {}\n", number.and_then(|number| ptx.lines().nth(number - 1)).unwrap_or(""))
    };
    if output.status.success() { Ok(()) } else { Err(log.lines().map(quote).collect()) }
}

#[test]
fn all_guarded_ptx_assembles() {
    let folders = [case::all("corpus"), case::all("faults")].concat();
    // With a case, it is the lean variant that is printed.
    let files = folders.iter().flat_map(|folder| ["kernel.ptx", "case.json"].map(|name| folder.join(name)));
    let mut emitted: Vec<_> =
        files.map(|file| (warpbox("kernel check --emit").arg(&file).run(), file)).collect();
    emitted.retain(|(ran, _)| ran.outcome() != "kernel-rejected");
    assert_eq!(emitted.len(), 2 * (69 + 18 - 2));
    let check = |(ran, folder): &(crate::support::Ran, std::path::PathBuf)| {
        for capability in [80, 90] {
            assemble(&ran.out, capability).map_err(|log| format!("{folder:?}: {log}"))?;
        }
        Ok(())
    };
    assert_eq!(complaints(&emitted, check), [""; 0]);
    assert!(assemble(&emitted[0].0.out.replace("exit;", "exeunt;"), 80).is_err());
}

#[test]
fn unguarded_kernels_print_as_valid_ptx_too() {
    let check = |folder: &std::path::PathBuf| {
        let module =
            Module::parse(&Source::new("k.ptx", fs::read_to_string(folder.join("kernel.ptx")).unwrap()))
                .unwrap();
        for kernel in module.kernel_names().filter_map(|name| module.link(name).ok()) {
            assemble(&kernel.to_string(), 80).map_err(|log| format!("{folder:?}: {log}"))?;
        }
        Ok(())
    };
    assert_eq!(complaints(&case::all("corpus"), check), [""; 0]);
}
