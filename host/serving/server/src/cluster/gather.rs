//! Logs and usage, which each node keeps for itself, put together from all of them.

use std::collections::BTreeMap;

use http::{Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpbox_cell::Body;
use warpbox_cluster::Member;

use super::Cluster;
use super::errand::{Errand, Question};
use crate::api::{CellInfo, LogEntry, Name, NodeInfo, TenantUsage, Usage};
use crate::reply;
use crate::shared::Shared;
use crate::tenant::{Log, Tenant};

#[derive(Serialize, Deserialize)]
struct Page {
    entries: Vec<LogEntry>,
    /// No later line of that node's will have a position before this.
    horizon: u64,
}

impl Question {
    pub fn answer(self, server: &Shared, cluster: &Cluster) -> Response<Body> {
        let find =
            |(name, id): &(Name, i64)| cluster.state.tenant(name.as_str()).filter(|tenant| tenant.id == *id);
        match self {
            Self::Logs { tenant, after, function } => {
                let horizon = Log::position_now();
                let function = function.as_ref().map(Name::as_str);
                let entries = find(&tenant).map(|tenant| tenant.log.lock().read(after, function));
                reply::json(StatusCode::OK, &Page { entries: entries.unwrap_or_default(), horizon })
            }
            Self::Keys => reply::json(StatusCode::OK, &cluster.state.held_keys()),
            Self::Usage { only } => {
                let cells =
                    if only.is_some() || cluster.is_gateway { Vec::new() } else { server.cell_infos() };
                let tenants = match only.as_ref().map(find) {
                    None => cluster.state.tenants(),
                    Some(Some(tenant)) => vec![tenant],
                    Some(None) => Vec::new(),
                };
                let tenants = server.tenant_usage(tenants).into_iter().map(|(usage, _)| usage).collect();
                reply::json(StatusCode::OK, &Usage { tenants, cells, nodes: Vec::new() })
            }
        }
    }
}

impl Cluster {
    async fn ask<T: DeserializeOwned>(&self, question: Question) -> Vec<(Member, Option<T>)> {
        let answers = self.peers.ask_all(Errand::Question(question).encode()).await.into_iter();
        answers
            .map(|(member, bytes)| (member, bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok())))
            .collect()
    }

    /// For each node, the ids of its keys for secrets. None is from a node that is silent, or too old to say.
    pub(super) async fn keys_of_nodes(&self) -> Vec<Option<Vec<String>>> {
        self.ask(Question::Keys).await.into_iter().map(|(_, keys)| keys).collect()
    }

    /// Lines past the slowest clock are held back, so that a reader who goes on from the last misses none.
    pub async fn logs(&self, tenant: &Tenant, after: u64, function: Option<Name>) -> Vec<LogEntry> {
        let question = Question::Logs { tenant: (tenant.name.clone(), tenant.id), after, function };
        let pages: Vec<Page> = self.ask(question).await.into_iter().filter_map(|(_, page)| page).collect();
        let horizon = pages.iter().map(|page| page.horizon).min().unwrap_or_default();
        let mut entries: Vec<_> = pages.into_iter().flat_map(|page| page.entries).collect();
        entries.sort_by_key(|entry| entry.position);
        let end = entries
            .get(LogEntry::PAGE - 1)
            .map_or(horizon, |last| last.position.saturating_add(1).min(horizon));
        entries.truncate(entries.partition_point(|entry| entry.position < end));
        entries
    }

    /// With no tenant, of all of them, and with the nodes and their cells.
    pub async fn usage(&self, only: Option<&Tenant>) -> Usage {
        let question = Question::Usage { only: only.map(|tenant| (tenant.name.clone(), tenant.id)) };
        let mut tenants = BTreeMap::<Name, TenantUsage>::new();
        let mut cells = Vec::new();
        let mut nodes = Vec::new();
        for (Member { name, runs_calls, load, .. }, usage) in self.ask::<Usage>(question).await {
            nodes.push(NodeInfo { name: name.to_string(), runs_calls, answered: usage.is_some(), load });
            let Some(usage) = usage else { continue };
            cells.extend(
                usage.cells.into_iter().map(|cell| CellInfo { node: Some(name.to_string()), ..cell }),
            );
            for used in usage.tenants {
                match tenants.get_mut(&used.name) {
                    Some(total) => add(total, &used),
                    None => drop(tenants.insert(used.name.clone(), used)),
                }
            }
        }
        if only.is_some() {
            nodes.clear();
        }
        Usage { tenants: tenants.into_values().collect(), cells, nodes }
    }
}

fn add(total: &mut TenantUsage, more: &TenantUsage) {
    total.running = total.running.saturating_add(more.running);
    total.gpu_seconds += more.gpu_seconds;
    total.cpu_seconds += more.cpu_seconds;
    // Every node counts the same files.
    total.disk_bytes = total.disk_bytes.max(more.disk_bytes);
    for (total, more) in [
        (&mut total.requests, more.requests),
        (&mut total.failures, more.failures),
        (&mut total.launches, more.launches),
        (&mut total.gpu_memory_bytes, more.gpu_memory_bytes),
        (&mut total.uploaded_bytes, more.uploaded_bytes),
        (&mut total.downloaded_bytes, more.downloaded_bytes),
    ] {
        *total = total.saturating_add(more);
    }
}
