//! Three NATS servers and three nodes, some of which die.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::fleet::{self, knows, one_at_each, runner, text};
use crate::nats::Nats;
use crate::rig::{Client, component, eventually, hash};
use crate::traffic::{Traffic, Witness};

#[test]
fn a_killed_node_fails_only_its_calls_in_flight_and_none_runs_twice() {
    let nats = Nats::start(3, "");
    let witness = Witness::start();
    let [first, second, victim] = fleet::nodes(&nats, [""; 3]);
    let client = first.operator().tenant("acme", witness.allowed());
    let homes = one_at_each(&client, [0, 1, 2]);
    let held = [0, 1, 2]
        .map(|node| client.open("GET", &witness.path(&client, &homes[node], &format!("held{node}")), ""));
    eventually("a call is held on each node", || {
        (0..3).all(|node| witness.runs(&format!("held{node}")) == 1)
    });

    let urls = vec![first.url.clone(), second.url.clone()];
    let mut killed = Instant::now();
    let functions = [&homes[..], &homes[2..]].concat();
    let calls = Traffic::during(&client, &witness, &functions, urls, |traffic| {
        traffic.sees(20, |call| call.reply.header("x-warpbox-node") == "n2");
        killed = Instant::now();
        victim.signal(Signal::KILL);
        for name in &homes {
            traffic.sees(30, |call| call.function == *name && call.is_answered());
        }
    });

    let [kept, also_kept, lost] = held.map(|call| call.reply());
    assert!([kept, also_kept].into_iter().all(|reply| reply.ok().contains("200 seen")));
    lost.refused(502, "device-lost", "never run again");
    assert_eq!([0, 1, 2].map(|node| witness.runs(&format!("held{node}"))), [1; 3]);

    // Each thread had at most one call on the dead node.
    let failed: Vec<_> = calls.iter().filter(|call| !call.is_answered()).collect();
    assert!(failed.len() <= functions.len(), "{failed:#?}");
    for call in failed {
        let entry = [&first, &second].into_iter().find(|server| server.url == call.url).unwrap();
        let line = entry.logged(&[call.reply.header("x-request-id")]);
        assert!((call.is_cut || call.reply.status == 502) && line["node"] == "n2", "{call:?} {line}");
    }
    let moved =
        calls.iter().filter(|call| call.function == homes[2] && call.began > killed && call.is_answered());
    let recovered = moved.filter(|call| runner(&call.reply) != 2).map(|call| call.ended).min().unwrap();
    assert!(recovered - killed < Duration::from_secs(5), "{:?}", recovered - killed);
}

/// Returns the version's number if it was acknowledged. Each has a file of its own.
fn deploy(client: &Client, name: &str, seed: u64) -> Option<u64> {
    let file = text(seed, 600_000);
    let upload = client.upload(&file);
    let reply = match upload.status {
        204 => client.deploy(name, json!({"files": {"file": hash(file)}})),
        _ => upload,
    };
    assert!([201, 503, 504].contains(&reply.status), "{reply:?}");
    (reply.status == 201).then(|| reply.json()["version"].as_u64().unwrap())
}

#[test]
fn no_acknowledged_deployment_is_lost_with_the_nats_servers() {
    let mut nats = Nats::start(3, "");
    let servers = fleet::nodes(&nats, [""; 3]);
    let client = servers[0].operator().empty_tenant("acme", json!({"limits": {"versions": "10000"}}));
    client.upload(component()).ok();
    assert_eq!(
        ["KV_warpbox", "OBJ_warpbox"].map(|name| nats.stream(name)["config"]["num_replicas"].clone()),
        [3, 3]
    );

    // All three deploy the same function, so they also race for its version numbers.
    let acknowledged = Mutex::new(Vec::new());
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for (index, server) in (0..).zip(&servers) {
            let client = client.at(&server.url);
            let acknowledged = &acknowledged;
            let is_over = &is_over;
            scope.spawn(move || {
                for seed in (0..2000).map(|round| 3 * round + index).take_while(|_| !is_over.load(SeqCst)) {
                    if let Some(version) = deploy(&client, "f", seed) {
                        acknowledged.lock().unwrap().push((version, seed));
                    }
                }
            });
        }
        let more = |count: usize| {
            let before = acknowledged.lock().unwrap().len();
            eventually("deployments go on", || acknowledged.lock().unwrap().len() >= before + count);
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            more(6);
            let leader =
                nats.stream("KV_warpbox")["cluster"]["leader"].as_str().unwrap()[1..].parse().unwrap();
            nats.kill(leader);
            more(9);
        }));
        is_over.store(true, SeqCst);
        nats.kill_all();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });

    // The nodes' mirrors go too, so all that follows comes from NATS.
    drop(servers);
    nats.revive();
    let fresh = fleet::node(&nats, "n9", "--limit cluster-timeout=90s");
    let client = client.at(&fresh.url);
    let acknowledged = acknowledged.into_inner().unwrap();
    assert_eq!(
        acknowledged.iter().map(|(version, _)| version).collect::<BTreeSet<_>>().len(),
        acknowledged.len()
    );
    for (version, seed) in acknowledged {
        client
            .send("POST", &client.own("functions/f/rollback"), json!({"version": version}).to_string())
            .ok();
        assert!(client.call("read?path=/file").ok() == text(seed, 600_000), "version {version}");
    }
}

#[test]
fn a_rolling_restart_fails_no_call() {
    const FLAGS: &str = "--limit drain-time=2s";
    let nats = Nats::start(3, "");
    let witness = Witness::start();
    let mut servers = fleet::nodes(&nats, [FLAGS; 3]);
    let client = servers[0].operator().tenant("acme", witness.allowed());
    let homes = one_at_each(&client, [0, 1, 2]);
    let urls = servers.iter().map(|server| server.url.clone()).collect();

    let calls = Traffic::during(&client, &witness, &homes, urls, |traffic| {
        for index in 0..3 {
            let url = servers[index].url.clone();
            let name = format!("n{index}");
            // One long call comes in through the node, and another through its neighbour.
            let held = [index, (index + 1) % 3].map(|entry| {
                let id = format!("held{index}-{entry}");
                let call = client.at(&servers[entry].url).open(
                    "GET",
                    &witness.path(&client, &homes[index], &id),
                    "",
                );
                eventually("the call is held", || witness.runs(&id) == 1);
                call
            });
            servers[index].signal(Signal::TERM);
            eventually("it says that it is stopping", || {
                client.at(&url).get("/_warpbox/ready").status == 503
            });
            traffic.urls.lock().unwrap().retain(|other| *other != url);
            servers[index].logged(&["stopping, once the requests"]);
            witness.release();
            assert!(held.into_iter().all(|call| call.reply().ok().contains("200 seen")));
            assert!(servers[index].exit().success());

            servers[index] = fleet::rejoin(&nats, &name, FLAGS, servers[index].folder.clone());
            knows(&servers[index], 3);
            traffic.urls.lock().unwrap().push(servers[index].url.clone());
            traffic
                .sees(5, |call| call.function == homes[index] && call.reply.header("x-warpbox-node") == name);
        }
    });
    let failed: Vec<_> = calls.iter().filter(|call| !call.is_answered()).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}
