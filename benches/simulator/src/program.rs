//! A sequential program, as the bytes that its operations touch and the work that they do.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use warpbox_sched::fleet::{Cost, Need};
use warpbox_sched::{BufferId, Mode};

use crate::machine::{INSTRUCTIONS_PER_SECOND, MEMORY_BYTES_PER_SECOND};

/// Some bytes of one of a program's buffers.
#[derive(Clone, Copy)]
pub struct View {
    pub buffer: usize,
    start: u64,
    size: u64,
}

impl View {
    pub fn range(self) -> Range<u64> {
        self.start..self.start + self.size
    }

    /// Some of its `rows` equal rows.
    pub fn band(self, band: Range<u64>, rows: u64) -> Self {
        let start = self.size * band.start / rows;
        let end = self.size * band.end / rows;
        Self { start: self.start + start, size: end - start, ..self }
    }
}

#[derive(Clone)]
struct Argument {
    view: View,
    mode: Mode,
    /// The rows beyond its own that each row of the launch touches.
    halo: u64,
}

#[derive(Clone)]
pub struct Launch {
    name: &'static str,
    /// How many independent rows it has. With one, it cannot be split.
    pub rows: u64,
    instructions: f64,
    /// Memory traffic beyond one pass over each argument.
    extra_bytes: u64,
    arguments: Vec<Argument>,
}

/// A launch, or a band of its rows.
pub struct Piece {
    pub needs: Vec<Need>,
    pub cost: Cost,
    /// Its roofline time on an H100.
    pub seconds: f64,
}

impl Launch {
    fn with(&mut self, view: View, mode: Mode, halo: u64) -> &mut Self {
        self.arguments.push(Argument { view, mode, halo });
        self
    }

    pub fn reads(&mut self, view: View) -> &mut Self {
        self.with(view, Mode::Read, 0)
    }

    pub fn reads_around(&mut self, view: View, halo: u64) -> &mut Self {
        self.with(view, Mode::Read, halo)
    }

    pub fn reads_all(&mut self, view: View) -> &mut Self {
        self.with(view, Mode::Read, self.rows)
    }

    pub fn writes(&mut self, view: View) -> &mut Self {
        self.with(view, Mode::Write, 0)
    }

    pub fn updates(&mut self, view: View) -> &mut Self {
        self.with(view, Mode::Update, 0)
    }

    pub fn gathers(&mut self, extra_bytes: u64) -> &mut Self {
        self.extra_bytes = extra_bytes;
        self
    }

    /// The fleet is told only of the instructions, and must learn what memory traffic adds.
    pub fn piece(&self, buffers: &[BufferId], band: Range<u64>) -> Piece {
        let share = (band.end - band.start) as f64 / self.rows as f64;
        let mut needs = Vec::new();
        let mut bytes = self.extra_bytes as f64 * share;
        for &Argument { view, mode, halo } in &self.arguments {
            let view = view.band(band.start.saturating_sub(halo)..self.rows.min(band.end + halo), self.rows);
            bytes += view.size as f64 * if mode == Mode::Update { 2.0 } else { 1.0 };
            needs.push(Need::new(buffers[view.buffer], view.range(), mode));
        }
        let cost = Cost { kind: FxBuildHasher.hash_one(self.name), units: self.instructions * share };
        Piece {
            needs,
            cost,
            seconds: (cost.units / INSTRUCTIONS_PER_SECOND).max(bytes / MEMORY_BYTES_PER_SECOND),
        }
    }
}

#[derive(Clone)]
pub enum Step {
    Launch(Launch),
    Clear(View),
    /// The program waits for the bytes to reach the host.
    Read(View),
}

#[derive(Default)]
pub struct Program {
    pub sizes: Vec<u64>,
    pub inputs: Vec<View>,
    pub steps: Vec<Step>,
    pub outputs: Vec<View>,
}

impl Program {
    pub fn zeros(&mut self, size: u64) -> View {
        self.sizes.push(size);
        View { buffer: self.sizes.len() - 1, start: 0, size }
    }

    pub fn input(&mut self, size: u64) -> View {
        let view = self.zeros(size);
        self.inputs.push(view);
        view
    }

    pub fn launch(&mut self, name: &'static str, rows: u64, instructions: u64) -> &mut Launch {
        let launch =
            Launch { name, rows, instructions: instructions as f64, extra_bytes: 0, arguments: Vec::new() };
        self.steps.push(Step::Launch(launch));
        let Some(Step::Launch(launch)) = self.steps.last_mut() else { unreachable!("it was just pushed") };
        launch
    }

    pub fn clear(&mut self, view: View) {
        self.steps.push(Step::Clear(view));
    }

    pub fn read(&mut self, view: View) {
        self.steps.push(Step::Read(view));
    }
}
