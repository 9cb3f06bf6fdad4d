//! Secrets at rest, and the key that seals them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rusqlite::Connection;
use serde_json::json;

use crate::rig::{Client, Server};
use crate::stored::{RELEASED_SECRET, files_with, is_as_released, released_client, unpack};

const OTHER_KEY: &str = "a-key-that-has-sealed-nothing-so-far";

fn deploy_secret(client: &Client, function: &str, value: &str) -> crate::rig::Reply {
    client.deploy(function, json!({"secrets": {"TOKEN": value}}))
}

#[test]
fn secrets_are_sealed_and_only_their_functions_need_the_key() {
    let server = Server::with_limits("spares = 0");
    let acme = server.operator().tenant("acme", json!({}));
    acme.deploy("plain", json!({"env": {"N": "in the clear"}})).ok();
    deploy_secret(&acme, "f", "hunter2").ok();
    deploy_secret(&acme, "gone", "hunter2").ok();
    acme.send("DELETE", &acme.own("functions/gone"), "").ok();
    assert_eq!(acme.call("env?name=TOKEN").ok(), "hunter2");
    assert!(!files_with(&server.path("state"), "in the clear").is_empty());
    assert!(files_with(&server.path("state"), "hunter2").is_empty());

    let file = server.path("secrets.key");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let key = fs::read_to_string(&file).unwrap();
    assert!(files_with(&server.path("state"), key.trim()).is_empty());

    let mut server = server;
    for replacement in [None, Some(OTHER_KEY), Some("no key")] {
        match replacement {
            Some(text) => fs::write(&file, text).unwrap(),
            None => fs::remove_file(&file).unwrap(),
        }
        server = server.restart();
        let acme = acme.at(&server.url);
        server.logged(&["ERROR", "secrets.key"]);
        acme.call("hello").refused(503, "other", "secrets.key");
        deploy_secret(&acme, "new", "hunter3").refused(503, "other", "secrets.key");
        assert_eq!(acme.get("/acme/plain").ok(), "hello");
        assert_eq!(acme.get(&acme.own("functions/f/versions")).json()[1]["secrets"], json!(["TOKEN"]));
        assert_eq!(fs::read_to_string(&file).ok().as_deref(), replacement, "no key is made in its place");
    }

    fs::write(&file, key).unwrap();
    let server = server.restart();
    assert_eq!(acme.at(&server.url).call("env?name=TOKEN").ok(), "hunter2");
}

#[test]
fn a_lost_key_can_be_given_up_and_found_again() {
    let server = Server::with_limits("spares = 0");
    let acme = server.operator().tenant("acme", json!({}));
    deploy_secret(&acme, "f", "old").ok();
    let file = server.path("secrets.key");
    let key = fs::read_to_string(&file).unwrap();
    fs::remove_file(&file).unwrap();
    let server = server.restart();
    let advice = server.logged(&["gone for good"]).to_string();
    let line = advice.split('`').find(|part| part.starts_with("lost ")).unwrap();

    fs::write(&file, format!("{OTHER_KEY}\n{line}\n")).unwrap();
    let server = server.restart();
    let acme = acme.at(&server.url);
    deploy_secret(&acme, "f", "new").ok();
    let roll_back = |client: &Client| client.send("POST", &client.own("functions/f/rollback"), "");
    roll_back(&acme).refused(503, "other", "secrets.key");
    assert_eq!(acme.call("env?name=TOKEN").ok(), "new");

    fs::write(&file, format!("{OTHER_KEY}\n{key}")).unwrap();
    let server = server.restart();
    let acme = acme.at(&server.url);
    roll_back(&acme).ok();
    assert_eq!(acme.call("env?name=TOKEN").ok(), "old");
}

#[test]
fn sealed_secrets_do_not_open_for_another_tenant() {
    let server = Server::with_limits("spares = 0");
    let acme = server.operator().tenant("acme", json!({}));
    let other = server.operator().tenant("other", json!({}));
    deploy_secret(&acme, "f", "acme's").ok();
    deploy_secret(&other, "f", "other's").ok();
    let mix_up =
        "UPDATE versions SET deployment = (SELECT deployment FROM versions WHERE id = 3) WHERE id = 4";
    assert_eq!(Connection::open(server.path("state/state.db")).unwrap().execute(mix_up, []).unwrap(), 1);
    let server = server.restart();
    other.at(&server.url).call("env?name=TOKEN").refused(503, "other", "cannot be opened");
    assert_eq!(acme.at(&server.url).call("env?name=TOKEN").ok(), "acme's");
}

#[test]
fn a_released_state_runs_and_is_sealed() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    unpack("server", folder.path());
    let state = folder.path().join("state");
    assert!(!files_with(&state, &format!("removed{RELEASED_SECRET}")).is_empty());

    // A start that cannot seal, like one that is cut short, leaves the work for the next.
    let file = folder.path().join("secrets.key");
    fs::write(&file, "no key").unwrap();
    let server = Server::launch(Server::command(), folder.clone());
    server.logged(&["there is no key to seal secrets with"]);
    is_as_released(&released_client(&server.url, folder.path()));

    fs::remove_file(&file).unwrap();
    let server = server.restart();
    assert!(files_with(&state, RELEASED_SECRET).is_empty());
    let server = server.restart();
    is_as_released(&released_client(&server.url, folder.path()));
}
