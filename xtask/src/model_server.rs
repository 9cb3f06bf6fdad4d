//! Builds the model server, whose component is committed so that building the host needs no Wasm target.
//!
//! Rust's output differs between its releases, so the check that the component is current does not build it again.
//! The component ends with a custom section that holds a hash of its sources.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::{GUEST_TARGET, cargo, run, target_directory, tools};

const COMPONENT: &str = "host/serving/model-server/model-server.wasm";
/// Files, and folders of files: its own, and the parts of the SDK that it uses.
const SOURCES: [&str; 6] = [
    "host/serving/model-server/Cargo.toml",
    "host/serving/model-server/src",
    "guest-sdk/rust/src/error.rs",
    "guest-sdk/rust/src/http",
    "guest-sdk/rust/src/model.rs",
    "wit/models.wit",
];
const SECTION_NAME: &str = "warpbox-sources";

pub fn write() -> Result<()> {
    tools::guest_target()?;
    let target = target_directory()?.join("model-server");
    let mut build = cargo("build --locked --release -p model-server --target");
    build.arg(GUEST_TARGET).arg("--target-dir").arg(&target);
    build.env("CARGO_PROFILE_RELEASE_LTO", "true").env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "s");
    run(build.env("CARGO_ENCODED_RUSTFLAGS", path_flags()?.join("\x1f")))?;
    let mut component = fs::read(target.join(GUEST_TARGET).join("release/model_server.wasm"))?;
    component.extend(sources_section()?);
    Ok(fs::write(COMPONENT, component)?)
}

pub fn check() -> Result<()> {
    ensure!(
        fs::read(COMPONENT)?.ends_with(&sources_section()?),
        "{COMPONENT} is stale; run `cargo xtask model-server`"
    );
    Ok(())
}

/// Keeps this machine's folders out of the messages of panics.
fn path_flags() -> Result<Vec<String>> {
    let output =
        cargo("metadata --locked --format-version 1 --filter-platform").arg(GUEST_TARGET).output()?;
    let metadata: serde_json::Value =
        serde_json::from_slice(&output.stdout).context("cargo listed no crates")?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let downloaded = packages.filter(|package| !package["source"].is_null());
    let mut flags: Vec<String> = downloaded
        .filter_map(|package| Path::new(package["manifest_path"].as_str()?).parent()?.parent())
        .map(|registry| format!("--remap-path-prefix={}=crates", registry.display()))
        .collect();
    flags.sort();
    flags.dedup();
    flags.push(format!("--remap-path-prefix={}=.", std::env::current_dir()?.display()));
    Ok(flags)
}

fn sources_section() -> Result<Vec<u8>> {
    let mut files = Vec::<PathBuf>::new();
    for source in SOURCES {
        if Path::new(source).is_dir() {
            for entry in fs::read_dir(source)? {
                files.push(entry?.path());
            }
        } else {
            files.push(source.into());
        }
    }
    files.retain(|file| {
        file.extension().is_some_and(|ending| ending == "rs" || ending == "toml" || ending == "wit")
    });
    files.sort();
    let mut hasher = Sha256::new();
    for file in files {
        hasher.update(fs::read_to_string(file)?.replace("\r\n", "\n"));
    }
    // A custom section has the id 0. Both lengths are below 128, so each takes one byte.
    let content = [&[SECTION_NAME.len() as u8], SECTION_NAME.as_bytes(), &hasher.finalize()].concat();
    Ok([&[0, content.len() as u8], &content[..]].concat())
}
