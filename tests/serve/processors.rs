//! The host's processors and threads are shared by tenant, and no request holds one past its end.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::proxy::{DOWN, Proxy, Shaping};
use crate::rig::{Bystander, Client, Raw, Server, eventually, function};
use crate::support::daemon::Daemon;
use crate::support::{on_device, warpbox};

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

/// Starts requests that never end, and waits until each has printed `words`.
fn occupy(client: &Client, route: &str, words: &str, count: usize) -> Vec<Raw> {
    let requests = (0..count).map(|_| client.begin(route)).collect();
    client.wait_for(words, count);
    requests
}

#[test]
fn processor_time_goes_by_weight_and_not_by_requests() {
    let server = Server::with_limits("spares = 0\ntenant-requests = 500");
    let good = Bystander::on(&server);
    let light = server.operator().tenant("light", json!({}));
    let heavy = server.operator().tenant("heavy", json!({"weight": 4}));
    let many = occupy(&light, "spin", "spinning", 8 * cores());
    let few = occupy(&heavy, "spin", "spinning", cores());

    // One answer has both totals, so that they are of the same moment.
    let operator = server.operator();
    let totals = || {
        let usage = operator.api("GET", "usage", json!(null)).json();
        ["light", "heavy"].map(|name| {
            let tenant = usage["tenants"].as_array().unwrap().iter().find(|tenant| tenant["name"] == name);
            tenant.unwrap()["cpu_seconds"].as_f64().unwrap()
        })
    };
    let [light_before, heavy_before] = totals();
    eventually("the heavy tenant has had a second of each core", || {
        totals()[1] > heavy_before + cores() as f64
    });
    let [light_after, heavy_after] = totals();
    let light_gain = light_after - light_before;
    let heavy_gain = heavy_after - heavy_before;
    // By requests, the light one would have had eight times as much.
    assert!(light_gain > 0.0 && 2.0 * light_gain < heavy_gain, "{light_gain} against {heavy_gain}");
    good.is_served();
    drop(many);
    drop(few);
    light.becomes_idle();
    heavy.becomes_idle();
}

#[test]
fn each_call_logs_its_processor_and_gpu_time() {
    let server = Server::with_limits("spares = 0");
    let client = server.operator().tenant("acme", json!({}));
    client.call("hello").ok();
    let times = |route: &str| {
        let id = client.call(route).header("x-request-id").to_owned();
        let line = server.logged(&[&id, "cpu_milliseconds"]);
        ["cpu_milliseconds", "gpu_milliseconds"].map(|name| line[name].as_f64().unwrap())
    };
    let [burning, no_kernel] = times("burn?ms=500");
    let [sleeping, _] = times("sleep?ms=500");
    let [_, kernel] = times("work?rounds=10000");
    assert!(burning > sleeping && sleeping > 0.0, "{burning} against {sleeping}");
    assert!(no_kernel == 0.0 && kernel > 0.0, "{no_kernel} and {kernel}");
    assert!(client.used("cpu_seconds") * 1e3 >= burning);
    assert!(client.get("/_warpbox/metrics").ok().contains("warpbox_cpu_seconds_total{tenant=\"acme\"}"));
}

#[test]
fn turns_that_do_not_yield_stall_nobody_and_end_with_their_requests() {
    let server = Server::with_limits("spares = 0\ntenant-requests = 500");
    let good = Bystander::on(&server);
    let cell = server.operator().cell("shared");
    let bad = server.operator().tenant("bad", json!({}));
    for (route, words) in [("shift", "shifting"), ("prove", "proving")] {
        let requests = occupy(&bad, route, words, cores() + 1);
        good.is_served();
        drop(requests);
        bad.becomes_idle();
    }
    assert_eq!(server.operator().cell("shared"), cell);
}

#[test]
fn a_request_that_is_proving_meets_its_time_limit() {
    let server = Server::with_limits("spares = 0");
    let _good = Bystander::on(&server);
    let bad = server.operator().tenant("bad", json!({"limits": {"request-timeout": "2s"}}));
    // With the kernel loaded, the next request spends nearly all its time on proofs.
    eventually("the kernel has run", || bad.call("prove?count=1").status == 200);
    bad.call("prove").refused(504, "timed-out", "`request-timeout`");
    bad.wait_for("`request-timeout`", 1);
    bad.becomes_idle();
}

#[test]
fn slow_reads_from_a_lender_hold_up_nobody_and_end_with_their_requests() {
    const BYTES: u64 = 100 << 20;
    function();
    let folder = std::sync::Arc::new(tempfile::tempdir().unwrap());
    let key = folder.path().join("lend.key");
    let lender = Daemon::start(on_device("lend --listen 0").arg("--key-file").arg(&key));
    let link = Proxy::start(lender.address.parse().unwrap(), Shaping::new(100.0, 2));
    std::fs::write(folder.path().join("warpbox.toml"), "[limits]\nspares = 0").unwrap();
    let flags = format!("serve --config warpbox.toml --compression off --device remote:{}", link.address);
    let server = Server::launch(warpbox(&flags).arg("--key-file").arg(&key), folder);
    let good = Bystander::on(&server);
    let cell = server.operator().cell("shared");
    let bad = server.operator().tenant("bad", json!({}));
    let crossed = || link.directions[DOWN].given.load(SeqCst);

    let reads = occupy(&bad, &format!("download?bytes={BYTES}"), "downloading", 2);
    // Past its first piece, a read waits on the guest's thread.
    eventually("both reads are under way", || crossed() > 40 << 20);
    good.is_served();
    assert_eq!(bad.call("check").ok(), "ok 0");
    assert!(crossed() < 2 * BYTES, "the others waited for the reads");
    drop(reads);
    bad.becomes_idle();
    assert!(crossed() < 2 * BYTES, "the reads went on without their callers");
    assert_eq!(server.operator().cell("shared"), cell);
}

#[test]
fn a_function_that_exits_in_mid_body_is_broken_off() {
    let server = Server::with_limits("spares = 0");
    let client = server.operator().tenant("acme", json!({}));
    for bytes in [10, 1_000_000] {
        let whole = client.attempt("GET", &client.route(&format!("stream?bytes={bytes}&exit=1")), &[]);
        assert!(whole.as_ref().map_or(true, |reply| reply.status != 200), "{bytes} bytes came as a whole");
    }
    client.wait_for("did not finish the body", 2);
    assert_eq!(client.call("stream?bytes=10").ok(), "x".repeat(10));
}
