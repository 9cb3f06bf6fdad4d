//! No tenant can take all of the places in a cell, of the queue, or of the connections.

use std::io::Read;

use serde_json::json;

use crate::rig::{Bystander, Client, Raw, Server, eventually};

fn sleepers(client: &Client, count: usize) -> Vec<Raw> {
    (0..count).map(|_| client.begin("sleep")).collect()
}

#[track_caller]
fn has_queued(server: &Server, count: usize) {
    let line = format!("warpbox_requests_queued {count}\n");
    eventually(&line, || server.operator().get("/_warpbox/metrics").ok().contains(&line));
}

#[test]
fn a_tenant_that_asks_for_every_place_leaves_some() {
    let server = Server::with_limits("cell-requests = 8\nqueued-requests = 4\nqueue-timeout = '1h'");
    let bad = server.operator().tenant("bad", json!({}));
    let _held = sleepers(&bad, 10);
    bad.wait_for("sleeping", 6);
    has_queued(&server, 4);
    bad.call("hello").refused(503, "quota-exceeded", "`queued-requests`");
    Bystander::on(&server).is_served();
    assert_eq!(bad.said("sleeping"), 6);
}

#[test]
fn the_queue_and_the_places_that_come_free_go_by_weight() {
    let server = Server::with_limits("cell-requests = 12\nqueued-requests = 12\nqueue-timeout = '1h'");
    let operator = server.operator();
    let first = operator.tenant("first", json!({}));
    let light = operator.tenant("light", json!({"weight": 1}));
    let heavy = operator.tenant("heavy", json!({"weight": 2}));
    let blocking = sleepers(&first, 9);
    first.wait_for("sleeping", 9);

    // Each gets one place from the reserve. The first to come fills the queue, and must then give most of it up.
    let _light = sleepers(&light, 13);
    has_queued(&server, 12);
    let _heavy = sleepers(&heavy, 13);
    eventually("the queue is shared", || light.used("running") == 5.0 && heavy.used("running") == 9.0);

    drop(blocking);
    has_queued(&server, 5);
    light.wait_for("sleeping", 3);
    heavy.wait_for("sleeping", 6);
}

#[test]
fn a_tenant_that_asks_for_every_connection_leaves_some() {
    let server = Server::with_limits("connections = 24");
    let good = Bystander::on(&server);
    // No place in a shared cell holds it back.
    let bad = server.operator().tenant("bad", json!({"isolation": "dedicated"}));
    let mut held = Vec::new();
    let started = || server.operator().get(&bad.own("logs")).text.matches("sleeping").count();
    for _ in 0..24 {
        let call = bad.begin("sleep");
        call.0.set_nonblocking(true).unwrap();
        let is_answered = || call.0.peek(&mut [0]).is_ok();
        eventually("it runs or is refused", || started() > held.len() || is_answered());
        if is_answered() {
            call.0.set_nonblocking(false).unwrap();
            call.reply().refused(429, "quota-exceeded", "`connections`");
        } else {
            held.push(call);
        }
    }
    // The bystander's own connection comes and goes.
    assert!((16..=18).contains(&held.len()), "{}", held.len());
    good.is_served();
    server.anonymous().get("/_warpbox/health").ok();
}

#[test]
fn answers_that_a_tenant_does_not_read_count_as_its_admin_requests() {
    let server = Server::with_limits("");
    let good = Bystander::on(&server);
    let bad = server.operator().tenant("bad", json!({}));
    // JSON makes six bytes of each, so the list of functions outgrows any socket's buffers.
    let env = json!({"LARGE": "\u{1}".repeat(160_000)});
    for index in 0..8 {
        bad.deploy(&format!("f{index}"), json!({"env": env})).ok();
    }
    let unread: Vec<_> = (0..16)
        .map(|_| {
            let mut connection = bad.open("GET", &bad.own("functions"), "");
            connection.0.read_exact(&mut [0]).unwrap();
            connection
        })
        .collect();
    bad.get(&bad.own("logs")).refused(429, "quota-exceeded", "admin requests");
    good.is_served();
    drop(unread);
    eventually("its places are free", || bad.get(&bad.own("logs")).status == 200);
}
