//! The WIT that a project is built against. Its world is called `app`.

use crate::embedded::{self, Tree};
use crate::project::Project;
use crate::{Result, files};

pub const NAME: &str = "app";
/// That of the files in the folder `wasi`.
pub const WASI: &str = "0.2.12";

/// The files of `.warpbox/wit`. Those of the project's own `wit` folder take the place of our world.
pub fn wit(project: &Project) -> Result<Tree> {
    let version = project.language.wasi;
    let wasi = embedded::tree("wasi").into_iter().filter(|(path, _)| path.ends_with(".wit"));
    let wasi = wasi
        .map(|(path, text)| (format!("deps/{path}"), files::normalize_text(&text).replace(WASI, version)));
    // With one release of `wasi:io`, our pollables have the same type as everyone's.
    let ours = embedded::tree("wit").into_iter().filter(|(path, _)| !path.starts_with("deps/"));
    let ours = ours.map(|(path, text)| {
        let text =
            files::normalize_text(&text).replace("wasi:io/poll@0.2.0", &format!("wasi:io/poll@{version}"));
        (format!("deps/warpbox/{path}"), text)
    });
    let mut tree: Tree = wasi.chain(ours).map(|(path, text)| (path, text.into())).collect();

    let folder = project.root.join("wit");
    if folder.is_dir() {
        for path in files::sources(&folder, &["wit"])? {
            tree.insert(files::relative(&folder, &path), files::read_text(&path)?.into());
        }
    }
    if tree.keys().all(|path| path.starts_with("deps/")) {
        tree.insert(format!("{NAME}.wit"), standard(project).into());
    }
    Ok(tree)
}

fn standard(project: &Project) -> String {
    let interfaces: &[&str] = if project.manifest.http {
        &["import wasi:http/outgoing-handler", "export wasi:http/incoming-handler"]
    } else {
        &["export wasi:cli/run"]
    };
    let imports = project.language.imports.iter().map(|name| format!("import {name}"));
    let items = imports.chain(interfaces.iter().map(|item| (*item).into()));
    let items: String = items.map(|item| format!("    {item}@{};\n", project.language.wasi)).collect();
    format!("package warpbox:app;\n\nworld {NAME} {{\n    include warpbox:gpu/imports@0.1.0;\n{items}}}\n")
}
