//! Metrics, in the text format of Prometheus.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;

use http::StatusCode;

use super::{AdminRequest, Answer};
use crate::api::{TenantUsage, word};
use crate::reply;
use crate::tenant::{BUCKETS, Tally};

/// A metric that has one sample for each tenant.
struct TenantMetric {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    value: fn(&TenantUsage) -> f64,
}

const OF_EACH_TENANT: [TenantMetric; 8] = [
    TenantMetric {
        name: "gpu_seconds_total",
        kind: "counter",
        help: "The tenant's share of the devices' time.",
        value: |used| used.gpu_seconds,
    },
    TenantMetric {
        name: "cpu_seconds_total",
        kind: "counter",
        help: "The tenant's time on the host's processors.",
        value: |used| used.cpu_seconds,
    },
    TenantMetric {
        name: "gpu_memory_bytes",
        kind: "gauge",
        help: "What counts towards gpu-memory.",
        value: |used| used.gpu_memory_bytes as f64,
    },
    TenantMetric {
        name: "uploaded_bytes_total",
        kind: "counter",
        help: "Copied to the devices.",
        value: |used| used.uploaded_bytes as f64,
    },
    TenantMetric {
        name: "downloaded_bytes_total",
        kind: "counter",
        help: "Copied from the devices.",
        value: |used| used.downloaded_bytes as f64,
    },
    TenantMetric {
        name: "launches_total",
        kind: "counter",
        help: "Kernels launched.",
        value: |used| used.launches as f64,
    },
    TenantMetric {
        name: "disk_bytes",
        kind: "gauge",
        help: "What counts towards disk.",
        value: |used| used.disk_bytes as f64,
    },
    TenantMetric {
        name: "requests_running",
        kind: "gauge",
        help: "Calls that are running or queued.",
        value: |used| used.running as f64,
    },
];

pub async fn show(request: AdminRequest) -> Answer {
    let mut page = Page::default();
    let tenants = request.server.tenant_usage(request.visible_tenants());
    for TenantMetric { name, kind, help, value } in OF_EACH_TENANT {
        page.family(name, kind, help);
        for (used, _) in &tenants {
            page.sample("", &[("tenant", used.name.as_str())], value(used));
        }
    }
    requests(&mut page, &tenants);
    if request.sees_all() {
        machine(&mut page, &request);
    }
    Ok(reply::bytes(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", page.text))
}

fn requests(page: &mut Page, tenants: &[(TenantUsage, Tally)]) {
    let tallies = || tenants.iter().map(|(used, tally)| (("tenant", used.name.as_str()), tally));
    page.family("requests_total", "counter", "Calls that have ended, by the class of their status.");
    for (tenant, tally) in tallies() {
        for (class, count) in &tally.classes {
            page.sample("", &[tenant, ("status", &format!("{class}xx"))], count);
        }
    }
    page.family(
        "request_failures_total",
        "counter",
        "Calls that the server refused or ended, by error code.",
    );
    for (tenant, tally) in tallies() {
        for (code, count) in &tally.failures {
            page.sample("", &[tenant, ("code", code)], count);
        }
    }
    page.family("request_seconds", "histogram", "From a call's headers to the end of its response.");
    for (tenant, tally) in tallies().filter(|(_, tally)| tally.requests() > 0) {
        for (bound, count) in BUCKETS.iter().zip(tally.within) {
            page.sample("_bucket", &[tenant, ("le", &bound.to_string())], count);
        }
        page.sample("_bucket", &[tenant, ("le", "+Inf")], tally.requests());
        page.sample("_sum", &[tenant], tally.time.as_secs_f64());
        page.sample("_count", &[tenant], tally.requests());
    }
}

fn machine(page: &mut Page, request: &AdminRequest) {
    page.family("requests_queued", "gauge", "Calls that wait for a place in a cell.");
    page.sample("", &[], request.server.admission.queued());
    page.family("cells_lost_total", "counter", "Cells that crashed, hung or could not start.");
    page.sample("", &[], request.server.cells_lost.load(Relaxed));
    page.family("cells", "gauge", "Cells that are ready.");
    let mut counts = BTreeMap::<_, usize>::new();
    for cell in request.server.cell_infos() {
        *counts.entry((cell.device, word(cell.kind))).or_default() += usize::from(cell.ready);
    }
    for ((device, kind), count) in &counts {
        page.sample("", &[("device", device), ("kind", kind)], count);
    }
    if let Some(cluster) = &request.server.cluster {
        page.family("cluster_following", "gauge", "1 while this node can read the cluster's changes.");
        page.sample("", &[], u8::from(cluster.is_following()));
        page.family("cluster_revision", "gauge", "The last change that this node's mirror has.");
        page.sample("", &[], cluster.revision());
        page.family("cluster_nodes", "gauge", "Nodes that this one routes calls to.");
        page.sample("", &[], cluster.peers.workers());
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP warpbox_{name} {help}\n# TYPE warpbox_{name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.text, "warpbox_{}{suffix}{labels} {value}", self.family);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_start_another_sample() {
        let mut page = Page { family: "cells", ..Page::default() };
        page.sample("", &[("device", "a\"} 1\nb\\")], 2);
        assert_eq!(page.text, "warpbox_cells{device=\"a\\\"} 1\\nb\\\\\"} 2\n");
    }
}
