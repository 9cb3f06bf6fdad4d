//! Guests and clients that go past a limit, each beside a tenant whose answers must stay right.

use std::io::Write;
use std::time::Duration;

use serde_json::json;

use crate::rig::{Bystander, Client, Server, component, eventually, hash, process};

/// Its fields are dropped in order, so the bystander is checked while the server runs.
struct Trial {
    good: Bystander,
    bad: Client,
    server: Server,
}

fn trial(limits: &str, tenant_limits: serde_json::Value) -> Trial {
    let server = Server::with_limits(limits);
    Trial {
        good: Bystander::on(&server),
        bad: server.operator().tenant("bad", json!({"limits": tenant_limits})),
        server,
    }
}

#[test]
fn endless_launches_and_writes_take_bounded_memory() {
    let Trial { good, bad, server } = &trial("queued-bytes = '16MiB'\nspares = 0", json!({}));
    bad.call("flood?count=10&bytes=1048576").ok();
    let before = server.memory();
    let flood = bad.begin("flood?bytes=1048576");
    let mut most = before;
    eventually("far more has been written than may be queued", || {
        most = most.max(server.memory());
        bad.used("uploaded_bytes") > 1e9
    });
    good.is_served();
    assert!(most - before < 250.0, "from {before} to {most} MiB");
    drop(flood);
    bad.becomes_idle();
}

#[test]
fn the_quota_is_exact_under_races_and_comes_back() {
    let Trial { bad, .. } = &trial("", json!({"gpu-memory": "8MiB"}));
    assert_eq!(bad.call("fill?bytes=1").ok(), ((8 << 20) / 512).to_string());
    bad.becomes_idle();
    let racers: Vec<_> = (0..8).map(|_| bad.begin("fill?bytes=4096&ms=3600000")).collect();
    bad.wait_for("filled", 8);
    let filled = bad
        .logs()
        .into_iter()
        .filter_map(|line| line["text"].as_str()?.strip_prefix("filled ")?.parse::<u64>().ok());
    assert_eq!(filled.skip(1).sum::<u64>(), 8 << 20);
    eventually("all of it is counted", || bad.used("gpu_memory_bytes") == f64::from(8 << 20));
    drop(racers);
    bad.becomes_idle();

    let churners: Vec<_> = (0..6).map(|_| bad.begin("churn?count=1000&bytes=3000000")).collect();
    for churner in churners {
        assert!(churner.reply().ok().parse::<u32>().unwrap() >= 200);
    }
    bad.becomes_idle();
    assert_eq!(bad.call("fill").ok(), (8 << 20).to_string());
}

const KERNEL: &str = "__global__ void k(int* out) { *out = 1; }";

#[test]
fn a_compiler_that_runs_long_or_grows_large_is_stopped() {
    let doubling: String = (1..40).map(|level| format!("#define M{level} M{0} M{0}\n", level - 1)).collect();
    let growing = format!(
        "#define M0 x += x * x;\n{doubling}__global__ void k(int* out) {{ int x = *out; M39 *out = x; }}"
    );
    for (limit, name) in [("'400MiB'", "compile-memory"), ("'8s'", "compile-time")] {
        let Trial { good, bad, server } = &trial(&format!("{name} = {limit}"), json!({}));
        let mut hostile =
            bad.open("POST", &bad.route("compile"), &format!("content-length: {}\r\n", growing.len()));
        hostile.write(&growing);
        // Text of its own keeps it out of the cache.
        let fresh = format!("{KERNEL} // {}", server.folder.path().display());
        assert_eq!(good.client.send("POST", &good.client.route("compile"), fresh).ok(), "compiled");
        hostile.reply().met("compile-failed").met(&format!("`{name}`"));
    }
}

#[test]
fn a_component_that_compiles_for_too_long_is_not_deployed() {
    let Trial { bad, .. } = &trial("compile-time = '20ms'", json!({}));
    // A custom section makes it new to the cache.
    let slow = [component(), b"\0\x05\x04slow"].concat();
    bad.upload(&slow).ok();
    assert!(bad.deploy("f", json!({"component": hash(&slow)})).text.contains("`compile-time`"));
    assert_eq!(bad.call("hello").ok(), "hello");
}

#[test]
fn no_file_of_the_host_can_be_included() {
    let Trial { bad, server, .. } = &trial("", json!({}));
    let canary = server.path("canary.h");
    let fifo = server.path("fifo.h");
    std::fs::write(&canary, "#error tweety\n").unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let canary = canary.display();
    let fifo = fifo.display();
    for source in [
        format!("#include \"{canary}\""),
        format!("#include \"{}{canary}\"", "../".repeat(20)),
        format!("#define QUOTE(x) #x\n#define PATH(x) QUOTE(x)\n#include PATH({canary})"),
        "#include \"canary.h\"".into(),
        format!("#include \"{fifo}\""),
    ] {
        let reply =
            bad.send("POST", &bad.route("compile"), format!("{source}\n{KERNEL}")).met("compile-failed");
        assert!(!reply.text.contains("tweety") && !reply.text.contains("compile-time"), "{reply:?}");
    }
    assert!(bad.said("tweety") == 0 && !server.log().contains("tweety"));
}

#[test]
fn a_guest_is_stopped_at_its_limits_with_its_kernels() {
    let Trial { bad, server, .. } = &trial("", json!({"guest-memory": "32MiB"}));
    bad.call("recurse").refused(500, "other", "its log");
    bad.wait_for("stack", 1);
    bad.call("grow").refused(500, "quota-exceeded", "`guest-memory`");
    server
        .operator()
        .api("PATCH", "tenants/bad", json!({"limits": {"request-timeout": "1s", "kernel-timeout": "1h"}}))
        .ok();
    for endless in ["spin", "sleep", "spin?gpu=1", "sleep?gpu=1", "hang"].map(|route| bad.begin(route)) {
        endless.reply().refused(504, "timed-out", "`request-timeout`");
    }
    assert!(bad.attempt("GET", &bad.route("stream"), b"").is_err());
    // A kernel that still ran would hold its buffer.
    bad.becomes_idle();
    assert!(bad.used("launches") >= 1.0);
    assert!(server.operator().get("/_warpbox/metrics").ok().contains("warpbox_cells_lost_total 0\n"));
}

#[test]
fn slow_and_vanished_clients_give_everything_back() {
    let Trial { good, bad, server } = &trial("header-timeout = '2s'\nstall-timeout = '2s'", json!({}));
    server.operator().cell("spare");
    let memory = server.memory();
    let files = process::open_files(server.pid());
    let deaf: Vec<_> = (0..8).map(|_| bad.begin("stream")).collect();
    let mute: Vec<_> =
        (0..8).map(|_| bad.open("POST", &bad.route("count"), "content-length: 9\r\n")).collect();
    let silent = bad.connect();
    let mut trickling: Vec<_> = (0..50).map(|_| bad.connect()).collect();
    for client in &mut trickling {
        client.write("GET /bad/f HTTP/1.1\r\nx-slow: ");
    }
    for _ in 0..12 {
        for client in &mut trickling {
            // This fails once the server has given up on the client.
            let _ = client.0.write(b"x");
        }
        std::thread::sleep(Duration::from_millis(200));
        assert!(server.memory() - memory < 150.0, "responses that nobody reads pile up");
    }
    for client in trickling {
        client.reply().refused(408, "timed-out", "`header-timeout`");
    }
    for client in mute {
        client.reply().refused(408, "timed-out", "`stall-timeout`");
    }
    assert_eq!(silent.rest(), "");
    bad.becomes_idle();
    drop(deaf);

    let mut leaving: Vec<_> =
        ["hold?ms=3600000", "hang", "sleep?gpu=1", "stream"].map(|route| bad.begin(route)).into();
    leaving.push(bad.open("POST", &bad.route("count"), "content-length: 9\r\n"));
    // These two leave bytes that the server has no reason to read: a next request, and a body.
    let mut early = bad.begin("sleep");
    let mut unread = bad.open("POST", &bad.route("sleep"), "content-length: 900000\r\n");
    early.write("GET");
    unread.write(vec![0; 700_000]);
    leaving.push(early);
    bad.wait_for("sleeping", 3);
    for words in ["holding", "hanging"] {
        bad.wait_for(words, 1);
    }
    eventually("their buffers are counted", || bad.used("gpu_memory_bytes") > 1e6);
    drop(leaving);
    // An orderly close would queue behind the unread bytes, where a full TCP window can hide it from any server.
    unread.reset();
    bad.becomes_idle();
    good.is_served();
    // The bystander may have a connection or two, and a cell for a suspect takes a few files.
    eventually("their sockets are closed", || process::open_files(server.pid()) <= files + 6);
}
