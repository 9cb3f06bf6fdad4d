//! The state's directory and its format.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::rig::{Server, component, hash};
use crate::support::{Ran, data};

fn try_start(folder: &Path) -> Ran {
    let mut command = Server::command().args("--listen 0");
    command.0.current_dir(folder);
    command.run()
}

#[test]
fn the_state_is_private_and_one_servers_alone() {
    let server = Server::with_limits("");
    let mode = |name| fs::metadata(server.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("state"), mode("operator.key")], [0o700, 0o600]);
    let acme = server.operator().tenant("acme", json!({}));
    try_start(server.folder.path()).fails("other", "another server is using");
    assert_eq!(acme.call("hello").ok(), "hello");
}

#[test]
fn a_state_that_cannot_be_trusted_is_refused_and_left_alone() {
    let server = Server::with_limits("");
    server.operator().tenant("acme", json!({}));
    let folder = server.folder.clone();
    let database = server.path("state/state.db");
    drop(server);
    Connection::open(&database).unwrap().pragma_update(None, "user_version", 3).unwrap();
    try_start(folder.path()).fails("unsupported", "format 3");
    fs::write(&database, [7; 8192]).unwrap();
    try_start(folder.path()).fails("other", "backup");
    fs::remove_file(&database).unwrap();
    try_start(folder.path()).fails("other", "database is missing");
    assert!(folder.path().join("state/blobs/1").join(hash(component())).exists());

    fs::write(folder.path().join("warpbox.toml"), "state = '.'").unwrap();
    try_start(folder.path()).fails("invalid-argument", "new or empty directory");
    fs::write(folder.path().join("warpbox.toml"), "state = 'warpbox.toml'").unwrap();
    try_start(folder.path()).fails("other", "set `state`");
}

/// The fixture must never change: servers that people run have written the like of it.
#[test]
fn a_state_of_format_1_is_opened() {
    let fixture = data().join("state-1");
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let state = folder.path().join("state");
    fs::create_dir_all(state.join("blobs/1")).unwrap();
    for blob in fs::read_dir(fixture.join("blobs/1")).unwrap().map(Result::unwrap) {
        fs::copy(blob.path(), state.join("blobs/1").join(blob.file_name())).unwrap();
    }
    let dump = fs::read_to_string(fixture.join("state.sql")).unwrap();
    Connection::open(state.join("state.db")).unwrap().execute_batch(&dump).unwrap();
    fs::write(folder.path().join("warpbox.toml"), "").unwrap();

    let server = Server::launch(Server::command(), folder);
    let mut acme = server.anonymous().with_key(Some("the-key-of-the-fixture"));
    acme.tenant = "acme".into();
    assert_eq!(
        acme.api("GET", "tenants", Value::Null).json(),
        json!([{"name": "acme", "weight": 3, "isolation": "shared", "outbound": ["example.com"], "limits": {"gpu-memory": "2MiB"}}])
    );
    let versions = acme.get(&acme.own("functions/f/versions")).json();
    let field = |name| [0, 1].map(|index| versions[index][name].clone());
    assert_eq!(
        (field("current"), field("public")),
        ([json!(true), json!(false)], [json!(false), json!(true)])
    );
    assert_eq!(
        (field("env"), field("secrets")),
        ([json!({"N": "1"}), json!({})], [json!(["TOKEN"]), json!([])])
    );

    // Its component is a stand-in, since a real one would be most of the repository's test data.
    acme.upload(component()).ok();
    assert_eq!(acme.deploy("f", json!({"files": versions[0]["files"]})).json()["version"], 3);
    assert_eq!(acme.call("read?path=model/weights.txt").ok(), "weights");
    assert_eq!(acme.call("fill").ok(), (2 << 20).to_string());
}

#[test]
fn a_rollback_never_makes_a_private_function_public() {
    let server = Server::with_limits("spares = 0");
    let acme = server.operator().tenant("acme", json!({}));
    let deploy =
        |public: bool, number: &str| acme.deploy("f", json!({"public": public, "env": {"N": number}})).ok();
    deploy(true, "2");
    deploy(true, "3");
    let roll_back = |flags: &str| server.cli(&acme, &format!("rollback f {flags}")).run().succeeds().out;
    assert!(roll_back("").contains("(public)"));
    assert_eq!(server.anonymous().get("/acme/f/env?name=N").ok(), "2");

    deploy(false, "4");
    for flags in ["", "--version 3"] {
        assert!(roll_back(flags).contains("(private)"));
        server.anonymous().get("/acme/f").refused(401, "access-denied", "");
    }
    let server = server.restart();
    server.anonymous().get("/acme/f").refused(401, "access-denied", "");
    assert_eq!(acme.at(&server.url).call("env?name=N").ok(), "3");
}

#[test]
fn no_id_is_given_twice() {
    let mut server = Server::with_limits("spares = 0");
    let mut seen = Vec::new();
    for _ in 0..2 {
        server.operator().tenant("acme", json!({}));
        let database = Connection::open(server.path("state/state.db")).unwrap();
        seen.push(["tenants", "functions", "versions"].map(|table| {
            database.query_row(&format!("SELECT id FROM {table}"), [], |row| row.get::<_, i64>(0)).unwrap()
        }));
        server.operator().api("DELETE", "tenants/acme", Value::Null).ok();
        server = server.restart();
    }
    assert!(seen[0].iter().zip(seen[1]).all(|(first, second)| *first != second), "{seen:?}");
}
