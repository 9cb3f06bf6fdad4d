//! Works out, for one launch, which bytes each access can touch.
//!
//! The launch's scalars, shape and buffer lengths are known, so the kernel's index arithmetic is
//! interpreted with them filled in. Each value is a linear form in the thread and block indices, the
//! rounds of loops and whatever else cannot be known, under the facts of the branches taken.
//! `docs/proofs.md` describes what this can and cannot show.

mod arithmetic;
mod bits;
mod claims;
mod conclude;
mod coverage;
mod evaluate;
mod form;
mod judge;
mod loops;
mod memo;
mod slice;
mod solver;
mod spread;
mod truth;
mod walk;

use std::ops::Range;

pub(crate) use self::claims::Claim;
pub use self::claims::Claims;
pub use self::memo::Memo;
pub(crate) use self::slice::Slice;
use self::walk::{Outcome, Walk};
use crate::analysis::budget::Budget;
use crate::analysis::reach::Target;
use crate::guard::abi::Binding;
use crate::ir::Position;
use crate::isa::Space;
use crate::valid::Valid;

/// A proof knows of a buffer's address only what it is modulo this, which divides that of the variables.
const ALIGNMENT: u64 = 256;
/// Every buffer lies above [`ALIGNMENT`] and below this.
const MAX_ADDRESS: i64 = 1 << 56;
/// How often the threads may be walked again, split into cases.
const MAX_WALKS: usize = 9;
/// The steps allowed for each node, block and access of the slice.
const STEPS: usize = 400;

/// A launch, or a box of its blocks.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    /// The kernel's own parameters, with their pointers filled in.
    pub params: &'a [u8],
    /// In order of position.
    pub bindings: &'a [Binding],
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    /// The box, which is not empty.
    pub first_block: [u32; 3],
    pub blocks: [u32; 3],
}

/// The bytes of one target that a launch may touch, counted from the target's start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touched {
    pub target: Target,
    pub reads: Range<u64>,
    pub writes: Range<u64>,
}

impl Touched {
    /// From the first byte that is read or written to the last.
    pub fn span(&self) -> Range<u64> {
        match (&self.reads, &self.writes) {
            (only, other) | (other, only) if other.is_empty() => only.clone(),
            (reads, writes) => reads.start.min(writes.start)..reads.end.max(writes.end),
        }
    }
}

/// What holds for one [`Question`].
#[derive(Clone, Debug, Default)]
pub struct Proof {
    pub claims: Claims,
    /// In order of their targets. The launch touches nothing else, in any variant.
    pub touched: Vec<Touched>,
    /// About the most instructions that a thread runs, if all its loops are short.
    pub work: Option<u64>,
    /// A guess at the instructions that a thread runs, good only for comparing launches.
    pub effort: u64,
    /// What each loop burns of the fuel of those around it.
    pub(crate) loop_work: Vec<u32>,
}

/// What made a value uncertain, with the index of its statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Loaded(usize),
    /// By an instruction that the analysis cannot follow, or follows only roughly.
    Computed(usize),
    /// It may have overflowed before it is widened, compared or divided.
    Wraps(usize),
    /// A loop changes it irregularly, or has no bound that can be found.
    Loop(usize),
}

/// Why an access keeps its check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    Uncertain(Cause),
    /// It may touch `start..end` of memory that has `size` bytes.
    Range {
        space: Space,
        target: Option<Target>,
        start: i128,
        end: i128,
        size: u64,
    },
    Misaligned,
    /// Its size or stride may be an illegal one.
    Extent,
    ReadOnly(Target),
    /// Its address is not made from one buffer of the launch.
    Untraced,
    /// The kernel jumps into the middle of a loop, or nests loops too deeply.
    Tangled,
    OutOfBudget,
}

/// A check that remains in a launch's lean variant.
#[derive(Clone, Debug)]
pub struct Remaining {
    pub at: Position,
    pub space: Space,
    pub reads: bool,
    pub writes: bool,
    pub is_global: bool,
    pub doubt: Doubt,
}

impl Question<'_> {
    /// The bits of a parameter. For a pointer they are its offset, and come with its binding's
    /// index. `None` for a part of a pointer.
    fn param(&self, position: u32, size: u32) -> Option<(u64, Option<usize>)> {
        let mut word = [0; 8];
        word[..size as usize]
            .copy_from_slice(self.params.get(position as usize..(position + size) as usize)?);
        let bits = u64::from_le_bytes(word);
        match self.bindings.binary_search_by_key(&(position & !7), |binding| binding.position) {
            Ok(index) => (size == 8).then(|| (bits.wrapping_sub(self.bindings[index].address), Some(index))),
            Err(_) => Some((bits, None)),
        }
    }

    fn is_ordinary(&self) -> bool {
        let is_ordinary = |binding: &Binding| {
            binding.address >= ALIGNMENT && binding.address.saturating_add(binding.size) < MAX_ADDRESS as u64
        };
        self.bindings.iter().all(is_ordinary)
    }

    /// Whether a buffer that may be written may share bytes with another.
    fn writes_alias(&self) -> bool {
        const MAX_COMPARED: usize = 16;
        let clash = |a: &Binding, b: &Binding| {
            (a.writable || b.writable) && a.address < b.address + b.size && b.address < a.address + a.size
        };
        self.bindings.len() > MAX_COMPARED
            || (1..self.bindings.len())
                .any(|last| self.bindings[..last].iter().any(|other| clash(other, &self.bindings[last])))
    }
}

impl Valid {
    /// Takes time in proportion to the kernel at most. Where it cannot tell, checks stay.
    pub fn prove(&self, launch: &Question) -> Proof {
        self.investigate(launch).0
    }

    /// The proof, and why each check that it leaves is there.
    pub fn explain(&self, launch: &Question) -> (Proof, Vec<Remaining>) {
        let (proof, outcomes) = self.investigate(launch);
        let remaining = self.reaches.accesses.iter().enumerate().filter_map(|(index, access)| {
            let (at, touch) = (self.kernel().body[access.stmt].inst()?.at, access.touch);
            let doubt = conclude::doubt(self, &proof, &outcomes, index)?;
            Some(Remaining {
                at,
                space: touch.space,
                reads: touch.reads,
                writes: touch.writes,
                is_global: access.is_global(),
                doubt,
            })
        });
        let remaining = remaining.collect();
        (proof, remaining)
    }

    fn obstacle(&self) -> Doubt {
        if self.flow.is_none() { Doubt::Tangled } else { Doubt::OutOfBudget }
    }

    fn investigate(&self, launch: &Question) -> (Proof, Vec<Outcome>) {
        let size = self.slice.as_ref().map_or(0, Slice::size);
        let mut budget = Budget::new(size, STEPS);
        let Some(whole) = launch.is_ordinary().then(|| Walk::run(self, launch, &[], &mut budget)).flatten()
        else {
            return (Proof::checked(self, launch), Vec::new());
        };
        let reads_fresh = (whole.reads_fresh_shared, whole.reads_fresh_local);
        let (mut open, mut outcomes, mut walks) = (vec![(Vec::new(), whole)], Vec::new(), 1);
        while let Some((case, outcome)) = open.pop() {
            let split = outcome.findings.iter().find_map(|finding| finding.doubt.as_ref()?.1);
            let halves = split.filter(|_| walks + 2 <= MAX_WALKS).and_then(|fact| {
                walks += 2;
                let mut half = |fact| {
                    let case = [&case[..], &[fact]].concat();
                    Walk::run(self, launch, &case, &mut budget).map(|half| (case, half.improved_by(&outcome)))
                };
                Some([half(fact)?, half(truth::opposite(&fact)?)?])
            });
            match halves {
                Some(halves) => open.extend(halves),
                None => outcomes.push(outcome),
            }
        }
        (Proof::new(self, launch, &outcomes, reads_fresh), outcomes)
    }
}

impl Outcome {
    /// What holds for all the threads holds for some of them.
    fn improved_by(mut self, whole: &Self) -> Self {
        for (own, all) in self.findings.iter_mut().zip(&whole.findings) {
            if own.doubt.is_some() && all.doubt.is_none() {
                own.clone_from(all);
            }
        }
        self.rounds.iter_mut().zip(&whole.rounds).for_each(|(own, all)| *own = (*own).min(*all));
        self
    }
}
