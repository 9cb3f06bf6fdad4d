//! Joins a program with the components whose interfaces it imports. They then share one tenant, so a
//! buffer that one hands to another stays where it is.

use std::fmt::Display;

use wac_graph::types::Package;
use wac_graph::{CompositionGraph, EncodeOptions, PackageId};

use crate::project::Project;
use crate::{Code, Error, Result, files};

/// Plugs the manifest's `components` into `program`, in order, so that each can serve those before it.
pub fn compose(project: &Project, program: Vec<u8>) -> Result<Vec<u8>> {
    project.manifest.components.iter().try_fold(program, |socket, path| {
        let failed = |why: &dyn Display| -> Error {
            Code::CompileFailed
                .because(format!("cannot use {path:?}, which {} names: {why:#}", files::MANIFEST))
        };
        let plug = files::read(&project.root.join(path))?;
        let mut graph = CompositionGraph::new();
        let mut add = |name: &str, bytes: Vec<u8>| -> Result<PackageId> {
            let package = Package::from_bytes(name, None, bytes, graph.types_mut());
            graph.register_package(package.map_err(|error| failed(&error))?).map_err(|error| failed(&error))
        };
        let socket = add("warpbox:program", socket)?;
        let plug = add("warpbox:component", plug)?;
        wac_graph::plug(&mut graph, vec![plug], socket).map_err(|error| match error {
            wac_graph::PlugError::NoPlugHappened => failed(
                &"it exports no interface that the program imports, with the same types, in wit/app.wit",
            ),
            wac_graph::PlugError::GraphError { source } => failed(&source),
        })?;
        graph.encode(EncodeOptions::default()).map_err(|error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            failed(&causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        })
    })
}
