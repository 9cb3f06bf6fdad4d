//! The kernel that scans rows, each with one thread or one warp.

use super::code::{Value, both};
use super::elements::cast;
use super::rows::fold_pair;
use super::writer::{Grid, Writer};
use crate::op::{Rows, WARP};
use crate::{Element, Fold};

/// For each lane of a warp, the fold of its value and of those before it: the method of Hillis and Steele.
pub(super) fn scan_warp<'a>(fold: Fold, element: Element, value: Value<'a>, lane: Value<'a>) -> Value<'a> {
    let mut total = value;
    for distance in (0..WARP.ilog2()).map(|level| 1 << level) {
        let with_earlier = fold_pair(fold, element, total.shuffle("up", distance), total);
        total = total.unless(lane.ge(distance as i64), with_earlier);
    }
    total
}

impl Writer<'_> {
    pub fn scan(&mut self, fold: Fold, rows: Rows, is_exclusive: bool) -> Grid {
        let id = self.kernel.roots[0];
        let node = &self.graph[id];
        let source = node.operands[0];
        let element = self.graph[source].element;
        let thread = self.row_thread(rows);
        let mut identity = self.identity(fold, element);
        if fold == Fold::Sum {
            // Adding this to a negative zero keeps it.
            identity = identity.like(-0.0);
        }
        let carry =
            node.operands.get(1).map_or(identity, |totals| self.value(*totals, &thread.row)).variable();

        self.count(rows.rounds(), |writer, number| {
            let round = writer.round(&thread, number);
            let mut values = writer.values(source, &round.indices);
            for value in &mut values {
                *value = round.masked(fold, *value, identity);
            }
            let join = |a, b| fold_pair(fold, element, a, b);
            let mut running = carry;
            let mut warp_total = None;
            if rows.lanes == WARP {
                let own_total = values[1..].iter().copied().fold(values[0], join);
                let through_own = scan_warp(fold, element, own_total, thread.lane);
                running = carry.unless(thread.lane.gt(0), join(carry, through_own.shuffle("up", 1)));
                warp_total = Some(through_own.shuffle("idx", WARP - 1));
            }
            let mut results = Vec::new();
            for value in values {
                let next = join(running, value);
                results.push(cast(if is_exclusive { running } else { next }, node.element));
                running = next;
            }
            writer.store(id, &round.indices, &results, both(thread.has_row, round.is_inside));
            carry.set(warp_total.map_or(running, |total| join(carry, total)));
        });
        rows.grid()
    }
}
