//! Crashes, full disks, damage and restarts.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal};
use serde_json::{Value, json};

use crate::rig::{Bystander, Client, Server, component, eventually, hash, process};
use crate::support::{complaints, on_gpu};

/// A version whose file and variable both hold `number`. None if the server gave no answer.
fn deploy(tenant: &Client, number: u32) -> Option<u16> {
    let text = number.to_string();
    let upload =
        tenant.attempt("PUT", &tenant.own(&format!("blobs/{}", hash(&text))), text.as_bytes()).ok()?;
    let deployment = json!({"component": hash(component()), "files": {"n": hash(&text)}, "env": {"N": text}});
    let deployed =
        || tenant.attempt("POST", &tenant.own("functions/f/versions"), deployment.to_string().as_bytes());
    Some(if upload.status == 204 { deployed().ok()?.status } else { upload.status })
}

#[track_caller]
fn whole_version(tenant: &Client) -> u32 {
    let number = tenant.call("env?name=N").ok();
    assert_eq!(tenant.call("read?path=n").ok(), number);
    number.parse().unwrap()
}

#[test]
fn a_kill_during_deployments_loses_none_that_was_acknowledged() {
    let mut server = Server::with_limits("versions = 2\nspares = 0");
    let [mut acme, good] = ["acme", "good"].map(|name| server.operator().tenant(name, json!({})));
    let acknowledged = AtomicU32::new(0);
    for round in 0..8 {
        let mut partial =
            acme.open("PUT", &acme.own(&format!("blobs/{}", hash("half"))), "content-length: 4\r\n");
        partial.write("ha");
        let before = acknowledged.load(SeqCst);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while deploy(&acme, acknowledged.load(SeqCst) + 1) == Some(201) {
                    acknowledged.fetch_add(1, SeqCst);
                }
            });
            eventually("a deployment is acknowledged", || acknowledged.load(SeqCst) > before);
            std::thread::sleep(Duration::from_millis(3 * round));
            server.signal(Signal::KILL);
        });
        server = server.restart();
        acme = acme.at(&server.url);
        let serving = whole_version(&acme);
        let last = acknowledged.load(SeqCst);
        assert!(serving == last || serving == last + 1, "{serving} serves after {last} was acknowledged");
        assert!(!acme.has_blob("half") && fs::read_dir(server.path("state/incoming")).unwrap().count() == 0);
        assert_eq!(good.at(&server.url).call("check?seed=1").ok(), "ok 1");
    }
}

/// A limit on the size of the server's files fails its writes as a full disk would, and needs no mount.
#[test]
fn a_full_disk_fails_the_deployment_and_nothing_else() {
    let server = Server::with_limits("");
    let _good = Bystander::on(&server);
    let acme = server.operator().tenant("acme", json!({}));
    server.operator().cell("spare");
    assert_eq!(deploy(&acme, 1), Some(201));
    let limit = |current| {
        let maximum = rustix::process::getrlimit(Resource::Fsize).maximum;
        rustix::process::prlimit(
            Some(process::pid(server.pid())),
            Resource::Fsize,
            Rlimit { current, maximum },
        )
        .unwrap();
    };
    let used = acme.used("disk_bytes");
    limit(Some(1000));
    acme.upload(vec![0; 3 << 20]).refused(507, "other", "disk");
    assert_eq!(acme.used("disk_bytes"), used);
    // This blob fits, and the database's log does not.
    assert_eq!(deploy(&acme, 2), Some(507));
    assert!(acme.has_blob("2"));
    assert_eq!(whole_version(&acme), 1);
    limit(None);
    assert_eq!(deploy(&acme, 3), Some(201));
    assert_eq!(whole_version(&acme), 3);
    assert_eq!(acme.get(&acme.own("functions/f/versions")).json().as_array().unwrap().len(), 3);
}

fn with_own_cache(server: Server) -> Server {
    let folder = server.folder.clone();
    let cache = server.path("cache");
    drop(server);
    Server::launch(Server::command().env("WARPBOX_CACHE_DIR", cache), folder)
}

fn entries(cache: &Path) -> Vec<std::path::PathBuf> {
    fs::read_dir(cache.join("compiled")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_thousand_tenants_restart_without_compiling_and_a_damaged_cache_is_rebuilt() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let names = (0..1000).map(|index| format!("t{index}")).collect::<Vec<_>>();
    complaints(&names, |name| {
        let mut tenant = operator.clone();
        tenant.tenant = name.clone();
        operator.api("POST", &format!("tenants/{name}"), Value::Null).ok();
        tenant.upload(component()).ok();
        tenant.deploy("f", json!({"env": {"NAME": name}})).ok();
        Ok(())
    });

    // With an empty cache, whatever it compiled would show.
    let server = with_own_cache(server);
    let operator = server.operator();
    let cache = server.path("cache");
    operator.get("/_warpbox/ready").ok();
    operator.cell("spare");
    assert_eq!(process::children(server.pid()).len(), 2);
    // On a GPU, cells assemble a kernel to warm up.
    let before = entries(&cache);
    assert_eq!(before.len(), usize::from(on_gpu()));
    let added = || entries(&cache).into_iter().filter(|entry| !before.contains(entry)).collect::<Vec<_>>();
    assert_eq!(operator.get("/t0/f/hello").ok(), "hello");
    let [entry] = <[_; 1]>::try_from(added()).unwrap();
    let memory = server.memory();
    complaints(&names, |name| {
        assert_eq!(operator.get(&format!("/{name}/f/env?name=NAME")).ok(), *name);
        Ok(())
    });
    // At most 2 MiB for each.
    assert!(server.memory() - memory < 2000.0 && added().len() == 1);

    let mut bytes = fs::read(&entry).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&entry, &bytes).unwrap();
    let server = with_own_cache(server);
    assert_eq!(server.operator().get("/t999/f/check?seed=3").ok(), "ok 3");
    assert!(fs::read(&entry).unwrap() != bytes);
}

#[test]
fn a_cell_that_keeps_crashing_is_put_off_and_nothing_is_replayed() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let _good = Bystander::on(&server);
    let acme = operator.tenant("acme", json!({"isolation": "dedicated"}));
    let mut crashes = 0;
    while acme.call("hello").status == 200 {
        let doomed = acme.begin("sleep");
        crashes += 1;
        acme.wait_for("sleeping", crashes);
        process::signal(operator.cell("dedicated"), Signal::KILL);
        doomed.reply().refused(502, "device-lost", "not run again");
        assert!(crashes < 12, "there is no back-off");
    }
    acme.call("hello").refused(503, "other", "keeps failing");
    eventually("it serves again", || acme.call("hello").status == 200);
    assert_eq!([acme.said("sleeping"), acme.said("device-lost")], [crashes; 2]);
    assert!(
        operator.get("/_warpbox/metrics").ok().contains(&format!("warpbox_cells_lost_total {crashes}\n"))
    );
}

#[test]
fn a_shared_cell_that_dies_or_hangs_is_replaced_by_the_spare() {
    let server = Server::with_limits("cell-silence = '4s'");
    let operator = server.operator();
    let _apart = Bystander::new(operator.tenant("good", json!({"isolation": "dedicated"})));
    let acme = operator.tenant("acme", json!({}));
    for (round, signal) in [(1, Signal::KILL), (2, Signal::STOP)] {
        let shared = operator.cell("shared");
        let spare = operator.cell("spare");
        let doomed = acme.begin("hold?ms=3600000");
        acme.wait_for("holding", round);
        process::signal(shared, signal);
        doomed.reply().refused(502, "device-lost", "");
        assert_eq!(acme.call("check?seed=2").ok(), "ok 2");
        assert_eq!((operator.cell("shared"), acme.said("holding")), (spare, round));
        eventually("the old cell is gone", || !process::is_alive(shared));
        acme.becomes_idle();
    }
}

#[test]
fn a_killed_server_leaves_no_process_and_replays_nothing() {
    let server = Server::with_limits("");
    let operator = server.operator();
    let [shared, alone] =
        ["shared", "dedicated"].map(|kind| operator.tenant(kind, json!({"isolation": kind})));
    let _running = [shared.begin("spin"), alone.begin("sleep")];
    shared.wait_for("spinning", 1);
    alone.wait_for("sleeping", 1);
    let cells = ["shared", "dedicated", "spare"].map(|kind| operator.cell(kind));
    process::signal(cells[2], Signal::STOP);
    let server = server.restart();
    eventually("its cells are gone", || !cells.into_iter().any(process::is_alive));
    for tenant in [shared, alone].map(|tenant| tenant.at(&server.url)) {
        assert_eq!(tenant.call("check?seed=4").ok(), "ok 4");
        assert_eq!(tenant.logs(), [Value::Null; 0]);
    }
}
