//! How a group of threads goes along one of some [`Rows`], for reductions and scans.
//!
//! No thread ever branches away, since shuffles and barriers need them all. One that is past the last row, or past the
//! end of its row, works on the last instead, and its result is ignored.

use std::cell::OnceCell;

use super::code::{Type, Value};
use super::functions::combine;
use super::shared::SharedArray;
use super::writer::{BLOCK, Grid, Writer};
use crate::index::Index;
use crate::op::{Rows, WARP};
use crate::{Binary, Element, Fold};

/// One thread's place.
pub(super) struct RowThread<'a> {
    pub rows: Rows,
    pub row: Index,
    /// `None` if every thread has a row.
    pub has_row: Option<Value<'a>>,
    /// Its number among the row's threads.
    pub lane: Value<'a>,
    /// Through which the warps of a row share their results, once they have.
    pub exchange: OnceCell<SharedArray<'a>>,
    /// The first element of its line, and its first place on that, counted in widths.
    line_start: Index,
    first_unit: Index,
}

/// The elements that a thread takes in one round.
pub(super) struct Round<'a> {
    pub indices: Vec<Index>,
    /// Their places on the line.
    pub columns: Vec<Index>,
    /// `None` if they are always inside the row.
    pub is_inside: Option<Value<'a>>,
}

impl Rows {
    pub(super) fn rounds(&self) -> u64 {
        self.chunk.div_ceil(self.lanes * self.width())
    }

    pub(super) fn grid(&self) -> Grid {
        let threads = if self.lanes > WARP { self.lanes } else { BLOCK };
        Grid { blocks: self.count().div_ceil(threads / self.lanes), threads, shared_bytes: 0 }
    }
}

impl<'a> Writer<'a> {
    pub fn row_thread(&mut self, rows: Rows) -> RowThread<'a> {
        self.width = rows.width();
        let grid = rows.grid();
        let rows_each = grid.threads / rows.lanes;
        let thread = self.code.special("tid.x");
        let lane = if rows_each == 1 { thread } else { thread & (rows.lanes as i64 - 1) };
        let mut number = self.block_number();
        if rows_each > 1 {
            let within = thread.shift_down(i64::from(rows.lanes.ilog2()));
            number = number.fma(rows_each as i64, within.to(self.index_type));
        }
        let number = self.bind(number, grid.blocks * rows_each);
        let has_row = self.is_below(&number, rows.count());
        let row = self.atoms.at_most(number, rows.count() - 1);

        let (outer_and_chunk, inner) = self.atoms.divide(&row, rows.inner);
        let (outer, chunk) = self.atoms.divide(&outer_and_chunk, rows.chunks());
        let line_start = outer * (rows.length * rows.inner) + inner;
        let first_unit = chunk * (rows.chunk / rows.width()) + self.bind(lane, rows.lanes);
        RowThread { rows, row, has_row, lane, exchange: OnceCell::new(), line_start, first_unit }
    }

    pub fn round(&mut self, thread: &RowThread<'a>, number: Index) -> Round<'a> {
        let rows = thread.rows;
        let units = rows.length / rows.width();
        let unit = thread.first_unit.clone() + number * rows.lanes;
        let is_inside = self.is_below(&unit, units);
        let first = self.atoms.at_most(unit, units - 1) * rows.width();
        let columns: Vec<Index> = (0..rows.width()).map(|place| first.clone() + place).collect();
        let indices =
            columns.iter().map(|column| thread.line_start.clone() + column.clone() * rows.inner).collect();
        Round { indices, columns, is_inside }
    }

    /// The value that leaves any other as it is.
    pub fn identity(&self, fold: Fold, element: Element) -> Value<'a> {
        let ty = Type::from(element);
        match (fold, element.is_real()) {
            (Fold::Sum, _) => self.code.number(ty, 0.0),
            (Fold::Prod, _) => self.code.number(ty, 1.0),
            (Fold::Min | Fold::Argmin, true) => self.code.number(ty, f64::INFINITY),
            (Fold::Max | Fold::Argmax, true) => self.code.number(ty, f64::NEG_INFINITY),
            (Fold::Min | Fold::Argmin, false) => self.code.integer(ty, element.most() as i64),
            (Fold::Max | Fold::Argmax, false) => self.code.integer(ty, element.least() as i64),
        }
    }
}

impl<'a> Round<'a> {
    /// The value, or `identity` if it is a repeat of the row's end that would count twice.
    pub fn masked(&self, fold: Fold, value: Value<'a>, identity: Value<'a>) -> Value<'a> {
        match (fold, self.is_inside) {
            (Fold::Sum | Fold::Prod, Some(is_inside)) => identity.unless(is_inside, value),
            _ => value,
        }
    }
}

/// Of a fold that gives places, this gives the better value.
pub(super) fn fold_pair<'a>(fold: Fold, element: Element, a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let operation = match fold {
        Fold::Sum => Binary::Add,
        Fold::Prod => Binary::Multiply,
        Fold::Min | Fold::Argmin => Binary::Minimum,
        Fold::Max | Fold::Argmax => Binary::Maximum,
    };
    combine(operation, element, a, b)
}
