//! The kernels that sort unsigned keys: Batcher's bitonic network for short rows, and the two of each pass of a radix
//! sort for long ones.

use super::code::{Type, Value, both};
use super::scan::scan_warp;
use super::shared::SharedArray;
use super::writer::{BLOCK, Grid, Writer};
use crate::index::Index;
use crate::op::{DIGIT_BITS, DIGITS, RADIX_TILE, RadixPass, SHORT_SORT, WARP};
use crate::{Element, Fold};

const WARPS: u64 = BLOCK / WARP;
/// The keys that each thread of a radix pass takes.
const KEYS_EACH: u64 = RADIX_TILE / BLOCK;

// A radix pass has a thread for each digit.
const _: () = assert!(DIGITS == BLOCK);

/// The part of a row that one block of a radix pass takes.
struct Tile {
    pass: RadixPass,
    row: Index,
    number: Index,
    blocks: u64,
}

/// A key, which is the greatest there can be if the thread is past the end.
#[derive(Clone, Copy)]
struct Key<'a> {
    value: Value<'a>,
    is_real: Option<Value<'a>>,
}

impl Tile {
    /// The place of its count of a digit, among those of all tiles.
    fn count_place(&self, digit: Index) -> Index {
        (self.row.clone() * DIGITS + digit) * self.pass.tiles() + self.number.clone()
    }
}

impl<'a> Writer<'a> {
    fn padded(&mut self, indices: &[Index], conditions: Vec<Option<Value<'a>>>) -> Vec<Key<'a>> {
        let values = self.values(self.graph[self.kernel.roots[0]].operands[0], indices);
        let pad = |(value, is_real): (Value<'a>, Option<Value<'a>>)| {
            let greatest = value.like((u64::MAX >> (64 - value.ty.bits())) as i64);
            Key { value: is_real.map_or(value, |is_real| greatest.unless(is_real, value)), is_real }
        };
        values.into_iter().zip(conditions).map(pad).collect()
    }

    /// Each row is padded to a power of two, and a block sorts as many as fit its shared memory.
    pub fn sort_rows(&mut self, length: u64) -> Grid {
        let id = self.kernel.roots[0];
        let rows = self.graph[id].size / length;
        let padded_length = length.next_power_of_two();
        let rows_each = SHORT_SORT / padded_length;
        let blocks = rows.div_ceil(rows_each);
        let keys = self.shared_array(self.graph[id].element.into(), Some(SHORT_SORT));
        let thread = self.code.special("tid.x");
        let block = self.block_index(blocks);

        let slots: Vec<Value> =
            (0..SHORT_SORT / BLOCK).map(|round| thread + (round * BLOCK) as i64).collect();
        let mut indices = Vec::new();
        let mut conditions = Vec::new();
        for slot in &slots {
            let slot = self.bind(*slot, SHORT_SORT);
            let (row, column) = self.atoms.divide(&slot, padded_length);
            let row = block.clone() * rows_each + row;
            conditions.push(both(self.is_below(&row, rows), self.is_below(&column, length)));
            indices.push(self.atoms.at_most(row, rows - 1) * length + self.atoms.at_most(column, length - 1));
        }
        let loaded = self.padded(&indices, conditions);
        for (slot, key) in slots.iter().zip(&loaded) {
            keys.set(*slot, key.value, None);
        }
        self.code.barrier();
        let padded_length = self.size(padded_length as i64).to(Type::S32);
        self.bitonic_network(keys, thread, padded_length);
        for ((slot, key), index) in slots.into_iter().zip(loaded).zip(indices) {
            self.store(id, &[index], &[keys.get(slot)], key.is_real);
        }
        Grid::of_blocks(blocks)
    }

    /// Each merge first compares mirrored places, so that every comparison puts the lesser key first.
    fn bitonic_network(&self, keys: SharedArray<'a>, thread: Value<'a>, length: Value<'a>) {
        let code = self.code;
        let half_run = thread.like(1).variable();
        code.repeat(|| {
            let distance = half_run.variable();
            code.repeat(|| {
                let partner_bits = distance.unless(distance.eq(half_run), half_run * 2 - 1);
                for round in 0..SHORT_SORT / 2 / BLOCK {
                    let pair = thread + (round * BLOCK) as i64;
                    let first = (pair + (pair & -distance)) & (SHORT_SORT as i64 - 1);
                    let second = (first ^ partner_bits) & (SHORT_SORT as i64 - 1);
                    let [a, b] = [first, second].map(|slot| keys.get(slot));
                    keys.set(first, a.binary("min", b), None);
                    keys.set(second, a.binary("max", b), None);
                }
                code.barrier();
                distance.set(distance >> 1);
                distance.gt(0)
            });
            half_run.set(half_run * 2);
            half_run.lt(length)
        });
    }

    fn tile(&mut self, pass: RadixPass) -> Tile {
        let keys = self.graph[self.kernel.roots[0]].operands[0];
        let blocks = self.graph[keys].size / pass.length * pass.tiles();
        let block = self.block_index(blocks);
        let (row, number) = self.atoms.divide(&block, pass.tiles());
        Tile { pass, row, number, blocks }
    }

    /// Each warp takes a run of the tile, 32 neighbouring keys at a time.
    fn tile_keys(&mut self, tile: &Tile, thread: Value<'a>) -> Vec<Key<'a>> {
        let length = tile.pass.length;
        let warp = self.bind(thread.shift_down(5), WARPS);
        let first =
            tile.number.clone() * RADIX_TILE + warp * (KEYS_EACH * WARP) + self.bind(thread & 31, WARP);
        let mut indices = Vec::new();
        let mut conditions = Vec::new();
        for round in 0..KEYS_EACH {
            let column = first.clone() + round * WARP;
            conditions.push(self.is_below(&column, length));
            indices.push(tile.row.clone() * length + self.atoms.at_most(column, length - 1));
        }
        self.padded(&indices, conditions)
    }

    fn digit_finder(&mut self, pass: RadixPass) -> impl Fn(Value<'a>) -> Value<'a> + use<'a> {
        let shift = self.size(pass.shift.into()).to(Type::S32);
        move |key| key.shift_down(shift).to(Type::S32) & (DIGITS as i64 - 1)
    }

    pub fn count_digits(&mut self, pass: RadixPass) -> Grid {
        let id = self.kernel.roots[0];
        let ty = Type::from(self.graph[id].element.unsigned());
        let tile = self.tile(pass);
        let thread = self.code.special("tid.x");
        let digit_of = self.digit_finder(pass);
        let counts = self.shared_array(Type::U32, Some(DIGITS));
        counts.set(thread, thread.like(0).variable(), None);
        self.code.barrier();
        for key in self.tile_keys(&tile, thread) {
            counts.add(digit_of(key.value), thread.like(1), key.is_real);
        }
        self.code.barrier();
        let place = tile.count_place(self.bind(thread, DIGITS));
        self.store(id, &[place], &[counts.get(thread).to(ty)], None);
        Grid::of_blocks(tile.blocks)
    }

    /// The tile is put in order in shared memory first, so that neighbouring threads store neighbouring keys.
    pub fn distribute(&mut self, pass: RadixPass) -> Grid {
        let id = self.kernel.roots[0];
        let code = self.code;
        let tile = self.tile(pass);
        let thread = code.special("tid.x");
        let digit_of = self.digit_finder(pass);
        // For each warp and digit: first how many keys it has, and then where in the tile they start.
        let counts = self.shared_array(Type::S32, Some(WARPS * DIGITS));
        let ordered = self.shared_array(self.graph[id].element.into(), Some(RADIX_TILE));
        // For each digit, what takes a key's place in the ordered tile to its place in the row.
        let shifts = self.shared_array(self.index_type, Some(DIGITS));
        let counters: Vec<Value> = (0..WARPS).map(|warp| thread + (warp * DIGITS) as i64).collect();
        for counter in &counters {
            counts.set(*counter, thread.like(0).variable(), None);
        }
        code.barrier();

        let keys = self.tile_keys(&tile, thread);
        let counter_of = |key: &Key<'a>| thread.shift_down(5).fma(DIGITS as i64, digit_of(key.value));
        let ranks: Vec<Value> = keys.iter().map(|key| rank(counts, counter_of(key), thread)).collect();
        code.barrier();

        let own_counts: Vec<Value> = counters.iter().map(|counter| counts.get(*counter)).collect();
        let total = own_counts[1..].iter().fold(own_counts[0], |sum, count| sum + *count);
        let mut start = self.sum_of_earlier_threads(total, thread);
        let place = tile.count_place(self.bind(thread, DIGITS));
        let start_in_row = self.value(self.graph[id].operands[1], &place).to(self.index_type);
        shifts.set(thread, start_in_row - start.to(self.index_type), None);
        for (counter, count) in counters.into_iter().zip(own_counts) {
            counts.set(counter, start, None);
            start = start + count;
        }
        code.barrier();

        for (key, rank) in keys.iter().zip(ranks) {
            ordered.set((counts.get(counter_of(key)) + rank) & (RADIX_TILE as i64 - 1), key.value, None);
        }
        code.barrier();

        // Keys from past the end come last, since they are the greatest and the order is stable.
        let own = self.bind(thread, BLOCK);
        let last = self.size(pass.length as i64 - 1);
        for round in 0..KEYS_EACH {
            let slot = thread + (round * BLOCK) as i64;
            let key = ordered.get(slot);
            let column = (shifts.get(digit_of(key)) + slot.to(self.index_type)).unsigned("min", last);
            let index = tile.row.clone() * pass.length + self.bind(column, pass.length);
            let is_real =
                self.is_below(&(tile.number.clone() * RADIX_TILE + own.clone() + round * BLOCK), pass.length);
            self.store(id, &[index], &[key], is_real);
        }
        Grid::of_blocks(tile.blocks)
    }

    fn sum_of_earlier_threads(&mut self, value: Value<'a>, thread: Value<'a>) -> Value<'a> {
        let totals = self.shared_array(value.ty, Some(WARPS));
        let lane = thread & 31;
        let warp = thread.shift_down(5);
        let through_own = scan_warp(Fold::Sum, Element::Int32, value, lane);
        totals.set(warp, through_own, Some(lane.eq(31)));
        self.code.barrier();
        let mut sum = through_own - value;
        for earlier in 0..WARPS as i64 - 1 {
            sum = sum.unless(warp.gt(earlier), sum + totals.get(warp.like(earlier).variable()));
        }
        sum
    }
}

/// How many of the warp's earlier keys have the same counter, whose low bits are their digit. It adds this round's.
fn rank<'a>(counts: SharedArray<'a>, counter: Value<'a>, thread: Value<'a>) -> Value<'a> {
    let code = thread.code;
    let mut peers = thread.like(-1);
    for bit in 0..DIGIT_BITS {
        let is_set = (counter & (1 << bit)).ne(0);
        let lanes = code.make(Type::S32, format_args!("vote.sync.ballot.b32"), &[is_set, thread.like(-1)]);
        peers = (!lanes).unless(is_set, lanes) & peers;
    }
    let earlier_peers = (peers & ((thread.like(1) << (thread & 31)) - 1)).count_ones();
    let before = counts.get(counter);
    code.line(format_args!("bar.warp.sync 0xffffffff"));
    counts.set(counter, before + peers.count_ones(), Some(earlier_peers.eq(0)));
    code.line(format_args!("bar.warp.sync 0xffffffff"));
    before + earlier_peers
}
