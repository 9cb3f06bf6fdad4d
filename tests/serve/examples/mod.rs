//! The Rust examples that have real models. A GPU bundle is too small for those, so its `run.sh` skips these tests.

mod classifier;
mod embeddings;

use std::path::Path;

use serde_json::{Value, json};

use crate::rig::{Client, Reply, Server};
use crate::support::repository;

/// A server on which the tenant `acme` has run `warpbox deploy` in the example's folder, with no flags.
fn deployed(example: &str) -> (Server, Client) {
    let folder = repository().join("examples").join(example);
    assert!(folder.join("model/model.onnx").exists(), "run `cargo xtask model {example}`");
    let server = Server::with_limits("compile-time = \"20m\"");
    let acme = server.operator().empty_tenant("acme", json!({}));
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("example-projects");
    let mut deploy = server.cli(&acme, "deploy").env("CARGO_TARGET_DIR", target);
    deploy.0.current_dir(folder);
    deploy.run().succeeds();
    (server, acme)
}

#[track_caller]
fn is_refused(reply: Reply, status: u16, words: &str) {
    let body: Value = serde_json::from_str(&reply.text).unwrap_or_default();
    let says = body["error"].as_str().is_some_and(|error| error.contains(words));
    assert!(reply.status == status && says, "expected {status} and `{words}`: {reply:#?}");
}
