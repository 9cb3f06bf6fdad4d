//! Which cell a tenant's requests go to.
//!
//! A new tenant is given the device that has the fewest, and stays there. Its requests go to that device's shared
//! cell, unless its isolation is dedicated or it is a *suspect*: one that probably lost a cell, or whose kernels
//! keep others waiting. Those get a cell of their own, for which the least recently used idle one may be ended.

use std::time::{Duration, Instant};

use super::backoff::Backoff;
use super::cell::Cell;
use super::state::State;
use super::tenant::TenantState;
use crate::wire::ToCell;
use crate::{CellKind, ErrorKind, Event, Isolation, Result, Tenant};

/// A request waits out a back-off that has this long to go, and is refused during a longer one.
const PATIENCE: Duration = Duration::from_secs(1);

/// Where a request is to run.
pub(super) struct Route {
    pub cell: u64,
    /// The part of its tenant's `gpu-memory` that this cell may use.
    pub quota: u64,
}

impl State {
    /// `None` means to wait for a change and ask again.
    pub fn route(&mut self, tenant: &Tenant) -> Result<Option<Route>> {
        if self.is_closing {
            return Err(ErrorKind::Unavailable.because("the server is shutting down"));
        }
        let name = &tenant.name;
        let now = Instant::now();
        let tenant_state = self.tenant_state(name);
        tenant_state.quota = tenant.gpu_memory;
        let is_stay_over = tenant_state.suspect_until.take_if(|until| *until <= now).is_some();
        let kind = match (tenant.isolation, tenant_state.suspect_until) {
            (Isolation::Dedicated, _) => CellKind::Dedicated,
            (Isolation::Shared, Some(_)) => CellKind::Suspect,
            (Isolation::Shared, None) => CellKind::Shared,
        };
        let device = tenant_state.device;
        let home = tenant_state.home;
        if is_stay_over {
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
                let tenant_state = self.tenant_state(name);
                tenant_state.home = Some(id);
                tenant_state.former.remove(&id);
                id
            }
        };
        let limit = self.options.limits.cell_requests;
        let quota = self.tenant_state(name).quota_at_home();
        let Some(cell) = self.cells.get_mut(&id).filter(|cell| cell.is_ready) else { return Ok(None) };
        if cell.requests.len() >= limit {
            let message = format!(
                "the cell is running {limit} requests, which is the limit (`cell-requests`); try again soon"
            );
            return Err(ErrorKind::Unavailable.because(message));
        }
        cell.last_use = now;
        Ok(quota.map(|quota| Route { cell: id, quota }))
    }

    pub fn device_of(&mut self, tenant: &str) -> usize {
        self.tenant_state(tenant).device
    }

    /// A tenant's state, which is made at first use, on the device that has the fewest tenants.
    fn tenant_state(&mut self, tenant: &str) -> &mut TenantState {
        if !self.tenants.contains_key(tenant) {
            let count = |device: &usize| {
                self.tenants.values().filter(|tenant_state| tenant_state.device == *device).count()
            };
            let device = (0..self.devices.len()).min_by_key(count).unwrap_or(0);
            self.tenants.insert(tenant.into(), TenantState { device, ..TenantState::default() });
        }
        self.tenants.get_mut(tenant).expect("it was just put there")
    }

    fn leave_home(&mut self, tenant: &str) {
        let Some(tenant_state) = self.tenants.get_mut(tenant) else { return };
        if let Some(id) = tenant_state.home.take()
            && let Some(cell) = self.cells.get_mut(&id)
        {
            cell.dismiss(tenant);
            tenant_state.former.insert(id, None);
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
            return match shared {
                Some((id, _)) => Ok(Some(id)),
                None => wait(&self.devices[device].backoff),
            };
        }
        if self.devices[device].is_exclusive {
            return Err(ErrorKind::Unavailable.because(format!(
                "the tenant needs a cell of its own, and the compute mode of {} admits only one process; \
                 the operator can change that mode, or the tenant's isolation",
                self.devices[device].name
            )));
        }
        let backoff = &self.tenant_state(tenant).backoff;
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
        let single_tenant_cells =
            || self.cells_on(device, CellKind::Dedicated).chain(self.cells_on(device, CellKind::Suspect));
        if single_tenant_cells().count() < self.options.dedicated_cells {
            return true;
        }
        // One that has only just become ready has a request waiting for it.
        let is_idle =
            |cell: &Cell| cell.is_ready && cell.requests.is_empty() && cell.last_use.elapsed() > PATIENCE;
        let idlest = single_tenant_cells()
            .filter(|(_, cell)| is_idle(cell))
            .min_by_key(|(_, cell)| cell.last_use)
            .map(|(id, _)| id);
        let Some(id) = idlest else { return false };
        self.remove_idle(id);
        true
    }

    pub fn has_neighbours(&self, tenant: &str) -> bool {
        let device = self.tenants.get(tenant).map(|tenant_state| tenant_state.device);
        self.tenants.iter().any(|(name, tenant_state)| name != tenant && Some(tenant_state.device) == device)
    }

    /// Sends the tenant's next requests to a cell of its own, or keeps them there for longer.
    pub fn suspect(&mut self, tenant: &str, reason: &str) {
        let Some(tenant_state) = self.tenants.get_mut(tenant) else { return };
        // Such a device has no other cell for it.
        if self.devices[tenant_state.device].is_exclusive {
            return;
        }
        let now = Instant::now();
        let before = tenant_state.suspect_until.replace(now + self.options.suspect_stay);
        if before.is_none_or(|until| until <= now) {
            self.emit(Event::TenantMoved { tenant: tenant.into(), is_alone: true, reason: reason.into() });
        }
    }

    pub fn forget(&mut self, tenant: &str) {
        for cell in self.cells.values() {
            for (number, request) in &cell.requests {
                if request.function.tenant == tenant {
                    cell.send(ToCell::Cancel(*number));
                }
            }
        }
        self.leave_home(tenant);
        self.tenants.remove(tenant);
    }
}
