//! The front door: what a function sees of a request, and the limits on the way.

use std::io::Read;

use serde_json::json;

use crate::rig::{Bystander, Server, eventually};

#[test]
fn a_function_sees_its_own_part_of_a_request() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    let forged = "x-request-id: forged\r\nx-forwarded-prefix: /forged\r\nx-mine: kept\r\n";
    let reply = acme.open("DELETE", "/acme/f/a%20b/request?x=1&y=/", forged).reply();
    let id = reply.header("x-request-id").to_owned();
    let seen = reply.ok();
    assert!(
        seen.starts_with("DELETE http://test/a%20b/request?x=1&y=/\n") && !seen.contains("forged"),
        "{seen}"
    );
    for line in [
        &format!("x-request-id: {id}"),
        "x-forwarded-prefix: /acme/f",
        "x-forwarded-for: 127.0.0.1",
        "x-mine: kept",
    ] {
        assert!(seen.lines().any(|seen| seen == line), "{line}: {seen}");
    }
    assert_eq!(
        [acme.get("/acme/f").ok(), acme.get("/acme/f?a=b").ok(), acme.get("/acme/f/").ok()],
        ["hello"; 3]
    );
    assert_ne!(acme.get("/").refused(404, "not-found", "/TENANT/FUNCTION").header("x-request-id"), id);

    let large: String = (0..500_000).map(|index| format!("{index:08}")).collect();
    assert_eq!(acme.send("POST", "/acme/f/count", &large).ok(), "4000000");
    assert!(acme.send("POST", "/acme/f/echo", &large[..200_000]).ok() == large[..200_000]);
    assert_eq!(acme.call("stream?bytes=5000000").ok().len(), 5_000_000);
    assert!(
        acme.attempt("GET", &acme.route("stream?bytes=500000&panic=1"), b"").is_err(),
        "a broken response looked whole"
    );

    for (request, status) in [
        ("GET /acme/f HTTP/1.0\r\n", 200),
        ("GET /acme/f HTTP/1.1\r\nhost: a b\r\n", 400),
        ("OPTIONS * HTTP/1.1\r\n", 400),
        ("\x01\x02\r\n", 400),
    ] {
        let mut raw = acme.connect();
        raw.write(format!("{request}authorization: bearer {}\r\nconnection: close\r\n\r\n", acme.key()));
        assert_eq!(raw.reply().status, status, "{request}");
    }
}

#[test]
fn large_headers_and_bodies_are_refused() {
    let server = Server::with_limits("body-size = '1MiB'");
    let _good = Bystander::on(&server);
    let acme = server.operator().tenant("acme", json!({}));
    let with_header =
        |size| acme.open("GET", "/acme/f", &format!("x-large: {}\r\n", "x".repeat(size))).reply();
    assert_eq!(with_header(60 << 10).ok(), "hello");
    with_header(64 << 10).refused(431, "quota-exceeded", "`header-size`");
    assert_eq!(with_header(2 << 20).status, 431);

    assert_eq!(acme.send("POST", "/acme/f/count", vec![0; 1 << 20]).ok(), "1048576");
    acme.send("POST", "/acme/f/count", vec![0; 8 << 20]).refused(413, "quota-exceeded", "`body-size`");
    let declared = acme.open("POST", "/acme/f/count", "content-length: 1048577\r\nexpect: 100-continue\r\n");
    declared.reply().refused(413, "quota-exceeded", "`body-size`");
    let mut chunked = acme.open("POST", "/acme/f/count", "transfer-encoding: chunked\r\n");
    for _ in 0..17 {
        chunked.write(format!("10000\r\n{}\r\n", "x".repeat(0x10000)));
    }
    chunked.reply().refused(413, "quota-exceeded", "`body-size`");
    acme.becomes_idle();
}

#[test]
fn a_busy_tenant_is_told_to_come_back() {
    let server = Server::with_limits("");
    let good = Bystander::on(&server);
    let acme = server.operator().tenant("acme", json!({}));
    let mut held: Vec<_> = (0..64).map(|_| acme.begin("sleep")).collect();
    acme.wait_for("sleeping", 64);
    acme.call("hello").refused(429, "quota-exceeded", "`tenant-requests`");
    good.is_served();
    held.pop();
    eventually("a place is free", || acme.used("running") == 63.0);
    // A place is free again before its client can send the next request.
    let acme = acme.keeping_alive();
    for _ in 0..50 {
        assert_eq!(acme.call("hello").ok(), "hello");
    }
}

#[test]
fn a_busy_server_queues_some_requests_and_refuses_the_rest() {
    let server = Server::with_limits("cell-requests = 2\nqueued-requests = 2");
    let operator = server.operator();
    let [first, second] = ["first", "second"].map(|name| operator.tenant(name, json!({})));
    let queued = |count| {
        let line = format!("warpbox_requests_queued {count}\n");
        eventually(&line, || operator.get("/_warpbox/metrics").ok().contains(&line));
    };
    let running = [first.begin("sleep"), first.begin("sleep")];
    first.wait_for("sleeping", 2);
    let patient = second.begin("env?name=N");
    let hasty = second.begin("log?text=ran");
    queued(2);
    second.call("hello").refused(503, "quota-exceeded", "`queued-requests`");
    drop(hasty);
    queued(1);
    second.deploy("f", json!({"env": {"N": "new"}})).ok();
    drop(running);
    assert_eq!((patient.reply().ok(), second.said("ran")), ("new".into(), 0));

    let server = Server::app("--limit cell-requests=1 --limit queue-timeout=100ms");
    let _running = server.anonymous().begin("sleep");
    server.logged(&["sleeping"]);
    server.anonymous().call("hello").refused(503, "quota-exceeded", "`queue-timeout`");
}

#[test]
fn idle_connections_make_room_for_new_ones() {
    let server = Server::app("--limit connections=8 --limit header-timeout=1h");
    let app = server.anonymous();
    let mut working = app.open("POST", "/count", "content-length: 1\r\n");
    eventually("the request is running", || app.used("running") == 1.0);
    let mut idle: Vec<_> = (0..40).map(|_| app.connect()).collect();
    idle[39].write("GET /hel");
    assert_eq!(app.call("hello").ok(), "hello");
    for closed in &mut idle[..33] {
        assert_eq!(closed.0.read(&mut [0]).unwrap(), 0);
    }
    working.write("x");
    assert_eq!(working.reply().ok(), "1");
}

#[test]
fn clients_that_ask_and_never_read_make_room_too() {
    let server = Server::app("--limit connections=4 --limit stall-timeout=1h --limit header-timeout=1h");
    let app = server.anonymous();
    let mut deaf: Vec<_> = (0..4).map(|_| app.connect()).collect();
    for client in &mut deaf {
        client.write("GET /_warpbox/openapi.json HTTP/1.1\r\n\r\n".repeat(1500));
    }
    // For the server to fill their sockets. If it has not yet, they are easier to close.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(app.call("hello").ok(), "hello");
}
