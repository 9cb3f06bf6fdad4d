//! Queues writes, fills, copies, reads and waits, each where its bytes are or will be wanted.
//!
//! No range here is empty, and none but a fill's is larger than
//! [`Devices::step`](crate::devices::Devices::step).

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use warpbox_device::{HostBytes, Staging};
use warpbox_sched::fleet::{AllocationId, Cost, Extent, Need, Request, footprint};
use warpbox_sched::{Access, Place};

use super::{Engine, Locked, State};
use crate::devices::BYTE_COST;
use crate::invocation::{Invocation, Load};
use crate::job::{Job, Position, Promise, Task};

/// No kernel is of this kind.
const COPYING: u64 = 0;
/// The cost of copying a byte, in instructions: it is read once and written once.
const COPY_BYTE_COST: f64 = 2.0 * BYTE_COST;

/// One extent of a read.
pub(crate) struct PendingRead {
    pub size: u64,
    /// `None` if it is zeros, which need no transfer.
    pub promise: Option<Promise>,
}

fn need(Access { buffer, range, mode }: &Access) -> Need {
    Need::new(*buffer, range.clone(), *mode)
}

impl State {
    /// Whether every transfer has succeeded. If not, spoiled bytes may be what another tenant left behind.
    pub fn is_memory_sound(&self) -> bool {
        self.loss.is_none() && !self.has_failed_transfer
    }

    /// Adds a call to the graph, if that is being recorded, and returns its entry.
    fn record(&mut self, name: &str, accesses: &[Access]) -> Option<usize> {
        self.recorder.as_mut()?.submitted(name, accesses.iter().cloned())
    }
}

impl Engine {
    fn transfer(
        &self,
        state: &mut Locked,
        device: usize,
        needs: &[Need],
        parts: u64,
        make: impl FnOnce(&[AllocationId]) -> Box<Job>,
    ) {
        let request = Request { parts, time_limit: None, cost: None, is_piece: false };
        self.submit(state, device, needs, request, make);
    }

    pub fn write(&self, invocation: &Arc<Invocation>, to: Access, bytes: Staging) {
        self.write_wrapped(invocation, to, bytes, |bytes| bytes);
    }

    /// The same, where bytes that go to a device now are first given to `wrap`. Others wait on the host for their first
    /// use, however long that takes.
    pub fn write_wrapped(
        &self,
        invocation: &Arc<Invocation>,
        to: Access,
        bytes: Staging,
        wrap: impl FnOnce(Staging) -> Staging,
    ) {
        let state = &mut self.state();
        let entry = state.record("write", std::slice::from_ref(&to));
        let mut destination = state.fleet.destination(to.buffer, to.range.clone());
        if destination.is_none() && self.is_host_full() {
            destination = Some(state.fleet.roomiest());
        }
        match destination {
            Some(device) => self.transfer(state, device, &[need(&to)], 1, |allocations| {
                let to = Position { allocation: allocations[0], offset: to.range.start };
                Job::new(invocation, Task::Upload { to, from: HostBytes::from(wrap(bytes)) }, entry)
            }),
            None => {
                let allocation = state.fleet.park(self.now(), to.buffer, to.range.clone());
                state.backing.deliver(allocation, to.range.start, bytes);
                invocation.tenant.count_transfer(to.range.end - to.range.start, 0);
                self.carry_out(state);
            }
        }
    }

    /// Fills the start of a range, as [`Work::Fill`](warpbox_device::Work::Fill) does. Returns how many bytes
    /// that is.
    pub fn fill(&self, invocation: &Arc<Invocation>, mut to: Access, pattern: u32, width: u8) -> u64 {
        let state = &mut self.state();
        let mut device = state.fleet.destination(to.buffer, to.range.clone());
        if device.is_none() && pattern != 0 {
            to.range.end = to.range.end.min(to.range.start + self.devices.step());
            device = state
                .fleet
                .destination(to.buffer, to.range.clone())
                .or_else(|| Some(state.fleet.first_home(to.buffer)));
        }
        let entry = state.record("fill", std::slice::from_ref(&to));
        let size = to.range.end - to.range.start;
        match device {
            Some(device) => {
                let parts = size.div_ceil(self.part_bytes(device));
                self.transfer(state, device, &[need(&to)], parts, |allocations| {
                    let to = Position { allocation: allocations[0], offset: to.range.start };
                    Job::new(invocation, Task::Fill { to, size, pattern, width }, entry)
                });
            }
            None => {
                state.fleet.clear(self.now(), to.buffer, to.range);
                self.carry_out(state);
            }
        }
        size
    }

    /// The two ranges do not overlap.
    pub fn copy(&self, invocation: &Arc<Invocation>, to: Access, from: Access) {
        let state = &mut self.state();
        let size = to.range.end - to.range.start;
        debug_assert!(
            to.buffer != from.buffer || to.range.end <= from.range.start || from.range.end <= to.range.start,
            "the ranges of a copy do not overlap"
        );
        // Two ranges of one buffer share an allocation, unless they are far apart.
        let mut needs: SmallVec<[Need; 2]> = smallvec![need(&from)];
        needs[0].uses.push((to.range.clone(), to.mode));
        if to.buffer != from.buffer || footprint(&needs) > 2 * self.devices.step() {
            needs = smallvec![need(&from), need(&to)];
        }
        let to_start = to.range.start;
        let from_start = from.range.start;
        let entry = state.record("copy", &[from, to]);
        let device = state.fleet.place(
            self.now(),
            &needs,
            Cost { kind: COPYING, units: COPY_BYTE_COST * size as f64 },
        );
        let device = device.unwrap_or(state.fleet.roomiest());
        let parts = size.div_ceil(self.part_bytes(device));
        self.transfer(state, device, &needs, parts, |allocations| {
            let to = Position { allocation: allocations[allocations.len() - 1], offset: to_start };
            let from = Position { allocation: allocations[0], offset: from_start };
            Job::new(invocation, Task::Copy { to, from, size }, entry)
        });
    }

    /// Queues a read of each extent of a range, and returns them in order.
    pub fn read(&self, invocation: &Arc<Invocation>, from: Access) -> SmallVec<[PendingRead; 1]> {
        // Pinning memory takes milliseconds, so it is done before the lock is taken. Most reads have one extent.
        let whole = from.range.clone();
        let mut staging = self.devices.stage((whole.end - whole.start) as usize).ok();
        let state = &mut self.state();
        let extents = state.fleet.locate(from.buffer, from.range.clone());
        let entry = state.record("read", &[from]);
        let mut reads = SmallVec::new();
        for Extent { range, source } in extents {
            let size = range.end - range.start;
            let Some(source) = source else {
                reads.push(PendingRead { size, promise: None });
                continue;
            };
            let task = match source.place {
                Place::Host => Task::Collect {
                    host_copy: state.backing.host_copy(source.allocation).clone(),
                    range: range.clone(),
                },
                Place::Device(_) => Task::Download {
                    from: Position { allocation: source.allocation, offset: range.start },
                    to: staging.take_if(|_| range == whole),
                    size,
                },
            };
            let promise = Promise::default();
            let mut job = Job::promised(invocation, task, entry, &promise);
            job.demand = source.place.device().and_then(|device| self.demand(device, &job));
            let load = job.load(0);
            let receipt = state.fleet.read(self.now(), source, range, job);
            invocation.queued(Load { entries: receipt.entries, ..load }, None);
            self.carry_out(state);
            reads.push(PendingRead { size, promise: Some(promise) });
        }
        reads
    }

    /// Reads bytes whether they are spoiled or not. See [`State::is_memory_sound`].
    pub fn read_anyway(&self, invocation: &Arc<Invocation>, from: Access) -> Promise {
        let state = &mut self.state();
        let promise = Promise::default();
        let needs = [need(&from)];
        let device = state.fleet.place(self.now(), &needs, Cost { kind: COPYING, units: 0.0 });
        let device = device.unwrap_or(state.fleet.roomiest());
        let size = from.range.end - from.range.start;
        self.transfer(state, device, &needs, 1, |allocations| {
            let task = Task::Download {
                from: Position { allocation: allocations[0], offset: from.range.start },
                to: None,
                size,
            };
            Job::promised(invocation, task, None, &promise)
        });
        promise
    }

    /// Queues a wait for the work that writes a range, which may be of any size or empty.
    pub fn wait(&self, invocation: &Arc<Invocation>, awaited: Access) -> Promise {
        let state = &mut self.state();
        let promise = Promise::default();
        let entry = state.record("wait", std::slice::from_ref(&awaited));
        let job = Job::promised(invocation, Task::Wait, entry, &promise);
        let awaited = (!awaited.range.is_empty()).then_some(awaited);
        let load = job.load(0);
        let receipt = state.fleet.wait(self.now(), awaited, job);
        invocation.queued(Load { entries: receipt.entries, ..load }, None);
        self.carry_out(state);
        promise
    }
}
