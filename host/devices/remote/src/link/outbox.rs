//! The frames that wait to be sent, and whose turn it is.
//!
//! Each owner with something to send has a *flow*. Flows share the link by weight, with start-time fair
//! queuing: a flow's *position* is the bytes that it has sent over its weight, and the one that is furthest
//! behind sends the next piece. The host's own flow, which carries only bookkeeping, goes before all others.
//!
//! A flow has three *lanes*, for transfers of different sizes, and a lane starts a frame only while those
//! before it are empty. So a message arrives after all that was queued before it by the host, and by its own
//! owner in its lane and the earlier ones. Nothing else is ordered, except by a [fence](Outbox::fence).
//!
//! A frame starts as a draft that takes more messages, is sealed (and perhaps compressed), and leaves in
//! pieces. The receiver puts one frame of each lane together at a time, so a flow whose turn has come may first
//! have to let another finish its frame.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use serde::Serialize;
use smallvec::SmallVec;
use warpbox_device::Owner;

use crate::frame::{Draft, Header};

pub const LANES: usize = 3;
/// A larger frame is left to the compressing threads.
const MAX_INLINE_FRAME: usize = 64 << 10;

/// Where messages are queued.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub owner: Owner,
    pub lane: usize,
}

impl Route {
    /// For bookkeeping that everything queued later may rely on. It is never compressed.
    pub const HOST: Self = Self { owner: Owner::HOST, lane: 0 };

    /// The owner's lane for a transfer of this size, so that none waits for a much larger one.
    pub fn for_size(owner: Owner, size: usize) -> Self {
        let lane = [Draft::SMALL, 1 << 20].into_iter().filter(|most| size > *most).count();
        Self { owner, lane }
    }
}

/// The frame in which a message was queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub(super) owner: u64,
    pub(crate) lane: usize,
    frame: u64,
}

/// How a message is to be framed.
#[derive(Clone, Copy)]
pub(super) struct Framing {
    /// Whether it goes uncompressed.
    pub is_raw: bool,
    /// The transfer that it is part of, if that can be [abandoned](Outbox::abandon). It then has its own frame.
    pub transfer: Option<u64>,
}

pub(super) enum Stage {
    Draft(Draft),
    Sealing,
    Sealed {
        /// The bytes that have not been sent yet.
        rest: Bytes,
        /// What it takes of the receiver's credit. This is zero once its first piece is sent.
        cost: u64,
    },
}

pub(super) struct Entry {
    pub stage: Stage,
    framing: Framing,
    /// Frames are numbered in the order in which they were opened.
    number: u64,
    /// How many fences were set before it.
    epoch: u64,
    /// Its expanded size.
    size: usize,
}

impl Entry {
    /// Whether more messages may join it.
    pub fn is_open(&self) -> bool {
        self.framing.transfer.is_none() && matches!(&self.stage, Stage::Draft(draft) if draft.has_room())
    }

    /// Whether the thread that writes had best seal it too.
    pub fn is_quick(&self) -> bool {
        let Stage::Draft(draft) = &self.stage else { return false };
        self.framing.is_raw || !draft.is_bulk() || draft.size() <= MAX_INLINE_FRAME
    }

    fn has_begun(&self) -> bool {
        matches!(self.stage, Stage::Sealed { cost: 0, .. })
    }
}

/// It exists only while it has a frame.
#[derive(Default)]
struct Flow {
    lanes: [VecDeque<Entry>; LANES],
    weight: u32,
    position: f64,
    /// The expanded size of its frames.
    waiting: u64,
}

/// A flow's next piece.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// The frame to send from. It is another flow's if that has begun one in the same lane.
    pub mark: Mark,
    position: f64,
}

#[derive(Default)]
pub(super) struct Outbox {
    /// By the owner's id.
    flows: BTreeMap<u64, Flow>,
    /// The position of the last turn. No flow counts as further behind, so none can save up.
    floor: f64,
    /// For each lane, the frame that has been sent in part.
    begun: [Option<Mark>; LANES],
    last_frame: u64,
    epoch: u64,
    /// Expanded bytes: all that were ever queued, and those of them that are still here.
    pub queued: u64,
    pub waiting: u64,
}

impl Outbox {
    /// Also returns whether that began a frame, or ended one.
    pub fn push(
        &mut self,
        Route { owner, lane }: Route,
        message: &impl Serialize,
        payload: Bytes,
        framing: Framing,
    ) -> (Mark, bool) {
        let flow = self.flows.entry(owner.id).or_default();
        flow.weight = owner.weight.max(1);
        let frames = &mut flow.lanes[lane];
        let can_join = |last: &Entry| last.is_open() && last.epoch == self.epoch;
        let is_new = framing.transfer.is_some() || !frames.back().is_some_and(can_join);
        if is_new {
            self.last_frame += 1;
            let stage = Stage::Draft(Draft::new(owner));
            frames.push_back(Entry { stage, framing, number: self.last_frame, epoch: self.epoch, size: 0 });
        }
        let entry = frames.back_mut().expect("the lane has a draft");
        let Stage::Draft(draft) = &mut entry.stage else { unreachable!("only a draft is open") };
        draft.push(message, payload);
        let grown = (draft.size() - entry.size) as u64;
        entry.size = draft.size();
        entry.framing = framing;
        flow.waiting += grown;
        self.queued += grown;
        self.waiting += grown;
        (Mark { owner: owner.id, lane, frame: entry.number }, is_new || !entry.is_open())
    }

    /// All that is queued from now on arrives after all that has been, whoever owns it.
    pub fn fence(&mut self) {
        self.epoch += 1;
    }

    /// Drops the frames of a transfer that have not begun, and puts `notice` where the first of them was.
    /// Returns whether there were any.
    pub fn abandon(&mut self, owner: Owner, transfer: u64, notice: &impl Serialize) -> bool {
        let Some(flow) = self.flows.get_mut(&owner.id) else { return false };
        let is_dropped = |entry: &Entry| entry.framing.transfer == Some(transfer) && !entry.has_begun();
        // Transfers in the first lane are too small to be worth it.
        let Some(frames) = flow.lanes[1..].iter_mut().find(|frames| frames.iter().any(is_dropped)) else {
            return false;
        };
        let dropped: usize = frames.iter().filter(|entry| is_dropped(entry)).map(|entry| entry.size).sum();
        let mut draft = Draft::new(owner);
        draft.push(notice, Bytes::new());
        let size = draft.size();
        let first = frames.iter_mut().find(|entry| is_dropped(entry)).expect("it was just found");
        first.stage = Stage::Draft(draft);
        first.framing = Framing { is_raw: true, transfer: None };
        first.size = size;
        frames.retain(|entry| !is_dropped(entry));
        for count in [&mut flow.waiting, &mut self.waiting, &mut self.queued] {
            *count = *count + size as u64 - dropped as u64;
        }
        true
    }

    /// Whether some of that frame, or of one before it in its lane, is still to be sent.
    pub fn holds(&self, mark: Mark) -> bool {
        let first = self.flows.get(&mark.owner).and_then(|flow| flow.lanes[mark.lane].front());
        first.is_some_and(|first| first.number <= mark.frame)
    }

    pub fn owners(&self) -> usize {
        self.flows.len()
    }

    pub fn waiting_of(&self, owner: Owner) -> u64 {
        self.flows.get(&owner.id).map_or(0, |flow| flow.waiting)
    }

    /// The turns of the flows that may send now, with the one that is due first.
    pub fn turns(&self) -> SmallVec<[Turn; 4]> {
        let firsts = self.flows.values().flat_map(|flow| &flow.lanes).filter_map(VecDeque::front);
        let epoch = firsts.map(|entry| entry.epoch).min();
        let mut turns = SmallVec::<[Turn; 4]>::new();
        for (&owner, flow) in &self.flows {
            let is_due = |frames: &VecDeque<Entry>| frames.front().map(|entry| entry.epoch) == epoch;
            let Some(lane) = flow.lanes.iter().position(is_due) else { continue };
            let next = Mark { owner, lane, frame: flow.lanes[lane][0].number };
            turns.push(Turn {
                mark: self.begun[lane].unwrap_or(next),
                position: flow.position.max(self.floor),
            });
            // The host's id is the lowest, so no other flow has been given a turn.
            if owner == Owner::HOST.id {
                turns[0].position = self.floor;
                break;
            }
        }
        turns.sort_by(|a, b| a.position.total_cmp(&b.position).then(a.mark.lane.cmp(&b.mark.lane)));
        turns
    }

    /// The frame of a turn, and whether others follow it in its lane.
    pub fn front(&self, turn: Turn) -> (&Entry, bool) {
        let frames = &self.flows[&turn.mark.owner].lanes[turn.mark.lane];
        (&frames[0], frames.len() > 1)
    }

    /// Takes at most `most` bytes of a turn's frame, which must be sealed.
    pub fn next_piece(&mut self, Turn { mark, position }: Turn, most: usize) -> Bytes {
        let flow = self.flows.get_mut(&mark.owner).expect("it has a turn");
        let frames = &mut flow.lanes[mark.lane];
        let Stage::Sealed { rest, cost } = &mut frames[0].stage else { unreachable!("it is sealed") };
        let piece = rest.split_to(most.min(rest.len()));
        *cost = 0;
        self.floor = position;
        flow.position = flow.position.max(position) + piece.len() as f64 / f64::from(flow.weight);
        if !rest.is_empty() {
            self.begun[mark.lane] = Some(mark);
            return piece;
        }
        self.begun[mark.lane] = None;
        let size = frames.pop_front().map_or(0, |entry| entry.size as u64);
        flow.waiting -= size;
        self.waiting -= size;
        if flow.lanes.iter().all(VecDeque::is_empty) {
            debug_assert_eq!(flow.waiting, 0, "a flow with no frames has no bytes waiting");
            self.flows.remove(&mark.owner);
        }
        piece
    }

    /// A draft for a compressing thread, among the first `ahead` frames of a lane. The draft that is nearest
    /// to the front of its lane goes first, and of those, the one whose flow is furthest behind.
    pub fn find_bulk(&self, ahead: usize) -> Option<Mark> {
        let is_bulk = |entry: &Entry| {
            !entry.framing.is_raw && matches!(&entry.stage, Stage::Draft(draft) if draft.is_bulk())
        };
        let drafts = self.flows.iter().filter_map(|(&owner, flow)| {
            flow.lanes.iter().enumerate().find_map(|(lane, frames)| {
                let depth = frames.iter().take(ahead).position(is_bulk)?;
                Some((depth, flow.position, Mark { owner, lane, frame: frames[depth].number }))
            })
        });
        drafts.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(_, _, mark)| mark)
    }

    fn entry(&mut self, mark: Mark) -> Option<&mut Entry> {
        let frames = &mut self.flows.get_mut(&mark.owner)?.lanes[mark.lane];
        let index = frames.binary_search_by_key(&mark.frame, |entry| entry.number).ok()?;
        frames.get_mut(index)
    }

    /// Takes a draft to seal it.
    pub fn take(&mut self, mark: Mark) -> (Draft, Framing) {
        let entry = self.entry(mark).expect("the frame is waiting");
        let Stage::Draft(draft) = std::mem::replace(&mut entry.stage, Stage::Sealing) else {
            unreachable!("a frame is sealed once")
        };
        (draft, entry.framing)
    }

    /// `framing` is what [`Self::take`] gave. If the transfer was abandoned meanwhile, the bytes are dropped.
    pub fn give_back(&mut self, mark: Mark, framing: Framing, header: Header, bytes: Bytes) {
        if let Some(entry) = self.entry(mark).filter(|entry| entry.framing.transfer == framing.transfer) {
            entry.stage = Stage::Sealed { rest: bytes, cost: header.cost() };
        }
    }
}

#[cfg(test)]
mod tests;
