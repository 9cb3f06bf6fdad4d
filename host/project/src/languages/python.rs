//! componentize-py, which builds a copy of the SDK with the project's files beside it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::component::World;
use crate::embedded::{self, Tree};
use crate::project::{Language, Project};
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
/// The sources that go into the component.
const EXTENSIONS: [&str; 5] = ["py", "ptx", "cu", "cuh", "h"];
const ASSETS: &str = "assets";
/// These go into it whole. Flask and Django look in the last two.
const DATA_FOLDERS: [&str; 3] = [ASSETS, "static", "templates"];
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
    if version.split(' ').any(|word| word == RELEASE) {
        Ok(version)
    } else {
        Err(Code::Unsupported.because(format!(
            "the SDK needs componentize-py {RELEASE}, and this is {version}. To install it:\n    {}",
            COMPONENTIZE.install
        )))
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
    let staged = project.work("python");
    let component = project.work("python.wasm");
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
    let sources: BTreeSet<PathBuf> = project.sources(&EXTENSIONS)?.into_iter().collect();
    let data = data_files(&project.root, &sources)?;
    let paths: BTreeSet<&PathBuf> = sources.iter().chain(&data).collect();
    let size: u64 = paths.iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum();
    if size > MAX_PROJECT_BYTES {
        return Err(Code::QuotaExceeded.because(format!(
            "the sources, the packages' data and the folders {} have {} MiB, and a component takes {}; keep \
             large data elsewhere, and read it with `warpbox.store.load_file`",
            DATA_FOLDERS.map(|name| format!("`{name}`")).join(", "),
            size >> 20,
            MAX_PROJECT_BYTES >> 20
        )));
    }
    let mut tree = Tree::new();
    for path in paths {
        let bytes = files::read(path)?;
        // Python reads any encoding that a source declares, but not the UTF-16 of Windows' shells.
        let is_utf16 = encoding_rs::Encoding::for_bom(&bytes)
            .is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8);
        let is_source = sources.contains(path) && !path.starts_with(project.root.join(ASSETS));
        let is_python = path.extension().is_some_and(|extension| extension == "py");
        let bytes =
            if is_source && (is_utf16 || !is_python) { files::normalize_text(&bytes).into() } else { bytes };
        tree.insert(files::relative(&project.root, path), bytes);
    }
    Ok(tree)
}

/// The files in the project's packages, and those in the [`DATA_FOLDERS`] that lie beside a module.
fn data_files(root: &Path, sources: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let modules = sources.iter().filter(|path| path.extension().is_some_and(|extension| extension == "py"));
    let packages: BTreeSet<&Path> = modules
        .clone()
        .filter(|path| path.ends_with("__init__.py"))
        .filter_map(|path| path.parent())
        .collect();
    // The project's own folder also holds what must not be shipped, even if it is a package.
    let is_packaged = |path: &PathBuf| {
        path.ancestors().take_while(|folder| *folder != root).any(|folder| packages.contains(folder))
    };
    let mut found: Vec<PathBuf> = files::user_files(root)?.into_iter().filter(is_packaged).collect();

    let homes: BTreeSet<&Path> = modules.filter_map(|path| path.parent()).collect();
    for folder in homes.into_iter().flat_map(|home| DATA_FOLDERS.map(|name| home.join(name))) {
        // Unlike a search for sources, this enters folders such as `static/vendor`.
        let walk = WalkDir::new(folder).follow_links(true).into_iter();
        let visible = walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let entries = visible.flatten().filter(|entry| entry.depth() > 0 && entry.file_type().is_file());
        found.extend(entries.map(|entry| entry.into_path()));
    }
    found.retain(|path| path.extension().is_none_or(|extension| extension != "pyc"));
    Ok(found)
}
