//! One tenant keeps the cluster's queues full, and another is served.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::fleet::{self, text};
use crate::nats::Nats;
use crate::rig::{Bystander, eventually, hash};

/// Repeats `work` on so many threads until `meanwhile` has run. That is told how often it has been done.
fn crowd(threads: usize, work: impl Fn(usize) + Sync, meanwhile: impl FnOnce(&AtomicUsize)) {
    let is_over = AtomicBool::new(false);
    let begun = AtomicUsize::new(0);
    let done = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    work(begun.fetch_add(1, SeqCst));
                    done.fetch_add(1, SeqCst);
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            eventually("the crowd is at work", || done.load(SeqCst) >= threads);
            meanwhile(&done);
        }));
        is_over.store(true, SeqCst);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

#[test]
fn a_stream_of_changes_keeps_out_no_other_tenants() {
    const THREADS: usize = 12;
    let nats = Nats::start(1, "");
    let servers = fleet::nodes(&nats, ["", ""]);
    let bystander = Bystander::on(&servers[1]);
    let greedy = servers[0].operator().empty_tenant("greedy", json!({"limits": {"keys": "1000000"}}));
    let add_key = |client: &crate::rig::Client| client.api("POST", "keys", json!({"role": "call"})).ok();
    crowd(
        THREADS,
        |_| drop(add_key(&greedy)),
        |done| {
            for server in &servers {
                let overtaken_by = |_| {
                    let before = done.load(SeqCst);
                    add_key(&bystander.client.at(&server.url));
                    done.load(SeqCst) - before
                };
                let mut counts: Vec<_> = (0..9).map(overtaken_by).collect();
                counts.sort_unstable();
                // In one queue with the crowd, each would wait for all of it.
                assert!(counts[4] < THREADS, "{counts:?}");
            }
        },
    );
}

#[test]
fn large_bodies_and_files_keep_out_no_other_tenants() {
    let nats = Nats::start(1, "");
    let [gateway, _worker] = fleet::nodes(&nats, ["--gateway", ""]);
    let bystander = Bystander::on(&gateway);
    let greedy = gateway.operator().tenant("greedy", json!({}));
    let work = |number: usize| {
        let name = format!("g{}", number % 50);
        let file = text(number as u64, 600_000);
        greedy.upload(&file).ok();
        greedy.deploy(&name, json!({"files": {"file": hash(&file)}})).ok();
        assert_eq!(greedy.get(&format!("/greedy/{name}/stream?bytes=4000000")).ok().len(), 4_000_000);
    };
    crowd(6, work, |_| {
        let file = text(u64::MAX, 600_000);
        bystander.client.upload(&file).ok();
        bystander.client.deploy("g", json!({"files": {"file": hash(&file)}})).ok();
        assert!(bystander.client.get("/good/g/read?path=/file").ok() == file);
        bystander.is_served();
    });
}
