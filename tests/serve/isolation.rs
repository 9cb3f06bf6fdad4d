//! What one tenant can do to, and learn of, another.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::rig::{Bystander, Client, Server, hash};

#[test]
fn a_hostile_tenant_harms_nobody_else() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let _others = ["good", "fine"].map(|name| Bystander::new(operator.tenant(name, json!({}))));
    let limits = json!({"gpu-memory": "16MiB", "kernel-timeout": "200ms", "tenant-requests": "8"});
    let bad = operator.tenant("bad", json!({"limits": limits}));
    // Its own routes take one another's memory and places, so each is tried until it does its worst.
    let misdeeds = [
        ("fault", "kernel-fault"),
        ("hang", "timed-out"),
        ("flood?count=300", "flooded"),
        ("fill?ms=50", "1"),
        ("panic", "its log"),
    ];
    std::thread::scope(|scope| {
        for (route, outcome) in misdeeds {
            let bad = &bad;
            scope.spawn(move || {
                let replies = std::iter::repeat_with(|| bad.call(route)).take(10_000);
                assert_eq!(
                    replies.filter(|reply| reply.text.contains(outcome)).take(8).count(),
                    8,
                    "{route}"
                );
            });
        }
        for _ in 0..8 {
            let swarm: Vec<_> = (0..20).map(|_| bad.begin("spin")).collect();
            std::thread::sleep(std::time::Duration::from_millis(100));
            drop(swarm);
        }
    });
    bad.becomes_idle();
    assert!(operator.get("/_warpbox/metrics").ok().contains("warpbox_cells_lost_total 0\n"));
}

#[test]
fn no_tenant_reads_what_another_left() {
    let server = Server::with_limits("");
    let [acme, spy] = ["acme", "spy"].map(|name| server.operator().tenant(name, json!({})));
    acme.upload("recipe").ok();
    acme.deploy("f", json!({"files": {"file": hash("recipe")}, "secrets": {"TOKEN": "hunter2"}})).ok();
    acme.deploy("g", json!({})).ok();
    acme.call("put?key=k&value=77").ok();
    assert_eq!(acme.call("load?path=file").ok(), "6 632");
    acme.call("log?text=confidential").ok();
    acme.call("printf?value=77").ok();
    let _holding = acme.begin("hold?ms=3600000");
    acme.wait_for("holding", 1);

    assert_eq!([&acme, &spy].map(|tenant| tenant.call("get?key=k").ok()), ["77", "none"]);
    assert_eq!(acme.get("/acme/g/get?key=k").ok(), "none");
    spy.call("put?key=k&value=1").ok();
    spy.call("remove?key=k").ok();
    // Its overrun would land in the neighbouring buffers.
    spy.call("fault").met("kernel-fault");
    assert_eq!(acme.call("get?key=k").ok(), "77");
    for _ in 0..5 {
        assert_eq!([acme.call("variable?add=77").ok(), spy.call("variable?add=0").ok()], ["77", "0"]);
        assert_eq!([acme.call("leftovers?mark=77").ok(), spy.call("leftovers").ok()], ["0", "0"]);
    }
    let blob = server.path("state/blobs/1").join(hash("recipe"));
    assert!(blob.exists());
    for route in [
        "read?path=file",
        "load?path=file",
        "env?name=TOKEN",
        &format!("read?path={}", blob.display()),
        &format!("load?path={}", blob.display()),
    ] {
        spy.call(route).met("");
    }
    assert_eq!([&acme, &spy].map(|tenant| tenant.said("confidential") + tenant.said("says 77")), [2, 0]);
    spy.get(&acme.own("logs")).refused(403, "access-denied", "`spy` alone");
}

/// A server on loopback that counts its connections.
struct Mock {
    address: String,
    visits: Arc<AtomicUsize>,
}

impl Mock {
    fn answering(status_and_headers: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap().to_string(), visits: Arc::default() };
        let visits = mock.visits.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                visits.fetch_add(1, SeqCst);
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .count();
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status_and_headers}\r\ncontent-length: 4\r\nconnection: close\r\n\r\nmock"
                );
            }
        });
        mock
    }
}

#[test]
fn a_function_reaches_only_what_its_tenant_is_allowed() {
    let closed = Mock::answering("200 OK".into());
    let open = Mock::answering(format!("302 Found\r\nlocation: http://{}/", closed.address));
    let server = Server::with_limits("");
    let operator = server.operator();
    let acme = operator.tenant("acme", json!({"outbound": [open.address]}));
    let other = operator.tenant("other", json!({}));
    let fetch = |tenant: &Client, place: &str| tenant.call(&format!("fetch?url=http://{place}/"));

    assert_eq!(fetch(&acme, &open.address).ok(), "302 mock");
    fetch(&acme, &closed.address).met("");
    fetch(&acme, &format!("{}@{}", open.address, closed.address)).met("");
    fetch(&other, &open.address).met("");
    other.wait_for(&open.address, 1);
    other.api("PATCH", "tenants/other", json!({"outbound": [open.address]})).refused(
        403,
        "access-denied",
        "operator",
    );
    operator.api("PATCH", "tenants/acme", json!({"outbound": []})).ok();
    fetch(&acme, &open.address).met("");
    assert_eq!([open.visits.load(SeqCst), closed.visits.load(SeqCst)], [1, 0]);

    let app = Server::app(&format!("--outbound {}", closed.address));
    assert_eq!(fetch(&app.anonymous(), &closed.address).ok(), "200 mock");
}

#[test]
fn an_allowed_name_does_not_lead_to_a_loopback_address_unless_that_is_allowed_too() {
    let mock = Mock::answering("200 OK".into());
    // To the allow-list this is a name, and the system's resolver makes it 127.0.0.1 without asking anyone.
    let name = mock.address.replace("127.0.0.1", "127.1");
    let localhost = mock.address.replace("127.0.0.1", "localhost");
    let server = Server::with_limits("");
    let operator = server.operator();
    let acme = operator.tenant("acme", json!({"outbound": [name]}));
    let fetch = |place: &str| acme.call(&format!("fetch?url=http://{place}/"));
    fetch(&name).met("");
    acme.wait_for("resolves to a loopback or private address", 1);
    assert_eq!(mock.visits.load(SeqCst), 0);

    operator.api("PATCH", "tenants/acme", json!({"outbound": [name, mock.address]})).ok();
    assert_eq!(fetch(&name).ok(), "200 mock");
    operator.api("PATCH", "tenants/acme", json!({"outbound": [localhost]})).ok();
    assert_eq!(fetch(&localhost).ok(), "200 mock");
}
