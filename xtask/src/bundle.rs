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

    let guests = [
        &EXAMPLES[..],
        &[
            "test-guest",
            "test-function",
            "bench-guest",
            "bench-offload",
            "distances",
            "workloads",
            "embeddings",
        ],
    ]
    .concat();
    let built = build_guests(&guests)?;
    for name in guests {
        // A library's file has underscores.
        let files = [name.to_owned(), name.replace('-', "_")].map(|stem| format!("{stem}.wasm"));
        let file =
            files.into_iter().find(|file| built.join(file).exists()).context("a guest was not built")?;
        fs::copy(built.join(&file), folder.join("guests").join(&file))?;
    }
    let [e2e, serve, remote] = build_tests()?;
    fs::copy(e2e, folder.join("warpbox-tests"))?;
    fs::copy(serve, folder.join("warpbox-serve-tests"))?;
    fs::copy(remote, folder.join("warpbox-remote-tests"))?;
    for program in ["warpbox", "warpbox-bench", "warpbox-race"] {
        fs::copy(target.join("release").join(program), folder.join(program))?;
    }
    fs::copy("benches/embeddings.py", folder.join("embeddings.py"))?;
    crate::python::pack_benchmarks(&folder)?;
    crate::js::pack_benchmark(&folder)?;
    fs::copy("xtask/src/run.sh", folder.join("run.sh"))?;
    run(Command::new("cp").args(["-R", "tests/data"]).arg(&folder))?;
    run(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(&target).arg("gpu-bundle"))?;
    println!(
        "Wrote {}. On the GPU machine:\n  tar -xzf gpu-bundle.tar.gz && gpu-bundle/run.sh",
        archive.display()
    );
    Ok(())
}

/// Builds the programs and the tests `e2e`, `serve` and `remote` in one go, and returns the tests' executables.
fn build_tests() -> Result<[PathBuf; 3]> {
    let mut build = cargo(
        "build --locked --release -p warpbox -p warpbox-bench -p warpbox-race --bins --test e2e --test serve --test remote --message-format json-render-diagnostics",
    );
    let output = build.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let executable = |name: &str| {
        let messages =
            serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
        let tests = messages
            .filter(|message| message["target"]["name"] == name)
            .find_map(|message| message["executable"].as_str().map(PathBuf::from));
        tests.context("cargo did not say where it put the tests")
    };
    Ok([executable("e2e")?, executable("serve")?, executable("remote")?])
}
