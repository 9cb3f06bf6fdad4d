//! What the supervisor does about what it hears from a cell, and about the loss of one.

use std::time::Instant;

use super::state::State;
use crate::wire::FromCell;
use crate::{CellKind, ErrorKind, Event, LogLine, Usage};

pub(super) struct Loss {
    pub reason: String,
    pub blame: Blame,
}

pub(super) enum Blame {
    Nobody,
    Tenant(String),
    /// The tenant whose requests were running, if there was just one.
    OnlyTenant,
}

impl State {
    pub fn hear(&mut self, id: u64, message: FromCell) {
        let Some(cell) = self.cells.get_mut(&id) else { return };
        match message {
            FromCell::Beat | FromCell::Lost { .. } => {}
            FromCell::Ready => {
                (cell.is_ready, cell.last_use) = (true, Instant::now());
                let (pid, device) = (cell.pid.unwrap_or(0), self.devices[cell.device].name.clone());
                self.emit(Event::CellStarted { cell: id, pid, device });
                self.changed.notify_waiters();
            }
            FromCell::Head(number, head) => {
                cell.requests.get_mut(&number).map_or((), |request| request.answer(head))
            }
            FromCell::Piece(number, piece) => {
                cell.requests.get(&number).map_or((), |request| request.add(piece))
            }
            FromCell::Credit(number) => {
                cell.requests.get(&number).map_or((), |request| request.window.credit())
            }
            FromCell::Done(number, outcome) => {
                cell.requests.remove(&number).into_iter().for_each(|request| request.end(outcome.clone()));
                cell.last_use = Instant::now();
                if self.is_closing {
                    self.changed.notify_waiters();
                }
            }
            FromCell::Log(number, stream, text) => {
                let Some(request) = cell.requests.get(&number) else { return };
                let (tenant, function) = (request.function.tenant.clone(), request.function.name.clone());
                let (version, request) = (request.function.version, request.id.clone());
                self.emit(Event::Log(LogLine { tenant, function, version, request, stream, text }));
            }
            FromCell::Usage { tenant, added, has_long_blocks } => {
                self.note_usage(id, tenant, added, has_long_blocks)
            }
            FromCell::Keeps { tenant, bytes } => {
                if bytes == 0 {
                    cell.memory.remove(&tenant);
                }
                if let Some(place) = self.places.get_mut(&tenant) {
                    place.note_kept(&tenant, id, bytes, &self.cells);
                }
                self.changed.notify_waiters();
            }
        }
    }

    fn note_usage(&mut self, id: u64, tenant: String, added: Usage, has_long_blocks: bool) {
        let Some((cell, place)) = self.cells.get_mut(&id).zip(self.places.get_mut(&tenant)) else { return };
        let total = &mut place.usage;
        total.gpu_time += added.gpu_time;
        total.bytes_uploaded += added.bytes_uploaded;
        total.bytes_downloaded += added.bytes_downloaded;
        total.launches += added.launches;
        cell.memory.insert(tenant.clone(), added.gpu_memory);
        if has_long_blocks && cell.kind != CellKind::Dedicated && self.has_neighbours(&tenant) {
            self.suspect(&tenant, "its kernels' blocks run too long for others to get a turn");
        }
    }

    pub fn lose(&mut self, id: u64, Loss { reason, blame }: Loss) {
        let Some(cell) = self.cells.get(&id) else { return };
        let culprit = match blame {
            Blame::Nobody => None,
            Blame::Tenant(tenant) => Some(tenant),
            Blame::OnlyTenant => {
                let mut tenants = cell.requests.values().map(|request| &request.function.tenant);
                tenants.next().filter(|first| tenants.all(|other| other == *first)).cloned()
            }
        };
        let (kind, device) = (cell.kind, &mut self.devices[cell.device]);
        let backoff = match &cell.tenant {
            Some(tenant) => self.places.get_mut(tenant).map(|place| &mut place.backoff),
            None => Some(&mut device.backoff),
        };
        backoff.into_iter().for_each(|backoff| backoff.note_failure(Instant::now(), &reason));
        let device = device.name.clone();
        self.emit(Event::CellLost { cell: id, device, reason, culprit: culprit.clone() });
        if let Some(tenant) = culprit.filter(|_| kind != CellKind::Dedicated) {
            self.suspect(&tenant, "it is the likely cause of a lost cell");
        }
        // The reason may name another tenant's kernel, so it is for the operator alone.
        let message = "the cell that was running the function was lost; the request may have run in part, and was not run again";
        self.remove(id, &ErrorKind::DeviceLost.because(message));
        self.reconcile();
    }
}
