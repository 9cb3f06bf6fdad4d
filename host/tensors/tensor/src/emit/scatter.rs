//! The kernels that write or combine values at loaded places.

use super::code::{Predicate, Type, Value, both};
use super::elements::{bits_type, from_bits, to_bits};
use super::elementwise::{Span, vector_width};
use super::functions::combine;
use super::writer::{BLOCK, Grid, Writer};
use crate::index::Index;
use crate::{Binary, Element};

/// Sums that take no more than this are first kept in each block's shared memory, where threads collide less.
const MAX_PRIVATE_BYTES: u64 = 32 << 10;
/// A block then takes at least this many values for each sum, which pays for clearing and adding up its own.
const VALUES_PER_SUM: u64 = 8;
/// That is worth doing if there are this many blocks. More than the most would only collide more at the end.
const LEAST_PRIVATE_BLOCKS: u64 = 16;
const MOST_PRIVATE_BLOCKS: u64 = 2048;

/// One value on its way to its place.
struct Update<'a> {
    place: Index,
    is_wanted: Value<'a>,
    value: Value<'a>,
}

/// The type of an atomic sum. One of 64 bits must be unsigned.
fn sum_type(element: Element) -> Type {
    if element.is_real() { element.into() } else { bits_type(element) }
}

impl<'a> Writer<'a> {
    /// A type that is combined has 32 bits or more.
    pub fn scatter(&mut self, operation: Option<Binary>) -> Grid {
        let id = self.kernel.roots[0];
        let node = &self.graph[id];
        let count = self.graph[node.operands[1]].size;
        let widest = vector_width(self.kernel, count);
        let width = if count.is_multiple_of(widest) { widest } else { 1 };
        let rounds = (VALUES_PER_SUM * node.size).max(count / MOST_PRIVATE_BLOCKS).div_ceil(BLOCK * width);
        let blocks = count.div_ceil(rounds * BLOCK * width);
        if operation == Some(Binary::Add)
            && node.bytes() <= MAX_PRIVATE_BYTES
            && blocks >= LEAST_PRIVATE_BLOCKS
        {
            self.width = width;
            return self.add_privately(blocks, rounds);
        }
        self.each_thread(Span { start: 0, threads: count / width, width }, |writer, indices| {
            for Update { place, is_wanted, value } in writer.updates(&indices) {
                match operation {
                    Some(operation) => writer.combine_atomically(operation, &place, value, is_wanted),
                    None => writer.store(id, &[place], &[value], Some(is_wanted)),
                }
            }
        })
    }

    fn updates(&mut self, indices: &[Index]) -> Vec<Update<'a>> {
        let node = &self.graph[self.kernel.roots[0]];
        self.load_early(&node.operands[1..], indices);
        let mut updates = Vec::new();
        for index in indices {
            updates.push(Update {
                place: self.atoms.loaded(node.operands[1], index, node.size),
                is_wanted: self.value(node.operands[1], index).ge(0),
                value: self.value(node.operands[2], index),
            });
        }
        updates
    }

    fn combine_atomically(
        &mut self,
        operation: Binary,
        place: &Index,
        value: Value<'a>,
        is_wanted: Value<'a>,
    ) {
        let id = self.kernel.roots[0];
        let element = self.graph[id].element;
        let code = self.code;
        let address = self.address(id, place);
        let bits = element.bits();
        let instruction = match operation {
            Binary::Add => format!("add.{}", sum_type(element)),
            Binary::Minimum if element.is_integer() => format!("min.{}", value.ty),
            Binary::Maximum if element.is_integer() => format!("max.{}", value.ty),
            Binary::And => format!("and.b{bits}"),
            Binary::Or => format!("or.b{bits}"),
            Binary::Xor => format!("xor.b{bits}"),
            // Any other is tried until no other thread has changed the place meanwhile.
            _ => {
                return code.when(is_wanted, || {
                    let expected = code.register(bits_type(element));
                    code.line(format_args!("ld.volatile.global.b{bits} {expected}, [{address}]"));
                    code.repeat(|| {
                        let new = to_bits(
                            combine(operation, element, from_bits(expected, element), value),
                            element,
                        );
                        let found = code.register(expected.ty);
                        code.line(format_args!(
                            "atom.global.cas.b{bits} {found}, [{address}], {expected}, {new}"
                        ));
                        let has_changed = found.ne(expected);
                        expected.set(found);
                        has_changed
                    });
                });
            }
        };
        code.line(format_args!(
            "{}red.global.{instruction} [{address}], {value}",
            Predicate(Some(is_wanted))
        ));
    }

    fn add_privately(&mut self, blocks: u64, rounds: u64) -> Grid {
        let node = &self.graph[self.kernel.roots[0]];
        let units = self.graph[node.operands[1]].size / self.width;
        let ty = sum_type(node.element);
        let sums = self.shared_array(ty, None);
        let thread = self.bind(self.code.special("tid.x"), BLOCK);
        let block = self.block_index(blocks);

        self.each_sum(&thread, |writer, place| {
            sums.set(writer.index(&place), writer.code.number(ty, 0.0).variable(), None);
        });
        self.code.barrier();
        self.count(rounds, |writer, round| {
            let unit = (block * rounds + round) * BLOCK + thread.clone();
            let is_inside = writer.is_below(&unit, units);
            let first = writer.atoms.at_most(unit, units - 1) * writer.width;
            let indices: Vec<Index> = (0..writer.width).map(|place| first.clone() + place).collect();
            for Update { place, is_wanted, value } in writer.updates(&indices) {
                sums.add(writer.index(&place), value.to(ty), both(is_inside, Some(is_wanted)));
            }
        });
        self.code.barrier();
        self.each_sum(&thread, |writer, place| {
            let sum = sums.get(writer.index(&place));
            writer.combine_atomically(Binary::Add, &place, sum, sum.ne(0));
        });
        Grid { blocks, threads: BLOCK, shared_bytes: node.bytes() }
    }

    /// Shares the places of the result among a block's threads.
    fn each_sum(&mut self, thread: &Index, body: impl FnOnce(&mut Self, Index)) {
        let size = self.graph[self.kernel.roots[0]].size;
        self.count(size.div_ceil(BLOCK), |writer, round| {
            let place = round * BLOCK + thread.clone();
            let is_inside = writer.index(&place).lt(writer.size(size as i64));
            writer.when(is_inside, |writer| body(writer, place));
        });
    }
}
