//! componentize-py, which builds a copy of the SDK with the project's files beside it.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Language;
use crate::component::World;
use crate::embedded::{self, Tree};
use crate::project::Project;
use crate::tool::{self, Tool};
use crate::{Code, Result, files, world};

pub const PYTHON: Language = Language {
    name: "python",
    title: "Python",
    // `native.c` names this release.
    wasi: "0.2.12",
    imports: &["wasi:cli/exit"],
    ignored: &["__pycache__/", "/.venv/"],
    sdk,
    build,
    tools,
};

const RELEASE: &str = "0.25.1";
const COMPONENTIZE: Tool =
    Tool { program: "componentize-py", install: "pip install componentize-py==0.25.1" };
const MAIN: &str = "app.py";
/// These, and all of the folder `ASSETS`, go into the component.
const EXTENSIONS: [&str; 5] = ["py", "ptx", "cu", "cuh", "h"];
const ASSETS: &str = "assets";
const MAX_PROJECT_BYTES: u64 = 128 << 20;

const NATIVE_MODULE: &str = "warpbox/_native.wasm";
const NATIVE_LIBRARY: &str = "warpbox/_native.cpython-314-wasm32-wasi.so";
const NATIVE_WORLD: &str = "package warpbox:native;
    world native { include warpbox:gpu/imports@0.1.0; import wasi:io/streams@0.2.12; }";

fn sdk(project: &Project) -> Result<Tree> {
    Ok(embedded::under("warpbox", project.sdk("sdk/python/warpbox")?))
}

/// The SDK depends on the bindings and the Python of one release.
fn tools(root: &Path) -> Result<String> {
    let version = COMPONENTIZE.version(root, "--version")?;
    match version.split(' ').any(|word| word == RELEASE) {
        true => Ok(version),
        false => Err(Code::Unsupported.because(format!(
            "the SDK needs componentize-py {RELEASE}, and this is {version}. To install it:\n    {}",
            COMPONENTIZE.install
        ))),
    }
}

fn build(project: &Project) -> Result<PathBuf> {
    tools(&project.root)?;
    let mut tree = sdk(project)?;
    let mut native = tree.remove(NATIVE_MODULE).unwrap_or_default();
    // The linker wants a library that calls the host to carry the whole of the interfaces that it uses.
    World::of(project)?.embed_another(&mut native, NATIVE_WORLD)?;
    tree.insert(NATIVE_LIBRARY.into(), native);
    tree.extend(embedded::under("project", own_files(project)?));
    let (staged, component) = (project.work("python"), project.work("python.wasm"));
    files::mirror(&staged, &tree)?;

    let mut command = COMPONENTIZE.command(&project.root)?;
    let mut environments = [".venv", "venv"].into_iter().map(|name| project.root.join(name));
    if let Some(environment) = environments.find(|folder| folder.join("pyvenv.cfg").exists()) {
        command.env("VIRTUAL_ENV", environment);
    }
    command.env("RUST_BACKTRACE", "0").arg("-q").arg("-d").arg(project.work("wit"));
    command.args(["-w", world::NAME, "componentize", "-p"]).arg(staged).arg("-o").arg(&component);
    let entry = if project.manifest.http { "warpbox._program.function" } else { "warpbox._program.command" };
    tool::run(command.args(&project.manifest.build_flags).arg(entry))?;
    Ok(component)
}

fn own_files(project: &Project) -> Result<Tree> {
    if !project.root.join(MAIN).is_file() {
        let message = format!("{:?} has no {MAIN}, where a Python program starts", project.root);
        return Err(Code::NotFound.because(message));
    }
    let assets = WalkDir::new(project.root.join(ASSETS)).follow_links(true).into_iter();
    let assets =
        assets.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).flatten();
    let assets = assets.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    let paths: Vec<PathBuf> = project.sources(&EXTENSIONS)?.into_iter().chain(assets).collect();
    let size: u64 = paths.iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum();
    if size > MAX_PROJECT_BYTES {
        return Err(Code::QuotaExceeded.because(format!(
            "the sources and `{ASSETS}` have {} MiB, and a component takes {}; keep large data elsewhere, and \
             read it with `warpbox.store.load_file`",
            size >> 20,
            MAX_PROJECT_BYTES >> 20
        )));
    }
    let contents = |path: &Path| {
        let bytes = files::read(path)?;
        // Python reads any encoding that a source declares, but not the UTF-16 of Windows' shells.
        let is_wide = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        let is_source = !path.starts_with(project.root.join(ASSETS));
        let is_python = path.extension().is_some_and(|extension| extension == "py");
        Ok(if is_source && (is_wide || !is_python) { files::tidy(&bytes).into() } else { bytes })
    };
    paths
        .iter()
        .map(|path| contents(path).map(|bytes| (files::relative(&project.root, path), bytes)))
        .collect()
}
