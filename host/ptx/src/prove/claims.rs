//! What a lean variant of a kernel relies on.

use crate::isa::Space;

/// Of the whole launch.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    /// Whole warps come to every barrier, collective and matrix instruction.
    Convergent = 1,
    /// Nothing of it is read before it is written.
    SharedIsWritten = 2,
    LocalIsWritten = 4,
    /// Its loops without polls are too short for a block to have to poll when it starts.
    Brisk = 8,
    /// What it reads through the read-only cache, it does not write.
    Unaliased = 16,
}

/// Of one access: its address is aligned, and its size or stride is legal.
pub(super) const ALIGNED: u8 = 1;

/// Of one access: it lies within its bounds in this space.
pub(super) fn inside(space: Space) -> u8 {
    match space {
        Space::Shared => 4,
        Space::Local => 8,
        _ => 2,
    }
}

/// A set of statements about a launch. The default is the empty one, which the checked variant needs.
///
/// There is a byte for the launch, one for each access, and one for each loop, from the end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims(Box<[u8]>);

impl Claims {
    pub(super) fn new(launch: u8, accesses: impl Iterator<Item = u8>, short_loops: &[bool]) -> Self {
        let loops = short_loops.iter().rev().map(|is_short| u8::from(*is_short));
        let bytes: Box<[u8]> = [launch].into_iter().chain(accesses).chain(loops).collect();
        if bytes.iter().all(|byte| *byte == 0) { Self::default() } else { Self(bytes) }
    }

    /// Whether code that relies on `other` may run a launch of which these hold.
    pub fn include(&self, other: &Self) -> bool {
        let is_missing = |all, (own, theirs): (&u8, &u8)| all | theirs & !own;
        other.0.is_empty()
            || (self.0.len() == other.0.len() && self.0.iter().zip(&other.0).fold(0, is_missing) == 0)
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|byte| byte.count_ones()).sum()
    }

    fn byte(&self, index: usize) -> u8 {
        self.0.get(index).copied().unwrap_or(0)
    }

    pub(crate) fn has(&self, claim: Claim) -> bool {
        self.byte(0) & claim as u8 != 0
    }

    pub(crate) fn is_aligned(&self, access: usize) -> bool {
        self.byte(1 + access) & ALIGNED != 0
    }

    /// The space in which an access needs no check.
    pub(crate) fn proved_space(&self, access: usize) -> Option<Space> {
        [Space::Global, Space::Shared, Space::Local]
            .into_iter()
            .find(|space| self.byte(1 + access) & inside(*space) != 0)
    }

    pub(crate) fn is_short(&self, own_loop: usize) -> bool {
        self.0.len().checked_sub(1 + own_loop).is_some_and(|index| self.0[index] != 0)
    }
}
