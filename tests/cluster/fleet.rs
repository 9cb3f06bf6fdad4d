//! Nodes of a cluster.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::nats::Nats;
use crate::rig::{Client, Reply, Server, eventually, function};
use crate::support::{Warpbox, on_device};

const OPERATOR_KEY: &str = "the-same-operator-key-on-every-node";
const SECRETS_KEY: &str = "the-same-key-to-secrets-on-every-node";

/// A node's working directory.
pub fn folder() -> Arc<TempDir> {
    function();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("operator.key"), OPERATOR_KEY).unwrap();
    fs::write(folder.path().join("secrets.key"), SECRETS_KEY).unwrap();
    Arc::new(folder)
}

/// Copies what one directory holds into another.
pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    assert!(Command::new("cp").arg("-R").arg(from.join(".")).arg(to).status().unwrap().success());
}

pub fn command(urls: &str, flags: &str) -> Warpbox {
    on_device("serve --limit spares=0").arg("--cluster").arg(urls).args(flags)
}

pub fn node(nats: &Nats, name: &str, flags: &str) -> Server {
    rejoin(nats, name, flags, folder())
}

pub fn rejoin(nats: &Nats, name: &str, flags: &str, folder: Arc<TempDir>) -> Server {
    Server::launch(command(&nats.urls(), flags).arg("--node-name").arg(name), folder)
}

/// Starts nodes called `n0` and so on, each with its flags. Returns when they know one another.
///
/// The first starts alone, and so makes the streams. nats-server 2.9 can crash if one is read while it is being made.
pub fn nodes<const N: usize>(nats: &Nats, flags: [&str; N]) -> [Server; N] {
    let mut first = Some(node(nats, "n0", flags[0]));
    let servers = std::thread::scope(|scope| {
        let starting: [_; N] = std::array::from_fn(|index| {
            let started = first.take();
            scope.spawn(move || started.unwrap_or_else(|| node(nats, &format!("n{index}"), flags[index])))
        });
        starting.map(|thread| thread.join().unwrap())
    });
    for server in &servers {
        knows(server, N);
    }
    servers
}

/// Waits until so many nodes answer it.
#[track_caller]
pub fn knows(server: &Server, count: usize) {
    eventually(&format!("a node knows of {count}"), || {
        let usage = server.operator().api("GET", "usage", Value::Null).json();
        usage["nodes"].as_array().unwrap().iter().filter(|node| node["answered"] == true).count() == count
    });
}

pub fn metric(server: &Server, name: &str) -> u64 {
    let page = server.operator().get("/_warpbox/metrics").ok();
    let start = format!("warpbox_{name} ");
    page.lines().find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap()
}

/// The number of the node that ran it.
#[track_caller]
pub fn runner(reply: &Reply) -> usize {
    let name = reply.header("x-warpbox-node").strip_prefix('n');
    name.unwrap_or_else(|| panic!("no node ran it: {reply:?}")).parse().unwrap()
}

/// Deploys the test function under new names until each of these nodes is the home of one.
pub fn one_at_each<const N: usize>(client: &Client, nodes: [usize; N]) -> [String; N] {
    let mut names = [const { String::new() }; N];
    for name in (0..100).map(|number| format!("g{number}")) {
        client.deploy(&name, serde_json::json!({})).ok();
        let home = runner(&client.get(&format!("/{}/{name}", client.tenant)));
        if let Some(index) = nodes.iter().position(|node| *node == home) {
            names[index] = name;
        }
        if !names.contains(&String::new()) {
            return names;
        }
    }
    panic!("some node is the home of no function");
}

/// Bytes in which no two pieces are alike.
pub fn text(seed: u64, size: usize) -> String {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes.into_iter().map(|byte| char::from(b'a' + byte % 26)).collect()
}

/// How many blobs it has on its disk.
pub fn blobs(server: &Server) -> usize {
    let folders = fs::read_dir(server.path("state/blobs")).unwrap().flatten();
    folders.flat_map(|folder| fs::read_dir(folder.path())).map(Iterator::count).sum()
}

#[test]
fn nodes_that_first_start_at_the_same_time_make_one_cluster() {
    let nats = Nats::start(1, "");
    let servers = std::thread::scope(|scope| {
        let nats = &nats;
        ["n0", "n1"]
            .map(|name| scope.spawn(move || node(nats, name, "")))
            .map(|thread| thread.join().unwrap())
    });
    for server in &servers {
        knows(server, 2);
    }
}
