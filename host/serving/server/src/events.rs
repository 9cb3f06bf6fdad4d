//! What the cells report: functions' output goes to their tenant's log, and the rest to the server's.

use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::mpsc::Receiver;
use warpbox_cell::{Event, LogLine};

use crate::front::log_for_app;
use crate::shared::Shared;
use crate::site::Site;

pub async fn follow(server: Weak<Shared>, mut events: Receiver<Event>) {
    while let Some(event) = events.recv().await
        && let Some(server) = server.upgrade()
    {
        match event {
            Event::Log(line) => keep(&server.site, line),
            Event::CellStarted { cell, pid, device } => {
                tracing::info!(cell, pid, device, "a cell has started")
            }
            Event::CellLost { cell, device, reason, culprit } => {
                server.cells_lost.fetch_add(1, Relaxed);
                tracing::warn!(cell, device, reason, culprit, "a cell was lost");
            }
            Event::TenantMoved { tenant, is_alone, reason } => {
                tracing::warn!(tenant, alone = is_alone, reason, "a tenant was moved");
            }
        }
    }
}

fn keep(site: &Site, LogLine { tenant, function, request, stream, text, .. }: LogLine) {
    match site {
        Site::App { .. } => log_for_app(&request, stream, &text),
        Site::Tenants(state) => {
            if let Some(tenant) = state.tenant(&tenant) {
                tenant.note(&function, &request, stream, text);
            }
        }
    }
}
