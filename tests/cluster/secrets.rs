//! The cluster's key for secrets, and what a release left unsealed.

use std::fs;
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use crate::fleet::{self, copy, knows, runner};
use crate::nats::Nats;
use crate::outage::run_in;
use crate::rig::{Server, eventually};
use crate::stored::{RELEASED_SECRET, files_with, is_as_released, released_client, unpack};
use crate::support::warpbox;

fn keyless_folder() -> Arc<TempDir> {
    let folder = fleet::folder();
    fs::remove_file(folder.path().join("secrets.key")).unwrap();
    folder
}

#[test]
fn one_node_makes_the_key_and_the_others_ask_for_it() {
    let nats = Nats::start(1, "");
    let start = |name| fleet::rejoin(&nats, name, "", keyless_folder());
    let mut servers = std::thread::scope(|scope| {
        ["n0", "n1"].map(|name| scope.spawn(move || start(name))).map(|thread| thread.join().unwrap())
    });
    let has_key = |server: &Server| server.path("secrets.key").exists();
    eventually("one has a key", || servers.iter().filter(|server| has_key(server)).count() == 1);
    servers.sort_by_key(has_key);
    let [keyless, maker] = servers;
    let mistaken = fleet::node(&nats, "n2", "");
    knows(&mistaken, 3);

    let client = maker.operator().tenant("acme", json!({}));
    let secret = json!({"secrets": {"V": "hunter2"}, "env": {"N": "in the clear"}});
    for server in [&keyless, &mistaken] {
        server.logged(&["ERROR", "Copy `secrets.key`"]);
        client.at(&server.url).deploy("f", secret.clone()).refused(503, "other", "secrets.key");
    }
    client.deploy("f", secret.clone()).ok();
    let mut runners = Vec::new();
    for server in [&maker, &keyless, &mistaken] {
        let client = client.at(&server.url);
        client.get(&client.own("functions")).ok();
        let reply = client.call("env?name=V");
        runners.push(runner(&reply));
        assert_eq!(reply.ok(), "hunter2");
        assert!(files_with(&server.path("state"), "hunter2").is_empty());
    }
    assert!(runners.iter().all(|node| *node == runners[0]), "the one with the key runs it");
    eventually("NATS has the record on its disk", || {
        !files_with(nats.folder.path(), "in the clear").is_empty()
    });
    assert!(files_with(nats.folder.path(), "hunter2").is_empty());

    let key = fs::read(maker.path("secrets.key")).unwrap();
    drop(maker);
    let client = client.at(&keyless.url);
    eventually("no node can open it", || client.call("hello").text.contains("secrets.key"));
    client.deploy("plain", json!({})).ok();
    assert_eq!(client.get("/acme/plain").ok(), "hello");
    fs::write(keyless.path("secrets.key"), key).unwrap();
    eventually("it has found the key", || client.call("env?name=V").text == "hunter2");
    client.deploy("f", secret).ok();
}

#[test]
fn a_released_cluster_runs_and_is_sealed() {
    let folder = keyless_folder();
    unpack("cluster", folder.path());
    let mut nats = Nats::start(1, "");
    nats.kill_all();
    let store = nats.folder.path().join("s0");
    fs::remove_dir_all(&store).unwrap();
    copy(&folder.path().join("nats"), &store);
    assert!(!files_with(&store, &format!("removed{RELEASED_SECRET}")).is_empty());
    assert!(!files_with(&folder.path().join("state"), RELEASED_SECRET).is_empty());
    nats.revive();

    // The first has the mirror that the release wrote.
    let first = fleet::rejoin(&nats, "n0", "", folder.clone());
    first.logged(&["written afresh"]);
    let client = released_client(&first.url, folder.path());
    is_as_released(&client);
    assert!(files_with(&first.path("state"), RELEASED_SECRET).is_empty());
    eventually("NATS's files have no secret", || files_with(&store, RELEASED_SECRET).is_empty());

    let other = fleet::folder();
    fs::copy(first.path("secrets.key"), other.path().join("secrets.key")).unwrap();
    drop(first);
    let second = fleet::rejoin(&nats, "n1", "", other);
    is_as_released(&client.at(&second.url));
}

#[test]
fn an_import_seals_with_the_clusters_key() {
    let nats = Nats::start(1, "");
    let [node] = fleet::nodes(&nats, [""]);
    let folder = tempfile::tempdir().unwrap();
    unpack("server", folder.path());
    let import = || run_in(&folder, warpbox("cluster import --cluster").arg(nats.urls()));
    import().fails("invalid-argument", "Add the line of a node's `secrets.key`");
    fs::copy(node.path("secrets.key"), folder.path().join("secrets.key")).unwrap();
    import().succeeds();
    is_as_released(&released_client(&node.url, folder.path()));
    for directory in [&folder.path().join("state"), &node.path("state"), nats.folder.path()] {
        assert!(files_with(directory, RELEASED_SECRET).is_empty(), "{directory:?}");
    }
}
