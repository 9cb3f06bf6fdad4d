//! How the server is doing.

use http::StatusCode;
use serde_json::json;
use warpbox_runtime::Code;

use super::{Answer, Call, ok, routes};
use crate::api::{CellInfo, TenantUsage, Usage};
use crate::error::Failure;
use crate::http::reply;
use crate::tenant::Tally;

pub async fn health(_: Call) -> Answer {
    ok(&json!({}))
}

pub async fn ready(call: Call) -> Answer {
    if call.server.cells.is_ready() {
        return ok(&json!({}));
    }
    let message = "a device has no cell that is ready; the server's log says why";
    Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, Code::DeviceLost, message))
}

pub async fn description(_: Call) -> Answer {
    Ok(reply::bytes(StatusCode::OK, reply::JSON, routes::DESCRIPTION))
}

pub async fn usage(call: Call) -> Answer {
    ok(&Usage {
        tenants: call.tenant_usage().into_iter().map(|(usage, _)| usage).collect(),
        cells: call.cells(),
    })
}

impl Call {
    pub(super) fn tenant_usage(&self) -> Vec<(TenantUsage, Tally)> {
        let in_cells = self.server.cells.usage();
        let rows = self.visible_tenants().into_iter().map(|tenant| {
            let used = in_cells.get(tenant.name.as_str()).copied().unwrap_or_default();
            let tally = tenant.tally.lock().clone();
            let usage = TenantUsage {
                name: tenant.name.clone(),
                running: tenant.calls.get() as usize,
                requests: tally.requests(),
                failures: tally.failures.values().sum(),
                launches: used.launches,
                gpu_seconds: used.gpu_time.as_secs_f64(),
                gpu_memory_bytes: used.gpu_memory,
                uploaded_bytes: used.bytes_uploaded,
                downloaded_bytes: used.bytes_downloaded,
                disk_bytes: tenant.disk.get(),
            };
            (usage, tally)
        });
        rows.collect()
    }

    /// They tell of other tenants, so no tenant sees them.
    pub(super) fn cells(&self) -> Vec<CellInfo> {
        let cells = if self.sees_all() { self.server.cells.status() } else { Vec::new() };
        let info = |cell: warpbox_cell::CellStatus| CellInfo {
            id: cell.id,
            pid: cell.pid,
            kind: cell.kind,
            device: cell.device,
            tenant: cell.tenant,
            ready: cell.is_ready,
            running: cell.requests,
        };
        cells.into_iter().map(info).collect()
    }
}
