//! What lasts from one request to the next: warm instances, and plans that are kept.

use serde_json::{Value, json};

use crate::rig::{Client, Server, eventually};

/// A tenant with these limits, whose function `f` is warm.
fn warm_tenant(server: &Server, name: &str, limits: Value) -> Client {
    let tenant = server.operator().tenant(name, json!({"limits": limits}));
    tenant.deploy("f", json!({"warm": true})).ok();
    tenant
}

/// Calls until an instance has been used again.
fn warm_up(tenant: &Client) {
    eventually("an instance is used again", || tenant.call("visits").ok() != "1");
}

#[test]
fn an_instance_is_fresh_unless_the_function_is_warm() {
    for (flags, wanted) in [("", ["1", "1", "1"]), ("--warm", ["1", "2", "3"])] {
        let server = Server::app(flags);
        for (done, wanted) in (1..).zip(wanted) {
            assert_eq!(server.anonymous().get("/visits").ok(), wanted);
            eventually("the request is over", || server.log().matches(r#""status":200"#).count() == done);
        }
    }
}

#[test]
fn an_instance_serves_one_version_of_one_function() {
    let server = Server::with_limits("");
    let [acme, other] = ["acme", "other"].map(|name| warm_tenant(&server, name, json!({})));
    acme.deploy("g", json!({"warm": true})).ok();
    warm_up(&acme);
    assert_eq!([acme.get("/acme/g/visits").ok(), other.call("visits").ok()], ["1", "1"]);
    acme.deploy("f", json!({"warm": true, "secrets": {"TOKEN": "new"}})).ok();
    assert_eq!(acme.call("visits").ok(), "1");
    assert_eq!(acme.call("env?name=TOKEN").ok(), "new");
}

#[test]
fn an_instance_takes_one_request_at_a_time() {
    let server = Server::with_limits("");
    let acme = warm_tenant(&server, "acme", json!({}));
    acme.call("visits").ok();
    acme.becomes_idle();
    let _holding = acme.begin("hold?ms=3600000");
    acme.wait_for("holding", 1);
    assert_eq!(acme.call("visits").ok(), "1");
}

#[test]
fn an_instance_is_dropped_after_a_trap_a_fault_or_a_time_limit() {
    let server = Server::with_limits("");
    let acme = warm_tenant(&server, "acme", json!({"request-timeout": "1s"}));
    for route in ["panic", "fault", "spin", "sleep?ms=3600000"] {
        acme.call("visits").ok();
        acme.becomes_idle();
        assert!(acme.call(route).status >= 500, "{route}");
        acme.becomes_idle();
        assert_eq!(acme.call("visits").ok(), "1", "{route}");
        acme.becomes_idle();
    }
}

#[test]
fn what_an_instance_holds_counts_until_it_has_been_idle() {
    let server = Server::with_limits("idle-time = \"3s\"");
    let acme = warm_tenant(&server, "acme", json!({"gpu-memory": "3MiB"}));
    acme.call("hoard?bytes=2097152").ok();
    eventually("the request is over", || acme.used("running") == 0.0);
    assert_eq!(acme.used("gpu_memory_bytes"), 2097152.0);
    acme.call("hoard?bytes=2097152").met("quota-exceeded");
    acme.becomes_idle();
    acme.call("hoard?bytes=2097152").ok();
}

#[test]
fn a_kept_plan_serves_later_requests_to_its_own_version() {
    let server = Server::with_limits("");
    let [acme, other] = ["acme", "other"].map(|name| server.operator().tenant(name, json!({})));
    assert_eq!(acme.call("plan?key=p&value=1").ok(), "recorded 1");
    assert_eq!(acme.call("plan?key=p&value=2").ok(), "kept 2");
    assert_eq!(other.call("plan?key=p&value=3").ok(), "recorded 3");
    acme.call("remove?key=p").ok();
    assert_eq!(acme.call("plan?key=p&value=4").ok(), "recorded 4");
    acme.deploy("f", json!({"secrets": {"TOKEN": "new"}})).ok();
    assert_eq!(acme.call("plan?key=p&value=5").ok(), "recorded 5");
}
