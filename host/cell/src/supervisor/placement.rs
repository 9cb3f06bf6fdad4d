//! Which cell a tenant's requests go to, and how much of its quota they have there.
//!
//! A tenant has one home at a time, so one runtime counts its memory. When it moves, the requests that
//! it leaves behind keep a part of the quota, and the new home has the rest until they are over.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::backoff::Backoff;
use super::state::{Cell, State};
use crate::wire::ToCell;
use crate::{CellKind, ErrorKind, Event, Isolation, Result, Tenant, Usage};

/// A request waits out a back-off that has this long to go, and is refused during a longer one.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Place {
    device: usize,
    home: Option<u64>,
    /// Former homes, with the part of the quota that each keeps. `None` until it has said.
    former: BTreeMap<u64, Option<u64>>,
    quota: u64,
    suspect_until: Option<Instant>,
    /// For cells of its own.
    pub backoff: Backoff,
    pub usage: Usage,
}

impl Place {
    /// Whether its next request would go to this cell of its own.
    pub fn wants(&self, cell: u64, kind: CellKind, now: Instant) -> bool {
        self.home == Some(cell)
            && (kind != CellKind::Suspect || self.suspect_until.is_some_and(|until| now < until))
    }

    /// What its home may use, once every former one has answered.
    fn quota_at_home(&self) -> Option<u64> {
        self.former.values().try_fold(self.quota, |left, kept| Some(left.saturating_sub((*kept)?)))
    }

    pub fn note_kept(&mut self, tenant: &str, cell: u64, bytes: u64, cells: &BTreeMap<u64, Cell>) {
        let Some(kept) = self.former.get_mut(&cell) else { return };
        *kept = Some(bytes);
        self.former.retain(|_, kept| *kept != Some(0));
        if let Some((home, bytes)) = self.home.and_then(|home| cells.get(&home)).zip(self.quota_at_home()) {
            home.send(ToCell::Quota { tenant: tenant.into(), bytes });
        }
    }

    pub fn note_gone(&mut self, tenant: &str, cell: u64, cells: &BTreeMap<u64, Cell>) {
        self.home.take_if(|home| *home == cell);
        self.note_kept(tenant, cell, 0, cells);
    }
}

impl State {
    /// The cell for a request, and the quota there. `None` means to wait for a change and ask again.
    pub fn route(&mut self, tenant: &Tenant) -> Result<Option<(u64, u64)>> {
        if self.is_closing {
            return Err(ErrorKind::Unavailable.because("the server is shutting down"));
        }
        let (name, now) = (&tenant.name, Instant::now());
        let place = self.place(name);
        place.quota = tenant.gpu_memory;
        let has_served = place.suspect_until.take_if(|until| *until <= now).is_some();
        let kind = match (tenant.isolation, place.suspect_until) {
            (Isolation::Dedicated, _) => CellKind::Dedicated,
            (Isolation::Shared, Some(_)) => CellKind::Suspect,
            (Isolation::Shared, None) => CellKind::Shared,
        };
        let (device, home) = (place.device, place.home);
        if has_served {
            self.emit(Event::TenantMoved {
                tenant: name.clone(),
                is_alone: false,
                reason: "its stay is over".into(),
            });
        }
        let id = match home.filter(|home| self.cells.get(home).is_some_and(|cell| cell.kind == kind)) {
            Some(home) => home,
            None => {
                self.leave_home(name);
                let Some(id) = self.find_home(name, device, kind, now)? else { return Ok(None) };
                let place = self.place(name);
                place.home = Some(id);
                place.former.remove(&id);
                id
            }
        };
        let most = self.options.limits.cell_requests;
        let quota = self.place(name).quota_at_home();
        let Some(cell) = self.cells.get_mut(&id).filter(|cell| cell.is_ready) else { return Ok(None) };
        if cell.requests.len() >= most {
            let message = format!(
                "the cell is running {most} requests, which is the limit (`cell-requests`); try again soon"
            );
            return Err(ErrorKind::Unavailable.because(message));
        }
        cell.last_use = now;
        Ok(quota.map(|quota| (id, quota)))
    }

    /// A new tenant goes to the device that has the fewest.
    fn place(&mut self, tenant: &str) -> &mut Place {
        if !self.places.contains_key(tenant) {
            let count = |device: &usize| self.places.values().filter(|place| place.device == *device).count();
            let device = (0..self.devices.len()).min_by_key(count).unwrap_or(0);
            self.places.insert(tenant.into(), Place { device, ..Place::default() });
        }
        self.places.get_mut(tenant).expect("it was just put there")
    }

    fn leave_home(&mut self, tenant: &str) {
        let Some(place) = self.places.get_mut(tenant) else { return };
        if let Some((id, cell)) = place.home.take().and_then(|id| Some((id, self.cells.get(&id)?))) {
            cell.send(ToCell::Leave { tenant: tenant.into() });
            place.former.insert(id, None);
        }
    }

    fn find_home(
        &mut self,
        tenant: &str,
        device: usize,
        kind: CellKind,
        now: Instant,
    ) -> Result<Option<u64>> {
        let wait = |backoff: &Backoff| match backoff.left(now) {
            left if left <= PATIENCE => Ok(None),
            left => Err(ErrorKind::Unavailable.because(format!(
                "the function's cell keeps failing; try again in {} s",
                left.as_secs() + 1
            ))),
        };
        if kind == CellKind::Shared {
            let shared = self.cells_on(device, kind).next();
            return shared.map_or_else(|| wait(&self.devices[device].backoff), |(id, _)| Ok(Some(id)));
        }
        let backoff = &self.place(tenant).backoff;
        if !backoff.left(now).is_zero() {
            return wait(backoff);
        }
        if !self.make_room(device) {
            return Err(ErrorKind::Unavailable.because(format!(
                "the tenant needs a cell of its own, and all {} are busy (`dedicated-cells`); try again soon",
                self.options.dedicated_cells
            )));
        }
        Ok(Some(self.start(device, kind, Some(tenant.into()))))
    }

    /// For one more cell with a single tenant, if need be by ending the one that has been idle longest.
    fn make_room(&mut self, device: usize) -> bool {
        let own =
            || self.cells_on(device, CellKind::Dedicated).chain(self.cells_on(device, CellKind::Suspect));
        if own().count() < self.options.dedicated_cells {
            return true;
        }
        // One that has only just become ready has a request waiting for it.
        let is_idle =
            |cell: &Cell| cell.is_ready && cell.requests.is_empty() && cell.last_use.elapsed() > PATIENCE;
        let idlest =
            own().filter(|(_, cell)| is_idle(cell)).min_by_key(|(_, cell)| cell.last_use).map(|(id, _)| id);
        idlest.map(|id| self.remove_idle(id)).is_some()
    }

    pub fn has_neighbours(&self, tenant: &str) -> bool {
        let device = self.places.get(tenant).map(|place| place.device);
        self.places.iter().any(|(name, place)| name != tenant && Some(place.device) == device)
    }

    /// Sends the tenant's next requests to a cell of its own, or keeps them there for longer.
    pub fn suspect(&mut self, tenant: &str, reason: &str) {
        let Some(place) = self.places.get_mut(tenant) else { return };
        let now = Instant::now();
        let before = place.suspect_until.replace(now + self.options.suspect_stay);
        if before.is_none_or(|until| until <= now) {
            self.emit(Event::TenantMoved { tenant: tenant.into(), is_alone: true, reason: reason.into() });
        }
    }

    pub fn forget(&mut self, tenant: &str) {
        for cell in self.cells.values() {
            let own = cell.requests.iter().filter(|(_, request)| request.function.tenant == tenant);
            own.for_each(|(id, _)| cell.send(ToCell::Cancel(*id)));
        }
        self.leave_home(tenant);
        self.places.remove(tenant);
    }
}
