//! What the supervisor does about what it hears from a cell, and about the loss of one.

use std::time::Instant;

use super::process::{Blame, Loss, Observer};
use super::state::State;
use crate::wire::FromCell;
use crate::{CellKind, ErrorKind, Event, LogLine, Usage};

impl Observer for State {
    fn note_pid(&mut self, id: u64, pid: Option<u32>) {
        if let Some(cell) = self.cells.get_mut(&id) {
            cell.pid = pid;
        }
    }

    fn has_requests(&self, id: u64) -> bool {
        self.cells.get(&id).is_some_and(|cell| !cell.requests.is_empty())
    }

    fn note_exit(&mut self) {
        self.processes -= 1;
        self.changed.notify_waiters();
    }

    fn hear(&mut self, id: u64, message: FromCell) {
        let Some(cell) = self.cells.get_mut(&id) else { return };
        match message {
            FromCell::Beat | FromCell::Lost { .. } => {}
            FromCell::Ready => {
                cell.is_ready = true;
                cell.last_use = Instant::now();
                let pid = cell.pid.unwrap_or(0);
                let device = self.devices[cell.device].name.clone();
                self.emit(Event::CellStarted { cell: id, pid, device });
                self.changed.notify_waiters();
            }
            FromCell::Head(number, head) => {
                if let Some(request) = cell.requests.get_mut(&number) {
                    request.answer(head);
                }
            }
            FromCell::Piece(number, piece) => {
                if let Some(request) = cell.requests.get(&number) {
                    request.add(piece);
                }
            }
            FromCell::Credit(number) => {
                if let Some(request) = cell.requests.get(&number) {
                    request.window.credit();
                }
            }
            FromCell::Done(number, outcome, cost) => {
                if let Some(request) = cell.requests.remove(&number) {
                    if let Some(meter) = &request.meter {
                        meter.record(cost);
                    }
                    request.end(outcome);
                }
                cell.last_use = Instant::now();
                if self.is_closing {
                    self.changed.notify_waiters();
                }
            }
            FromCell::Log(number, stream, text) => {
                let Some(request) = cell.requests.get(&number) else { return };
                let line = LogLine {
                    tenant: request.function.tenant.clone(),
                    function: request.function.name.clone(),
                    version: request.function.version,
                    request: request.id.clone(),
                    stream,
                    text,
                };
                self.emit(Event::Log(line));
            }
            FromCell::Usage { tenant, added, has_long_blocks } => {
                self.note_usage(id, tenant, added, has_long_blocks)
            }
            FromCell::Keeps { tenant, bytes } => {
                if bytes == 0 {
                    cell.memory.remove(&tenant);
                }
                if let Some(tenant_state) = self.tenants.get_mut(&tenant) {
                    tenant_state.note_kept(&tenant, id, bytes, &self.cells);
                }
                self.changed.notify_waiters();
            }
        }
    }

    fn lose(&mut self, id: u64, Loss { reason, blame }: Loss) {
        let Some(cell) = self.cells.get(&id) else { return };
        let culprit = match blame {
            Blame::Nobody => None,
            Blame::Tenant(tenant) => Some(tenant),
            Blame::OnlyTenant => {
                let mut running = cell.requests.values().map(|request| &request.function.tenant);
                running.next().filter(|first| running.all(|other| other == *first)).cloned()
            }
        };
        let kind = cell.kind;
        let device = &mut self.devices[cell.device];
        let backoff = match &cell.tenant {
            Some(tenant) => self.tenants.get_mut(tenant).map(|tenant_state| &mut tenant_state.backoff),
            None => Some(&mut device.backoff),
        };
        if let Some(backoff) = backoff {
            backoff.note_failure(Instant::now(), &reason);
        }
        let device = device.name.clone();
        self.emit(Event::CellLost { cell: id, device, reason, culprit: culprit.clone() });
        if let Some(tenant) = culprit
            && kind != CellKind::Dedicated
        {
            self.suspect(&tenant, "it is the likely cause of a lost cell");
        }
        // The reason may name another tenant's kernel, so it is for the operator alone.
        let message = "the cell that was running the function was lost; the request may have run in part, and was not run again";
        self.remove(id, &ErrorKind::DeviceLost.because(message));
        self.reconcile();
    }
}

impl State {
    fn note_usage(&mut self, id: u64, tenant: String, added: Usage, has_long_blocks: bool) {
        let Some(cell) = self.cells.get_mut(&id) else { return };
        let Some(tenant_state) = self.tenants.get_mut(&tenant) else { return };
        let total = &mut tenant_state.usage;
        total.gpu_time += added.gpu_time;
        total.cpu_time += added.cpu_time;
        total.bytes_uploaded += added.bytes_uploaded;
        total.bytes_downloaded += added.bytes_downloaded;
        total.launches += added.launches;
        cell.memory.insert(tenant.clone(), added.gpu_memory);
        if has_long_blocks && cell.kind != CellKind::Dedicated && self.has_neighbours(&tenant) {
            self.suspect(&tenant, "its kernels' blocks run too long for others to get a turn");
        }
    }
}
