//! Logs: nobody waits for their reader, no tenant costs another a line, and a call that is cut off says why.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Bystander, Client, Server, eventually, function, process};
use crate::support::{Warpbox, guest, on_device, warpbox};

/// A process whose standard error is full from the start, and is not read until the test says so.
struct Unread {
    child: Child,
    address: String,
    errors: UnixStream,
    folder: TempDir,
}

impl Unread {
    fn start(Warpbox(mut command): Warpbox) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("warpbox.toml"), "").unwrap();
        let (errors, mut theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(true).unwrap();
        while theirs.write(&[b'\n'; 1024]).is_ok() {}
        theirs.set_nonblocking(false).unwrap();
        command.args(["--listen", "0"]).current_dir(&folder).env("TMPDIR", folder.path());
        let mut child = command.stdout(Stdio::piped()).stderr(OwnedFd::from(theirs)).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address = line.strip_prefix("Listening on ").unwrap().into();
        Self { child, address, errors, folder }
    }

    fn operator(&self) -> Client {
        let key = std::fs::read_to_string(self.folder.path().join("operator.key")).unwrap();
        Client::new(&self.address).with_key(Some(key.trim()))
    }

    /// Starts to read its standard error. The lines are added to the result as they come.
    fn listen(&self) -> Arc<Mutex<Vec<Value>>> {
        let lines = Arc::<Mutex<Vec<Value>>>::default();
        let read = lines.clone();
        let reader = BufReader::new(self.errors.try_clone().unwrap());
        std::thread::spawn(move || {
            for line in reader.lines().map_while(Result::ok).filter(|line| !line.is_empty()) {
                read.lock().unwrap().push(serde_json::from_str(&line).unwrap());
            }
        });
        lines
    }

    fn stops_when_told(&mut self) {
        process::signal(self.child.id(), Signal::TERM);
        eventually("it has exited", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_server_whose_log_is_not_read_serves_and_stops() {
    function();
    let mut server = Unread::start(Server::command().env("WARPBOX_LOG", "warn,warpbox=debug"));
    let good = Bystander::new(server.operator().tenant("good", json!({})));
    for route in ["health", "ready"] {
        Client::new(&server.address).get(&format!("/_warpbox/{route}")).ok();
    }
    drop(good);
    server.stops_when_told();
}

#[test]
fn a_lender_whose_log_is_not_read_lends_and_stops() {
    let mut lender = Unread::start(on_device("lend --key-file lend.key"));
    let borrower = warpbox(&format!("run --device remote:{} --key-file", lender.address));
    borrower.arg(lender.folder.path().join("lend.key")).arg(guest("saxpy")).run().succeeds();
    lender.stops_when_told();
}

#[test]
fn a_flood_of_requests_costs_only_its_own_tenant_lines_and_they_are_counted() {
    const FLOOD: u64 = 12_000;
    function();
    let server = Unread::start(Server::command());
    let good = Bystander::new(server.operator().tenant("good", json!({})));
    let bad = server.operator().empty_tenant("bad", json!({}));

    // A name that is too long makes a long line, and little work.
    let path = bad.own(&format!("functions/{}", "\"".repeat(200)));
    let request = format!("DELETE {path} HTTP/1.1\r\nauthorization: Bearer {}\r\n", bad.key());
    let mut connection = bad.connect();
    let mut answers = connection.0.try_clone().unwrap();
    let reader = std::thread::spawn(move || answers.read_to_end(&mut Vec::new()));
    connection.write(format!("{request}\r\n").repeat(FLOOD as usize - 1));
    connection.write(format!("{request}connection: close\r\n\r\n"));
    reader.join().unwrap().unwrap();
    let id = good.client.call("hello").header("x-request-id").to_owned();
    good.is_served();

    let lines = server.listen();
    eventually("the bystander's line has come", || {
        lines.lock().unwrap().iter().any(|line| line["request"] == id)
    });
    eventually("the gap is told of", || lines.lock().unwrap().iter().any(|line| line["dropped"].is_u64()));
    let lines = lines.lock().unwrap();
    let kept = lines.iter().filter(|line| line["tenant"] == "bad").count() as u64;
    let gaps: Vec<_> = lines.iter().filter(|line| line["dropped"].is_u64()).collect();
    assert!(gaps.iter().all(|gap| gap["owner"] == "bad"), "{gaps:?}");
    assert_eq!(kept + gaps.iter().filter_map(|gap| gap["dropped"].as_u64()).sum::<u64>(), FLOOD);
}

#[test]
fn a_flood_of_printing_costs_no_other_tenant_a_line() {
    let server = Server::with_limits("");
    let good = Bystander::on(&server);
    let bad = server.operator().tenant("bad", json!({}));
    let floods: Vec<_> = (0..16).map(|_| bad.begin("log?text=x&count=16000")).collect();
    for _ in 0..10 {
        good.client.call("log?text=precious&count=20").ok();
    }
    for flood in floods {
        flood.reply().ok();
    }
    good.client.wait_for("precious", 200);
    assert_eq!(good.client.logs().len(), 200);
}

#[test]
fn a_call_that_is_cut_off_leaves_the_reason_in_its_functions_log() {
    let server = Server::with_limits("stall-timeout = '1s'\nbody-size = '64KiB'");
    let good = Bystander::on(&server);
    let acme = server.operator().tenant("acme", json!({}));
    acme.call("stream?bytes=300000").ok();
    acme.send("HEAD", &acme.route("hello"), "").ok();

    let leaving = acme.begin("sleep");
    acme.wait_for("sleeping", 1);
    drop(leaving);
    acme.wait_for("its client left", 1);
    let mut leaving_late = acme.begin("stream");
    leaving_late.0.read_exact(&mut [0; 1000]).unwrap();
    drop(leaving_late);
    acme.wait_for("its client left", 2);

    let _deaf = acme.begin("stream");
    let _mute = acme.open("POST", &acme.route("count"), "content-length: 9\r\n");
    let mut large = acme.open("POST", &acme.route("count"), "transfer-encoding: chunked\r\n");
    large.write(format!("10001\r\n{}\r\n", "x".repeat(0x10001)));
    for reason in ["stopped reading the response", "no more of the request's body came", "`body-size`"] {
        acme.wait_for(reason, 1);
    }
    assert_eq!([acme.said("cut off"), good.client.said("cut off")], [5, 0]);

    drop(good);
    let lost = acme.begin("sleep");
    acme.wait_for("sleeping", 2);
    process::signal(server.operator().cell("shared"), Signal::KILL);
    lost.reply().refused(502, "device-lost", "");
    acme.wait_for("was lost", 1);
}

#[test]
fn an_app_that_is_cut_off_by_a_shutdown_says_so() {
    let server = Server::app("--limit shutdown-grace=100ms");
    let _running = server.anonymous().begin("sleep");
    server.logged(&["sleeping"]);
    server.signal(Signal::TERM);
    assert_eq!(server.logged(&["cut off", "shut down"])["stream"], "host");
}

#[test]
fn a_calls_line_and_the_metrics_have_its_gpu_and_processor_time() {
    let server = Server::with_limits("");
    let acme = server.operator().tenant("acme", json!({}));
    let id = acme.call("work?count=3&rounds=10000").header("x-request-id").to_owned();
    let leaving = acme.begin("spin");
    acme.wait_for("spinning", 1);
    drop(leaving);

    let worked = server.logged(&[&id]);
    assert!(worked["gpu_milliseconds"].as_f64().unwrap() > 0.0, "{worked}");
    let spun = server.logged(&["/acme/f/spin"]);
    assert!(spun["cpu_milliseconds"].as_f64().unwrap() > 0.0 && spun["gpu_milliseconds"] == 0.0, "{spun}");
    eventually("its time is counted", || acme.used("cpu_seconds") > 0.0);
    assert!(acme.get("/_warpbox/metrics").ok().contains("warpbox_cpu_seconds_total{tenant=\"acme\"} "));
}
