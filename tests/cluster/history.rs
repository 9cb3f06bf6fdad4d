//! Nodes whose NATS has lost changes, and nodes that are cut off from it.

use std::fs;

use serde_json::{Value, json};

use crate::fleet::{self, copy, metric};
use crate::nats::Nats;
use crate::outage::run_in;
use crate::rig::{Server, eventually};

fn tenant_ids(server: &Server) -> Vec<String> {
    let folders = fs::read_dir(server.path("state/blobs")).unwrap().flatten();
    folders.map(|folder| folder.file_name().into_string().unwrap()).collect()
}

impl Nats {
    fn back_up(&mut self) {
        self.kill_all();
        copy(&self.folder.path().join("s0"), &self.folder.path().join("backup"));
        self.revive();
    }

    /// Loses all since the backup, as a power cut may.
    fn restore(&mut self) {
        self.kill_all();
        fs::remove_dir_all(self.folder.path().join("s0")).unwrap();
        copy(&self.folder.path().join("backup"), &self.folder.path().join("s0"));
        self.revive();
    }
}

#[test]
fn a_node_whose_changes_were_lost_does_not_follow_the_new_ones() {
    let mut nats = Nats::start(1, "");
    let [old] = fleet::nodes(&nats, [""]);
    nats.back_up();
    eventually("it follows again", || metric(&old, "cluster_following") == 1);
    let first = old.operator().empty_tenant("first", json!({}));
    nats.restore();

    let new = fleet::node(&nats, "n1", "");
    let second = new.operator().tenant("second", json!({}));
    second.deploy("f", json!({"secrets": {"V": "hush"}})).ok();
    assert!(metric(&new, "cluster_revision") > metric(&old, "cluster_revision"));
    old.logged(&["ERROR", "history is not the cluster's", "an empty one"]);
    assert_ne!(tenant_ids(&old), tenant_ids(&new));

    for path in [first.own("functions"), "/first/f/env?name=V".into()] {
        first.get(&path).refused(503, "other", "history");
    }
    first.get("/second/f/env?name=V").refused(403, "access-denied", "");
    old.operator().api("POST", "tenants/third", json!({})).refused(503, "other", "history");
    old.anonymous().get("/_warpbox/ready").refused(503, "other", "history");
    // Some of these have the forked node as their home.
    for name in (0..8).map(|number| format!("g{number}")) {
        second.deploy(&name, json!({})).ok();
        assert_eq!(fleet::runner(&second.get(&format!("/second/{name}"))), 1);
    }

    let folder = old.folder.clone();
    drop(old);
    run_in(&folder, fleet::command(&nats.urls(), "--listen 0"))
        .fails("unsupported", "move its `state` aside");
    fs::remove_dir_all(folder.path().join("state")).unwrap();
    let mended = fleet::rejoin(&nats, "n0", "", folder);
    assert_eq!(second.at(&mended.url).call("env?name=V").ok(), "hush");
}

#[test]
fn a_node_that_is_far_behind_compares_every_record() {
    let mut nats = Nats::start(1, "");
    let [behind, forked] = fleet::nodes(&nats, ["", ""]);
    let acme = behind.operator().empty_tenant("acme", json!({}));
    let set_weight = |server: &Server, weight: u32| {
        server.operator().api("PATCH", "tenants/acme", json!({"weight": weight})).ok();
    };
    set_weight(&behind, 2);
    let folders = [behind.folder.clone(), forked.folder.clone()];
    drop(behind);
    nats.back_up();
    eventually("it follows again", || metric(&forked, "cluster_following") == 1);
    forked.operator().new_key(json!({"role": "call", "tenant": "acme"}));
    drop(forked);
    nats.restore();

    // Each replaces the one before, so NATS keeps nothing that names either node's last change.
    let new = fleet::node(&nats, "n2", "");
    for weight in 3..=50 {
        set_weight(&new, weight);
    }
    let [behind, forked] = folders;
    run_in(&forked, fleet::command(&nats.urls(), "--listen 0")).fails("unsupported", "history");
    let behind = fleet::rejoin(&nats, "n0", "", behind);
    assert_eq!(acme.at(&behind.url).api("GET", "tenants", Value::Null).json()[0]["weight"], 50);
    set_weight(&behind, 51);
}

#[test]
fn a_node_that_is_cut_off_stops_accepting_keys() {
    const FLAGS: &str = "--limit cut-off-time=4s";
    let mut nats = Nats::start(1, "");
    let [server] = fleet::nodes(&nats, [FLAGS]);
    let client = server.operator().tenant("acme", json!({}));
    client.deploy("open", json!({"public": true})).ok();
    client.call("hello").ok();

    nats.kill_all();
    eventually("the key is refused", || client.call("hello").status == 503);
    let folder = server.folder.clone();
    drop(server);
    let server = fleet::rejoin(&nats, "n0", FLAGS, folder);
    let client = client.at(&server.url);
    client.call("hello").refused(503, "other", "`cut-off-time`");
    client.get(&client.own("functions")).refused(503, "other", "`cut-off-time`");
    assert_eq!(client.get("/acme/open").ok(), "hello");
    assert!(!client.get("/acme/open/request").ok().contains(client.key()));
    assert_eq!(server.operator().get("/acme/f").ok(), "hello");

    nats.revive();
    eventually("the key works again", || client.call("hello").status == 200);
}

#[test]
fn a_rollback_keeps_a_function_private_at_every_node() {
    let nats = Nats::start(1, "");
    let servers = fleet::nodes(&nats, ["", ""]);
    let client = servers[0].operator().tenant("acme", json!({}));
    client.deploy("f", json!({"public": true})).ok();
    client.deploy("f", json!({})).ok();
    client.send("POST", &client.own("functions/f/rollback"), "").ok();
    for server in &servers {
        assert_eq!(client.at(&server.url).get(&client.own("functions")).json()[0]["version"], 2);
        server.anonymous().get("/acme/f").refused(401, "access-denied", "");
    }
}
