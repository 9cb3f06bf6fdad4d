//! Metrics, logs and `warpbox top`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::rig::{Client, Server, eventually};

fn metric(client: &Client, series: &str) -> f64 {
    let page = client.get("/_warpbox/metrics").ok();
    page.lines()
        .find_map(|line| line.strip_prefix(&format!("warpbox_{series} "))?.parse().ok())
        .unwrap_or(f64::NAN)
}

#[test]
fn metrics_and_top_show_what_each_tenant_used() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let [busy, _idle] = ["busy", "idle"].map(|name| operator.tenant(name, json!({})));
    let monitor = operator.new_key(json!({"role": "monitor"}));
    busy.call("work?count=3&rounds=10000").ok();
    busy.call("check?n=1000").ok();
    busy.call("flood?count=1&bytes=40000").ok();
    busy.call("panic").refused(500, "other", "its log");
    let _holding = busy.begin("hold?bytes=1048576&ms=3600000");

    let of = |tenant: &str, name: &str| metric(&monitor, &format!("{name}{{tenant=\"{tenant}\"}}"));
    eventually("the buffer is counted", || of("busy", "gpu_memory_bytes") == 1048576.0);
    assert!(of("busy", "gpu_seconds_total") > 0.0 && of("busy", "launches_total") >= 4.0);
    assert!(of("busy", "downloaded_bytes_total") >= 4000.0 && of("busy", "uploaded_bytes_total") >= 40000.0);
    assert_eq!([of("busy", "requests_running"), of("busy", "request_seconds_count")], [1.0, 4.0]);
    assert_eq!([of("idle", "gpu_seconds_total"), of("idle", "gpu_memory_bytes")], [0.0; 2]);
    assert_eq!(metric(&busy, r#"requests_total{tenant="busy",status="2xx"}"#), 3.0);
    assert_eq!(metric(&busy, r#"request_failures_total{tenant="busy",code="other"}"#), 1.0);
    assert_eq!(metric(&busy, r#"request_seconds_bucket{tenant="busy",le="+Inf"}"#), 4.0);

    let top = server.cli(&monitor, "top --interval 50ms").run().succeeds().out;
    let row = |start: &str| top.lines().find(|line| line.starts_with(start)).unwrap_or_default();
    assert!(
        row("busy ").contains("1.0 MiB") && row("idle ").contains("0 B") && row("1 ").contains("shared"),
        "{top}"
    );
    assert!(!server.cli(&busy, "top --interval 50ms").run().succeeds().out.contains("idle"));
    for route in ["health", "ready"] {
        server.anonymous().get(&format!("/_warpbox/{route}")).ok();
    }
}

#[test]
fn each_request_has_one_line_in_the_servers_log() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    let id = acme
        .open("GET", "/acme/f/\",\"status\":1/log?text=private", "")
        .reply()
        .header("x-request-id")
        .to_owned();
    let line = server.logged(&[&id]);
    let fields = ["path", "status", "tenant"].map(|name| line[name].clone());
    assert_eq!(fields, [json!("/acme/f/\",\"status\":1/log"), json!(200), json!("acme")]);
    acme.wait_for("private", 1);
    assert_eq!(acme.logs()[0]["request"], id);

    let leaving = acme.begin("sleep");
    acme.wait_for("sleeping", 1);
    drop(leaving);
    assert_eq!(server.logged(&["/acme/f/sleep"])["status"], 499);
    assert_eq!(server.logged(&["/versions"])["key"], acme.api("GET", "keys", Value::Null).json()[0]["id"]);
    let log = server.log();
    assert!(log.matches(&id).count() == 1 && !log.contains("private"), "{log}");
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
}

#[test]
fn a_tenants_log_is_bounded_and_stays_text() {
    let server = Server::with_limits("log-size = '400KiB'");
    let acme = server.operator().tenant("acme", json!({}));
    acme.deploy("g", json!({"env": {"EVIL": "\x1b[2J\r\u{9b}\u{202e}end"}})).ok();
    acme.call("log?text=first").ok();
    acme.call("log?text=filler&count=3000").ok();
    acme.call("printf?value=9").ok();
    acme.call("panic");
    acme.get("/acme/g/log?text=evil&env=EVIL&stderr=1").ok();
    let logs = |args: &str| server.cli(&acme, "logs").args(args).run().succeeds().out;
    eventually("the last line has come", || logs("g").contains("stderr: evil"));
    let all = logs("");
    assert!(all.contains("kernel: the kernel says 9") && all.contains("as asked") && !all.contains("first"));
    assert!((1001..2000).contains(&all.lines().count()) && logs("g").lines().count() == 1);
    assert!(!all.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']));

    let mut follower = server.cli(&acme, "logs g --follow").0.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("evil"));
    acme.get("/acme/g/log?text=later").ok();
    assert!(lines.next().unwrap().ends_with("stdout: later"));
    follower.kill().unwrap();
    follower.wait().unwrap();
}
