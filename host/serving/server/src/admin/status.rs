//! How the server is doing.

use std::sync::Arc;

use http::StatusCode;
use serde_json::json;
use warpbox_runtime::Code;

use super::{AdminRequest, Answer, ok, routes};
use crate::api::{CellInfo, TenantUsage, Usage};
use crate::error::Failure;
use crate::reply;
use crate::shared::Shared;
use crate::tenant::{Tally, Tenant};

pub async fn health(_: AdminRequest) -> Answer {
    ok(&json!({}))
}

pub async fn ready(request: AdminRequest) -> Answer {
    if let Some(why) = request.server.cluster.as_ref().and_then(|cluster| cluster.unreadiness()) {
        return Err(Failure::unavailable(why));
    }
    if request.server.cells.is_ready() {
        return ok(&json!({}));
    }
    let message = "a device has no cell that is ready; the server's log says why";
    Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, Code::DeviceLost, message))
}

pub async fn description(_: AdminRequest) -> Answer {
    Ok(reply::bytes(StatusCode::OK, reply::JSON, routes::DESCRIPTION))
}

pub async fn usage(request: AdminRequest) -> Answer {
    if let Some(cluster) = &request.server.cluster {
        return ok(&cluster.usage(request.caller()?.tenant.as_deref()).await);
    }
    ok(&Usage {
        tenants: request
            .server
            .tenant_usage(request.visible_tenants())
            .into_iter()
            .map(|(usage, _)| usage)
            .collect(),
        // Cells name their tenants, so a tenant's key is not shown them.
        cells: if request.sees_all() { request.server.cell_infos() } else { Vec::new() },
        nodes: Vec::new(),
    })
}

impl Shared {
    pub fn tenant_usage(&self, tenants: Vec<Arc<Tenant>>) -> Vec<(TenantUsage, Tally)> {
        let in_cells = self.cells.usage();
        let rows = tenants.into_iter().map(|tenant| {
            let used = in_cells.get(tenant.name.as_str()).copied().unwrap_or_default();
            let tally = tenant.tally.lock().clone();
            let usage = TenantUsage {
                name: tenant.name.clone(),
                running: tenant.calls.get() as usize,
                requests: tally.requests(),
                failures: tally.failures.values().sum(),
                launches: used.launches,
                gpu_seconds: used.gpu_time.as_secs_f64(),
                cpu_seconds: used.cpu_time.as_secs_f64(),
                gpu_memory_bytes: used.gpu_memory,
                uploaded_bytes: used.bytes_uploaded,
                downloaded_bytes: used.bytes_downloaded,
                disk_bytes: tenant.disk.get(),
            };
            (usage, tally)
        });
        rows.collect()
    }

    pub fn cell_infos(&self) -> Vec<CellInfo> {
        let info = |cell: warpbox_cell::CellStatus| CellInfo {
            node: None,
            id: cell.id,
            pid: cell.pid,
            kind: cell.kind,
            device: cell.device,
            tenant: cell.tenant,
            ready: cell.is_ready,
            running: cell.requests,
        };
        self.cells.status().into_iter().map(info).collect()
    }
}
