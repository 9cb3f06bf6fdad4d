//! The kernel that multiplies matrices of a short real type on tensor cores, with whatever comes before and after.
//!
//! A block makes one tile of the result, and each of its warps a square of half its height. The operands pass through
//! a ring of three stages in shared memory, so that two are on their way while one is multiplied. The result goes through
//! shared memory too, so that each thread ends with neighbouring elements.

use super::code::{Type, Value, Vector, both};
use super::elements::from_bits;
use super::tiles::{FRAGMENT, RUN, Region, Sums, Tile, TileShape};
use super::tiles::{multiply_fragments, pack_pair};
use super::writer::{Grid, Writer};
use crate::graph::NodeId;
use crate::index::Index;
use crate::op::{TILE_CAPABILITY, Tiling, WARP};

const STAGES: u64 = 3;

/// One block's part of a product.
struct Block<'a> {
    id: NodeId,
    tiling: Tiling,
    batch: Index,
    /// Its tile, down and across.
    place: [Index; 2],
    shared: Value<'a>,
    /// The first row and the first column of this warp's square of the tile.
    square: [Value<'a>; 2],
}

impl Tiling {
    /// Of the left operand, or the right.
    fn operand_tile(&self, side: usize) -> TileShape {
        match self.are_along_depth[side] {
            true => TileShape { rows: self.tile[side], columns: self.depth },
            false => TileShape { rows: self.depth, columns: self.tile[side] },
        }
    }

    /// Of a warp's square.
    fn side(&self) -> u64 {
        self.tile[0] / 2
    }

    fn threads(&self) -> u64 {
        2 * self.tile[1] / self.side() * WARP
    }

    fn stage_bytes(&self) -> u64 {
        self.operand_tile(0).bytes() + self.operand_tile(1).bytes()
    }
}

impl<'a> Block<'a> {
    /// The operands' tiles for one step along the sum.
    fn stage(&self, step: Value<'a>) -> [Tile<'a>; 2] {
        let start = step
            .to(Type::S32)
            .unsigned("rem", STAGES as i64)
            .fma(self.tiling.stage_bytes() as i64, self.shared);
        let left = Tile { shape: self.tiling.operand_tile(0), address: start };
        [left, Tile { shape: self.tiling.operand_tile(1), address: start + left.shape.bytes() as i64 }]
    }
}

impl<'a> Writer<'a> {
    pub fn tiled_product(&mut self, id: NodeId, tiling: Tiling) -> Grid {
        self.capability = TILE_CAPABILITY;
        let [rows, columns] = tiling.tile;
        let down = tiling.m.div_ceil(rows);
        let across = tiling.n.div_ceil(columns);
        let blocks = tiling.batches * down * across;
        let number = self.bind(self.block_number(), blocks);
        let (line, column) = self.atoms.divide(&number, across);
        let (batch, row) = self.atoms.divide(&line, down);
        let warp = self.code.special("tid.x").shift_down(5);
        let square = [warp & 1, warp >> 1].map(|place| place * tiling.side() as i64);
        let shared = self.shared_array(Type::U32, None).start();
        let block = Block { id, tiling, batch, place: [row, column], shared, square };

        let sums = self.accumulate(&block);
        let result = Tile { shape: TileShape { rows, columns }, address: shared };
        self.await_copies(0);
        self.put_sums(&block, result, &sums);
        self.code.barrier();
        self.finish_tile(&block, result);
        Grid { blocks, threads: tiling.threads(), shared_bytes: STAGES * tiling.stage_bytes() }
    }

    /// Starts to bring in one operand's tile for a step, if there is such a step.
    fn fetch(&mut self, block: &Block<'a>, side: usize, step: Index) {
        let tiling = block.tiling;
        let steps = tiling.k.div_ceil(tiling.depth);
        let exists = self.is_below(&step, steps);
        let tile = block.stage(self.index(&step))[side];
        let mut sides = [[tiling.m, tiling.n][side], tiling.k];
        let mut place = [block.place[side].clone(), self.atoms.at_most(step, steps - 1)];
        if !tiling.are_along_depth[side] {
            sides.reverse();
            place.reverse();
        }
        let region =
            Region { node: self.graph[block.id].operands[side], sides, batch: block.batch.clone(), place };
        self.fill_tile(tile, &region, tiling.threads(), exists);
    }

    /// The sums of the warp's square, row by row.
    fn accumulate(&mut self, block: &Block<'a>) -> Vec<Sums<'a>> {
        let tiling = block.tiling;
        let count = tiling.side() / FRAGMENT;
        let sums = self.zero_sums(2 * count * count);
        let steps = tiling.k.div_ceil(tiling.depth);
        self.count(STAGES - 1, |writer, step| {
            writer.fetch(block, 0, step.clone());
            writer.fetch(block, 1, step);
            writer.commit_copies();
        });
        self.count(steps, |writer, step| writer.multiply_step(block, step, &sums));
        sums
    }

    /// Each part's fragments are loaded a part ahead, and the copies for a later step are spread between the first parts.
    /// So the tensor cores seldom wait for either.
    fn multiply_step(&mut self, block: &Block<'a>, step: Index, sums: &[Sums<'a>]) {
        let tiling = block.tiling;
        let element = self.graph[block.id].element;
        // The barrier also shows that no warp still reads the stage that is filled next.
        self.await_copies(STAGES as u32 - 2);
        let tiles = block.stage(self.index(&step));
        let fragments = [0, 1]
            .map(|side| tiles[side].fragments(block.square[side], tiling.are_along_depth[side], side == 1));
        let load = |part: u64| {
            fragments.map(|side| {
                (0..tiling.side() / FRAGMENT).map(|line| side.load(line, part)).collect::<Vec<_>>()
            })
        };
        let parts = (tiling.depth / FRAGMENT) as usize;
        let has_later_steps = tiling.k.div_ceil(tiling.depth) >= STAGES;
        let mut loaded = vec![load(0)];
        for part in 0..parts {
            if loaded.len() < parts {
                loaded.push(load(part as u64 + 1));
            }
            if part < 2 && has_later_steps {
                self.fetch(block, part, step.clone() + (STAGES - 1));
            }
            let [lefts, rights] = &loaded[part];
            for (place, pair) in sums.chunks(2).enumerate() {
                multiply_fragments(element, pair, lefts[place / rights.len()], rights[place % rights.len()]);
            }
        }
        self.commit_copies();
    }

    fn put_sums(&self, block: &Block<'a>, result: Tile<'a>, sums: &[Sums<'a>]) {
        let element = self.graph[block.id].element;
        let lane = self.code.special("tid.x") & 31;
        let address = result.address_of(block.square[0] + (lane >> 2), (lane & 3).fma(2, block.square[1]));
        let per_row = 2 * block.tiling.side() / FRAGMENT;
        for (place, sums) in (0..).zip(sums) {
            for (half, pair) in (0..).zip(sums.chunks(2)) {
                let offset = result.shape.offset(place / per_row * FRAGMENT + 8 * half, place % per_row * 8);
                let word = pack_pair(element, pair[0], pair[1]);
                self.code.line(format_args!("st.shared.u32 [{address}+{offset}], {word}"));
            }
        }
    }

    /// Computes and stores the kernel's roots, from the product's elements.
    fn finish_tile(&mut self, block: &Block<'a>, result: Tile<'a>) {
        let Tiling { m, n, tile: [rows, columns], .. } = block.tiling;
        let width = if n.is_multiple_of(RUN) { RUN } else { 1 };
        self.width = width;
        let runs_per_row = columns / width;
        let rows_per_round = block.tiling.threads() / runs_per_row;
        let thread = self.code.special("tid.x");
        let own_row = thread.shift_down(i64::from(runs_per_row.ilog2()));
        let own_run = thread & (runs_per_row as i64 - 1);
        let first_row = block.place[0].clone() * rows + self.bind(own_row, rows_per_round);
        let run = block.place[1].clone() * runs_per_row + self.bind(own_run, runs_per_row);
        let has_run = self.is_below(&run, n / width);
        let column = self.atoms.at_most(run, n / width - 1) * width;

        self.count(rows / rows_per_round, |writer, round| {
            let row_in_tile = writer.index(&round).to(Type::S32).fma(rows_per_round as i64, own_row);
            let products = writer.read_run(block.id, result.address_of(row_in_tile, own_run * width as i64));
            let row = first_row + round * rows_per_round;
            let is_inside = both(writer.is_below(&row, m), has_run);
            let first = (block.batch.clone() * m + writer.atoms.at_most(row, m - 1)) * n + column;
            let indices: Vec<Index> = (0..width).map(|place| first.clone() + place).collect();
            for root in writer.kernel.roots.iter().rev() {
                let mut values = Vec::new();
                for (index, product) in indices.iter().zip(&products) {
                    writer.known.anchored.insert(block.id, *product);
                    values.push(writer.value(*root, index));
                }
                writer.store(*root, &indices, &values, is_inside);
            }
        });
    }

    /// A thread's elements of a node, from shared memory.
    fn read_run(&self, id: NodeId, address: Value<'a>) -> Vec<Value<'a>> {
        let words: Vec<Value> = (0..self.width.div_ceil(2)).map(|_| self.code.register(Type::U32)).collect();
        let suffix = if self.width == RUN { "v4.u32" } else { "u16" };
        self.code.line(format_args!("ld.shared.{suffix} {}, [{address}]", Vector(&words)));
        let halves = words.into_iter().flat_map(|word| [word, word >> 16]).take(self.width as usize);
        halves.map(|bits| from_bits(bits, self.graph[id].element)).collect()
    }
}
