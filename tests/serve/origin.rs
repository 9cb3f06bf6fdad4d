//! What a browser or a proxy is told, and what is believed of them.

use serde_json::json;

use crate::rig::{Client, Reply, Server, function};

/// What a function might answer to reach other tenants.
const GRASPING: &str = "set-cookie: a=1; Path=/; Domain=fn.test; HttpOnly
set-cookie: b=2
set-cookie: __Host-c=3; Secure; Path=/
service-worker-allowed: /
clear-site-data: \"*\"
strict-transport-security: max-age=0
alt-svc: h2=\"elsewhere.test:443\"
nel: {}
www-authenticate: Basic realm=\"theirs\"
content-security-policy: sandbox allow-same-origin allow-scripts
x-own: kept";
const ORIGIN_WIDE: [&str; 4] = ["service-worker-allowed", "strict-transport-security", "alt-svc", "nel"];

fn server_with(settings: &str) -> Server {
    function();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("warpbox.toml"), settings).unwrap();
    Server::launch(Server::command(), folder.into())
}

fn send(client: &Client, host: &str, path: &str, headers: &str, body: &str) -> Reply {
    let mut connection = client.connect();
    connection.write(format!(
        "POST {path} HTTP/1.0\r\nhost: {host}\r\nauthorization: Bearer {}\r\n{headers}content-length: {}\r\n\r\n{body}",
        client.key(),
        body.len()
    ));
    connection.reply()
}

fn all<'a>(reply: &'a Reply, name: &str) -> Vec<&'a str> {
    reply.headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect()
}

/// The lines of the `request` route's answer that tell of the client, sorted.
fn forwarding(reply: Reply) -> Vec<String> {
    let text = reply.ok();
    let lines = text.lines().filter(|line| line.contains("forwarded") || line.contains("real-ip"));
    let mut lines: Vec<String> = lines.map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn on_the_shared_origin_a_response_stays_within_its_function() {
    let server = server_with("tenant-domain = 'fn.test'");
    let acme = server.operator().tenant("acme", json!({}));
    let reply = send(&acme, "fn.test", "/acme/f/headers", "x-forwarded-host: acme.fn.test\r\n", GRASPING);
    assert_eq!(all(&reply, "set-cookie"), ["a=1; HttpOnly; Path=/acme/f", "b=2; Path=/acme/f"]);
    for name in ORIGIN_WIDE.into_iter().chain(["clear-site-data"]) {
        assert_eq!(reply.header(name), "", "{name}");
    }
    let is_sandbox = |policy: &&str| policy.starts_with("sandbox ") && !policy.contains("allow-same-origin");
    assert!(all(&reply, "content-security-policy").iter().any(is_sandbox), "{reply:?}");
    assert!(reply.header("www-authenticate").starts_with("Basic realm=\"/acme/f\""));
    assert_eq!(reply.header("x-own"), "kept");
    acme.wait_for("`tenant-domain`", 1);
}

#[test]
fn on_its_own_host_name_a_tenant_is_kept_only_from_its_siblings() {
    let server = server_with("tenant-domain = 'fn.test'");
    let acme = server.operator().tenant("acme", json!({}));
    let other = server.operator().tenant("other", json!({}));
    let reply = send(&acme, "Acme.FN.test.:8080", "/f/headers", "", GRASPING);
    assert_eq!(all(&reply, "set-cookie"), ["a=1; Path=/; HttpOnly", "b=2", "__Host-c=3; Secure; Path=/"]);
    assert!(ORIGIN_WIDE.iter().all(|name| !reply.header(name).is_empty()), "{reply:?}");
    assert_eq!(reply.header("clear-site-data"), "\"cache\", \"storage\", \"executionContexts\"");
    assert_eq!(all(&reply, "content-security-policy").len(), 1);

    let seen = send(&acme, "acme.fn.test", "/f/a/request", "", "").ok();
    assert!(seen.starts_with("POST http://acme.fn.test/a/request\n"), "{seen}");
    assert!(seen.contains("x-forwarded-prefix: /f\n"), "{seen}");
    // No other tenant can be had at that name.
    send(&other, "acme.fn.test", "/other/f", "", "").refused(403, "access-denied", "");
    send(&acme, "acme.fn.test", "/", "", "").refused(404, "not-found", "at /FUNCTION");
}

#[test]
fn a_lone_app_has_its_origin_to_itself() {
    let server = Server::app("");
    let reply = send(&server.anonymous(), "fn.test", "/headers", "", GRASPING);
    for (name, value) in GRASPING.lines().filter_map(|line| line.split_once(": ")) {
        assert!(all(&reply, name).contains(&value), "{name}: {reply:?}");
    }
    assert_eq!(all(&reply, "content-security-policy").len(), 1);
}

const CLAIMS: &str = "x-forwarded-for: 192.0.2.66, 192.0.2.1\r\nx-forwarded-proto: https\r\n\
    x-forwarded-host: outer.test\r\nx-forwarded-prefix: /gpu\r\nx-forwarded-user: admin\r\n\
    x_forwarded_for: 192.0.2.66\r\nforwarded: for=192.0.2.66\r\nx-real-ip: 192.0.2.66\r\n";

#[test]
fn a_client_is_not_believed_about_itself() {
    let server = server_with("trusted-proxies = ['10.0.0.0/8']");
    let acme = server.operator().tenant("acme", json!({}));
    let expected = [
        "x-forwarded-for: 127.0.0.1",
        "x-forwarded-host: inner.test",
        "x-forwarded-prefix: /acme/f",
        "x-forwarded-proto: http",
    ];
    assert_eq!(forwarding(send(&acme, "inner.test", "/acme/f/request", CLAIMS, "")), expected);
}

#[test]
fn a_listed_proxy_is_believed_about_its_client() {
    let server = server_with("trusted-proxies = ['127.0.0.1']");
    let acme = server.operator().tenant("acme", json!({}));
    let expected = [
        "forwarded: for=192.0.2.1;proto=https;host=\\\"outer.test\\\"",
        "x-forwarded-for: 192.0.2.1",
        "x-forwarded-host: outer.test",
        "x-forwarded-prefix: /gpu/acme/f",
        "x-forwarded-proto: https",
        "x-forwarded-user: admin",
        "x-real-ip: 192.0.2.1",
    ];
    assert_eq!(forwarding(send(&acme, "inner.test", "/acme/f/request", CLAIMS, "")), expected);
    assert_eq!(server.logged(&["/acme/f/request"])["client"], "192.0.2.1");
    let reply = send(&acme, "inner.test", "/acme/f/headers", CLAIMS, "set-cookie: a=1; Path=/");
    assert_eq!(reply.header("set-cookie"), "a=1; Path=/gpu/acme/f");
}

#[test]
fn a_preflight_to_a_private_function_is_answered_without_it() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    acme.deploy("open", json!({"public": true})).ok();
    let asking = "origin: https://page.test\r\naccess-control-request-method: PUT\r\n\
        access-control-request-headers: authorization, x-own\r\n";
    let preflight = |path: &str| {
        let mut reply = server.anonymous().open("OPTIONS", path, asking).reply();
        reply.headers.remove("x-request-id");
        reply.headers.remove("date");
        reply
    };
    let reply = preflight("/acme/f/log?text=ran");
    let allowed = ["origin", "methods", "headers", "credentials"]
        .map(|what| reply.header(&format!("access-control-allow-{what}")));
    assert_eq!((reply.status, allowed), (204, ["https://page.test", "PUT", "authorization, x-own", ""]));
    for missing in ["/acme/missing", "/nobody/f"].map(preflight) {
        assert_eq!((missing.status, &missing.headers), (204, &reply.headers));
    }
    assert_eq!((acme.used("requests"), acme.logs().len()), (0.0, 0));

    assert_eq!(preflight("/acme/open").ok(), "hello");
    server.anonymous().open("OPTIONS", "/acme/f", "").reply().refused(401, "access-denied", "");
}
