//! The kernel that multiplies matrices of a short real type on tensor cores, with whatever comes before and after.
//!
//! A block makes one tile of the result, and each of its warps a part of that. The operands pass through
//! a ring of three stages in shared memory, so that two are on their way while one is multiplied. The result goes through
//! shared memory too, so that each thread ends with neighbouring elements.

use super::code::{Type, Value, Vector, both};
use super::elements::from_bits;
use super::tiles::{FRAGMENT, RUN, Region, Sums, Tile, TileShape};
use super::tiles::{multiply_fragments, pack_pair};
use super::writer::{Grid, Writer};
use crate::Element;
use crate::graph::NodeId;
use crate::index::Index;
use crate::op::{Op, ProductMethod, TILE_CAPABILITY, Tiling, WARP};

const STAGES: u64 = 3;

/// One block's part of a product.
struct Block<'a> {
    id: NodeId,
    tiling: Tiling,
    batch: Index,
    /// Its tile, down and across.
    place: [Index; 2],
    shared: Value<'a>,
    /// The first row and the first column of this warp's part of the tile.
    corner: [Value<'a>; 2],
}

impl Tiling {
    /// Of the left operand, or the right.
    fn operand_tile(&self, side: usize) -> TileShape {
        match self.are_along_depth[side] {
            true => TileShape { rows: self.tile[side], columns: self.depth },
            false => TileShape { rows: self.depth, columns: self.tile[side] },
        }
    }

    /// The rows and the columns of a warp's part.
    fn part(&self) -> [u64; 2] {
        let ProductMethod::TensorCores { part, .. } = self.method else {
            unreachable!("it has no warps' parts")
        };
        part
    }

    fn threads(&self) -> u64 {
        self.tile[0] * self.tile[1] / (self.part()[0] * self.part()[1]) * WARP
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

/// A tile counts its columns in elements of 16 bits, of which a result of float32 takes two.
fn halves_in(element: Element) -> u64 {
    element.bytes() / 2
}

impl<'a> Writer<'a> {
    /// The block's batch, and its tile, down and across.
    pub fn own_tile(&mut self, tiling: &Tiling) -> (Index, [Index; 2]) {
        let number = self.block_index(tiling.blocks());
        let (line, column) = self.atoms.divide(&number, tiling.n.div_ceil(tiling.tile[1]));
        let (batch, row) = self.atoms.divide(&line, tiling.m.div_ceil(tiling.tile[0]));
        (batch, [row, column])
    }

    pub fn tiled_product(&mut self, id: NodeId) -> Grid {
        let Op::TiledProduct(tiling) = &self.graph[id].op else { unreachable!("only a product has tiles") };
        let tiling = **tiling;
        self.capability = TILE_CAPABILITY;
        let [rows, columns] = tiling.tile;
        let (batch, place) = self.own_tile(&tiling);
        let warp = self.code.special("tid.x").shift_down(5);
        let warps_down = rows / tiling.part()[0];
        let own_part = [warp & (warps_down as i64 - 1), warp >> i64::from(warps_down.ilog2())];
        let corner = [0, 1].map(|side| own_part[side] * tiling.part()[side] as i64);
        let shared = self.shared_array(Type::U32, None).start();
        let block = Block { id, tiling, batch, place, shared, corner };

        let sums = self.accumulate(&block);
        let shape = TileShape { rows, columns: columns * halves_in(self.graph[id].element) };
        let result = Tile { shape, address: shared };
        self.await_copies(0);
        self.put_sums(&block, result, &sums);
        self.code.barrier();
        self.finish_tile(&block, result);
        let shared_bytes = (STAGES.min(tiling.steps()) * tiling.stage_bytes()).max(shape.bytes());
        Grid { blocks: tiling.blocks(), threads: tiling.threads(), shared_bytes }
    }

    /// Starts to bring in one operand's tile for a step, if there is such a step.
    fn fetch(&mut self, block: &Block<'a>, side: usize, step: Index) {
        let tiling = block.tiling;
        let steps = tiling.steps();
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

    /// The sums of the warp's part, row by row.
    fn accumulate(&mut self, block: &Block<'a>) -> Vec<Sums<'a>> {
        let tiling = block.tiling;
        let [down, across] = tiling.part().map(|side| side / FRAGMENT);
        let sums = self.zero_sums(2 * down * across);
        self.count(STAGES - 1, |writer, step| {
            writer.fetch(block, 0, step.clone());
            writer.fetch(block, 1, step);
            writer.commit_copies();
        });
        self.count(tiling.steps(), |writer, step| writer.multiply_step(block, step, &sums));
        sums
    }

    /// Each slice's fragments are loaded a slice ahead, and the copies for a later step are spread between the first slices.
    /// So the tensor cores seldom wait for either.
    fn multiply_step(&mut self, block: &Block<'a>, step: Index, sums: &[Sums<'a>]) {
        let tiling = block.tiling;
        let element = self.graph[self.graph[block.id].operands[0]].element;
        // The barrier also shows that no warp still reads the stage that is filled next.
        self.await_copies(STAGES as u32 - 2);
        let tiles = block.stage(self.index(&step));
        let fragments = [0, 1]
            .map(|side| tiles[side].fragments(block.corner[side], tiling.are_along_depth[side], side == 1));
        let load = |slice: u64| {
            [0, 1].map(|side| {
                (0..tiling.part()[side] / FRAGMENT)
                    .map(|line| fragments[side].load(line, slice))
                    .collect::<Vec<_>>()
            })
        };
        let slices = (tiling.depth / FRAGMENT) as usize;
        let mut loaded = vec![load(0)];
        for slice in 0..slices {
            if loaded.len() < slices {
                loaded.push(load(slice as u64 + 1));
            }
            if slice < 2 && tiling.steps() >= STAGES {
                self.fetch(block, slice, step.clone() + (STAGES - 1));
            }
            let [lefts, rights] = &loaded[slice];
            for (place, pair) in sums.chunks(2).enumerate() {
                multiply_fragments(element, pair, lefts[place / rights.len()], rights[place % rights.len()]);
            }
        }
        self.commit_copies();
    }

    fn put_sums(&self, block: &Block<'a>, result: Tile<'a>, sums: &[Sums<'a>]) {
        let element = self.graph[block.id].element;
        let halves = halves_in(element);
        let lane = self.code.special("tid.x") & 31;
        let column = (lane & 3).fma(2, block.corner[1]);
        let address = result.address_of(block.corner[0] + (lane >> 2), column * halves as i64);
        let per_row = 2 * block.tiling.part()[1] / FRAGMENT;
        for (place, sums) in (0..).zip(sums) {
            for (half, pair) in (0..).zip(sums.chunks(2)) {
                let offset =
                    result.shape.offset(place / per_row * FRAGMENT + 8 * half, place % per_row * 8 * halves);
                if element.is_half() {
                    let word = pack_pair(element, pair[0], pair[1]);
                    self.code.line(format_args!("st.shared.u32 [{address}+{offset}], {word}"));
                } else {
                    self.code.line(format_args!("st.shared.v2.f32 [{address}+{offset}], {}", Vector(pair)));
                }
            }
        }
    }

    /// Computes and stores the kernel's roots, from the product's elements.
    fn finish_tile(&mut self, block: &Block<'a>, result: Tile<'a>) {
        let kernel = self.kernel;
        let Tiling { m, n, tile: [rows, columns], .. } = block.tiling;
        let halves = halves_in(self.graph[block.id].element);
        let width = if n.is_multiple_of(RUN / halves) { RUN / halves } else { 1 };
        self.width = width;
        let runs_per_row = columns / width;
        let rows_per_round = block.tiling.threads() / runs_per_row;
        let thread = self.code.special("tid.x");
        let own_row = thread.shift_down(i64::from(runs_per_row.ilog2()));
        let own_run = thread & (runs_per_row as i64 - 1);
        let first_row = block.place[0].clone() * rows + self.bind(own_row, rows_per_round);
        let run = block.place[1].clone() * runs_per_row + self.bind(own_run, runs_per_row);
        let has_run = self.is_below(&run, n / width);
        let own_columns = self.clamped_run(&run, width, n);
        let rounds = rows / rows_per_round;
        let at_once = self.runs_at_once(rounds);

        self.count(rounds / at_once, |writer, group| {
            let mut runs = Vec::new();
            for place in 0..at_once {
                let round = group.clone() * at_once + place;
                let row = first_row.clone() + round.clone() * rows_per_round;
                let is_inside = both(writer.is_below(&row, m), has_run);
                let start = (block.batch.clone() * m + writer.atoms.at_most(row, m - 1)) * n;
                let indices: Vec<Index> =
                    own_columns.iter().map(|column| start.clone() + column.clone()).collect();
                writer.load_early(&kernel.roots, &indices);
                runs.push((round, indices, is_inside));
            }
            for (round, indices, is_inside) in runs {
                let row_in_tile = writer.index(&round).to(Type::S32).fma(rows_per_round as i64, own_row);
                let address = result.address_of(row_in_tile, own_run * (width * halves) as i64);
                let products = writer.read_run(block.id, address);
                for root in kernel.roots.iter().rev() {
                    let mut values = Vec::new();
                    for (index, product) in indices.iter().zip(&products) {
                        writer.known.anchored.insert(block.id, *product);
                        values.push(writer.value(*root, index));
                    }
                    writer.store(*root, &indices, &values, is_inside);
                }
            }
        });
    }

    /// A thread's elements of a node, from shared memory.
    fn read_run(&self, id: NodeId, address: Value<'a>) -> Vec<Value<'a>> {
        let element = self.graph[id].element;
        let (count, suffix) =
            if self.width > 1 { (4, "v4.u32".into()) } else { (1, format!("u{}", element.bits())) };
        let mut words: Vec<Value> = (0..count).map(|_| self.code.register(Type::U32)).collect();
        self.code.line(format_args!("ld.shared.{suffix} {}, [{address}]", Vector(&words)));
        if element.is_half() && self.width > 1 {
            words = words.into_iter().flat_map(|word| [word, word >> 16]).collect();
        }
        words.into_iter().map(|bits| from_bits(bits, element)).collect()
    }
}
