//! What the commands refuse to send or to show, and what they and the server advise.

use serde_json::json;

use crate::rig::{Server, component, eventually, function};
use crate::support::warpbox;

#[test]
fn a_key_is_not_sent_over_plain_http_to_another_machine() {
    let server = Server::with_limits("");
    // The command cannot know that this spelling is loopback, so it stands for another machine.
    let elsewhere = server.url.replace("127.0.0.1", "127.1");
    let cli = |args: &str| server.cli(&server.operator(), args).env("WARPBOX_SERVER", &elsewhere);
    cli("tenant add acme").run().fails("invalid-argument", "`--insecure-http`");
    assert!(!server.cli(&server.operator(), "tenant list").run().succeeds().out.contains("acme"));

    cli("tenant add acme --insecure-http").run().succeeds();
    cli("tenant list").env("WARPBOX_INSECURE_HTTP", "1").run().succeeds();
    cli("tenant list").env("WARPBOX_INSECURE_HTTP", "0").run().fails("invalid-argument", "https://");
}

#[test]
fn a_deployment_that_cannot_succeed_uploads_nothing() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let acme = operator.empty_tenant("acme", json!({}));
    std::fs::create_dir(server.path("many")).unwrap();
    for index in 0..1025 {
        std::fs::write(server.path(&format!("many/{index}")), index.to_string()).unwrap();
    }
    let deploy = |args: &str| server.cli(&acme, "deploy").arg(function()).args(args).run();
    deploy("--file many").fails("invalid-argument", "1024 files");
    server.cli(&acme, "deploy many/0").run().fails("invalid-argument", "not a WebAssembly component");
    deploy("--file many/0::../a").fails("invalid-argument", "cannot name a file");
    deploy("--env A=1 --secret A=2").fails("invalid-argument", "both");
    let large = "x".repeat(100_000);
    deploy(&format!("--env A={large} --env B={large} --env C={large}")).fails("invalid-argument", "256 KiB");

    let limit = |limits| operator.api("PATCH", "tenants/acme", json!({"limits": limits})).ok();
    limit(json!({"disk": (component().len() + 5000).to_string()}));
    deploy("--file many/0 --file many/1").fails("quota-exceeded", "`disk`");
    limit(json!({"functions": "0"}));
    deploy("").fails("quota-exceeded", "`functions`");
    assert_eq!(acme.used("disk_bytes"), 0.0);

    limit(json!({"functions": "1"}));
    deploy("--file many/0").succeeds();
}

#[test]
fn invisible_characters_do_not_reach_the_terminal() {
    const HIDDEN: &str = "\u{202e}\u{2067}\u{200f}\u{61c}\u{200b}\u{2028}\u{e0041}";
    let is_plain = |text: &str| !text.contains(|character| HIDDEN.contains(character));
    let name = format!("a{HIDDEN}b");
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    acme.deploy("f", json!({"env": {&name: "", "TEXT": name}})).ok();
    acme.call("log?env=TEXT").ok();
    eventually("the line has come", || !acme.logs().is_empty());
    std::fs::write(server.path("k.ptx"), format!(".version 8.0\n.target sm_70\n{name}")).unwrap();
    std::fs::write(server.path("bad.toml"), format!("'{name}' = 1")).unwrap();

    for args in ["list", "logs", "kernel check k.ptx", "serve --config bad.toml"] {
        let ran = server.cli(&acme, args).run();
        let shown = ran.out + &ran.err;
        assert!(is_plain(&shown) && shown.contains("\\u{200f}"), "{args}: {shown:?}");
    }

    let app = warpbox("serve --device cpu --env TEXT").env("TEXT", &name).arg(function());
    let app = Server::launch(app, server.folder.clone());
    app.anonymous().call("log?text=printed&env=TEXT").ok();
    assert_eq!(app.logged(&["printed"])["message"], format!("printed{name}"));
    assert!(is_plain(&app.log()));
}

#[test]
fn a_tenant_is_not_advised_to_give_a_flag() {
    let server = Server::with_limits("");
    let limits = json!({"gpu-memory": "1MiB", "kernel-timeout": "100ms"});
    let acme = server.operator().tenant("acme", json!({"limits": limits}));
    for (route, advice) in [
        ("hold?bytes=2000000", "ask the operator to raise `gpu-memory`"),
        ("hang", "ask the operator to raise `kernel-timeout`"),
        ("load?path=missing", "deploy it with the function"),
    ] {
        let reply = acme.call(route).met(advice);
        assert!(!reply.text.contains("--"), "{reply:?}");
    }
}
