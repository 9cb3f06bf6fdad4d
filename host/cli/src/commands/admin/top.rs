//! `warpbox top`

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use warpbox_runtime::Result;
use warpbox_server::api::{CellInfo, NodeInfo, TenantUsage, Usage, word};
use warpbox_server::values;

use crate::admin::ServerFlags;
use crate::admin::table::table;
use crate::files;

/// Go to the top left, and clear from there.
const CLEAR: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Arguments {
    /// Show one table of all tenants and exit, as it does when the output is not a terminal
    #[arg(long)]
    once: bool,
    /// The time over which rates are measured
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = values::time)]
    interval: Duration,
    #[command(flatten)]
    server: ServerFlags,
}

pub async fn main(Arguments { once, interval, server }: Arguments) -> Result<()> {
    let client = server.client()?;
    let mut before = client.get("/usage").await?;
    let mut then = Instant::now();
    loop {
        tokio::time::sleep(interval).await;
        let usage = client.get("/usage").await?;
        let now = Instant::now();
        let text = render(&before, &usage, (now - then).as_secs_f64());
        if once || !std::io::stdout().is_terminal() {
            return files::print(&text);
        }
        let height =
            rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| usize::from(size.ws_row));
        let lines = text.split_inclusive('\n').take(height.checked_sub(1).unwrap_or(23));
        files::print_raw(CLEAR)?;
        files::print(&lines.collect::<String>())?;
        before = usage;
        then = now;
    }
}

/// The nodes and the cells, and then the tenants with the busiest first.
fn render(before: &Usage, now: &Usage, seconds: f64) -> String {
    let earlier: HashMap<_, _> = before.tenants.iter().map(|tenant| (&tenant.name, tenant)).collect();
    let rate = |tenant: &TenantUsage, total: fn(&TenantUsage) -> f64| {
        (total(tenant) - earlier.get(&tenant.name).map_or(0.0, |earlier| total(earlier))).max(0.0) / seconds
    };
    let gpu = |tenant: &TenantUsage| rate(tenant, |used| used.gpu_seconds);
    let requests = |tenant: &TenantUsage| rate(tenant, |used| used.requests as f64);
    let mut tenants: Vec<&TenantUsage> = now.tenants.iter().collect();
    tenants.sort_by(|one, other| {
        gpu(other)
            .total_cmp(&gpu(one))
            .then(requests(other).total_cmp(&requests(one)))
            .then(other.running.cmp(&one.running))
    });
    let rows = tenants.into_iter().map(|tenant| {
        [
            tenant.name.to_string(),
            format!("{:.1}%", 100.0 * gpu(tenant)),
            format!("{:.1}s", tenant.gpu_seconds),
            ByteSize(tenant.gpu_memory_bytes).to_string(),
            format!("{:.1}%", 100.0 * rate(tenant, |used| used.cpu_seconds)),
            tenant.running.to_string(),
            format!("{:.1}", requests(tenant)),
            format!("{:.1}", rate(tenant, |used| used.failures as f64)),
            format!("{:.0}", rate(tenant, |used| used.launches as f64)),
            ByteSize(tenant.disk_bytes).to_string(),
        ]
    });
    let heading = [
        "TENANT",
        "GPU",
        "GPU-TIME",
        "GPU-MEMORY",
        "CPU",
        "RUNNING",
        "CALLS/S",
        "FAILED/S",
        "LAUNCHES/S",
        "DISK",
    ];
    let cells = if now.cells.is_empty() {
        String::new()
    } else {
        table(["CELL", "PID", "KIND", "DEVICE", "TENANT", "STATE", "RUNNING"], now.cells.iter().map(cell))
            + "\n"
    };
    let nodes = if now.nodes.is_empty() {
        String::new()
    } else {
        table(["NODE", "STATE", "LOAD"], now.nodes.iter().map(node)) + "\n"
    };
    nodes + &cells + &table(heading, rows)
}

fn node(node: &NodeInfo) -> [String; 3] {
    let state = match (node.answered, node.runs_calls) {
        (false, _) => "silent",
        (true, true) => "running calls",
        (true, false) => "forwarding",
    };
    [node.name.clone(), state.into(), format!("{:.1}", node.load)]
}

fn cell(cell: &CellInfo) -> [String; 7] {
    [
        cell.node.as_ref().map_or(cell.id.to_string(), |node| format!("{node}/{}", cell.id)),
        cell.pid.map(|pid| pid.to_string()).unwrap_or_default(),
        word(cell.kind),
        cell.device.clone(),
        cell.tenant.clone().unwrap_or_default(),
        if cell.ready { "ready" } else { "starting" }.into(),
        cell.running.to_string(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_of_the_interval_and_the_busiest_come_first() {
        let usage = |seconds: [f64; 2]| {
            let tenant = |(name, gpu_seconds): (&str, f64)| {
                serde_json::json!({"name": name, "running": 0, "requests": 0, "failures": 0, "launches": 0, "gpu_seconds": gpu_seconds,
                    "gpu_memory_bytes": 0, "uploaded_bytes": 0, "downloaded_bytes": 0, "disk_bytes": 0})
            };
            let tenants: Vec<_> = ["a", "b"].into_iter().zip(seconds).map(tenant).collect();
            serde_json::from_value::<Usage>(serde_json::json!({"tenants": tenants, "cells": []})).unwrap()
        };
        let text = render(&usage([90.0, 1.0]), &usage([90.5, 2.5]), 2.0);
        let rows: Vec<Vec<_>> =
            text.lines().skip(1).map(|line| line.split_whitespace().take(3).collect()).collect();
        assert_eq!(rows, [["b", "75.0%", "2.5s"], ["a", "25.0%", "90.5s"]]);
    }
}
