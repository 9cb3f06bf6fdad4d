//! Who may call and manage what.

use std::fs;

use serde_json::{Value, json};

use crate::rig::{Client, Server, component, hash};

#[test]
fn a_function_is_private_unless_it_is_marked_public() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let nobody = server.anonymous();
    let acme = operator.tenant("acme", json!({}));
    let rival = operator.empty_tenant("rival", json!({}));
    acme.deploy("open", json!({"public": true})).ok();
    let caller = acme.new_key(json!({"role": "call"}));
    let monitor = operator.new_key(json!({"role": "monitor"}));

    for allowed in [&acme, &caller, &operator] {
        for path in ["/acme/f/request", "/acme/open/request"] {
            let seen = allowed.get(path).ok();
            assert!(seen.contains("x-request-id") && !seen.contains(allowed.key()), "{seen}");
        }
    }
    let guesser = nobody.with_key(Some(&acme.key()[..acme.key().len() - 1]));
    for (refused, status) in [(&nobody, 401), (&guesser, 401), (&rival, 403), (&monitor, 403)] {
        let texts = ["/acme/f", "/acme/missing", "/missing/f", "/acme/%66"]
            .map(|path| refused.get(path).refused(status, "access-denied", "").text);
        assert!(texts.iter().all(|text| *text == texts[0]), "{texts:?}");
        assert_eq!(refused.get("/acme/open").ok(), "hello");
    }
    assert!(!rival.get("/acme/open/request").ok().contains(rival.key()));
    assert!(
        nobody
            .with_key(Some("theirs"))
            .get("/acme/open/request")
            .ok()
            .contains("authorization: Bearer theirs")
    );
    assert!(nobody.get("/acme/open/../f/request").ok().contains("x-forwarded-prefix: /acme/open\n"));
    acme.get("/acme/missing").refused(404, "not-found", "warpbox list");

    acme.deploy("open", json!({})).ok();
    nobody.get("/acme/open").refused(401, "access-denied", "Bearer");
}

#[test]
fn every_described_route_admits_only_its_roles_and_its_tenant() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let acme = operator.tenant("acme", json!({}));
    let rival = operator.empty_tenant("rival", json!({}));
    let caller = acme.new_key(json!({"role": "call"}));
    let monitor = operator.new_key(json!({"role": "monitor"}));
    let description = server.anonymous().get("/_warpbox/openapi.json").json();
    let mut refusals = 0;
    for (template, item) in description["paths"].as_object().unwrap() {
        let fill = [
            ("{tenant}", "acme"),
            ("{function}", "f"),
            ("{version}", "1"),
            ("{hash}", &hash(component())),
            ("{id}", "0"),
        ];
        let path = fill.iter().fold(template.clone(), |path, (name, value)| path.replace(name, value));
        for method in ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] {
            let status = |client: &Client| client.send(method, &path, "").status;
            let Some(needs) = item[method.to_lowercase()]["security"].as_array() else {
                assert_eq!(status(&operator), 405, "{method} {path}");
                continue;
            };
            assert_eq!(
                status(&server.anonymous()),
                if needs.is_empty() { 200 } else { 401 },
                "{method} {path}"
            );
            let lacks = |role| !needs.is_empty() && !needs.contains(&json!({"key": [role]}));
            let is_foreign = template.contains("{tenant}");
            for (client, is_refused) in [
                (&acme, lacks("deploy")),
                (&caller, lacks("call")),
                (&monitor, lacks("monitor")),
                (&rival, is_foreign),
            ] {
                if is_refused {
                    assert_eq!(status(client), 403, "{method} {path}");
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals > 40);
    assert_eq!(acme.call("hello").ok(), "hello");
    operator.get("/_warpbox/v1/nonsense").refused(404, "not-found", "openapi.json");
}

#[test]
fn answers_have_the_fields_that_are_described() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let acme = server.operator().tenant("acme", json!({}));
    acme.call("log").ok();
    acme.wait_for("", 1);
    let description = operator.get("/_warpbox/openapi.json").json();
    for (schema, path, pointer) in [
        ("Identity", "identity", ""),
        ("Key", "keys", "/0"),
        ("Tenant", "tenants", "/0"),
        ("Version", "tenants/acme/functions", "/0"),
        ("LogEntry", "tenants/acme/logs", "/0"),
        ("Usage", "usage", ""),
        ("TenantUsage", "usage", "/tenants/0"),
        ("Cell", "usage", "/cells/0"),
    ] {
        let answer = operator.api("GET", path, Value::Null).json();
        let mut fields: Vec<_> =
            answer.pointer(pointer).unwrap().as_object().unwrap().keys().cloned().collect();
        let mut described: Vec<String> =
            serde_json::from_value(description["components"]["schemas"][schema]["required"].clone()).unwrap();
        fields.sort();
        described.sort();
        assert_eq!(fields, described, "{schema}");
    }
}

#[test]
fn a_tenant_cannot_see_or_use_what_is_anothers() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let acme = operator.tenant("acme", json!({}));
    let rival = operator.tenant("rival", json!({}));
    acme.upload("weights").ok();
    acme.deploy("f", json!({"files": {"w": hash("weights")}})).ok();

    assert!(acme.has_blob("weights") && !rival.has_blob("weights"));
    rival.deploy("f", json!({"files": {"w": hash("weights")}})).refused(404, "not-found", "upload it");
    rival.send("PUT", &rival.own(&format!("blobs/{}", hash("weights"))), "forged").refused(
        400,
        "invalid-argument",
        "BLAKE3",
    );
    assert!(!rival.has_blob("weights"));
    rival.send("PUT", &rival.own("blobs/..%2f..%2fstate.db"), "x").refused(
        400,
        "invalid-argument",
        "hexadecimal",
    );

    for path in ["v1/tenants", "v1/keys", "v1/usage", "metrics"] {
        let [seen, all] = [&rival, &operator].map(|client| client.get(&format!("/_warpbox/{path}")).ok());
        assert!(
            all.contains("acme")
                && seen.contains("rival")
                && !seen.contains("acme")
                && !seen.contains("spare"),
            "{seen}"
        );
    }
    let id = acme.api("GET", "keys", Value::Null).json()[0]["id"].as_str().unwrap().to_owned();
    rival.api("DELETE", &format!("keys/{id}"), Value::Null).refused(404, "not-found", "");
    for request in
        [json!({"role": "deploy", "tenant": "acme"}), json!({"role": "monitor"}), json!({"role": "operator"})]
    {
        rival.api("POST", "keys", request).refused(403, "access-denied", "");
    }
    assert_eq!(acme.call("read?path=w").ok(), "weights");
}

#[test]
fn keys_are_kept_as_hashes_and_end_at_once() {
    let server = Server::with_limits("keys = 2");
    let operator = server.operator();
    let acme = server.operator().tenant("acme", json!({}));
    let made = server.cli(&acme, "key add --role call --label phone").run().succeeds();
    let phone = acme.with_key(Some(made.out.trim()));
    assert_eq!(phone.call("hello").ok(), "hello");
    server.cli(&acme, "key add").run().fails("quota-exceeded", "`keys`");
    server.cli(&operator, "key add").run().fails("invalid-argument", "--tenant");
    server.cli(&phone, "list").run().fails("access-denied", "`deploy`");
    server.cli(&acme, "tenant set acme --isolation dedicated").run().fails("access-denied", "operator");

    let listed = server.cli(&acme, "key list").run().succeeds().out;
    let files =
        ["state/state.db", "state/state.db-wal"].map(|name| fs::read(server.path(name)).unwrap()).concat();
    let everything = [String::from_utf8_lossy(&files).into(), server.log(), listed.clone()].concat();
    assert!(everything.contains(&hash(phone.key())));
    assert!([&operator, &acme, &phone].iter().all(|client| !everything.contains(&client.key()[4..])));

    let id = listed.lines().find(|line| line.ends_with("phone")).unwrap().split(' ').next().unwrap();
    server.cli(&acme, &format!("key remove {id}")).run().succeeds();
    phone.call("hello").refused(401, "access-denied", "");
    let server = server.restart();
    phone.at(&server.url).call("hello").refused(401, "access-denied", "");
    assert_eq!(acme.at(&server.url).call("hello").ok(), "hello");

    fs::remove_file(server.path("operator.key")).unwrap();
    let server = server.restart();
    server.cli(&operator, "tenant list").run().fails("access-denied", "wrong or removed");
    server.cli(&operator, "tenant list --key-file operator.key").run().succeeds();
}

#[test]
fn a_tenant_with_an_old_name_inherits_nothing() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let old = server.operator().tenant("acme", json!({}));
    old.call("put?key=k&value=5").ok();
    let running = old.begin("sleep");
    old.wait_for("sleeping", 1);
    server.cli(&operator, "tenant remove acme").run().succeeds();
    running.reply().refused(502, "cancelled", "");
    assert_eq!(fs::read_dir(server.path("state/blobs")).unwrap().count(), 0);

    let new = operator.tenant("acme", json!({}));
    old.call("hello").refused(401, "access-denied", "");
    assert_eq!((new.call("get?key=k").ok(), new.said("sleeping")), ("none".into(), 0));
}

#[test]
fn secrets_reach_the_function_and_nothing_else() {
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    let deploy = || server.cli(&acme, "deploy --name f --secret TOKEN").arg(crate::rig::function());
    deploy().run().fails("not-found", "`--secret` number 1");
    let deployed = deploy().env("TOKEN", "hunter2hunter2").run().succeeds();
    assert_eq!(acme.call("env?name=TOKEN").ok(), "hunter2hunter2");
    acme.call("log?text=token:&env=TOKEN").ok();
    acme.wait_for("token:", 1);
    acme.deploy("f", json!({"secrets": "hunter2hunter2"})).refused(400, "invalid-argument", "JSON");
    server.logged(&["versions", "400"]);

    let shown =
        ["list", "list f", "logs"].map(|command| server.cli(&acme, command).run().succeeds().out).concat();
    let versions = server.operator().get(&acme.own("functions/f/versions")).ok();
    assert!(shown.contains("TOKEN") && versions.contains("TOKEN"));
    assert!(![shown, versions, deployed.out, deployed.err, server.log()].concat().contains("hunter2"));
}
