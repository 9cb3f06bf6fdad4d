//! Moving a lone server into a cluster.

use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fleet::{self, text};
use crate::nats::Nats;
use crate::outage::run_in;
use crate::rig::{Server, hash};
use crate::support::warpbox;

fn copy(folder: &TempDir) -> Arc<TempDir> {
    let copy = tempfile::tempdir().unwrap();
    fleet::copy(folder.path(), copy.path());
    Arc::new(copy)
}

#[test]
fn an_import_moves_everything_once_and_overwrites_nothing() {
    let mut nats = Nats::start(1, "");
    let lone = Server::with_limits("spares = 0");
    let client = lone.operator().tenant("acme", json!({"weight": 3}));
    lone.operator().empty_tenant("zeta", json!({}));
    let monitor = lone.operator().new_key(json!({"role": "monitor"}));
    let file = text(0, 2_500_000);
    client.upload(&file).ok();
    client.deploy("f", json!({"files": {"file": hash(&file)}, "secrets": {"V": "hush"}})).ok();
    let versions = client.get(&client.own("functions/f/versions")).json();

    let urls = nats.urls();
    let folder = lone.folder.clone();
    let import = |folder: &TempDir| {
        run_in(folder, warpbox("cluster import --config warpbox.toml --cluster").arg(&urls))
    };
    import(&folder).fails("other", "another server is using");
    drop(lone);
    run_in(&folder, fleet::command(&urls, "--listen 0")).fails("invalid-argument", "warpbox cluster import");
    let twin = copy(&folder);
    let stale = copy(&folder);

    // One that stops partway goes on from there.
    let blob = folder.path().join("state/blobs/1").join(hash(&file));
    let aside = folder.path().join("aside");
    std::fs::rename(&blob, &aside).unwrap();
    import(&folder).fails("other", "missing or damaged");
    std::fs::rename(&aside, &blob).unwrap();
    assert!(import(&folder).succeeds().out.contains("tenants 1, functions 1"));
    assert!(import(&folder).succeeds().out.contains("already"));
    assert!(import(&twin).succeeds().out.contains("tenants 0, functions 0, keys 0, files 0"));

    let other = fleet::folder();
    std::fs::copy(folder.path().join("secrets.key"), other.path().join("secrets.key")).unwrap();
    let fresh = fleet::rejoin(&nats, "n0", "", other);
    let client = client.at(&fresh.url);
    let operator = fresh.operator();
    assert_eq!(client.get(&client.own("functions/f/versions")).json(), versions);
    assert!(client.call("read?path=/file").ok() == file && client.call("env?name=V").ok() == "hush");
    assert_eq!(operator.api("GET", "tenants", Value::Null).json()[0]["weight"], 3);
    monitor.at(&fresh.url).get("/_warpbox/metrics").ok();
    assert_eq!(client.deploy("f", json!({})).json()["version"], 3);

    // An old copy must not undo what has happened since, least of all bring back a key.
    let keys = operator.api("GET", "keys", Value::Null).json();
    let key = keys.as_array().unwrap().iter().find(|key| key["tenant"] == "zeta").unwrap();
    operator.api("DELETE", &format!("keys/{}", key["id"].as_str().unwrap()), Value::Null).ok();
    let before = nats.stream("KV_warpbox")["state"]["last_seq"].clone();
    let refused = import(&stale).fails("invalid-argument", "the function `f` of `acme` differs there");
    assert!(refused.err.contains("of `zeta` has been removed there"), "{refused:?}");
    assert_eq!(nats.stream("KV_warpbox")["state"]["last_seq"], before);
    let untouched = Server::launch(Server::command(), stale);
    assert_eq!(client.at(&untouched.url).call("env?name=V").ok(), "hush");

    // The imported server kept its files, so it needs nothing from NATS to serve them.
    nats.kill_all();
    let moved = fleet::rejoin(&nats, "n1", "", folder);
    assert!(client.at(&moved.url).call("read?path=/file").ok() == file);
}
