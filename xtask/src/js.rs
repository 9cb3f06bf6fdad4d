//! Lints the JavaScript, makes the SDK's TypeScript types from its source, and builds the benchmark's guest.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::{debug_binary, run, target_directory, toolchains, tools};

const LINTERS: &str = "eslint@10.17.0 @eslint/js@10.0.1 globals@17.15.1 prettier@3.10.3 typescript@7.0.2 \
    @types/node@20.19.43 rolldown@1.5.1";
const SDK: &str = "guest-sdk/js";
const TEMPLATES: &str = "host/project/templates/js";
const PROGRAMS: [&str; 4] = [TEMPLATES, "benches/js", "tests/sdk/conformance/js", "tests/sdk/js"];

/// The text of files, by their paths from some folder.
type Files = BTreeMap<PathBuf, String>;

pub fn lint() -> Result<()> {
    let linters = linters()?;
    run(tool(&linters, "prettier")
        .args(["--check", "--log-level=warn", "--print-width=110", SDK])
        .arg(format!("!{SDK}/types"))
        .args(PROGRAMS))?;
    run(tool(&linters, "eslint")
        .args(["--max-warnings=0", "--config", &format!("{SDK}/eslint.config.cjs"), SDK])
        .args(PROGRAMS)
        .env("NODE_PATH", linters.join("node_modules")))?;

    let project = project(&linters)?;
    let committed = read_all(&Path::new(SDK).join("types"))?;
    ensure!(
        declarations(&linters, &project)? == committed,
        "the SDK's types are stale; run `cargo xtask js-types`"
    );
    // Programs are checked against the types alone, as a user's are.
    fs::remove_dir_all(project.join("sdk"))?;
    fs::copy(format!("{TEMPLATES}/command/app.js"), project.join("command.js"))?;
    fs::copy("tests/sdk/js/types.ts", project.join("types.ts"))?;
    run(tool(&linters, "tsc").arg("--checkJs").current_dir(&project))
}

pub fn write_types() -> Result<()> {
    let linters = linters()?;
    let folder = Path::new(SDK).join("types");
    let files = declarations(&linters, &project(&linters)?)?;
    let _ = fs::remove_dir_all(&folder);
    for (path, text) in files {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().context("a file is in a folder")?)?;
        fs::write(path, text)?;
    }
    Ok(())
}

/// Adds the benchmark's guest to a bundle, whose binary builds it.
pub fn pack_benchmark(bundle: &Path) -> Result<()> {
    let warpbox = bundle.join("warpbox");
    let project = target_directory()?.join("bench-js");
    new_project(&warpbox, &project, &[])?;
    run(Command::new("cp").args(["-R", "benches/js/."]).arg(&project))?;
    fs::copy("benches/workloads/src/kernels.ptx", project.join("workloads.ptx"))?;
    let path = tools::path_with([toolchains::js()?.join("node_modules/.bin")])?;
    let mut build = Command::new(warpbox);
    run(build.arg("build").arg(&project).env("PATH", path).env("WARPBOX_CUDA", tools::nvidia_compilers()?))?;
    fs::copy(project.join("build/bench-js.wasm"), bundle.join("guests/bench-js.wasm"))?;
    Ok(())
}

fn new_project(warpbox: &Path, folder: &Path, flags: &[&str]) -> Result<()> {
    let _ = fs::remove_dir_all(folder);
    run(Command::new(warpbox).args(["new", "--lang", "js"]).args(flags).arg(folder).stdout(Stdio::null()))
}

fn linters() -> Result<PathBuf> {
    tools::npm("js-linters", LINTERS)
}

fn tool(folder: &Path, name: &str) -> Command {
    Command::new(folder.join("node_modules/.bin").join(name))
}

/// A new function, for its WIT and its settings. It lies beside the packages whose types the SDK uses.
fn project(linters: &Path) -> Result<PathBuf> {
    let folder = linters.join("project");
    new_project(&debug_binary()?, &folder, &["--http"])?;
    Ok(folder)
}

/// Checks the source against the WIT, and returns the declarations that `index.d.ts` leads to.
fn declarations(linters: &Path, project: &Path) -> Result<Files> {
    let sdk = project.join("sdk");
    run(Command::new("cp").args(["-R", SDK]).arg(&sdk))?;
    run(tool(&toolchains::js()?, "jco")
        .args(["guest-types", "../.warpbox/wit", "--quiet", "--out-dir", "bindings"])
        .current_dir(&sdk))?;
    run(tool(linters, "tsc").current_dir(&sdk))?;

    let folder = sdk.join("emitted/src").canonicalize()?;
    let mut files = Files::new();
    let mut pending = vec![folder.join("index.d.ts")];
    while let Some(path) = pending.pop() {
        let text = fs::read_to_string(&path)?;
        let name = path.strip_prefix(&folder)?;
        // What is left of the bindings was imported for internal members, which are left out.
        let lines = text.lines().filter(|line| !(line.starts_with("import ") && line.contains("\"warpbox:")));
        let text: String = lines.map(|line| format!("{line}\n")).collect();
        if files.insert(name.into(), text.clone()).is_none() {
            for import in text.split('"').filter(|word| word.starts_with('.') && word.ends_with(".js")) {
                pending.push(path.with_file_name(import).with_extension("d.ts").canonicalize()?);
            }
        }
    }
    Ok(files)
}

fn read_all(folder: &Path) -> Result<Files> {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files
        .map(|file| Ok((file.path().strip_prefix(folder)?.into(), fs::read_to_string(file.path())?)))
        .collect()
}
