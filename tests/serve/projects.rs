//! A project's `[deploy]` table, and the path that a new version must answer first.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::rig::{Client, Server, function};
use crate::support::{Warpbox, on_device};

const SETTINGS: &str = r#"
files = ["data/weights.txt", "data/more::tables"]
env = { COLOUR = "red", SIZE = "7" }
secrets = ["TOKEN"]
public = true
warm = true
"#;

/// Makes the folder `project`, as if the test function had been built in it.
fn project(parent: &Path, settings: &str) -> PathBuf {
    let root = parent.join("project");
    for folder in ["build", "data/more", "data/empty"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    fs::copy(function(), root.join("build/f.wasm")).unwrap();
    fs::write(root.join("data/weights.txt"), "heavy").unwrap();
    fs::write(root.join("data/more/a"), "first").unwrap();
    let manifest = format!("format = 1\nname = 'f'\nlanguage = 'rust'\nhttp = true\n[deploy]\n{settings}");
    fs::write(root.join("warpbox-guest.toml"), manifest).unwrap();
    root
}

fn deploy(server: &Server, tenant: &Client, flags: &str) -> Warpbox {
    server.cli(tenant, "deploy project/build/f.wasm").args(flags).env("TOKEN", "hush")
}

fn serving(tenant: &Client) -> Value {
    tenant.get(&tenant.own("functions")).json()[0].take()
}

fn assert_has_the_settings(caller: &Client) {
    let routes = [
        "read?path=weights.txt",
        "load?path=tables/a",
        "read?path=tables/a",
        "env?name=COLOUR",
        "env?name=TOKEN",
    ];
    let [weights, _, table, colour, token] = routes.map(|route| caller.call(route).ok());
    assert_eq!([weights, table, colour, token], ["heavy", "first", "red", "hush"]);
}

#[test]
fn a_projects_component_is_deployed_and_served_with_its_settings() {
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    let root = project(server.folder.path(), SETTINGS);
    deploy(&server, &acme, "").run().succeeds();
    assert_has_the_settings(&acme.with_key(None));
    let version = serving(&acme);
    assert_eq!((&version["warm"], &version["secrets"]), (&json!(true), &json!(["TOKEN"])));

    let serve = on_device("serve project/build/f.wasm").env("TOKEN", "hush");
    let app = Server::launch(serve, server.folder.clone());
    fs::write(root.join("data/weights.txt"), "changed since the start").unwrap();
    assert_has_the_settings(&app.anonymous());
    app.anonymous().call("log?text=printed&env=TOKEN").ok();
    assert_eq!(app.logged(&["printed"])["message"], "printed***");
}

#[test]
fn flags_add_to_a_projects_settings_and_override_them() {
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    let root = project(server.folder.path(), SETTINGS);
    fs::remove_file(root.join("data/weights.txt")).unwrap();
    fs::write(server.path("other"), "light").unwrap();
    let flags = "--file other::weights.txt --file other::tables/b --env COLOUR=blue --secret SIZE=8 --secret TOKEN=given \
                 --private --no-warm";
    deploy(&server, &acme, flags).run().succeeds();
    let routes = [
        "read?path=weights.txt",
        "read?path=tables/a",
        "read?path=tables/b",
        "env?name=TOKEN",
        "env?name=SIZE",
    ];
    assert_eq!(routes.map(|route| acme.call(route).ok()), ["light", "first", "light", "given", "8"]);
    let version = serving(&acme);
    assert_eq!(version["env"], json!({"COLOUR": "blue"}));
    assert_eq!([&version["public"], &version["warm"]], [false, false]);
}

#[test]
fn what_a_project_lists_is_never_left_out() {
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    for (settings, code, words) in [
        ("files = ['data/gone']", "not-found", "data/gone"),
        ("files = ['data/empty']", "not-found", "holds no file"),
        ("files = ['']", "not-found", "cannot read"),
        ("secrets = ['UNSET_ANYWHERE']", "not-found", "\"UNSET_ANYWHERE\" has no value"),
        ("secrets = ['TOKEN=hush']", "invalid-argument", "names alone"),
        ("file = ['data/weights.txt']", "invalid-argument", "unknown field `file`"),
        ("ready = 'soon'", "invalid-argument", "such as /ready"),
    ] {
        project(server.folder.path(), settings);
        let ran = deploy(&server, &acme, "").run().fails(code, words);
        assert!(ran.err.contains("warpbox-guest.toml") && !ran.err.contains("hush"), "{}", ran.err);
        server.cli(&acme, "deploy project").run().fails(code, words);
    }
    assert_eq!(acme.used("disk_bytes"), 0.0);
}

#[test]
fn another_component_gets_none_of_a_projects_secrets_or_access() {
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    let root = project(server.folder.path(), SETTINGS);
    fs::copy(function(), root.join("build/other.wasm")).unwrap();
    let ran = server.cli(&acme, "deploy project/build/other.wasm").env("TOKEN", "hush").run().succeeds();
    assert!(ran.err.contains("warning: `[deploy]`"), "{}", ran.err);
    let version = serving(&acme);
    assert_eq!((&version["public"], &version["secrets"]), (&json!(false), &json!([])));
}

#[test]
fn a_version_that_is_not_ready_never_serves() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({"limits": {"request-timeout": "2s"}}));
    for (path, status, code, words) in [
        (
            "/read?path=missing",
            400,
            "invalid-argument",
            "it answered 500 Internal Server Error: No such file",
        ),
        ("/panic", 500, "other", "not ready (GET /panic)"),
        ("/spin", 504, "timed-out", "`request-timeout`"),
        ("nowhere", 400, "invalid-argument", "such as /ready"),
    ] {
        acme.deploy("f", json!({"ready": path})).refused(status, code, words);
    }
    assert_eq!(serving(&acme)["version"], 1);
    acme.becomes_idle();

    let serve = on_device("serve --listen 0 --ready /fault").arg(function());
    let ran = serve.run().fails("invalid-argument", "kernel-fault");
    assert_eq!(ran.out, "");
}

#[test]
fn a_version_keeps_what_it_stored_while_it_got_ready() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    acme.deploy("f", json!({"ready": "/put?key=k"})).ok();
    assert!(acme.used("gpu_memory_bytes") > 0.0);
    assert_eq!(acme.call("get?key=k").ok(), "1");
    acme.api("POST", "tenants/acme/functions/f/rollback", json!({"version": 2})).ok();
    acme.deploy("f", json!({})).ok();
    acme.becomes_idle();
}
