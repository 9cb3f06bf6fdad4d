//! The kernel that reduces rows, perhaps several times, and then stores a result for each row or for each element.
//!
//! If it passes over a short row more than once, the passes are unrolled, so the row stays in registers. So is a pass over
//! a small window of an image, whose places in the border then need no division.

use super::code::{Type, Value, both};
use super::rows::{Round, RowThread, fold_pair};
use super::writer::{Grid, Writer};
use crate::graph::NodeId;
use crate::index::Index;
use crate::op::{Op, Rows, WARP};
use crate::{Element, Fold};

/// The most elements that a thread keeps in registers, and the most that they may weigh together.
const MAX_UNROLLED: u64 = 32;
const MAX_UNROLLED_WEIGHT: u64 = 10_000;

/// A result so far, with its place if that is wanted.
#[derive(Clone, Copy)]
struct Partial<'a> {
    value: Value<'a>,
    place: Option<Value<'a>>,
}

impl<'a> Partial<'a> {
    fn map(self, mut change: impl FnMut(Value<'a>) -> Value<'a>) -> Self {
        Self { value: change(self.value), place: self.place.map(change) }
    }

    /// Of equal values the earlier wins, and a NaN beats any number.
    fn with(self, other: Self, fold: Fold, element: Element) -> Self {
        let Some((place, other_place)) = self.place.zip(other.place) else {
            return Self { value: fold_pair(fold, element, self.value, other.value), place: None };
        };
        let is_better =
            if fold == Fold::Argmin { other.value.lt(self.value) } else { other.value.gt(self.value) };
        let is_earlier = other_place.lt(place);
        let mut wins = is_better | (other.value.eq(self.value) & is_earlier);
        if element.is_real() {
            wins = wins | (other.value.is_nan() & (!self.value.is_nan() | is_earlier));
        }
        Self { value: self.value.unless(wins, other.value), place: Some(place.unless(wins, other_place)) }
    }

    /// Gives each of `lanes` neighbours the result of them all.
    fn shared_among(mut self, lanes: u64, fold: Fold, element: Element) -> Self {
        for level in 0..lanes.ilog2() {
            self = self.with(self.map(|value| value.shuffle("bfly", 1 << level)), fold, element);
        }
        self
    }
}

impl<'a> Writer<'a> {
    pub fn reduce_rows(&mut self, rows: Rows) -> Grid {
        let kernel = self.kernel;
        let thread = self.row_thread(rows);
        let (of_rows, of_elements): (Vec<NodeId>, Vec<NodeId>) =
            kernel.roots.iter().rev().partition(|root| self.graph[**root].size == rows.count());
        let passes = kernel.anchored.len() + usize::from(!of_elements.is_empty());
        let each = rows.rounds() * rows.width();
        let is_unrolled = (passes > 1 || kernel.has_borders)
            && each <= MAX_UNROLLED
            && each * kernel.weight <= MAX_UNROLLED_WEIGHT;

        for id in kernel.anchored.iter().rev() {
            let result = self.reduce(*id, &thread, is_unrolled);
            self.known.anchored.insert(*id, result);
        }
        for id in of_rows {
            let value = self.value(id, &thread.row);
            let condition = both(thread.has_row, (rows.lanes > 1).then(|| thread.lane.eq(0)));
            self.store(id, std::slice::from_ref(&thread.row), &[value], condition);
        }
        if !of_elements.is_empty() {
            self.pass(&thread, &of_elements, is_unrolled, |writer, round| {
                let condition = both(thread.has_row, round.is_inside);
                for id in &of_elements {
                    let values = writer.values(*id, &round.indices);
                    writer.store(*id, &round.indices, &values, condition);
                }
            });
        }
        rows.grid()
    }

    /// Gives each thread of the block the result of a reduction that has one row, with a lane for each thread.
    pub fn reduce_in_each_block(&mut self, id: NodeId, rows: Rows) -> Value<'a> {
        let thread = self.row_thread(rows);
        self.reduce(id, &thread, rows.rounds() * rows.width() <= MAX_UNROLLED)
    }

    /// Goes along the row once, for the elements of these nodes.
    fn pass(
        &mut self,
        thread: &RowThread<'a>,
        ids: &[NodeId],
        is_unrolled: bool,
        mut body: impl FnMut(&mut Self, &Round<'a>),
    ) {
        let count = thread.rows.rounds();
        if !is_unrolled {
            return self.count(count, |writer, number| {
                let round = writer.round(thread, number);
                body(writer, &round);
            });
        }
        let rounds: Vec<Round> = (0..count).map(|number| self.round(thread, Index::of(number))).collect();
        let indices: Vec<Index> = rounds.iter().flat_map(|round| round.indices.clone()).collect();
        self.load_early(ids, &indices);
        for round in &rounds {
            body(self, round);
        }
    }

    /// Gives each thread of the row the result.
    fn reduce(&mut self, id: NodeId, thread: &RowThread<'a>, is_unrolled: bool) -> Value<'a> {
        let Op::Reduce(fold, rows) = self.graph[id].op else {
            unreachable!("only reductions are anchored to rows")
        };
        let source = self.graph[id].operands[0];
        let element = self.graph[source].element;
        let identity = self.identity(fold, element);
        let place = fold.gives_places().then(|| self.size(rows.length as i64));
        let own = Partial { value: identity, place }.map(Value::variable);
        self.pass(thread, &[source], is_unrolled, |writer, round| {
            let mut next = own;
            for (value, column) in writer.values(source, &round.indices).into_iter().zip(&round.columns) {
                let place = own.place.map(|_| writer.index(column));
                next =
                    next.with(Partial { value: round.masked(fold, value, identity), place }, fold, element);
            }
            own.value.set(next.value);
            if let Some((place, next_place)) = own.place.zip(next.place) {
                place.set(next_place);
            }
        });

        let mut all = own.shared_among(rows.lanes.min(WARP), fold, element);
        if rows.lanes > WARP {
            all = self.across_warps(all, thread).shared_among(rows.lanes / WARP, fold, element);
        }
        all.place.map_or(all.value, |place| place.to(Type::S64))
    }

    /// Gives each run of lanes the results of all the block's warps, one each. Every thread writes a place of its own,
    /// from which the guard can see that the memory needs no clearing.
    fn across_warps(&mut self, partial: Partial<'a>, thread: &RowThread<'a>) -> Partial<'a> {
        let lanes = thread.rows.lanes;
        partial.map(|value| {
            let exchange = match thread.exchange.get() {
                Some(exchange) => {
                    // No thread may still be reading what the last use left.
                    self.code.barrier();
                    *exchange
                }
                None => *thread.exchange.get_or_init(|| self.shared_array(Type::U64, Some(lanes))),
            };
            let bits_type = if value.ty.bits() == 64 { Type::U64 } else { Type::U32 };
            exchange.set(thread.lane, value.bits_as(bits_type).to(Type::U64), None);
            self.code.barrier();
            let first_of_warp = (thread.lane & (lanes / WARP - 1) as i64) * WARP as i64;
            exchange.get(first_of_warp).to(bits_type).bits_as(value.ty)
        })
    }
}
