//! Counts how often hashes are seen, in a fixed room. Those not seen for long are forgotten.

const SETS: usize = 1 << 10;
const WAYS: usize = 4;

/// In each set, the latest comes first.
pub(super) struct Tallies(Vec<[(u64, i32); WAYS]>);

impl Tallies {
    pub fn new() -> Self {
        Self(vec![[(0, 0); WAYS]; SETS])
    }

    pub fn of(&mut self, hash: u64) -> &mut i32 {
        let set =
            &mut self.0[(hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SETS.ilog2())) as usize];
        let way = set.iter().position(|(known, _)| *known == hash).unwrap_or_else(|| {
            set[WAYS - 1] = (hash, 0);
            WAYS - 1
        });
        set[..=way].rotate_right(1);
        &mut set[0].1
    }

    /// Adds one, and returns the sum.
    pub fn count(&mut self, hash: u64) -> i32 {
        let tally = self.of(hash);
        *tally = tally.saturating_add(1);
        *tally
    }
}
