//! Gets an operation's bytes onto its device: finds or makes its holders, evicts, and fetches what is missing.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::residency::{Holder, charge};
use super::{Chore, Command, Fleet, HolderId, Load, Need, Purpose, footprint};
use crate::ranges::RangeSet;
use crate::{Access, BufferId, Event, Mode, Op, Place, Work};

/// The largest holder on the host.
pub const HOST_CHUNK: u64 = 8 << 20;
/// A smaller write is not kept on the host, where each would be a holder of its own.
const LEAST_PARKED: u64 = 64 << 10;
/// The most that waits on the host only because it is not known yet which device will want it.
const MAX_UNDECIDED: u64 = 2 << 30;
/// Scattered writes must not make the bookkeeping larger than the buffer. So a holder whose bytes are in
/// this many pieces gets the gaps too when it is next used, or gives up what others have.
const MAX_FRAGMENTS: usize = 256;

/// A range, and the holder that has it unless it is zeros.
pub type Piece = (Range<u64>, Option<(HolderId, Place)>);

impl<W: Work> Fleet<W> {
    /// The device on which to write or fill a range, or `None` if it had better be [parked](Self::park).
    pub fn destination(&self, buffer: BufferId, range: Range<u64>) -> Option<usize> {
        let (data, size) = (self.residency.buffer(buffer), range.end - range.start);
        let at_hand = data
            .holders
            .iter()
            .filter(|holder| holder.place != Place::Host && !holder.is_lost && holder.spans(&range));
        if let Some(holder) = at_hand.max_by_key(|holder| holder.last_use) {
            return holder.place.device();
        }
        let (home, host) = (self.first_home(buffer), self.residency.memory(Place::Host));
        let memory = self.residency.memory(Place::Device(home));
        let is_undecided = self.lost.len() > 1 && size <= host.free() && host.planned < MAX_UNDECIDED;
        let fits = charge(&(0..data.size)) <= memory.free() && !self.residency.is_crowded();
        let is_small = size < LEAST_PARKED && 2 * charge(&range) <= memory.capacity / 4;
        (is_small || (fits && !is_undecided)).then_some(home)
    }

    /// For bytes that no launch has asked for yet: the roomiest device, but not a far one if a near one has room.
    pub fn first_home(&self, buffer: BufferId) -> usize {
        let size = charge(&(0..self.residency.buffer(buffer).size));
        let free = |device: &usize| self.residency.memory(Place::Device(*device)).free();
        let is_apt = |device: &usize| {
            self.lost[*device].is_none() && !self.forecast.is_far(*device) && size <= free(device)
        };
        (0..self.lost.len()).rev().filter(is_apt).max_by_key(free).unwrap_or_else(|| self.roomiest())
    }

    /// The sound device with the most free memory, if any is sound.
    pub fn roomiest(&self) -> usize {
        let merit = |device: &usize| {
            (self.lost[*device].is_none(), self.residency.memory(Place::Device(*device)).free())
        };
        (0..self.lost.len()).rev().max_by_key(merit).unwrap_or(0)
    }

    /// Each need's holder on the device, with all that it reads on its way there.
    pub(super) fn supply(
        &mut self,
        device: usize,
        needs: &[Need],
        is_piece: bool,
    ) -> SmallVec<[HolderId; 4]> {
        let place = Place::Device(device);
        // What the operation's holders may take beyond the least that it needs.
        let mut spare = self.residency.memory(place).capacity.saturating_sub(footprint(needs));
        let mut afford = |window: &Range<u64>, least: &Range<u64>| {
            spare.checked_sub(charge(window) - charge(least)).map(|left| spare = left).is_some()
        };
        // Those that exist become the warmest, so that making room for the rest spares them.
        let mut found = SmallVec::<[Option<HolderId>; 4]>::new();
        for need in needs {
            let (least, now) = (need.window(), self.residency.tick());
            let suitable = self
                .residency
                .buffer_mut(need.buffer)
                .holders
                .iter_mut()
                .filter(|holder| holder.place == place && holder.spans(&least));
            let best = suitable
                .max_by_key(|holder| charge(&holder.window))
                .filter(|holder| afford(&holder.window, &least));
            found.push(best.map(|holder| {
                holder.last_use = now;
                holder.id
            }));
        }
        let mut holders = SmallVec::new();
        for (need, found) in needs.iter().zip(found) {
            holders.push(found.unwrap_or_else(|| {
                let least = need.window();
                let window = Some(self.generous(need.buffer, &least, place, is_piece))
                    .filter(|window| afford(window, &least))
                    .unwrap_or(least);
                self.make_room(device, charge(&window));
                self.hold(need.buffer, place, window)
            }));
        }
        for (need, holder) in needs.iter().zip(&holders) {
            let own = self.residency.buffer_mut(need.buffer).holder(*holder);
            let whole = own.filter(|own| own.valid.len() >= MAX_FRAGMENTS).map(|own| own.window.clone());
            whole
                .into_iter()
                .chain(need.inputs())
                .for_each(|range| self.fetch(need.buffer, (*holder, place), range));
        }
        holders
    }

    /// A window that is likely to serve later operations too.
    fn generous(&self, buffer: BufferId, least: &Range<u64>, place: Place, is_piece: bool) -> Range<u64> {
        let (size, memory) = (self.residency.buffer(buffer).size, self.residency.memory(place));
        let is_roomy = charge(&(0..size)) <= memory.free() && !self.residency.is_crowded();
        match () {
            () if is_piece => least.clone(),
            () if is_roomy || size <= memory.capacity / 16 => 0..size,
            () => {
                let grain = charge(&(0..(memory.capacity / 256).clamp(1, HOST_CHUNK)));
                least.start / grain * grain..least.end.next_multiple_of(grain).min(size)
            }
        }
    }

    /// A new holder, for which the plan has room.
    pub(super) fn hold(&mut self, buffer: BufferId, place: Place, window: Range<u64>) -> HolderId {
        let holder = self.residency.add(buffer, place, window.clone(), self.loss_of(place).is_some());
        if self.ledger.add(holder, buffer, place, window.clone()) {
            self.commands.extend(place.device().map(|device| Command::Allocate { holder, device, window }));
        } else {
            let accesses = smallvec![Access { buffer: holder, range: window, mode: Mode::Replace }];
            self.queue(Op {
                accesses,
                parts: 1,
                time_limit: None,
                place: Place::Host,
                work: Load::Gate(holder),
            });
        }
        holder
    }

    fn make_room(&mut self, device: usize, size: u64) {
        let place = Place::Device(device);
        while self.residency.memory(place).free() < size {
            let Some((buffer, victim)) = self.residency.coldest(device) else { return };
            let data = self.residency.buffer(buffer);
            let unsaved = data
                .holders
                .iter()
                .find(|holder| holder.id == victim)
                .map(|holder| data.only_in(holder))
                .unwrap_or_default();
            unsaved
                .iter()
                .for_each(|range| drop(self.send_to_host(buffer, (victim, place), range, Purpose::Evict)));
            self.drop_holders(buffer, |holder| holder.id == victim);
        }
    }

    /// Returns the new holders, each with its range.
    fn send_to_host(
        &mut self,
        buffer: BufferId,
        from: (HolderId, Place),
        range: Range<u64>,
        purpose: Purpose,
    ) -> Vec<(HolderId, Range<u64>)> {
        let chunks =
            range.clone().step_by(HOST_CHUNK as usize).map(|start| start..range.end.min(start + HOST_CHUNK));
        let send = |chunk: Range<u64>| {
            let to = self.hold(buffer, Place::Host, chunk.clone());
            self.carry(buffer, from, (to, Place::Host), chunk.clone(), purpose);
            // Even the device that sends the bytes cannot be told to fetch them before the host has them.
            let accesses = smallvec![Access { buffer: to, range: chunk.clone(), mode: Mode::Write }];
            self.queue(Op { accesses, parts: 0, time_limit: None, place: Place::Host, work: Load::Gate(to) });
            (to, chunk)
        };
        chunks.map(send).collect()
    }

    /// Where each piece of a range is best had from, for a reader in a place.
    pub(super) fn sources(&self, buffer: BufferId, range: Range<u64>, to: Place) -> Vec<Piece> {
        let holders = self.residency.buffer(buffer).holders.iter();
        let mut holders: SmallVec<[(f64, &Holder); 4]> = holders
            .filter(|holder| holder.valid.within(range.clone()).next().is_some())
            .map(|holder| (0.0, holder))
            .collect();
        for (arrival, holder) in &mut holders {
            let transit = self.forecast.transit(holder.place, to, range.end - range.start);
            *arrival = if holder.is_lost {
                f64::MAX
            } else {
                self.forecast.ready(holder).max(self.now.as_secs_f64()) + transit
            };
        }
        holders.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut left, mut pieces) = (RangeSet::from(range.clone()), Vec::new());
        for (_, holder) in holders {
            let first = pieces.len();
            let had = holder.valid.within(range.clone()).flat_map(|valid| left.within(valid));
            pieces.extend(had.map(|piece| (piece, Some((holder.id, holder.place)))));
            pieces[first..].iter().for_each(|(piece, _): &Piece| left.remove(piece.clone()));
        }
        pieces.extend(left.within(range).map(|piece| (piece, None)));
        pieces
    }

    fn fetch(&mut self, buffer: BufferId, to @ (holder, place): (HolderId, Place), mut range: Range<u64>) {
        let data = self.residency.buffer_mut(buffer);
        let is_alone = data.holders.len() == 1 && self.lost.len() == 1;
        let Some(own) = data.holder(holder).filter(|own| !own.valid.holds(&range)) else { return };
        // One fill for all of a new buffer saves one for each launch that touches more of it.
        if is_alone && own.valid.is_empty() {
            range = own.window.clone();
        }
        let mut missing = RangeSet::from(range.clone());
        own.valid.within(range.clone()).for_each(|valid| missing.remove(valid));
        let pieces: Vec<Piece> =
            missing.within(range).flat_map(|gap| self.sources(buffer, gap, place)).collect();
        if let Some(own) = self.residency.buffer_mut(buffer).holder(holder) {
            own.is_replica |=
                pieces.iter().any(|(_, source)| source.is_some_and(|(_, home)| home != Place::Host));
        }
        for (range, source) in pieces {
            match source {
                None => {
                    let accesses =
                        smallvec![Access { buffer: holder, range: range.clone(), mode: Mode::Replace }];
                    self.queue(Op {
                        accesses,
                        parts: 1,
                        time_limit: None,
                        place,
                        work: Load::Chore(Chore::Zero { to: holder, range: range.clone() }),
                    });
                    self.validate(buffer, holder, range, 0.0);
                }
                Some(from) if self.forecast.link(from.1, place).is_some() => {
                    self.carry(buffer, from, to, range, Purpose::Fetch)
                }
                Some(from) => {
                    for (relay, chunk) in self.send_to_host(buffer, from, range, Purpose::Relay) {
                        self.carry(buffer, (relay, Place::Host), to, chunk, Purpose::Fetch);
                    }
                }
            }
        }
        // A copy on the host saves evicting these bytes again, which only a crowded device will do.
        if !self.residency.is_crowded() || self.residency.memory(Place::Host).free() == 0 {
            let data = self.residency.buffer(buffer);
            let Some(own) = data.holders.iter().find(|own| own.id == holder && !own.is_lost) else { return };
            let is_spare = |other: &&Holder| {
                other.place == Place::Host && other.valid.iter().all(|range| own.valid.holds(&range))
            };
            let spares: Vec<HolderId> = data.holders.iter().filter(is_spare).map(|other| other.id).collect();
            self.drop_holders(buffer, |other| spares.contains(&other.id));
        }
    }

    /// The receiving device makes the copy, unless that is the host.
    fn carry(
        &mut self,
        buffer: BufferId,
        from: (HolderId, Place),
        to: (HolderId, Place),
        range: Range<u64>,
        purpose: Purpose,
    ) {
        let ready = self
            .residency
            .buffer(buffer)
            .holders
            .iter()
            .find(|holder| holder.id == from.0)
            .map_or(0.0, |holder| self.forecast.ready(holder));
        let end = self.forecast.book_transfer(
            from.1,
            to.1,
            range.end - range.start,
            ready.max(self.now.as_secs_f64()),
        );
        let accesses = [(from.0, Mode::Source), (to.0, Mode::Replace)].map(|(buffer, mode)| Access {
            buffer,
            range: range.clone(),
            mode,
        });
        let (place, work) = (
            if to.1 == Place::Host { from.1 } else { to.1 },
            Load::Chore(Chore::Move { buffer, from, to, range: range.clone(), purpose }),
        );
        self.queue(Op { accesses: accesses.into_iter().collect(), parts: 1, time_limit: None, place, work });
        self.validate(buffer, to.0, range, end);
    }

    fn validate(&mut self, buffer: BufferId, holder: HolderId, range: Range<u64>, ready: f64) {
        if let Some(holder) = self.residency.buffer_mut(buffer).holder(holder) {
            holder.valid.insert(range);
            holder.ready = holder.ready.max(ready);
        }
    }

    /// From now on only `writer` has this range.
    pub(super) fn overwrite(
        &mut self,
        buffer: BufferId,
        writer: Option<HolderId>,
        range: Range<u64>,
        ready: f64,
    ) {
        let (mut has_emptied, mut riddled) = (false, None);
        for holder in &mut self.residency.buffer_mut(buffer).holders {
            if Some(holder.id) == writer {
                holder.valid.insert(range.clone());
                holder.is_replica = false;
                holder.ready = holder.ready.max(ready);
            } else {
                let before = holder.valid.len();
                holder.valid.remove(range.clone());
                has_emptied |= holder.valid.is_empty();
                if holder.valid.len() > before && before.is_multiple_of(MAX_FRAGMENTS) {
                    riddled = Some(holder.id);
                }
            }
        }
        if let Some(id) = riddled {
            let data = self.residency.buffer_mut(buffer);
            let only = data.holders.iter().find(|holder| holder.id == id).map(|holder| data.only_in(holder));
            data.holder(id).zip(only).into_iter().for_each(|(holder, only)| holder.valid = only);
            has_emptied = true;
        }
        if has_emptied {
            self.drop_holders(buffer, |holder| holder.valid.is_empty());
        }
    }

    fn drop_holders(&mut self, buffer: BufferId, is_gone: impl Fn(&Holder) -> bool) {
        self.residency
            .discard(buffer, is_gone)
            .into_iter()
            .for_each(|holder| self.tell(Event::Released(holder)));
    }
}
