//! Go's own compiler, for WASI preview 1. The component is made here.

use std::path::{Path, PathBuf};

use crate::component::World;
use crate::embedded::Tree;
use crate::project::{Language, Project};
use crate::tool::{self, Tool};
use crate::{Code, Result, files, world};

pub const GO: Language =
    Language { name: "go", title: "Go", wasi: world::WASI, imports: &[], ignored: &[], sdk, build, tools };

const COMPILER: Tool = Tool {
    program: "go",
    install: "conda install -c conda-forge go-nocgo=1.26.3    # or get it from https://go.dev/dl/",
};
/// The first with `go:wasmexport` and `runtime.AddCleanup`.
const OLDEST: (u32, u32) = (1, 24);

fn sdk(project: &Project) -> Result<Tree> {
    project.sdk("sdk/go")
}

fn tools(root: &Path) -> Result<String> {
    let version = COMPILER.version(root, "version")?;
    let release = version.split(' ').find_map(|word| {
        let mut numbers = word.strip_prefix("go")?.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    if release.is_some_and(|release| release < OLDEST) {
        return Err(Code::Unsupported.because(format!(
            "{version} is older than {}.{}. To install a newer one:\n    {}",
            OLDEST.0, OLDEST.1, COMPILER.install
        )));
    }
    Ok(version)
}

/// Every module is a library. As a command, its runtime would start only after the WASI adapter has
/// asked it for memory. So a file that is laid over the package calls `main`.
fn build(project: &Project) -> Result<PathBuf> {
    tools(&project.root)?;
    let [entry, overlay, module] = ["entry.go", "overlay.json", "core.wasm"].map(|name| project.work(name));
    let run = format!(
        "//go:wasmexport wasi:cli/run@{}#run\nfunc warpboxRun() uint32 {{ main(); return 0 }}\n",
        world::WASI
    );
    let run = if project.manifest.http { "" } else { &run };
    files::write(&entry, format!("package main\n\nimport _ \"warpbox\"\n\n{run}"))?;
    files::write(&overlay, r#"{"Replace": {"warpbox_entry.go": ".warpbox/entry.go"}}"#)?;

    let mut go = COMPILER.command(&project.root)?;
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]).env("PWD", &project.root);
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-overlay"]);
    tool::run(go.arg(overlay).arg("-o").arg(&module).args(&project.manifest.build_flags))?;
    World::of(project)?.wrap(&module, false)
}
