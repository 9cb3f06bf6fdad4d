//! Which cells there are, and which there should be.
//!
//! The algorithm is a reconciliation loop: [`State::reconcile`] compares the two, and starts or ends what differs.
//! It runs on a timer and after each loss. The invariant is that a device has at most one shared cell. When that
//! is lost, the oldest spare becomes the shared cell, and a new spare is started.
//!
//! A cell is in the state from before its process starts until it is lost or ended. It takes requests only once it
//! has said that it is ready.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::backoff::Backoff;
use super::cell::Cell;
use super::devices::{Entry, host_share};
use super::events::Events;
use super::process::Process;
use super::tenant::TenantState;
use crate::wire::Setup;
use crate::{CellKind, CellStatus, Error, ErrorKind, Event, Isolation, Options, Usage};

/// A process that starts holds up the driver, so none does for this long after a spare has taken over.
const SETTLING: Duration = Duration::from_millis(250);

pub(super) struct Device {
    pub name: String,
    /// Whether it admits only one process, which is then its shared cell.
    pub is_exclusive: bool,
    /// For its shared cell and its spares.
    pub backoff: Backoff,
    next_spare: Instant,
}

pub(super) struct State {
    this: Weak<Mutex<Self>>,
    pub options: Options,
    pub devices: Vec<Device>,
    pub cells: BTreeMap<u64, Cell>,
    pub tenants: HashMap<String, TenantState>,
    /// How many processes have not exited yet, whether or not they are still cells.
    pub processes: usize,
    pub is_closing: bool,
    pub last_request: u64,
    last_cell: u64,
    pub events: Events,
    pub changed: Arc<Notify>,
    pool: tokio::runtime::Handle,
}

impl State {
    pub fn new(
        this: Weak<Mutex<Self>>,
        options: Options,
        devices: Vec<Entry>,
        events: Events,
        changed: Arc<Notify>,
    ) -> Self {
        let devices = devices
            .into_iter()
            .map(|Entry { name, is_exclusive }| Device {
                name,
                is_exclusive,
                backoff: Backoff::default(),
                next_spare: Instant::now(),
            })
            .collect();
        Self {
            this,
            options,
            devices,
            cells: BTreeMap::new(),
            tenants: HashMap::new(),
            processes: 0,
            is_closing: false,
            last_request: 0,
            last_cell: 0,
            events,
            changed,
            pool: tokio::runtime::Handle::current(),
        }
    }

    pub fn emit(&self, event: Event) {
        self.events.send(event);
    }

    /// Oldest first.
    pub fn cells_on(&self, device: usize, kind: CellKind) -> impl Iterator<Item = (u64, &Cell)> {
        self.cells
            .iter()
            .filter(move |(_, cell)| cell.device == device && cell.kind == kind)
            .map(|(id, cell)| (*id, cell))
    }

    pub fn is_ready(&self) -> bool {
        let is_served = |device| self.cells_on(device, CellKind::Shared).any(|(_, cell)| cell.is_ready);
        !self.is_closing && (0..self.devices.len()).all(is_served)
    }

    pub fn first_failure(&self) -> Option<Error> {
        let failure = |Device { name, backoff, .. }: &Device| {
            Some(format!("no cell can start on {name}: {}", backoff.reason.as_ref()?))
        };
        self.devices.iter().find_map(failure).map(|message| ErrorKind::Unavailable.because(message))
    }

    /// Ends the cells that are of no more use, and starts those that are missing.
    pub fn reconcile(&mut self) {
        if self.is_closing {
            return;
        }
        let now = Instant::now();
        let unused: Vec<_> = self
            .cells
            .iter()
            .filter(|(id, cell)| self.is_unused(**id, cell, now))
            .map(|(id, _)| *id)
            .collect();
        for id in unused {
            self.remove_idle(id);
        }
        for device in 0..self.devices.len() {
            self.replenish(device, now);
        }
        // A request may be waiting out a back-off.
        self.changed.notify_waiters();
    }

    /// Gives a device its shared cell and its spares. Spares start one at a time, and only once the shared cell
    /// is ready, which shows that the device can be opened.
    fn replenish(&mut self, device: usize, now: Instant) {
        debug_assert!(self.cells_on(device, CellKind::Shared).count() <= 1);
        let may_start = self.devices[device].backoff.left(now).is_zero();
        let is_shared_ready = self.cells_on(device, CellKind::Shared).next().map(|(_, cell)| cell.is_ready);
        let spares = || self.cells_on(device, CellKind::Spare);
        let wanted = if self.devices[device].is_exclusive { 0 } else { self.options.spares };
        let lacks_spare = spares().count() < wanted && spares().all(|(_, cell)| cell.is_ready);
        let oldest_spare = spares().next().map(|(id, _)| id);
        match (is_shared_ready, oldest_spare) {
            (None, Some(spare)) => {
                self.devices[device].next_spare = now + SETTLING;
                if let Some(cell) = self.cells.get_mut(&spare) {
                    cell.kind = CellKind::Shared;
                }
                self.changed.notify_waiters();
            }
            (None, None) if may_start => {
                self.start(device, CellKind::Shared, None);
            }
            (Some(true), _) if may_start && lacks_spare && now >= self.devices[device].next_spare => {
                self.start(device, CellKind::Spare, None);
            }
            _ => {}
        }
    }

    fn is_unused(&self, id: u64, cell: &Cell, now: Instant) -> bool {
        let Some(tenant) = cell.tenant.as_ref().filter(|_| cell.requests.is_empty()) else { return false };
        let is_home =
            self.tenants.get(tenant).is_some_and(|tenant_state| tenant_state.wants(id, cell.kind, now));
        !is_home || (cell.is_ready && now - cell.last_use > self.options.limits.idle_time)
    }

    pub fn start(&mut self, device: usize, kind: CellKind, tenant: Option<String>) -> u64 {
        self.last_cell += 1;
        self.processes += 1;
        let id = self.last_cell;
        let options = &self.options;
        let (orders, receiver) = mpsc::unbounded_channel();
        let dedicated_cells = if self.devices[device].is_exclusive { 0 } else { options.dedicated_cells };
        let setup = Setup {
            host_share: host_share(kind, self.devices.len(), dedicated_cells),
            program: options.program.clone(),
            device: self.devices[device].name.clone(),
            isolation: if kind == CellKind::Dedicated { Isolation::Dedicated } else { Isolation::Shared },
            key_file: options.key_file.clone(),
            compression: options.compression,
            cache_directory: options.cache_directory.clone(),
            scratch_directory: options.scratch_directory.join(id.to_string()),
            limits: options.limits.clone(),
        };
        let called = Arc::<Notify>::default();
        let process = Process {
            observer: self.this.clone(),
            id,
            setup,
            silence: options.cell_silence,
            called: called.clone(),
        };
        self.pool.spawn(Arc::new(process).run(receiver));
        let cell = Cell {
            device,
            kind,
            tenant,
            pid: None,
            is_ready: false,
            orders,
            requests: HashMap::new(),
            called,
            last_use: Instant::now(),
            memory: HashMap::new(),
            functions: HashMap::new(),
        };
        self.cells.insert(id, cell);
        id
    }

    /// Ends a cell, and fails its requests with `error`.
    pub fn remove(&mut self, id: u64, error: &Error) {
        let Some(cell) = self.cells.remove(&id) else { return };
        for request in cell.requests.into_values() {
            request.end(Err(error.clone()));
        }
        for (tenant, tenant_state) in &mut self.tenants {
            tenant_state.note_gone(tenant, id, &self.cells);
        }
        self.changed.notify_waiters();
    }

    pub fn remove_idle(&mut self, id: u64) {
        self.remove(id, &ErrorKind::Cancelled.because("the function's cell was ended"));
    }

    pub fn usage(&self) -> BTreeMap<String, Usage> {
        let memory = |tenant| self.cells.values().filter_map(|cell| cell.memory.get(tenant)).sum();
        self.tenants
            .iter()
            .map(|(tenant, tenant_state)| {
                (tenant.clone(), Usage { gpu_memory: memory(tenant), ..tenant_state.usage })
            })
            .collect()
    }

    pub fn status(&self) -> Vec<CellStatus> {
        let describe = |(&id, cell): (&u64, &Cell)| CellStatus {
            id,
            pid: cell.pid,
            kind: cell.kind,
            device: self.devices[cell.device].name.clone(),
            tenant: cell.tenant.clone(),
            is_ready: cell.is_ready,
            requests: cell.requests.len(),
        };
        self.cells.iter().map(describe).collect()
    }
}
