//! Tiles of matrices of a short real type in shared memory, and the tensor cores' instructions on them.
//!
//! Each row of a tile ends in 16 spare bytes, so that the eight rows which `ldmatrix` reads at once lie in different banks.

use super::code::{Predicate, Type, Value, Vector, both};
use super::memory::pack;
use super::writer::Writer;
use crate::Element;
use crate::graph::NodeId;
use crate::index::{Coordinate, Index};
use crate::op::Op;

/// The elements that one thread copies at once.
pub(super) const RUN: u64 = 8;
/// The side of the square that one `ldmatrix` loads. One `mma` makes half of such a square.
pub(super) const FRAGMENT: u64 = 16;

/// A thread computes up to so many runs at once, if they weigh no more than that together.
const MAX_RUNS_AT_ONCE: u64 = 4;
const MAX_RUNS_WEIGHT: u64 = 480;

/// The four sums of a 16 × 8 result that one lane has: two neighbours in row `lane / 4`, and two more eight rows down.
pub(super) type Sums<'a> = [Value<'a>; 4];

#[derive(Clone, Copy)]
pub(super) struct TileShape {
    pub rows: u64,
    /// A power of two, from 16 to 256.
    pub columns: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    pub shape: TileShape,
    /// In shared memory.
    pub address: Value<'a>,
}

/// A part of a batch of matrices, which has zeros wherever it reaches past them.
pub(super) struct Region {
    pub node: NodeId,
    /// The rows and the columns of each matrix.
    pub sides: [u64; 2],
    pub batch: Index,
    /// Which it is, down and across, of the tiles that cover the matrix.
    pub place: [Index; 2],
}

/// Where a warp's lanes find their rows of a fragment, in a tile.
#[derive(Clone, Copy)]
pub(super) struct Fragments<'a> {
    address: Value<'a>,
    shape: TileShape,
    /// Whether the tile's rows run along the axis that is summed.
    is_along_depth: bool,
}

impl TileShape {
    fn row_bytes(self) -> u64 {
        2 * (self.columns + RUN)
    }

    pub fn bytes(self) -> u64 {
        self.rows * self.row_bytes()
    }

    /// From the tile's start to an element.
    pub fn offset(self, row: u64, column: u64) -> i64 {
        (row * self.row_bytes() + 2 * column) as i64
    }
}

impl<'a> Tile<'a> {
    pub fn address_of(self, row: Value<'a>, column: Value<'a>) -> Value<'a> {
        column.fma(2, row.fma(self.shape.row_bytes() as i64, self.address))
    }

    /// A *line* is a row of a left operand, or a column of a right one. The warp's fragments start at `first_line`.
    pub fn fragments(self, first_line: Value<'a>, is_along_depth: bool, is_right: bool) -> Fragments<'a> {
        let lane = self.address.code.special("tid.x") & 31;
        // Each eight lanes name one quarter of the fragment, in the order in which `mma` takes them.
        let halves = [lane & 8, (lane >> 1) & 8];
        let line = first_line + halves[usize::from(is_right)];
        let depth = halves[usize::from(!is_right)];
        let [row, column] = if is_along_depth { [line, depth] } else { [depth, line] };
        Fragments { address: self.address_of(row + (lane & 7), column), shape: self.shape, is_along_depth }
    }
}

impl<'a> Fragments<'a> {
    /// Both places are counted in fragments.
    pub fn load(self, line: u64, depth: u64) -> [Value<'a>; 4] {
        let code = self.address.code;
        let [row, column] = if self.is_along_depth { [line, depth] } else { [depth, line] };
        let offset = self.shape.offset(row * FRAGMENT, column * FRAGMENT);
        let transposed = if self.is_along_depth { "" } else { ".trans" };
        let words = [Type::U32; 4].map(|ty| code.register(ty));
        let address = self.address;
        code.line(format_args!(
            "ldmatrix.sync.aligned.m8n8.x4{transposed}.shared.b16 {}, [{address}+{offset}]",
            Vector(&words)
        ));
        words
    }
}

fn type_name(element: Element) -> &'static str {
    if element == Element::Bfloat16 { "bf16" } else { "f16" }
}

/// Adds the product of two fragments to the two halves of a 16 × 16 result.
pub(super) fn multiply_fragments<'a>(
    element: Element,
    sums: &[Sums<'a>],
    left: [Value<'a>; 4],
    right: [Value<'a>; 4],
) {
    let ty = type_name(element);
    for (sums, right) in sums.iter().zip(right.chunks(2)) {
        let operands = format!("{0}, {1}, {2}, {0}", Vector(sums), Vector(&left), Vector(right));
        left[0].code.line(format_args!("mma.sync.aligned.m16n8k16.row.col.f32.{ty}.{ty}.f32 {operands}"));
    }
}

/// Two neighbours, rounded and in one word.
pub(super) fn pack_pair<'a>(element: Element, first: Value<'a>, second: Value<'a>) -> Value<'a> {
    first.code.make(Type::U32, format_args!("cvt.rn.{}x2.f32", type_name(element)), &[second, first])
}

impl<'a> Writer<'a> {
    pub fn zero_sums(&self, count: u64) -> Vec<Sums<'a>> {
        (0..count).map(|_| [0.0; 4].map(|zero| self.code.number(Type::F32, zero).variable())).collect()
    }

    /// Ends a group of copies.
    pub fn commit_copies(&self) {
        self.code.line(format_args!("cp.async.commit_group"));
    }

    /// Waits until the whole block has all but so many of the latest groups.
    pub fn await_copies(&self, pending: u32) {
        self.code.line(format_args!("cp.async.wait_group {pending}"));
        self.code.barrier();
    }

    /// Has a block of so many threads start to fill a tile, if the condition holds. Stored elements are copied in the
    /// background, and any others are computed now.
    pub fn fill_tile(&mut self, tile: Tile<'a>, region: &Region, threads: u64, condition: Option<Value<'a>>) {
        let runs_per_row = tile.shape.columns / RUN;
        let rows_per_round = threads / runs_per_row;
        let rounds = tile.shape.rows / rows_per_round;
        let thread = self.code.special("tid.x");
        let own_row = thread.shift_down(i64::from(runs_per_row.ilog2()));
        let own_run = thread & (runs_per_row as i64 - 1);
        let address = tile.address_of(own_row, own_run * RUN as i64);
        let first_row = region.place[0].clone() * tile.shape.rows + self.bind(own_row, rows_per_round);
        let run = region.place[1].clone() * runs_per_row + self.bind(own_run, runs_per_row);
        let round_bytes = tile.shape.offset(rows_per_round, 0);

        let mut copies = Vec::new();
        for round in 0..rounds {
            copies.extend(self.stored_run(region, first_row.clone() + round * rows_per_round, &run));
        }
        if copies.len() as u64 == rounds {
            for (round, (source, index, is_inside)) in (0..).zip(copies) {
                let from = self.address(source, &index);
                let size = is_inside
                    .map_or(String::new(), |is_inside| format!(", {}", thread.like(0).unless(is_inside, 16)));
                self.code.line(format_args!(
                    "{}cp.async.cg.shared.global [{address}+{}], [{from}], 16{size}",
                    Predicate(condition),
                    round * round_bytes
                ));
            }
            return;
        }
        let compute = |writer: &mut Self| {
            let are_runs_whole = region.sides[1].is_multiple_of(RUN);
            let at_once = if are_runs_whole { writer.runs_at_once(rounds) } else { 1 };
            writer.count(rounds / at_once, |writer, group| {
                let mut runs = Vec::new();
                for place in 0..at_once {
                    let round = group.clone() * at_once + place;
                    let values =
                        writer.computed_run(region, first_row.clone() + round.clone() * rows_per_round, &run);
                    runs.push((round, pack(&values, writer.graph[region.node].element)));
                }
                for (round, words) in runs {
                    let to = writer.index(&round).to(Type::S32).fma(round_bytes, address);
                    writer.code.line(format_args!("st.shared.v4.u32 [{to}], {}", Vector(&words)));
                }
            });
        };
        match condition {
            Some(condition) => self.when(condition, compute),
            None => compute(self),
        }
    }

    /// How many of its rounds a thread should take together, so that what they load is in flight at once.
    pub fn runs_at_once(&self, rounds: u64) -> u64 {
        1 << (MAX_RUNS_WEIGHT / self.kernel.weight).clamp(1, MAX_RUNS_AT_ONCE.min(rounds)).ilog2()
    }

    /// The start of a row, and whether it is one of the matrix's.
    fn row_start(&mut self, region: &Region, row: Index) -> (Index, Option<Value<'a>>) {
        let [rows, columns] = region.sides;
        let is_inside = self.is_below(&row, rows);
        ((region.batch.clone() * rows + self.atoms.at_most(row, rows - 1)) * columns, is_inside)
    }

    /// The stored node that has a run's elements together and aligned, where they start, and whether they are wanted.
    fn stored_run(
        &mut self,
        region: &Region,
        row: Index,
        run: &Index,
    ) -> Option<(NodeId, Index, Option<Value<'a>>)> {
        let columns = region.sides[1];
        if !columns.is_multiple_of(RUN) {
            return None;
        }
        let (start, has_row) = self.row_start(region, row);
        let first = start + self.atoms.at_most(run.clone(), columns / RUN - 1) * RUN;
        let (source, index, coordinates) = self.through_views(region.node, first.clone());
        let are_together = (1..RUN).all(|place| {
            let (_, next, next_coordinates) = self.through_views(region.node, first.clone() + place);
            next == index.clone() + place && next_coordinates == coordinates
        });
        let is_aligned = index.constant % RUN as i64 == 0 && self.run_length(source, &index, RUN) == RUN;
        if !(self.loads(source) && are_together && is_aligned) {
            return None;
        }
        let is_inside = both(has_row, self.is_below(run, columns / RUN));
        Some((source, index, both(is_inside, self.are_inside(&coordinates))))
    }

    /// The node below any views and borders of zeros, and its element. That is zero instead if a coordinate is off its axis.
    fn through_views(&mut self, mut id: NodeId, mut index: Index) -> (NodeId, Index, Vec<Coordinate>) {
        let mut coordinates = Vec::new();
        while !self.loads(id) {
            let node = &self.graph[id];
            index = match &node.op {
                Op::View(layout) => self.atoms.locate(layout, &index),
                Op::Pad(axes) if node.operands.len() == 1 => {
                    let (nearest, own) = self.atoms.unpad(axes, &index);
                    coordinates.extend(own);
                    nearest
                }
                _ => break,
            };
            id = node.operands[0];
        }
        (id, index, coordinates)
    }

    fn computed_run(&mut self, region: &Region, row: Index, run: &Index) -> Vec<Value<'a>> {
        let columns = region.sides[1];
        let (start, has_row) = self.row_start(region, row);
        let unit = if columns.is_multiple_of(RUN) { RUN } else { 1 };
        let mut indices = Vec::new();
        let mut conditions = Vec::new();
        for part in 0..RUN / unit {
            let place = run.clone() * (RUN / unit) + part;
            let is_inside = both(has_row, self.is_below(&place, columns / unit));
            let first = start.clone() + self.atoms.at_most(place, columns / unit - 1) * unit;
            indices.extend((0..unit).map(|within| first.clone() + within));
            conditions.extend((0..unit).map(|_| is_inside));
        }
        self.width = unit;
        let values = self.values(region.node, &indices).into_iter().zip(conditions);
        values.map(|(value, is_inside)| value.or_zero(is_inside)).collect()
    }
}
