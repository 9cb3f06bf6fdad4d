//! 100,000 requests, of which a tenth are abandoned midway.

use std::time::Duration;

use serde_json::json;

use crate::rig::{Client, Raw, Server, eventually, process};

const ROUNDS: u32 = 10;
const TENANTS: u32 = 4;
const EACH: u32 = 100_000 / ROUNDS / TENANTS;

/// What the server and its cell hold after a round.
#[derive(Clone, Copy, Debug)]
struct Usage {
    /// In MiB.
    memory: f64,
    files: usize,
}

fn request(tenant: &Client, index: u32) {
    let abandon = |_open: Raw| std::thread::sleep(Duration::from_micros(u64::from(index % 7) * 500));
    match index % 40 {
        0 => abandon(tenant.begin("hold?ms=3600000")),
        10 => abandon(tenant.begin("stream")),
        20 => abandon(tenant.begin("work?ms=3600000")),
        30 => abandon(tenant.open("POST", &tenant.route("count"), "content-length: 100000\r\n")),
        5 => _ = tenant.call("fault").met("kernel-fault"),
        15 => _ = tenant.call("panic").refused(500, "other", ""),
        25 => _ = tenant.call("put?key=k&bytes=65536").ok(),
        35 => _ = tenant.call("remove?key=k").ok(),
        _ => assert_eq!(tenant.call(&format!("check?seed={index}")).ok(), format!("ok {index}")),
    }
}

#[test]
#[ignore = "takes minutes; run it with `cargo xtask soak`"]
fn memory_is_flat_and_the_gpu_is_left_as_it_was() {
    let server = Server::with_limits("spares = 0");
    let operator = server.operator();
    let tenants: Vec<_> =
        (0..TENANTS).map(|index| operator.tenant(&format!("t{index}"), json!({})).keeping_alive()).collect();
    let cell = operator.cell("shared");
    let mut samples = Vec::new();
    for round in 1..=ROUNDS {
        std::thread::scope(|scope| {
            for tenant in &tenants {
                scope.spawn(|| {
                    for index in 0..EACH {
                        request(tenant, index);
                    }
                });
            }
        });
        for tenant in &tenants {
            tenant.call("remove?key=k").ok();
            tenant.becomes_idle();
        }
        eventually("the cell is idle", || operator.cells().iter().all(|cell| cell["running"] == 0));
        let memory = server.memory();
        let files = process::open_files(server.pid()) + process::open_files(cell);
        println!("after {:>6} requests: {memory:.1} MiB and {files} open files", round * TENANTS * EACH);
        samples.push(Usage { memory, files });
    }
    // Logs and pools fill in the first rounds. After those, 16 MiB would be 200 bytes for each request.
    let warm = samples[1];
    let last = samples[samples.len() - 1];
    assert!(last.memory - warm.memory < 16.0 && last.files <= warm.files + 8, "from {warm:?} to {last:?}");
    assert_eq!(operator.cell("shared"), cell);
}
