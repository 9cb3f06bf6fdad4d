//! JavaScript and TypeScript. The SDK's own script bundles the program, and has jco make the component.

use std::path::{Path, PathBuf};

use crate::embedded::Tree;
use crate::project::{Language, Project};
use crate::tool::{self, Tool};
use crate::{Code, Result};

pub const JS: Language = Language {
    name: "js",
    title: "JavaScript",
    // That of jco's engine.
    wasi: "0.2.10",
    imports: &["wasi:cli/environment", "wasi:cli/exit", "wasi:cli/stdin"],
    ignored: &["/node_modules/"],
    sdk,
    build,
    tools,
};

const NODE: Tool = Tool {
    program: "node",
    install: "conda install -c conda-forge nodejs=20    # or get it from https://nodejs.org/",
};
const JCO: Tool = Tool { program: "jco", install: "npm install -g @bytecodealliance/jco@1.42.0" };
/// The SDK mends this release's bindings, so no other will do.
const RELEASE: &str = "1.42.";
const MAIN_FILES: [&str; 4] = ["app.js", "app.ts", "src/app.js", "src/app.ts"];

fn sdk(project: &Project) -> Result<Tree> {
    let mut tree = project.sdk("sdk/js")?;
    tree.retain(|path, _| !["tsconfig.json", "eslint.config.cjs"].contains(&path.as_str()));
    Ok(tree)
}

fn tools(root: &Path) -> Result<String> {
    JCO.find(root)?;
    let node = NODE.version(root, "--version")?;
    let jco = JCO.version(root, "--version")?;
    if !jco.starts_with(RELEASE) {
        return Err(Code::Unsupported.because(format!(
            "jco is {jco}, and the SDK needs {RELEASE}x. To install it (without -g, for this project alone):\n    {}",
            JCO.install
        )));
    }
    Ok(format!("jco {jco}, Node {node}"))
}

fn build(project: &Project) -> Result<PathBuf> {
    let root = &project.root;
    tools(root)?;
    let found: Vec<_> = MAIN_FILES.into_iter().filter(|name| root.join(name).is_file()).collect();
    let [main] = found[..] else {
        let code = if found.is_empty() { Code::NotFound } else { Code::InvalidArgument };
        let names = MAIN_FILES.join(", ");
        return Err(code.because(format!(
            "a program starts at exactly one of {names}, and {root:?} has {}",
            found.len()
        )));
    };
    let mut node = NODE.command(root)?;
    node.args([project.work("sdk/tool/build.js"), JCO.find(root)?, project.work("wit"), project.work("js")]);
    node.args([if project.manifest.http { "function" } else { "command" }, main]);
    tool::run(node.args(&project.manifest.build_flags))?;
    Ok(project.work("js/component.wasm"))
}
