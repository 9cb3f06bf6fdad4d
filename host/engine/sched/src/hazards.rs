//! Finds an operation's dependencies from the read-after-write, write-after-read and write-after-write
//! hazards in one buffer.
//!
//! For each byte it keeps the last writer and the readers since. An access follows that writer, and a write
//! follows those readers too.

use std::ops::Range;

use smallvec::SmallVec;

use crate::ranges::RangeMap;
use crate::{Mode, OpId};

/// Retired operations are forgotten whenever a list has doubled, so each costs constant time.
const LEAST_TO_PRUNE: usize = 16;

#[derive(Clone, Default)]
struct Users {
    writer: Option<OpId>,
    readers: SmallVec<[OpId; 2]>,
    prune_at: usize,
}

impl Users {
    fn prune(&mut self, is_live: impl Fn(OpId) -> bool) {
        self.writer = self.writer.filter(|writer| is_live(*writer));
        self.readers.retain(|reader| is_live(*reader));
        self.prune_at = 2 * self.readers.len();
    }

    /// Adds `op`, and passes on those that it must follow.
    fn add(&mut self, op: OpId, mode: Mode, is_live: impl Fn(OpId) -> bool, found: &mut impl Extend<OpId>) {
        // The last writer, if there is one.
        found.extend(self.writer);
        if mode.writes() {
            found.extend(self.readers.drain(..));
            self.writer = Some(op);
            return;
        }
        if self.readers.len() >= self.prune_at.max(LEAST_TO_PRUNE) {
            self.prune(|other| other == op || is_live(other));
        }
        self.readers.push(op);
    }
}

#[derive(Default)]
pub struct Hazards {
    /// While every access names the same range, as most do, that needs no map.
    only: Option<(Range<u64>, Users)>,
    users: RangeMap<Users>,
    prune_at: usize,
}

impl Hazards {
    /// Records an access by `op`, which is later than all before. Adds to `found` the operations
    /// that it must follow, perhaps with repeats, retired ones and `op` itself. Returns the number
    /// of entries that this took, as a measure of its memory.
    pub fn record(
        &mut self,
        op: OpId,
        range: Range<u64>,
        mode: Mode,
        is_live: impl Fn(OpId) -> bool,
        found: &mut impl Extend<OpId>,
    ) -> usize {
        if self.users.len() == 0 && mode != Mode::Watch {
            let (only, users) = self.only.get_or_insert_with(|| (range.clone(), Users::default()));
            if *only == range {
                users.add(op, mode, is_live, found);
                return 1;
            }
        }
        if let Some((only, users)) = self.only.take() {
            self.users.insert(only, users);
        }
        if mode == Mode::Watch {
            found.extend(self.users.overlapping(range).filter_map(|(_, users)| users.writer));
            return 0;
        }
        if let Some(users) = self.users.exactly(&range) {
            users.add(op, mode, is_live, found);
            return 1;
        }
        if self.users.len() >= self.prune_at.max(LEAST_TO_PRUNE) {
            self.users.retain(|users| {
                users.prune(|other| other == op || is_live(other));
                users.writer.is_some() || !users.readers.is_empty()
            });
            self.prune_at = 2 * self.users.len();
        }

        let mut copied = 0;
        for edge in [range.start, range.end] {
            if let Some(users) = self.users.split(edge) {
                copied += users.readers.len();
            }
        }
        let mut segments = SmallVec::<[(Range<u64>, Users); 4]>::new();
        let mut covered = range.start;
        for (segment, users) in self.users.take(range.clone()) {
            segments.extend([(covered..segment.start, Users::default()), (segment.clone(), users)]);
            covered = segment.end;
        }
        segments.push((covered..range.end, Users::default()));
        for (_, users) in &mut segments {
            users.add(op, mode, &is_live, found);
        }
        if mode.writes() {
            // Every segment now has the same writer and no readers, so one entry does for all.
            segments.truncate(1);
            segments[0].0 = range;
        }
        let entries = copied + segments.len();
        for (segment, users) in segments {
            self.users.insert(segment, users);
        }
        entries
    }
}
