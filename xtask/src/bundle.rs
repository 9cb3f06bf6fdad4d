//! Packs all that must run on a GPU into one archive, with a script that runs it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{EXAMPLES, build_guests, cargo, run, target_directory};

pub fn pack() -> Result<()> {
    let target = target_directory()?;
    let (folder, archive) = (target.join("gpu-bundle"), target.join("gpu-bundle.tar.gz"));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(folder.join("guests"))?;

    let guests = [&EXAMPLES[..], &["test-guest", "bench-guest", "workloads"]].concat();
    let built = build_guests(&guests)?;
    for file in guests.iter().map(|name| format!("{name}.wasm")) {
        fs::copy(built.join(&file), folder.join("guests").join(&file))?;
    }
    fs::copy(build_tests()?, folder.join("warpbox-tests"))?;
    for program in ["warpbox", "warpbox-bench", "warpbox-race"] {
        fs::copy(target.join("release").join(program), folder.join(program))?;
    }
    fs::copy("xtask/src/run.sh", folder.join("run.sh"))?;
    run(Command::new("cp").args(["-R", "tests/data"]).arg(&folder))?;
    run(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(&target).arg("gpu-bundle"))?;
    println!(
        "Wrote {}. On the GPU machine:\n  tar -xzf gpu-bundle.tar.gz && gpu-bundle/run.sh",
        archive.display()
    );
    Ok(())
}

/// Builds the programs and the end-to-end tests in one go, and returns the tests' executable.
fn build_tests() -> Result<PathBuf> {
    let mut build = cargo(
        "build --locked --release -p warpbox -p warpbox-bench -p warpbox-race --bins --test e2e --message-format json-render-diagnostics",
    );
    let output = build.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
    let tests = messages
        .filter(|message| message["target"]["name"] == "e2e")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from));
    tests.context("cargo did not say where it put the tests")
}
