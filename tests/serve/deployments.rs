//! Deploying, rolling back and removing, mostly through the commands.

use std::fs;

use serde_json::{Value, json};

use crate::rig::{Server, component, eventually, function, hash};
use crate::support::guest;

/// The first words of each row.
fn rows(table: &str, columns: usize) -> Vec<String> {
    table
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().take(columns).collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn a_function_is_deployed_rolled_back_and_removed() {
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    let cli = |args: &str| server.cli(&acme, args).run();
    fs::copy(function(), server.path("f.wasm")).unwrap();
    fs::create_dir_all(server.path("model/deep")).unwrap();
    fs::write(server.path("model/deep/my weights.bin"), vec![1; 3 << 20]).unwrap();
    fs::write(server.path("model/empty"), "").unwrap();
    fs::write(server.path("note"), "one").unwrap();

    let first = cli("deploy f.wasm --file model --file note::/docs/note.txt --env N=1").succeeds().out;
    assert!(
        first.contains("Uploaded 4 of 4") && first.ends_with(&format!("{}/acme/f (private)\n", server.url)),
        "{first}"
    );
    assert_eq!(acme.call("read?path=docs/note.txt").ok(), "one");
    assert_eq!(acme.call("read?path=model/empty").ok(), "");
    acme.call("write?path=docs/note.txt").met("");

    fs::write(server.path("note"), "two").unwrap();
    let second = server
        .cli(&acme, "deploy f.wasm --file note --env N=2 --public --file")
        .arg("model/deep/my weights.bin::w");
    let second = second.run().succeeds().out;
    assert!(second.contains("Uploaded 1 of 3 files (3 B)") && second.contains("Version 2"), "{second}");
    assert_eq!(server.anonymous().get("/acme/f/load?path=w").ok(), "3145728 3145728");
    assert_eq!(rows(&cli("list").succeeds().out, 4), ["f 2 yes public"]);

    assert!(cli("rollback f").succeeds().out.contains("Version 1"));
    assert_eq!([acme.call("env?name=N").ok(), acme.call("read?path=docs/note.txt").ok()], ["1", "one"]);
    server.anonymous().get("/acme/f").refused(401, "access-denied", "");
    cli("rollback f").fails("invalid-argument", "no version before 1");
    cli("rollback f --version 9").fails("not-found", "no version 9");
    // Version 2 was the bad one, so a rollback from 3 must not land on it.
    cli("deploy f.wasm").succeeds();
    assert!(cli("rollback f").succeeds().out.contains("Version 1"));
    assert_eq!(rows(&cli("list f").succeeds().out, 3), ["f 1 yes", "f 2 no", "f 3 no"]);

    cli("remove f --version 1").fails("invalid-argument", "is serving");
    cli("remove f --version 2").succeeds();
    assert!(acme.has_blob("one") && !acme.has_blob("two"));
    cli("remove f").succeeds();
    acme.call("hello").refused(404, "not-found", "");
    cli("remove f").fails("not-found", "warpbox list");
    assert_eq!(acme.used("disk_bytes"), 0.0);
    assert_eq!(fs::read_dir(server.path("state/blobs/1")).unwrap().count(), 0);
}

#[test]
fn a_bad_deployment_changes_nothing() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    let deploy = |args: &str| server.cli(&acme, "deploy --name f").args(args);
    fs::write(server.path("text.wasm"), "text").unwrap();
    fs::write(server.path("cut.wasm"), &component()[..component().len() / 2]).unwrap();
    deploy("text.wasm").run().fails("invalid-argument", "not a WebAssembly component");
    deploy("cut.wasm").run().fails("invalid-argument", "cut short");
    deploy("missing.wasm").run().fails("not-found", "missing.wasm");
    deploy("").arg(guest("saxpy")).run().fails("invalid-argument", "warpbox run");
    deploy("--file missing").arg(function()).run().fails("not-found", "missing");
    deploy("--file text.wasm::a --file cut.wasm::a").arg(function()).run().fails("invalid-argument", "`::`");
    deploy("--file text.wasm::../a").arg(function()).run().fails("invalid-argument", "cannot name a file");
    deploy("--env A=1 --secret A=2").arg(function()).run().fails("invalid-argument", "both");
    acme.deploy("f", json!({"pubilc": true})).refused(400, "invalid-argument", "expected one of");
    acme.deploy("F", json!({})).refused(400, "invalid-argument", "a-z");
    acme.deploy("f", json!({"env": {"A": "x".repeat(2 << 20)}})).refused(413, "quota-exceeded", "");
    acme.open("PUT", &acme.own(&format!("blobs/{}", hash(""))), "transfer-encoding: chunked\r\n")
        .reply()
        .refused(411, "invalid-argument", "");
    assert_eq!(rows(&server.cli(&acme, "list f").run().succeeds().out, 2), ["f 1"]);
    assert_eq!(acme.call("check?seed=1").ok(), "ok 1");
}

#[test]
fn requests_under_way_end_on_their_own_version() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    acme.call("put?key=k&value=5&bytes=4096").ok();
    let mut old = acme.open("POST", &acme.route("count"), "content-length: 2\r\n");
    eventually("the request is running", || {
        server.operator().cells().iter().any(|cell| cell["running"] == 1)
    });
    acme.deploy("f", json!({})).ok();
    assert_eq!(acme.call("get?key=k").ok(), "none");
    old.write("ab");
    assert_eq!(old.reply().ok(), "2");
    acme.becomes_idle();
}

#[test]
fn history_and_disk_are_bounded() {
    let server = Server::with_limits("versions = 3\nfunctions = 2");
    let room = component().len() + (1 << 20);
    let acme = server.operator().tenant("acme", json!({"limits": {"disk": room.to_string()}}));
    let weights = |round: u8| vec![round; 200 << 10];
    for round in 0..10 {
        acme.upload(weights(round)).ok();
        acme.deploy("f", json!({"files": {"w": hash(weights(round))}})).ok();
    }
    assert_eq!(rows(&server.cli(&acme, "list f").run().succeeds().out, 2), ["f 9", "f 10", "f 11"]);
    let used = (component().len() + 3 * (200 << 10)) as f64;
    assert_eq!(acme.used("disk_bytes"), used);

    fs::write(server.path("huge"), vec![0; 32 << 20]).unwrap();
    server.cli(&acme, "deploy --file huge").arg(function()).run().fails("quota-exceeded", "`disk`");
    // An upload holds its room from its first byte until its client leaves.
    let slow = acme.open("PUT", &acme.own(&format!("blobs/{}", hash(""))), "content-length: 400000\r\n");
    eventually("the upload has begun", || acme.used("disk_bytes") > used);
    acme.upload(weights(99)).refused(413, "quota-exceeded", "`disk`");
    drop(slow);
    eventually("the room is back", || acme.used("disk_bytes") == used);
    assert_eq!(fs::read_dir(server.path("state/incoming")).unwrap().count(), 0);

    acme.deploy("g", json!({})).ok();
    acme.deploy("h", json!({})).refused(409, "quota-exceeded", "`functions`");
    let server = server.restart();
    assert_eq!(acme.at(&server.url).used("disk_bytes"), used);
}

#[test]
fn uploads_that_nothing_uses_are_collected() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    acme.upload("stray").ok();
    fs::write(server.path("warpbox.toml"), "limits.upload-time = '100ms'").unwrap();
    assert!(acme.has_blob("stray"));
    let server = server.restart();
    let acme = acme.at(&server.url);
    eventually("the stray upload is gone", || !acme.has_blob("stray"));
    assert!(acme.has_blob(component()));
}

#[test]
fn the_operator_changes_a_tenants_terms_for_good() {
    let server = Server::with_limits("gpu-memory = '3MiB'");
    let acme = server.operator().tenant("acme", json!({}));
    let cli = |args: &str| server.cli(&server.operator(), args).run();
    assert_eq!(acme.call("fill").ok(), (3 << 20).to_string());
    cli("tenant set acme --weight 3 --limit gpu-memory=5MiB --limit body-size=10 --outbound a.example")
        .succeeds();
    acme.becomes_idle();
    assert_eq!(acme.call("fill").ok(), (5 << 20).to_string());
    cli("tenant set acme --isolation dedicated --limit body-size=default").succeeds();
    cli("tenant add acme").fails("invalid-argument", "warpbox tenant set");
    cli("tenant set acme --weight 0").fails("invalid-argument", "from 1");
    cli("tenant set nobody --weight 2").fails("not-found", "warpbox tenant add");
    cli("list").fails("invalid-argument", "--tenant");
    assert_eq!(cli("tenant set acme --limit connections=1").status, Some(2));
    server.operator().api("PATCH", "tenants/acme", json!({"limits": {"disk": "much"}})).refused(
        400,
        "invalid-argument",
        "512MiB",
    );

    let server = server.restart();
    let listed = server.cli(&server.operator(), "tenant list").run().succeeds().out;
    assert_eq!(rows(&listed, 9), ["acme 3 dedicated a.example gpu-memory=5MiB"]);
    assert!(acme.at(&server.url).call("limits").ok().contains("dedicated: true"));
    server.cli(&server.operator(), "tenant set acme --no-outbound").run().succeeds();
    assert_eq!(server.operator().api("GET", "tenants", Value::Null).json()[0]["outbound"], json!([]));
}
