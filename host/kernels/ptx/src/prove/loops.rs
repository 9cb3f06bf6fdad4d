//! Loop invariants, by guess and check.
//!
//! Trial rounds suggest an [`Invariant`]: how each carried value changes, and what limits the number of rounds.
//! It is then proved by induction. It holds in the first round by construction. The body is walked for an arbitrary
//! round in which it is assumed, and it must then hold for the next. What does not hold is weakened, and the body is
//! walked again, at worst with an invariant that says nothing.
//!
//! So soundness rests on [`Walk::begin`] and [`Walk::confirm`] alone, and not on the guesses.

use smallvec::SmallVec;

use super::Cause;
use super::evaluate::width;
use super::form::{AtomId, Form};
use super::interval::StridedInterval;
use super::invariant::{Carried, Change, Invariant, Limit, MAX_LIMITS};
use super::rings::Ring;
use super::solver::{Definition, floor};
use super::truth::Truth;
use super::walk::{Arrival, Walk};
use crate::isa::Class;

/// No thread goes round a loop more often. It would take centuries.
const MAX_ROUNDS: i64 = 1 << 62;
/// Wide enough that no comparison with a placeholder is decided.
const PLACEHOLDER_RANGE: i64 = 1 << 40;
/// The most trial rounds that look for intervals. Each walks the body again.
const MAX_WIDENINGS: usize = 4;
/// After this many failures the invariant is given up. Attempts multiply with each level of nesting.
const MAX_ATTEMPTS: usize = 2;

/// A carried value whose interval is still being guessed.
struct Unsettled {
    /// Among the invariant's carried values.
    index: usize,
    /// Its interval in the first round.
    first: StridedInterval,
    was_widened: bool,
}

impl Walk<'_> {
    /// Walks a loop that threads enter.
    pub fn walk_loop(&mut self, loop_index: usize, entry: Arrival) {
        let header = self.flow.loops[loop_index].blocks.start;
        let mut invariant = Invariant { loop_index, entry, carried: Vec::new(), limits: SmallVec::new() };
        for &node in &self.slice.parts[header].carried {
            let class = self.slice.nodes[node].class;
            if class == Class::Pred {
                self.truths[node] = Truth::MAYBE;
                continue;
            }
            let first = self.meet(&self.slice.nodes[node].args, &self.flow.blocks[header].entering, class);
            let bits = width(class);
            let first = self.solver.with_multiples_shown(&first, bits);
            invariant.carried.push(Carried {
                node,
                bits,
                first,
                change: Change::Within(StridedInterval::any(bits, 0, 0)),
            });
        }
        // While an outer loop is tried out, an inner one is taken to change anything.
        if self.solver.is_guessing {
            self.round(&invariant);
            return;
        }
        self.solver.is_guessing = true;
        let rings = self.guess_steps(&mut invariant);
        self.guess_intervals(&mut invariant, &rings);
        self.guess_followers(&mut invariant, &rings);
        self.solver.is_guessing = false;

        let exits = self.exits;
        let barriers = self.barriers;
        for attempt in 1.. {
            let (round, last) = self.round(&invariant);
            let Some(back) = self.returning(loop_index) else {
                self.outcome.rounds[loop_index] = 1;
                break;
            };
            self.outcome.rounds[loop_index] = last as u64 + 1;
            if self.confirm(&mut invariant, &round, back) || self.solver.budget.is_spent() {
                let halvings =
                    invariant.carried.iter().filter_map(|value| self.halvings(loop_index, value, back)).min();
                self.outcome.rounds[loop_index] = halvings.unwrap_or(u64::MAX).min(last as u64 + 1);
                break;
            }
            // That walk may have counted writes under an invariant that does not hold.
            self.shared.has_gap = true;
            self.local.has_gap = true;
            if attempt >= MAX_ATTEMPTS {
                invariant.limits.clear();
                for value in &mut invariant.carried {
                    value.change = Change::Within(StridedInterval::any(value.bits, 0, 0));
                }
            }
        }

        // Every thread that enters comes out along an edge only if that is the one way out.
        let ways_out = &self.flow.loops[loop_index].exits;
        let count =
            ways_out.iter().filter(|edge| self.arrivals[**edge].is_some()).count() + self.exits - exits;
        self.outcome.may_stop_short |= count == 0;
        for edge in ways_out {
            if let Some(arrival) = &mut self.arrivals[*edge] {
                arrival.share = if count == 1 { entry.share } else { 0 };
                arrival.may_have_passed_barrier |= self.barriers > barriers;
            }
        }
    }

    /// Walks the body once, assuming an invariant. Returns the round's number, from zero, and its greatest value.
    fn round(&mut self, invariant: &Invariant) -> (Form, i64) {
        let (round, last) = self.begin(invariant);
        self.body(invariant);
        (round, last)
    }

    fn body(&mut self, invariant: &Invariant) {
        let blocks = &self.flow.loops[invariant.loop_index].blocks;
        self.block(blocks.start, Some(Arrival { path: self.solver.path, ..invariant.entry }));
        self.blocks(blocks.start + 1..blocks.end);
    }

    /// Assumes the invariant. It holds in the first round, as it was made to.
    fn begin(&mut self, invariant: &Invariant) -> (Form, i64) {
        let solver = &mut self.solver;
        solver.path = invariant.entry.path;
        solver.stmt = self.flow.blocks[self.flow.loops[invariant.loop_index].blocks.end - 1].stmts.end - 1;
        let rounds = invariant.limits.iter().map(|limit| floor(solver.bounds(&limit.slack).1, limit.loss));
        let last = rounds.fold(MAX_ROUNDS.into(), i128::min).max(0) as i64;
        let slacks: SmallVec<[&Form; MAX_LIMITS]> =
            invariant.limits.iter().map(|limit| &limit.slack).collect();
        let mut round = solver.between(0, last, &slacks);
        if invariant.limits.is_empty() {
            round = solver.blame(round, Cause::Loop);
        }
        for limit in &invariant.limits {
            let fact = limit.slack.mix(1, &round, -limit.loss);
            solver.path = solver.require(solver.path, fact).unwrap_or(solver.path);
        }
        for Carried { node, bits, first, change } in &invariant.carried {
            self.numbers[*node] = match *change {
                Change::Step(step) => solver.add(first, &round.wrapping(step, 0, *bits), 1, *bits),
                Change::Within(interval) => {
                    let made = solver.atoms.len();
                    let value = solver.one_of(interval, &[first]);
                    if solver.atoms.len() > made { solver.blame(value, Cause::Loop) } else { value }
                }
                Change::Follows { .. } => continue,
            };
        }
        for Carried { node, bits, first, change } in &invariant.carried {
            if let Change::Follows { leader, factor } = *change {
                let leader = &invariant.carried[leader];
                let moved = solver.add(&self.numbers[leader.node], &leader.first, -1, *bits);
                self.numbers[*node] = solver.add(first, &moved.wrapping(factor, 0, *bits), 1, *bits);
            }
        }
        (round, last)
    }

    /// Whether the invariant holds for the next round too. If not, it is weakened.
    fn confirm(&mut self, invariant: &mut Invariant, round: &Form, back: Arrival) -> bool {
        let limits = invariant.limits.len();
        invariant.limits.retain(|limit| {
            let next = limit.slack.mix(1, round, -limit.loss).and_then(|fact| fact.plus(-limit.loss));
            next.is_some_and(|fact| self.solver.implies(back.path, &fact))
        });
        let mut holds = invariant.limits.len() == limits;
        for index in 0..invariant.carried.len() {
            if self.keeps_pace(invariant, index, back) {
                continue;
            }
            let value = &mut invariant.carried[index];
            let next = self.next(invariant.loop_index, value.node, back);
            let kept = match value.change {
                Change::Step(step)
                    if next.wrapping(1, 0, value.bits)
                        == self.numbers[value.node].wrapping(1, step, value.bits) =>
                {
                    continue;
                }
                Change::Step(_) | Change::Follows { .. } => {
                    self.solver.interval_of(&value.first, value.bits, invariant.entry.path)
                }
                Change::Within(interval) => interval,
            };
            let next = self.solver.interval_of(&next, value.bits, back.path);
            if value.change != Change::Within(kept) || !kept.holds(next) {
                value.change = Change::Within(kept.hull(next).unbounded());
                holds = false;
            }
        }
        holds
    }

    /// Whether a value follows another, and has kept pace with it in the round that was just walked.
    fn keeps_pace(&mut self, invariant: &Invariant, follower: usize, back: Arrival) -> bool {
        let Change::Follows { leader, factor } = invariant.carried[follower].change else { return false };
        let bits = invariant.carried[follower].bits;
        let mut movement = |index: usize| {
            let node = invariant.carried[index].node;
            self.next(invariant.loop_index, node, back).wrapping_add(&self.numbers[node], -1, bits)
        };
        let movements = movement(follower).zip(movement(leader));
        let lag =
            movements.and_then(|(own, leaders)| own.wrapping_add(&leaders, factor.wrapping_neg(), bits));
        lag.is_some_and(|lag| self.solver.vanishes(&lag, back.path, bits))
    }

    /// The most rounds of a confirmed loop, if a positive value in it halves or doubles in each.
    fn halvings(&mut self, loop_index: usize, value: &Carried, back: Arrival) -> Option<u64> {
        if !matches!(value.change, Change::Within(interval) if !interval.is_unbounded()) {
            return None;
        }
        let this = self.numbers[value.node];
        let next = self.next(loop_index, value.node, back);
        let most = u64::try_from(self.solver.loose_bounds(&this).1).ok()?;
        let mut holds = |fact: Option<Form>| fact.is_some_and(|fact| self.solver.implies(back.path, &fact));
        let is_positive = holds(this.plus(-1));
        if is_positive && (holds(this.mix(1, &next, -2)) || holds(next.mix(1, &this, -2))) {
            return Some(u64::from(most.max(1).ilog2()) + 2);
        }
        None
    }

    /// What holds for the threads that go round again, if any do.
    fn returning(&mut self, loop_index: usize) -> Option<Arrival> {
        self.merge(&self.flow.blocks[self.flow.loops[loop_index].blocks.start].returning)
    }

    /// A carried value in the next round.
    fn next(&mut self, loop_index: usize, node: usize, back: Arrival) -> Form {
        let header = &self.flow.blocks[self.flow.loops[loop_index].blocks.start];
        let node = &self.slice.nodes[node];
        self.solver.path = back.path;
        self.meet(&node.args[header.entering.len()..], &header.returning, node.class)
    }

    /// Finds the values that grow by a constant, and the conditions on them for going round. Returns the rings among the others.
    fn guess_steps(&mut self, invariant: &mut Invariant) -> Vec<Ring> {
        let start = self.solver.atoms.len();
        self.solver.path = invariant.entry.path;
        for value in &invariant.carried {
            let atom =
                self.solver.new_atom(-PLACEHOLDER_RANGE, PLACEHOLDER_RANGE, Definition::Placeholder, &[]);
            self.numbers[value.node] = Form::term(1, atom, 0);
        }
        self.body(invariant);
        let Some(back) = self.returning(invariant.loop_index) else { return Vec::new() };
        let nexts: Vec<Form> =
            invariant.carried.iter().map(|value| self.next(invariant.loop_index, value.node, back)).collect();
        for (index, (value, next)) in invariant.carried.iter_mut().zip(&nexts).enumerate() {
            if next.has_terms_of(&Form::term(1, AtomId((start + index) as u32), 0)) {
                value.change = Change::Step(next.constant);
            }
        }
        // One value may be worked out afresh from another in each round.
        for (index, next) in nexts.iter().enumerate() {
            if let Some((second, step)) = by_round(next, start, &invariant.carried)
                && let value = &mut invariant.carried[index]
                && second.wrapping(1, 0, value.bits) == value.first.wrapping(1, step, value.bits)
            {
                value.change = Change::Step(step);
            }
        }

        let steps = self.solver.steps_since(invariant.entry.path, back.path);
        let facts: SmallVec<[(Form, bool); 4]> =
            steps.map(|step| (*self.solver.form(step.fact), step.is_hint)).collect();
        for (fact, is_hint) in facts {
            let limit = by_round(&fact, start, &invariant.carried).and_then(|(first, step)| {
                // A hint is a test such as `i != n`. The guess is that the form moves towards zero, and ends there.
                let (first, step) = if !is_hint {
                    (first, step)
                } else if step < 0 {
                    (first.plus(-1)?, step)
                } else {
                    (first.times(-1)?.plus(-1)?, -step)
                };
                // What let the last round go on holds in this one, with enough slack added for the first.
                let loss = step.checked_neg().filter(|loss| *loss > 0)?;
                let slack = first.plus(loss)?;
                let least = self.solver.bounds_on(&slack, invariant.entry.path, 0).0.min(0);
                Some(Limit { slack: slack.plus(i64::try_from(-least).ok()?)?, loss })
            });
            if let Some(limit) = limit
                && invariant.limits.len() < MAX_LIMITS
            {
                invariant.limits.push(limit);
            }
        }
        self.find_rings(invariant, &nexts, back.path)
    }

    /// Finds ranges for the other values: from the first value, widened until it holds, and narrowed.
    fn guess_intervals(&mut self, invariant: &mut Invariant, rings: &[Ring]) {
        let mut open = Vec::new();
        for (index, value) in invariant.carried.iter_mut().enumerate() {
            if let Change::Within(interval) = &mut value.change {
                *interval = self.solver.interval_of(&value.first, value.bits, invariant.entry.path);
                open.push(Unsettled { index, first: *interval, was_widened: false });
                for stop in rings.iter().filter(|ring| ring.counter == index).flat_map(|ring| ring.stops) {
                    *interval = interval.hull(self.solver.interval_of(
                        &stop.into(),
                        value.bits,
                        invariant.entry.path,
                    ));
                }
            }
        }
        for _ in 0..MAX_WIDENINGS {
            open.retain(|unsettled| {
                let value = &invariant.carried[unsettled.index];
                value.change != Change::Within(StridedInterval::any(value.bits, 0, 0))
            });
            if open.is_empty() {
                return;
            }
            self.round(invariant);
            let Some(back) = self.returning(invariant.loop_index) else { return };
            let mut narrowed = Vec::new();
            for Unsettled { index, first, was_widened } in &mut open {
                let value = &mut invariant.carried[*index];
                let next = self.next(invariant.loop_index, value.node, back);
                let next = self.solver.interval_of(&next, value.bits, back.path);
                match &mut value.change {
                    Change::Within(interval) if interval.holds(next) => {
                        narrowed.push((*index, first.hull(next)))
                    }
                    Change::Within(interval) if *was_widened => {
                        *interval = interval.filled_for(next).unwrap_or(interval.hull(next).unbounded())
                    }
                    Change::Within(interval) => {
                        *interval = interval.widened(next);
                        *was_widened = true;
                    }
                    Change::Step(_) | Change::Follows { .. } => {}
                }
            }
            if narrowed.len() == open.len() {
                for (index, interval) in narrowed {
                    invariant.carried[index].change = Change::Within(interval);
                }
                return;
            }
        }
    }

    /// Tries whether the values that turn back with a ring's counter keep pace with it, now that it has its range.
    fn guess_followers(&mut self, invariant: &mut Invariant, rings: &[Ring]) {
        let mut tried = Vec::new();
        for ring in rings {
            for &(follower, factor) in &ring.followers {
                let change = &mut invariant.carried[follower].change;
                if matches!(change, Change::Within(_)) {
                    let otherwise =
                        std::mem::replace(change, Change::Follows { leader: ring.counter, factor });
                    tried.push((follower, otherwise));
                }
            }
        }
        if tried.is_empty() {
            return;
        }
        self.round(invariant);
        let back = self.returning(invariant.loop_index);
        for (follower, otherwise) in tried {
            if !back.is_some_and(|back| self.keeps_pace(invariant, follower, back)) {
                invariant.carried[follower].change = otherwise;
            }
        }
    }
}

/// A form over placeholders, as its value in the first round and its growth in each.
fn by_round(form: &Form, first_placeholder: usize, carried: &[Carried]) -> Option<(Form, i64)> {
    let mut first = form
        .map(form.constant, |atom, factor| if (atom.0 as usize) < first_placeholder { factor } else { 0 });
    let mut growth = 0i64;
    for (atom, factor) in form.terms().filter(|(atom, _)| atom.0 as usize >= first_placeholder) {
        let value = carried.get(atom.0 as usize - first_placeholder)?;
        let Change::Step(step) = value.change else { return None };
        first = first.mix(1, &value.first, factor)?;
        growth = growth.checked_add(step.checked_mul(factor)?)?;
    }
    // Callers negate the growth.
    (growth != i64::MIN).then_some((first, growth))
}
