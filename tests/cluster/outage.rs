//! Nodes without NATS, or with the wrong one.

use serde_json::{Value, json};

use crate::fleet::{self, blobs, knows, metric, one_at_each, runner, text};
use crate::nats::Nats;
use crate::rig::{eventually, hash};
use crate::support::{Ran, Warpbox, on_device, warpbox};

/// Runs a command that ends by itself, in this folder.
pub fn run_in(folder: &tempfile::TempDir, mut command: Warpbox) -> Ran {
    command.0.current_dir(folder.path());
    command.run()
}

#[test]
fn nodes_serve_what_they_hold_and_refuse_changes_until_nats_is_back() {
    let mut nats = Nats::start(1, "");
    let [first, second, gateway] = fleet::nodes(&nats, ["", "", "--gateway"]);
    let client = first.operator().tenant("acme", json!({}));
    let [elsewhere] = one_at_each(&client, [0]);
    let file = text(0, 100_000);
    client.upload(&file).ok();
    client.deploy("f", json!({"files": {"file": hash(&file)}})).ok();
    eventually("the second has fetched the files, though it has run nothing", || blobs(&second) == 2);

    nats.kill_all();
    for server in [&first, &second, &gateway] {
        server.logged(&["lost the connection to NATS"]);
    }
    let folder = second.folder.clone();
    drop(second);
    let second = fleet::rejoin(&nats, "n1", "", folder);
    for (index, server) in [&first, &second].into_iter().enumerate() {
        let client = client.at(&server.url);
        assert_eq!(runner(&client.get(&format!("/acme/{elsewhere}"))), index);
        assert!(client.call("read?path=/file").ok() == file);
        client.get("/_warpbox/ready").ok();
        client.deploy("f", json!({})).refused(
            503,
            "other",
            "nothing was changed: no NATS server can be reached",
        );
        assert_eq!(client.get(&client.own("functions/f/versions")).json().as_array().unwrap().len(), 2);
        assert_eq!(metric(server, "cluster_following"), 0);
    }
    first.cli(&first.operator(), "tenant add other").run().fails("other", "cannot take changes");
    client.at(&gateway.url).call("hello").refused(503, "other", "did not run");
    gateway.anonymous().get("/_warpbox/ready").refused(503, "other", "gateway");
    let newcomer = fleet::command(&nats.urls(), "--listen 0");
    run_in(&fleet::folder(), newcomer).fails("other", "cannot connect to NATS at 127.0.0.1");

    nats.revive();
    for server in [&first, &second, &gateway] {
        knows(server, 3);
    }
    client.at(&second.url).deploy("new", json!({})).ok();
    eventually("the gateway has it", || client.at(&gateway.url).get("/acme/new").text == "hello");
    assert_eq!(first.operator().api("GET", "tenants", Value::Null).json().as_array().unwrap().len(), 1);
}

#[test]
fn a_mirror_is_never_mixed_with_another_history() {
    let mut nats = Nats::start(1, "");
    let store = nats.folder.path().join("s0");
    let [server] = fleet::nodes(&nats, ["--limit cluster-timeout=2s"]);
    let client = server.operator().tenant("acme", json!({}));
    let mut replace_store = |replace: &dyn Fn()| {
        nats.kill_all();
        replace();
        nats.revive();
    };
    let backup = store.with_file_name("backup");
    let copy = || {
        assert!(
            std::process::Command::new("cp").arg("-R").args([&store, &backup]).status().unwrap().success()
        )
    };
    replace_store(&copy);
    eventually("it takes changes again", || client.deploy("later", json!({})).status == 201);
    replace_store(&|| {
        std::fs::remove_dir_all(&store).and_then(|()| std::fs::rename(&backup, &store)).unwrap()
    });
    eventually("it sees that NATS has gone back", || {
        client.deploy("f", json!({})).text.contains("an older state")
    });
    assert_eq!(client.get("/acme/later").ok(), "hello");

    replace_store(&|| std::fs::remove_dir_all(&store).unwrap());
    eventually("it sees that all is lost", || {
        client.deploy("f", json!({})).text.contains("warpbox cluster import")
    });
    let founder = fleet::node(&nats, "n1", "--gateway");
    eventually("it sees another cluster", || client.deploy("f", json!({})).text.contains("another cluster"));
    assert_eq!(metric(&founder, "cluster_nodes"), 0, "no call goes to a node of the old cluster");
    let folder = server.folder.clone();
    drop(server);
    run_in(&folder, fleet::command(&nats.urls(), "--listen 0")).fails("unsupported", "an empty `state`");
    std::fs::write(folder.path().join("warpbox.toml"), "").unwrap();
    run_in(&folder, on_device("serve --listen 0 --config warpbox.toml"))
        .fails("invalid-argument", "give `--cluster`");

    // The mirror is the last copy, and is enough to fill the new cluster.
    run_in(&folder, warpbox("cluster import --cluster").arg(nats.urls())).succeeds();
    let _server = fleet::rejoin(&nats, "n0", "", folder);
    eventually("it is all back", || client.at(&founder.url).get("/acme/later").text == "hello");
}

#[test]
fn calls_are_still_forwarded_while_jetstream_has_no_majority() {
    let mut nats = Nats::start(3, "");
    let [worker] = fleet::nodes(&nats, [""]);
    let client = worker.operator().tenant("acme", json!({}));
    client.call("hello").ok();
    // The first start is the one that must wait for a leader.
    let folder = fleet::node(&nats, "n1", "--gateway").folder.clone();
    let gateway = fleet::rejoin(&nats, "n1", "--gateway --limit cluster-timeout=1s", folder);
    let client = client.at(&gateway.url);
    let operator = gateway.operator();

    nats.kill(1);
    nats.kill(2);
    eventually("both have the last server", || nats.monitor(0, "connz")["num_connections"] == 2);
    // Until a leader sees that it is alone, it takes a change that it cannot confirm.
    let mut names = (0..).map(|number| format!("tenants/t{number}"));
    eventually("a change is refused outright", || {
        let reply = operator.api("POST", &names.next().unwrap(), json!({}));
        assert!([503, 504].contains(&reply.status), "{reply:?}");
        reply.text.contains("nothing was changed: JetStream is not available")
    });
    eventually("a call is forwarded", || client.call("check?seed=3").text == "ok 3");
}
