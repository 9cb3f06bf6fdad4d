//! What operations do to bytes, and what a program gives when they run one at a time.

use std::collections::HashMap;
use std::ops::Range;

use warpbox_sched::fleet::Need;
use warpbox_sched::{BufferId, Mode, Outcome};

/// A byte, and the number of the job that last wrote it, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cell(pub u8, pub u16);

pub const GARBAGE: Cell = Cell(0xee, u16::MAX);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Each part folds what it reads into what it writes.
    Launch {
        parts: u64,
        fails: bool,
    },
    Copy,
    Write,
    Clear,
    Read,
    Wait,
}

/// Its number is also the error that it fails with.
#[derive(Clone, Debug)]
pub struct Job {
    pub number: usize,
    pub kind: Kind,
    pub needs: Vec<Need>,
    pub is_cancelled: bool,
}

/// The bytes of a job's needs, by each need's index.
pub trait Bytes {
    fn get(&mut self, need: usize, range: &Range<u64>) -> Vec<Cell>;
    fn set(&mut self, need: usize, range: &Range<u64>, cells: Vec<Cell>);
}

pub fn span(range: &Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Job {
    pub fn uses(&self) -> impl Iterator<Item = (usize, &Range<u64>, Mode)> {
        let needs = self.needs.iter().enumerate();
        needs.flat_map(|(index, need)| need.uses.iter().map(move |(range, mode)| (index, range, *mode)))
    }

    pub fn parts(&self) -> u64 {
        if let Kind::Launch { parts, .. } = self.kind { parts } else { 1 }
    }

    /// Runs one part, and returns what it read.
    pub fn apply(&self, bytes: &mut impl Bytes) -> Vec<u8> {
        let reads = self.uses().filter(|(.., mode)| matches!(mode, Mode::Read | Mode::Update | Mode::Source));
        let read: Vec<u8> =
            reads.flat_map(|(need, range, _)| bytes.get(need, range)).map(|cell| cell.0).collect();
        let sum = read.iter().fold(self.number as u8, |sum, byte| sum.wrapping_mul(3).wrapping_add(*byte));
        for (need, range, mode) in self.uses().filter(|(.., mode)| mode.writes()) {
            let old = if mode == Mode::Replace { Vec::new() } else { bytes.get(need, range) };
            let cell = |at: usize| match self.kind {
                Kind::Clear => Cell::default(),
                Kind::Copy => Cell(read[at], self.number as u16),
                _ if mode != Mode::Replace && at % 2 == 1 => Cell(old[at].0, self.number as u16),
                _ => Cell(sum.wrapping_add((at % 251) as u8), self.number as u16),
            };
            bytes.set(need, range, (0..span(range).len()).map(cell).collect());
        }
        read
    }
}

/// An outcome, with the bytes of a read that succeeded.
pub type Seen = (Outcome<usize>, Vec<u8>);

#[derive(Default)]
pub struct Sequential {
    pub cells: HashMap<BufferId, Vec<Cell>>,
    pub spoiled: HashMap<BufferId, Vec<Option<usize>>>,
    pub results: Vec<Seen>,
}

impl Bytes for (&mut Sequential, &Job) {
    fn get(&mut self, need: usize, range: &Range<u64>) -> Vec<Cell> {
        self.0.cells[&self.1.needs[need].buffer][span(range)].to_vec()
    }

    fn set(&mut self, need: usize, range: &Range<u64>, cells: Vec<Cell>) {
        self.0.cells.get_mut(&self.1.needs[need].buffer).unwrap()[span(range)].copy_from_slice(&cells);
    }
}

impl Sequential {
    pub fn run(sizes: &[(BufferId, u64)], jobs: &[Job]) -> Self {
        let mut model = Self::default();
        for &(buffer, size) in sizes {
            model.cells.insert(buffer, vec![Cell::default(); size as usize]);
            model.spoiled.insert(buffer, vec![None; size as usize]);
        }
        for job in jobs {
            model.step(job);
        }
        model
    }

    fn step(&mut self, job: &Job) {
        let mut reads = job.uses().filter(|(.., mode)| matches!(mode, Mode::Read | Mode::Update));
        let inherited = reads.find_map(|(need, range, _)| {
            self.spoiled[&job.needs[need].buffer][span(range)].iter().find_map(|error| *error)
        });
        let fails = job.is_cancelled || matches!(job.kind, Kind::Launch { fails: true, .. });
        let outcome = inherited
            .map_or(if fails { Outcome::Failed(job.number) } else { Outcome::Done }, Outcome::Inherited);
        let mut carried = None;
        for (need, range, mode) in job.uses() {
            let spoiled = &mut self.spoiled.get_mut(&job.needs[need].buffer).unwrap()[span(range)];
            match (mode, outcome.error()) {
                (_, Some(error)) if mode.writes() => spoiled.fill(Some(*error)),
                (Mode::Source, _) => carried = Some(spoiled.to_vec()),
                (Mode::Replace, _) => {
                    spoiled.copy_from_slice(&carried.take().unwrap_or(vec![None; spoiled.len()]))
                }
                _ => {}
            }
        }
        let read = (0..job.parts()).map(|_| job.apply(&mut (&mut *self, job))).reduce(|_, last| last);
        let read = read.filter(|_| job.kind == Kind::Read && outcome == Outcome::Done).unwrap_or_default();
        self.results.push((outcome, read));
    }
}
