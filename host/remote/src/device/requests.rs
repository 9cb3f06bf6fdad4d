//! Turns operations into requests.

use std::sync::Arc;

use bytes::Bytes;
use warpbox_device::{ALIGNMENT, Code, Event, Finished, Operation, Part, Result, Variant, Work};
use warpbox_ptx::{Binding, Removed};

use super::code::Kernel;
use super::{Expects, Ledger, Pending, Shared};
use crate::link::{Mark, lane_for, payload};
use crate::message::{Checks, Launch, Name, Origin, Request, Spot, Target, View, fingerprint};

/// Allocations lie above the addresses that stand in for untouched buffers, and so far apart that a view
/// which reaches beyond one is still nearest to it.
const FIRST_ADDRESS: u64 = 1 << 58;
const SPACING: u64 = 1 << 44;
const MAX_ALLOCATIONS: u32 = ((u64::MAX - FIRST_ADDRESS) / SPACING) as u32 - 1;
/// Less is sent again, and does not take a place among what the lender keeps.
const LEAST_KEPT: usize = 16 << 10;

/// Allocations are numbered from 1.
#[derive(Default)]
pub(super) struct Addresses {
    highest: u32,
    spare: Vec<u32>,
}

impl Addresses {
    pub fn take(&mut self) -> Option<u32> {
        self.spare.pop().or_else(|| {
            (self.highest < MAX_ALLOCATIONS).then_some(())?;
            self.highest += 1;
            Some(self.highest)
        })
    }

    pub fn give_back(&mut self, allocation: u32) {
        self.spare.push(allocation);
    }

    pub fn start_of(allocation: u32) -> u64 {
        FIRST_ADDRESS + u64::from(allocation) * SPACING
    }

    /// Of an address in no allocation, only the alignment matters.
    pub fn spot(address: u64) -> Spot {
        let Some(distance) = address.checked_sub(FIRST_ADDRESS) else {
            return Spot { allocation: 0, offset: (address % ALIGNMENT) as i64 };
        };
        let allocation = ((distance + SPACING / 2) / SPACING) as u32;
        Spot { allocation, offset: address.wrapping_sub(Self::start_of(allocation)) as i64 }
    }
}

impl Shared {
    pub(super) fn submit(&self, ledger: &mut Ledger, Operation { id, after, timed, work }: Operation) {
        let lane = self.link.lane_after(0, after.iter().filter_map(|id| Some(ledger.pending.get(id)?.mark)));
        match ledger.loss.clone().map_or_else(|| self.request(ledger, (id, lane, timed), work), Err) {
            Ok((mark, expects)) => {
                let timed = timed.then(|| self.epoch.elapsed());
                ledger.pending.insert(id, Pending { mark, turn: ledger.round_trips, timed, expects });
                ledger.unawaited += 1;
            }
            Err(error) => {
                self.events.lock().push(Event::Finished(Finished::new(id, Err(error))));
                (self.notify)();
            }
        }
    }

    fn request(
        &self,
        ledger: &mut Ledger,
        (op, lane, timed): (u64, usize, bool),
        work: Work,
    ) -> Result<(Mark, Expects)> {
        let (send, spot) = (|request| self.link.send(lane, &request, Bytes::new()), Addresses::spot);
        let mark = match work {
            Work::Launch(launch, part) => return self.launch(ledger, (op, lane, timed), &launch, part),
            Work::Upload { to, from } => {
                let range = [from.range.start, from.range.end].map(|edge| (edge as u64).to_le_bytes());
                let digest = from.memory.digest().filter(|_| from.range.len() >= LEAST_KEPT);
                let name = digest.map(|digest| self.identity.name(&[&digest, range.as_flattened()]));
                let target = Target::Memory { op, to: spot(to) };
                self.transfer(ledger, lane, target, name, payload(from))
            }
            Work::Download { to, from } => {
                let size = (*to).as_ref().len() as u64;
                (ledger.asked, ledger.coming) = (ledger.asked + size, ledger.coming + size);
                return Ok((send(Request::Read { op, from: spot(from), size }), Expects::Bytes(to, 0)));
            }
            Work::Copy { to, from, size } => send(Request::Copy { op, to: spot(to), from: spot(from), size }),
            Work::Fill { to, size, pattern, width } => {
                send(Request::Fill { op, to: spot(to), size, pattern, width })
            }
            Work::Nothing => send(Request::Nothing(op)),
        };
        Ok((mark, Expects::Nothing))
    }

    /// Bytes with a name are sent only if the lender does not keep them.
    pub(super) fn transfer(
        &self,
        ledger: &Ledger,
        lane: usize,
        target: Target,
        name: Option<Name>,
        bytes: Bytes,
    ) -> Mark {
        let (size, stream) = (bytes.len() as u64, target.stream());
        if let Some(name) = name.filter(|name| ledger.kept.contains(&fingerprint(name))) {
            return self.link.send(
                lane,
                &Request::Open { target, size, origin: Origin::Kept(name) },
                Bytes::new(),
            );
        }
        let lane = lane.max(lane_for(bytes.len()));
        self.link.send(lane, &Request::Open { target, size, origin: Origin::Follows(name) }, Bytes::new());
        self.link.stream(lane, &Request::More(stream), bytes)
    }

    fn launch(
        &self,
        ledger: &mut Ledger,
        (op, lane, timed): (u64, usize, bool),
        launch: &Arc<warpbox_device::Launch>,
        Part { first, blocks }: Part,
    ) -> Result<(Mark, Expects)> {
        let foreign = || Code::Other.because("a kernel was prepared for another device");
        let own: &Kernel = launch.program.downcast_ref().ok_or_else(foreign)?;
        let (module, kernel, defined) = self.define(ledger, own)?;
        let mut params = launch.params.to_vec();
        let view = |&Binding { position, address, size, writable }: &Binding| {
            let word = params[position as usize..].first_chunk_mut().expect("a pointer lies there");
            *word = u64::from_le_bytes(*word).wrapping_sub(address).to_le_bytes();
            View { position, start: Addresses::spot(address), size, writable }
        };
        let request = Launch {
            op,
            module,
            kernel,
            grid: launch.shape.grid,
            block: launch.shape.block,
            shared_bytes: launch.shape.shared_bytes,
            first,
            blocks,
            views: launch.bindings.iter().map(view).collect(),
            data: Addresses::spot(launch.data),
            time_limit: launch.time_limit,
            checks: match launch.variant {
                Variant::Checked => Checks::All,
                Variant::Lean => Checks::Fewest,
                _ => Checks::Auto,
            },
            timed,
        };
        let lane = self.link.lane_after(lane, [defined].into_iter());
        let checks = Removed { global: own.valid.global_accesses(), private: own.valid.private_accesses() };
        Ok((self.link.send(lane, &Request::Launch(request.into()), params.into()), Expects::Launch(checks)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_far_beyond_its_allocation_still_leads_back_to_it() {
        for allocation in [1, 2, MAX_ALLOCATIONS] {
            for offset in [1 - (1 << 43), -1, 0, (1 << 43) - 1] {
                let address = Addresses::start_of(allocation).checked_add_signed(offset).unwrap();
                assert_eq!(Addresses::spot(address), Spot { allocation, offset });
            }
        }
        assert_eq!(Addresses::spot((4097 << 44) + 1028), Spot { allocation: 0, offset: 4 });
    }
}
