//! One app with no configuration; starting, stopping and TLS.

use std::fs;
use std::net::TcpStream;
use std::sync::Arc;

use rustix::process::Signal;

use crate::rig::{Server, eventually, function, process};
use crate::support::{guest, on_device, warpbox};

#[test]
fn an_app_is_served_on_loopback_with_what_it_was_granted() {
    let data = tempfile::tempdir().unwrap();
    fs::write(data.path().join("in.txt"), "abc").unwrap();
    let server =
        Server::app(&format!("--dir {}::/data --env COLOUR=green --gpu-memory 4MiB", data.path().display()));
    assert!(server.url.starts_with("http://127.0.0.1:"), "{}", server.url);
    let app = server.anonymous();
    assert_eq!(app.get("/").ok(), "hello");
    assert_eq!(app.call("check?seed=7").ok(), "ok 7");
    assert_eq!([app.call("visits").ok(), app.call("visits").ok()], ["1", "1"]);
    assert_eq!(app.call("env?name=COLOUR").ok(), "green");
    app.call("env?name=TMPDIR").met("not found");
    assert_eq!(app.call("read?path=/data/in.txt").ok(), "abc");
    assert_eq!(app.call("load?path=/data/in.txt").ok(), "3 294");
    app.call("write?path=/data/out.txt").ok();
    assert_eq!(fs::read_to_string(data.path().join("out.txt")).unwrap(), "written");
    app.call("read?path=/data/../in.txt").met("");
    assert_eq!(app.call("fill?bytes=1500000").ok(), "3000000");
    assert!(app.with_key(Some("mine")).call("request").ok().contains("authorization: Bearer mine"));

    let id = app.call("log?text=greetings").header("x-request-id").to_owned();
    assert_eq!(server.logged(&["greetings"])["request"], id);
    assert!(app.get("/_warpbox/metrics").ok().contains("warpbox_launches_total{tenant=\"app\"} 1\n"));
    app.get("/_warpbox/v1/tenants").refused(404, "unsupported", "--config");
    assert!(!fs::read_to_string(format!("/proc/{}/maps", server.pid())).unwrap().contains("libcuda"));
}

#[test]
fn an_app_can_have_dedicated_isolation() {
    let server = Server::app("--isolation dedicated");
    assert!(server.anonymous().call("limits").ok().contains("dedicated: true"));
    assert_eq!(server.anonymous().call("check?seed=1").ok(), "ok 1");
}

#[test]
fn what_cannot_be_served_is_refused_at_the_start() {
    let serve = |flags: &str| on_device("serve --listen 0").args(flags);
    serve("missing.wasm").run().fails("not-found", "missing.wasm");
    serve("").arg(guest("saxpy")).run().fails("invalid-argument", "warpbox run");
    serve("--limit component-size=1KiB").arg(function()).run().fails("quota-exceeded", "`component-size`");
    serve("--dir missing").arg(function()).run().fails("not-found", "missing");
    serve("--config").arg(function()).run().fails("invalid-argument", "test_function.wasm");
    for usage in [
        "",
        "a.wasm --config a.toml",
        "--config a.toml --env A=1",
        "a.wasm --limit nonsense=1",
        "a.wasm --tls-key k",
    ] {
        assert_eq!(serve(usage).run().status, Some(2), "{usage}");
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("serve --listen {}", taken.local_addr().unwrap());
    on_device(&listen).arg(function()).run().fails("other", "`--listen`");
}

#[test]
fn a_configuration_is_read_as_windows_saves_it() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    fs::create_dir(folder.path().join("etc")).unwrap();
    let path = folder.path().join("etc/w.toml");
    let text = "\u{feff}state = 'data'\r\n[limits]\r\nheader-size = '1KiB'\r\n\r\n\r\n";
    fs::write(&path, text.replace("1KiB", "big")).unwrap();
    warpbox("serve --listen 0 --config")
        .arg(&path)
        .run()
        .fails("invalid-argument", "w.toml, line 3: `header-size`");
    fs::write(&path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    warpbox("serve --listen 0").arg(&path).run().fails("invalid-argument", "`--config`");
    let server = Server::launch(on_device("serve --config etc/w.toml"), folder);
    assert!(server.path("etc/data/state.db").exists() && server.path("etc/operator.key").exists());
    server.anonymous().get(&"/a".repeat(600)).refused(431, "quota-exceeded", "1.0 KiB");
}

#[test]
fn a_signal_lets_requests_end_and_leaves_nothing_behind() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = Server::app("");
        let app = server.anonymous();
        let cell = server.anonymous().cell("shared");
        let idle = app.connect();
        let mut slow = app.open("POST", "/count", "content-length: 4\r\n");
        eventually("the request is running", || app.used("running") == 1.0);
        server.signal(signal);
        assert_eq!(idle.rest(), "");
        eventually("the port is closed", || TcpStream::connect(&server.url["http://".len()..]).is_err());
        slow.write("late");
        assert_eq!(slow.reply().ok(), "4");
        assert!(server.exit().success() && !process::is_alive(cell));
        assert_eq!(fs::read_dir(server.folder.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_shutdown_does_not_wait_for_ever() {
    let mut server = Server::app("--limit shutdown-grace=200ms");
    let endless = server.anonymous().begin("sleep");
    server.logged(&["sleeping"]);
    server.signal(Signal::TERM);
    endless.reply().refused(502, "cancelled", "shut down");
    assert!(server.exit().success());

    let mut server = Server::app("--limit shutdown-grace=1h");
    let _endless = server.anonymous().begin("sleep");
    server.logged(&["sleeping"]);
    server.signal(Signal::INT);
    server.logged(&["stopping"]);
    // One that follows the first at once would be taken for its echo.
    eventually("a second signal has ended it", || {
        server.signal(Signal::INT);
        server.log().contains("a second signal")
    });
    assert_eq!(server.exit().code(), Some(1));
}

#[test]
fn tls_is_served_and_checked() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    for name in ["ours", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        for (ending, text) in [("pem", made.cert.pem()), ("key", made.signing_key.serialize_pem())] {
            let as_notepad_saves_it = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
            fs::write(folder.path().join(format!("{name}.{ending}")), as_notepad_saves_it).unwrap();
        }
    }
    let config = "[tls]\ncertificate = 'ours.pem'\nkey = 'ours.key'\n[limits]\nheader-timeout = '2s'";
    fs::write(folder.path().join("warpbox.toml"), config).unwrap();
    for (flags, words) in [
        ("ours.pem --tls-key other.key", "must be this key's"),
        ("ours.key --tls-key ours.key", "CERTIFICATE"),
    ] {
        let mut command = Server::command().args("--listen 0 --tls-certificate").args(flags);
        command.0.current_dir(folder.path());
        command.run().fails("invalid-argument", words);
    }

    let server = Server::launch(Server::command(), folder);
    assert!(server.url.starts_with("https://"));
    let silent = server.anonymous().connect();
    let cli = |args: &str| server.cli(&server.operator(), args);
    cli("tenant add acme --ca-file ours.pem").run().succeeds();
    cli("logs typo --tenant acme --ca-file ours.pem").run().fails("not-found", "no function");
    cli("key add --role monitor --ca-file ours.pem").env("WARPBOX_TENANT", "acme").run().succeeds();
    let deployed = cli("deploy --tenant acme --ca-file ours.pem").arg(function()).run().succeeds();
    assert!(deployed.out.contains(&format!("{}/acme/test_function", server.url)), "{deployed:?}");
    cli("tenant list --ca-file other.pem").run().fails("other", "certificate");
    cli("tenant list").run().fails("other", "--ca-file");
    warpbox("tenant list --server").arg(server.url.replace("https", "http")).run().fails("other", "https://");
    assert_eq!(silent.rest(), "");
}

#[test]
fn the_client_says_what_is_wrong_with_a_servers_tls() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    fs::write(folder.path().join("ca.pem"), params.self_signed(&key).unwrap().pem()).unwrap();
    fs::write(folder.path().join("ca.key"), key.serialize_pem()).unwrap();
    fs::write(folder.path().join("warpbox.toml"), "[tls]\ncertificate = 'ca.pem'\nkey = 'ca.key'").unwrap();
    let server = Server::launch(Server::command(), folder);
    server.cli(&server.operator(), "tenant list --ca-file ca.pem").run().fails("other", "CA:FALSE");

    let plain = Server::with_limits("");
    let secure_url = plain.url.replace("http", "https");
    warpbox("tenant list --server").arg(secure_url).run().fails("other", "use http://");
}
