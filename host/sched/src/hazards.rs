//! Who last wrote each byte of a buffer, and who has read it since.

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

        let copied: usize = [range.start, range.end]
            .map(|at| self.users.split(at).map_or(0, |users| users.readers.len()))
            .iter()
            .sum();
        let mut pieces = SmallVec::<[(Range<u64>, Users); 4]>::new();
        let mut covered = range.start;
        for (piece, users) in self.users.take(range.clone()) {
            pieces.extend([(covered..piece.start, Users::default()), (piece.clone(), users)]);
            covered = piece.end;
        }
        pieces.push((covered..range.end, Users::default()));
        pieces.iter_mut().for_each(|(_, users)| users.add(op, mode, &is_live, found));
        if mode.writes() {
            pieces.truncate(1);
            pieces[0].0 = range;
        }
        let entries = copied + pieces.len();
        pieces.into_iter().for_each(|(piece, users)| self.users.insert(piece, users));
        entries
    }
}
