//! Go's own compiler, for WASI preview 1. The component is made here.

use std::path::{Path, PathBuf};

use super::Language;
use crate::component::World;
use crate::embedded::{self, Tree};
use crate::project::Project;
use crate::tool::{self, Tool};
use crate::{Code, Result, world};

pub const GO: Language =
    Language { name: "go", title: "Go", wasi: world::WASI, imports: &[], ignored: &[], sdk, build, tools };

const COMPILER: Tool = Tool {
    program: "go",
    install: "conda install -c conda-forge go-nocgo=1.26.3    # or get it from https://go.dev/dl/",
};
/// The first with `go:wasmexport` and `runtime.AddCleanup`.
const OLDEST: (u32, u32) = (1, 24);

fn sdk(_: &Project) -> Result<Tree> {
    Ok(embedded::tree("sdk/go"))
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

fn build(project: &Project) -> Result<PathBuf> {
    tools(&project.root)?;
    let mut world = World::of(project)?;
    let has_main = world.leave_run_to_main();
    let module = project.work("core.wasm");
    let mut go = COMPILER.command(&project.root)?;
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    go.args(["build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w"]);
    if !has_main {
        go.arg("-buildmode=c-shared");
    }
    tool::run(go.arg("-o").arg(&module).args(&project.manifest.build_flags))?;
    world.wrap(&module, has_main)
}
