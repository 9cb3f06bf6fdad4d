//! Calls that come in at one node and run at another.

use std::collections::BTreeSet;
use std::io::Read;

use rustix::process::Signal;
use serde_json::json;

use crate::fleet::{self, one_at_each, runner, text};
use crate::nats::Nats;
use crate::rig::{eventually, hash};
use crate::traffic::Witness;

#[test]
fn a_forwarded_call_behaves_as_a_local_one() {
    let nats = Nats::start(1, "");
    let [gateway, worker] = fleet::nodes(&nats, ["--gateway", ""]);
    let client = gateway.operator().tenant("acme", json!({}));
    let reply = client.call("check?seed=5");
    assert_eq!((runner(&reply), reply.ok().as_str()), (1, "ok 5"));

    let seen = client.open("PUT", "/acme/f/a/request?b=c", "x-own: kept\r\ncontent-length: 0\r\n").reply();
    for words in [
        "PUT http://test/a/request?b=c",
        "x-own: kept",
        "x-forwarded-prefix: /acme/f",
        seen.header("x-request-id"),
    ] {
        assert!(seen.text.contains(words), "{words}: {seen:?}");
    }
    assert!(!seen.text.contains(client.key()));
    client.with_key(None).call("hello").refused(401, "access-denied", "no public function");
    client.call("panic").refused(500, "other", "");
    assert!(client.attempt("GET", &client.route("stream?bytes=3000000&panic=1"), b"").is_err());

    // A caller that leaves stops its function, and its kernels.
    let call = client.begin("spin?gpu=1");
    client.wait_for("spinning", 1);
    drop(call);
    client.becomes_idle();

    let limits = json!({"limits": {"request-timeout": "3s", "tenant-requests": "1", "body-size": "1MiB"}});
    worker.operator().api("PATCH", "tenants/acme", limits).ok();
    client.becomes_idle();
    let sleeper = client.begin("sleep");
    client.wait_for("sleeping", 1);
    client.call("hello").refused(429, "quota-exceeded", "tenant-requests");
    sleeper.reply().refused(504, "timed-out", "");
    client.becomes_idle();
    let trickle = client.open("POST", &client.route("count"), "content-length: 9\r\n");
    trickle.reply().refused(408, "timed-out", "request-timeout");
    let mut endless = client.open("POST", &client.route("count"), "transfer-encoding: chunked\r\n");
    endless.write(format!("{:x}\r\n{}\r\n", (1 << 20) + 1, text(0, (1 << 20) + 1)));
    endless.reply().refused(413, "quota-exceeded", "body-size");
}

#[test]
fn bodies_larger_than_a_message_stream_both_ways_and_wait_for_their_reader() {
    let nats = Nats::start(1, "");
    let [gateway, _worker] = fleet::nodes(&nats, ["--gateway", ""]);
    let client = gateway.operator().tenant("acme", json!({}));
    for size in [0, 1, 65_536, 65_537, 12_000_000] {
        let body = text(1, size);
        let headers = format!("content-length: {size}\r\n");
        let mut call = client.open("POST", &client.route("echo"), &headers);
        let mut writer = crate::rig::Raw(call.0.try_clone().unwrap());
        let mut echoed = String::new();
        std::thread::scope(|scope| {
            scope.spawn(|| writer.write(&body));
            call.0.read_to_string(&mut echoed).unwrap();
        });
        // Every other line is the size of a chunk.
        let chunks = echoed.split_once("\r\n\r\n").unwrap().1.split("\r\n").skip(1).step_by(2);
        assert!(chunks.collect::<String>() == body, "{size}");
    }
    assert_eq!(client.send("POST", &client.route("count"), text(2, 5_000_000)).ok(), "5000000");

    // A response without end stops crossing NATS once the sockets to its reader are full.
    let mut unread = client.begin("stream");
    let carried = || nats.monitor(0, "varz")["in_bytes"].as_u64().unwrap();
    let before = carried();
    unread.0.read_exact(&mut [0; 4096]).unwrap();
    eventually("the function has to wait", || {
        let then = carried();
        std::thread::sleep(std::time::Duration::from_millis(500));
        assert!(carried() - before < 64 << 20);
        carried() - then < 65_536
    });
    unread.0.read_exact(&mut vec![0; 40 << 20]).unwrap();
}

#[test]
fn calls_go_to_the_weights_until_their_node_is_busy() {
    let nats = Nats::start(1, "");
    let witness = Witness::start();
    let servers = fleet::nodes(&nats, [""; 3]);
    let client = servers[0].operator().tenant("acme", witness.allowed());
    let weights = text(3, 3_000_000);
    client.upload(&weights).ok();
    client.deploy("model", json!({"files": {"weights": hash(&weights)}})).ok();
    let expected = format!("{} {}", weights.len(), weights.bytes().map(u64::from).sum::<u64>());
    let load = |server: &crate::rig::Server| {
        let reply = client.at(&server.url).get("/acme/model/load?path=weights");
        assert_eq!(reply.text, expected);
        runner(&reply)
    };
    assert_eq!(servers.iter().cycle().take(9).map(load).collect::<BTreeSet<_>>().len(), 1);
    eventually("the weights were loaded once", || client.used("uploaded_bytes") == weights.len() as f64);

    let ids: Vec<_> = (0..24).map(|number| format!("held{number}")).collect();
    let held: Vec<_> =
        ids.iter().map(|id| client.open("GET", &witness.path(&client, "model", id), "")).collect();
    eventually("all are running", || ids.iter().all(|id| witness.runs(id) == 1));
    witness.release();
    assert_eq!(held.into_iter().map(|call| runner(&call.reply())).collect::<BTreeSet<_>>().len(), 3);
}

#[test]
fn a_full_node_passes_calls_on_and_a_frozen_one_is_gone_round() {
    let nats = Nats::start(1, "");
    let witness = Witness::start();
    let flags = "--limit tenant-requests=1 --limit node-silence=4s";
    let [gateway, first, _second] = fleet::nodes(&nats, ["--gateway --limit node-silence=4s", flags, flags]);
    let client = gateway.operator().tenant("acme", witness.allowed());
    let [name] = one_at_each(&client, [1]);
    client.becomes_idle();
    let held = client.open("GET", &witness.path(&client, &name, "held"), "");
    eventually("the call is held", || witness.runs("held") == 1);
    // The body has not been begun when the first node turns it away.
    let passed_on = client.send("POST", &format!("/acme/{name}/count"), text(4, 2_000_000));
    assert_eq!((runner(&passed_on), passed_on.text.as_str()), (2, "2000000"));

    // NATS still has its connection, so only its silence gives it away.
    first.signal(Signal::STOP);
    held.reply().refused(502, "device-lost", "never run again");
    assert_eq!(runner(&client.get(&witness.path(&client, &name, "later"))), 2);
    first.signal(Signal::CONT);
    eventually("it is back", || client.get(&format!("/acme/{name}")).header("x-warpbox-node") == "n1");
    assert_eq!([witness.runs("held"), witness.runs("later")], [1, 1]);
}
#[test]
fn two_nodes_of_one_name_say_so() {
    let nats = Nats::start(1, "");
    for twin in &[(); 2].map(|()| fleet::node(&nats, "n0", "--gateway")) {
        twin.logged(&["another node has this one's name"]);
    }
}

#[test]
fn a_forwarded_call_is_confined_and_logged_as_a_local_one() {
    let nats = Nats::start(1, "");
    let [gateway, _worker] = fleet::nodes(&nats, ["--gateway", ""]);
    let client = gateway.operator().tenant("acme", json!({}));
    let reply = client.send("POST", &client.route("headers"), "set-cookie: a=1; Path=/\nalt-svc: clear");
    assert_eq!(runner(&reply), 1);
    assert_eq!([reply.header("set-cookie"), reply.header("alt-svc")], ["a=1; Path=/acme/f", ""]);
    assert!(reply.header("content-security-policy").starts_with("sandbox "));

    let seen = client.open("GET", &client.route("request"), "x-forwarded-for: 192.0.2.1\r\n").reply().ok();
    assert!(seen.contains("x-forwarded-for: 127.0.0.1\n") && !seen.contains("192.0.2.1"), "{seen}");

    let call = client.begin("sleep");
    client.wait_for("sleeping", 1);
    drop(call);
    client.wait_for("its client left", 1);
    assert_eq!(client.said("cut off"), 1);
}
