//! Which cells there are, and which there should be.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::backoff::Backoff;
use super::invoke::Request;
use super::placement::Place;
use super::process::Process;
use crate::wire::{Setup, ToCell};
use crate::{CellKind, CellStatus, Error, ErrorKind, Event, Isolation, Options, Usage};

/// A process that starts holds up the driver, so none does for this long after a spare has taken over.
const SETTLING: Duration = Duration::from_millis(250);

pub(super) struct Device {
    pub name: String,
    /// For its shared cell and its spares.
    pub backoff: Backoff,
    next_spare: Instant,
}

/// Dropping it kills its process.
pub(super) struct Cell {
    pub device: usize,
    pub kind: CellKind,
    pub tenant: Option<String>,
    pub pid: Option<u32>,
    pub is_ready: bool,
    pub orders: mpsc::UnboundedSender<ToCell>,
    pub requests: HashMap<u64, Request>,
    /// Told when it gets a request while it has none.
    pub called: Arc<Notify>,
    pub last_use: Instant,
    /// What each tenant's buffers hold here.
    pub memory: HashMap<String, u64>,
}

impl Cell {
    pub fn send(&self, order: ToCell) {
        // If its process has ended, that is about to be heard.
        let _ = self.orders.send(order);
    }
}

pub(super) struct State {
    this: Weak<Mutex<Self>>,
    pub options: Options,
    pub devices: Vec<Device>,
    pub cells: BTreeMap<u64, Cell>,
    pub places: HashMap<String, Place>,
    /// Those that have not exited yet, whether or not they are still cells.
    pub processes: usize,
    pub is_closing: bool,
    pub last_request: u64,
    last_cell: u64,
    events: mpsc::Sender<Event>,
    pub changed: Arc<Notify>,
    pool: tokio::runtime::Handle,
}

impl State {
    pub fn new(
        this: Weak<Mutex<Self>>,
        options: Options,
        devices: Vec<String>,
        events: mpsc::Sender<Event>,
        changed: Arc<Notify>,
    ) -> Self {
        let devices = devices
            .into_iter()
            .map(|name| Device { name, backoff: Backoff::default(), next_spare: Instant::now() })
            .collect();
        let (cells, places, processes, is_closing, last_request, last_cell) = Default::default();
        let pool = tokio::runtime::Handle::current();
        Self {
            this,
            options,
            devices,
            cells,
            places,
            processes,
            is_closing,
            last_request,
            last_cell,
            events,
            changed,
            pool,
        }
    }

    /// A flood of log lines leaves room for news of cells.
    pub fn emit(&self, event: Event) {
        if !matches!(event, Event::Log(_)) || self.events.capacity() > self.events.max_capacity() / 64 {
            let _ = self.events.try_send(event);
        }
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
        unused.into_iter().for_each(|id| self.remove_idle(id));
        (0..self.devices.len()).for_each(|device| self.replenish(device, now));
        // A request may be waiting out a back-off.
        self.changed.notify_waiters();
    }

    /// Spares start one at a time, and only beside a shared cell that has shown that it can.
    fn replenish(&mut self, device: usize, now: Instant) {
        let may_start = self.devices[device].backoff.left(now).is_zero();
        let is_shared_ready = self.cells_on(device, CellKind::Shared).next().map(|(_, cell)| cell.is_ready);
        let spares = || self.cells_on(device, CellKind::Spare);
        let lacks_spare = spares().count() < self.options.spares && spares().all(|(_, cell)| cell.is_ready);
        let oldest_spare = spares().next().map(|(id, _)| id);
        match (is_shared_ready, oldest_spare) {
            (None, Some(spare)) => {
                self.devices[device].next_spare = now + SETTLING;
                self.cells.entry(spare).and_modify(|cell| cell.kind = CellKind::Shared);
                self.changed.notify_waiters();
            }
            (None, None) if may_start => _ = self.start(device, CellKind::Shared, None),
            (Some(true), _) if may_start && lacks_spare && now >= self.devices[device].next_spare => {
                _ = self.start(device, CellKind::Spare, None)
            }
            _ => {}
        }
    }

    fn is_unused(&self, id: u64, cell: &Cell, now: Instant) -> bool {
        let Some(tenant) = cell.tenant.as_ref().filter(|_| cell.requests.is_empty()) else { return false };
        let is_home = self.places.get(tenant).is_some_and(|place| place.wants(id, cell.kind, now));
        !is_home || (cell.is_ready && now - cell.last_use > self.options.limits.idle_time)
    }

    pub fn start(&mut self, device: usize, kind: CellKind, tenant: Option<String>) -> u64 {
        self.last_cell += 1;
        self.processes += 1;
        let (id, options, (orders, receiver)) = (self.last_cell, &self.options, mpsc::unbounded_channel());
        let setup = Setup {
            program: options.program.clone(),
            device: self.devices[device].name.clone(),
            isolation: if kind == CellKind::Dedicated { Isolation::Dedicated } else { Isolation::Shared },
            key_file: options.key_file.clone(),
            compression: options.compression,
            cache_directory: options.cache_directory.clone(),
            scratch_directory: options.scratch_directory.join(id.to_string()),
            limits: options.limits.clone(),
        };
        let (state, called, silence) = (self.this.clone(), Arc::<Notify>::default(), options.cell_silence);
        self.pool.spawn(Process { state, id, setup, silence, called: called.clone() }.run(receiver));
        let (requests, memory, last_use) = (HashMap::new(), HashMap::new(), Instant::now());
        let (pid, is_ready) = (None, false);
        let cell = Cell { device, kind, tenant, pid, is_ready, orders, requests, called, last_use, memory };
        self.cells.insert(id, cell);
        id
    }

    /// Ends a cell, and fails its requests with `error`.
    pub fn remove(&mut self, id: u64, error: &Error) {
        let Some(cell) = self.cells.remove(&id) else { return };
        cell.requests.into_values().for_each(|request| request.end(Err(error.clone())));
        self.places.iter_mut().for_each(|(tenant, place)| place.note_gone(tenant, id, &self.cells));
        self.changed.notify_waiters();
    }

    pub fn remove_idle(&mut self, id: u64) {
        self.remove(id, &ErrorKind::Cancelled.because("the function's cell was ended"));
    }

    pub fn note_exit(&mut self) {
        self.processes -= 1;
        self.changed.notify_waiters();
    }

    pub fn usage(&self) -> BTreeMap<String, Usage> {
        let memory = |tenant| self.cells.values().filter_map(|cell| cell.memory.get(tenant)).sum();
        self.places
            .iter()
            .map(|(tenant, place)| (tenant.clone(), Usage { gpu_memory: memory(tenant), ..place.usage }))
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
