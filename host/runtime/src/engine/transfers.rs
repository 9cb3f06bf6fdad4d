//! Queues writes, fills, copies, reads and waits, each where its bytes are or will be wanted.
//!
//! No range here is empty, and none but a fill's is larger than [`Devices::step`](crate::devices::Devices::step).

use std::ops::Range;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use warpbox_device::{HostBytes, Staging};
use warpbox_sched::fleet::{Cost, HolderId, Need, Request, footprint};
use warpbox_sched::{Access, Place};

use super::{Engine, State};
use crate::account::Account;
use crate::job::{Job, Promise, Task};

/// No kernel is of this kind.
const COPYING: u64 = 0;

fn need(Access { buffer, range, mode }: &Access) -> Need {
    Need::new(*buffer, range.clone(), *mode)
}

impl State {
    /// Whether every transfer has succeeded. If not, spoiled bytes may be what another tenant left behind.
    pub fn is_memory_sound(&self) -> bool {
        self.loss.is_none() && !self.has_failed_transfer
    }

    /// Its place in the graph, if that is being recorded.
    fn enter(&mut self, name: &str, accesses: &[Access]) -> Option<usize> {
        self.recorder.as_mut()?.submitted(name, accesses.iter().cloned())
    }
}

impl Engine {
    fn transfer(
        &self,
        state: &mut State,
        (account, entry): (&Arc<Account>, Option<usize>),
        device: usize,
        needs: &[Need],
        task: impl FnOnce(&[HolderId]) -> Task,
    ) {
        let request = Request { parts: 1, time_limit: None, cost: None, is_piece: false };
        self.submit(state, device, needs, request, |holders| Job::new(account, task(holders), entry));
    }

    pub fn write(&self, account: &Arc<Account>, to: Access, bytes: Staging) {
        let state = &mut *self.state();
        let entry = state.enter("write", std::slice::from_ref(&to));
        let destination = state.fleet.destination(to.buffer, to.range.clone());
        match destination.or_else(|| self.is_host_full().then(|| state.fleet.roomiest())) {
            Some(device) => self.transfer(state, (account, entry), device, &[need(&to)], |holders| {
                Task::Upload { to: (holders[0], to.range.start), from: HostBytes::from(bytes) }
            }),
            None => {
                let holder = state.fleet.park(self.now(), to.buffer, to.range.clone());
                state.sites.deliver(holder, to.range.start, bytes);
                account.share.count_transfer(to.range.end - to.range.start, 0);
                self.carry_out(state);
            }
        }
    }

    /// Fills the start of a range, as [`Work::Fill`](warpbox_device::Work::Fill) does. Returns how many bytes that is.
    pub fn fill(&self, account: &Arc<Account>, mut to: Access, pattern: u32, width: u8) -> u64 {
        let state = &mut *self.state();
        let mut device = state.fleet.destination(to.buffer, to.range.clone());
        if device.is_none() && pattern != 0 {
            to.range.end = to.range.end.min(to.range.start + self.devices.step());
            device = state
                .fleet
                .destination(to.buffer, to.range.clone())
                .or_else(|| Some(state.fleet.first_home(to.buffer)));
        }
        let (entry, size) = (state.enter("fill", std::slice::from_ref(&to)), to.range.end - to.range.start);
        match device {
            Some(device) => self.transfer(state, (account, entry), device, &[need(&to)], |holders| {
                Task::Fill { to: (holders[0], to.range.start), size, pattern, width }
            }),
            None => {
                state.fleet.clear(self.now(), to.buffer, to.range);
                self.carry_out(state);
            }
        }
        size
    }

    /// The two ranges do not overlap.
    pub fn copy(&self, account: &Arc<Account>, to: Access, from: Access) {
        let (state, size) = (&mut *self.state(), to.range.end - to.range.start);
        let mut needs: SmallVec<[Need; 2]> = smallvec![need(&from)];
        needs[0].uses.push((to.range.clone(), to.mode));
        if to.buffer != from.buffer || footprint(&needs) > 2 * self.devices.step() {
            needs = smallvec![need(&from), need(&to)];
        }
        let (to_start, from_start) = (to.range.start, from.range.start);
        let entry = state.enter("copy", &[from, to]);
        let device = state.fleet.place(self.now(), &needs, Cost { kind: COPYING, units: 20.0 * size as f64 });
        self.transfer(state, (account, entry), device.unwrap_or(state.fleet.roomiest()), &needs, |holders| {
            Task::Copy { to: (holders[holders.len() - 1], to_start), from: (holders[0], from_start), size }
        });
    }

    /// The pieces of a range in order, each with its size. One with no promise is zeros.
    pub fn read(&self, account: &Arc<Account>, from: Access) -> impl Iterator<Item = (u64, Option<Promise>)> {
        let state = &mut *self.state();
        let (pieces, entry) =
            (state.fleet.locate(from.buffer, from.range.clone()), state.enter("read", &[from]));
        let read = |(range, source): (Range<u64>, Option<(HolderId, Place)>)| {
            let size = range.end - range.start;
            let Some((holder, place)) = source else { return (size, None) };
            let task = match place {
                Place::Host => {
                    Task::Collect { parcel: state.sites.parcel(holder).clone(), range: range.clone() }
                }
                Place::Device(_) => Task::Download { from: (holder, range.start), size },
            };
            let promise = Promise::default();
            let job = Job { promise: Some(promise.clone()), ..Job::new(account, task, entry) };
            account.queued(state.fleet.read(self.now(), (holder, place), range, job).1, 0);
            self.carry_out(state);
            (size, Some(promise))
        };
        pieces.into_iter().map(read).collect::<SmallVec<[_; 1]>>().into_iter()
    }

    /// Reads bytes whether they are spoiled or not. See [`State::is_memory_sound`].
    pub fn read_anyway(&self, account: &Arc<Account>, from: Access) -> Promise {
        let (state, promise, needs) = (&mut *self.state(), Promise::default(), [need(&from)]);
        let device = state.fleet.place(self.now(), &needs, Cost { kind: COPYING, units: 0.0 });
        let (device, size) = (device.unwrap_or(state.fleet.roomiest()), from.range.end - from.range.start);
        let request = Request { parts: 1, time_limit: None, cost: None, is_piece: false };
        self.submit(state, device, &needs, request, |holders| {
            let task = Task::Download { from: (holders[0], from.range.start), size };
            Job { promise: Some(promise.clone()), ..Job::new(account, task, None) }
        });
        promise
    }

    /// Any range will do here.
    pub fn wait(&self, account: &Arc<Account>, awaited: Access) -> Promise {
        let (state, promise) = (&mut *self.state(), Promise::default());
        let entry = state.enter("wait", std::slice::from_ref(&awaited));
        let job = Job { promise: Some(promise.clone()), ..Job::new(account, Task::Wait, entry) };
        let awaited = (!awaited.range.is_empty()).then_some((awaited.buffer, awaited.range, awaited.mode));
        account.queued(state.fleet.wait(self.now(), awaited, job).1, 0);
        self.carry_out(state);
        promise
    }
}
