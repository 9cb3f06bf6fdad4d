//! The frames that wait to be sent, in lanes. A lane sends only while those before it are empty.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::Serialize;

use crate::frame::{Draft, Header};

pub const LANES: usize = 3;
/// A larger frame is left to the compressing threads.
const BRIEF: usize = 64 << 10;

/// Where a message was queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub(super) lane: usize,
    frame: u64,
}

pub(super) enum Stage {
    /// With whether it is to go as it is.
    Draft(Draft, bool),
    Sealing,
    /// The bytes that are left, and what it costs until it is begun.
    Sealed(Bytes, u64),
}

#[derive(Default)]
struct Lane {
    /// Each with its expanded size.
    frames: VecDeque<(Stage, usize)>,
    gone: u64,
}

#[derive(Default)]
pub(super) struct Outbox {
    lanes: [Lane; LANES],
    /// Expanded bytes: all that were ever queued, and those of them that are still here.
    pub queued: u64,
    pub waiting: u64,
}

/// The lane for a transfer, so that none waits for a much larger one.
pub fn lane_for(size: usize) -> usize {
    [Draft::SMALL, 1 << 20].into_iter().filter(|most| size > *most).count()
}

impl Outbox {
    /// Also returns whether that began a frame, or ended one.
    pub fn push(
        &mut self,
        lane: usize,
        message: &impl Serialize,
        payload: Bytes,
        is_raw: bool,
    ) -> (Mark, bool) {
        let Lane { frames, gone } = &mut self.lanes[lane];
        let is_new = !matches!(frames.back(), Some((Stage::Draft(draft, _), _)) if draft.has_room());
        if is_new {
            frames.push_back((Stage::Draft(Draft::default(), false), 0));
        }
        let mark = Mark { lane, frame: *gone + frames.len() as u64 - 1 };
        let Some((Stage::Draft(draft, raw), size)) = frames.back_mut() else { unreachable!("it is a draft") };
        draft.push(message, payload);
        let grown = (draft.size() - *size) as u64;
        (*raw, *size) = (is_raw, draft.size());
        (self.queued, self.waiting) = (self.queued + grown, self.waiting + grown);
        (mark, is_new || !draft.has_room())
    }

    pub fn holds(&self, mark: Mark) -> bool {
        self.lanes[mark.lane].gone <= mark.frame
    }

    /// The frame that must be sent next, and whether others follow it in its lane.
    pub fn front(&mut self) -> Option<(Mark, &mut Stage, bool)> {
        let (lane, Lane { frames, gone }) =
            self.lanes.iter_mut().enumerate().find(|(_, lane)| !lane.frames.is_empty())?;
        let has_more = frames.len() > 1;
        Some((Mark { lane, frame: *gone }, &mut frames[0].0, has_more))
    }

    pub fn pop(&mut self, lane: usize) {
        let Lane { frames, gone } = &mut self.lanes[lane];
        self.waiting -= frames.pop_front().map_or(0, |(_, size)| size as u64);
        *gone += 1;
    }

    /// A draft for a compressing thread, among the first `ahead` frames of a lane.
    pub fn find_bulk(&self, ahead: usize) -> Option<Mark> {
        self.lanes.iter().enumerate().find_map(|(lane, Lane { frames, gone })| {
            let is_bulk =
                |(stage, _): &(Stage, usize)| matches!(stage, Stage::Draft(draft, false) if draft.is_bulk());
            Some(Mark { lane, frame: gone + frames.iter().take(ahead).position(is_bulk)? as u64 })
        })
    }

    fn stage(&mut self, Mark { lane, frame }: Mark) -> &mut Stage {
        let Lane { frames, gone } = &mut self.lanes[lane];
        &mut frames[(frame - *gone) as usize].0
    }

    /// Takes a draft to seal it.
    pub fn take(&mut self, mark: Mark) -> (Draft, bool) {
        let Stage::Draft(draft, is_raw) = std::mem::replace(self.stage(mark), Stage::Sealing) else {
            unreachable!("a frame is sealed once")
        };
        (draft, is_raw)
    }

    pub fn give_back(&mut self, mark: Mark, (header, bytes): (Header, Bytes)) {
        *self.stage(mark) = Stage::Sealed(bytes, header.cost());
    }
}

impl Stage {
    /// Whether the thread that writes had best seal it too.
    pub fn is_quick(&self) -> bool {
        matches!(self, Self::Draft(draft, is_raw) if *is_raw || !draft.is_bulk() || draft.size() <= BRIEF)
    }
}
