//! Loops, by guessing and then confirming.
//!
//! A trial round suggests how each carried value changes, and what ends the loop. The body is then
//! walked for an arbitrary round on that plan, which stands only if it also holds for the next round.
//! So soundness rests on [`Walk::begin`] and [`Walk::confirm`] alone, and not on the guesses.

use smallvec::SmallVec;

use super::Cause;
use super::evaluate::width;
use super::form::{AtomId, Form};
use super::solver::{Definition, floor};
use super::spread::Spread;
use super::truth::Truth;
use super::walk::{Arrival, Walk};
use crate::isa::Class;

/// No thread goes round a loop more often. It would take centuries.
const MAX_ROUNDS: i64 = 1 << 62;
/// Wide enough that no comparison with a placeholder is decided.
const PLACEHOLDER_RANGE: i64 = 1 << 40;
const MAX_LIMITS: usize = 3;
const MAX_WIDENINGS: usize = 4;
const MAX_ATTEMPTS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// It grows by this in each round, modulo its width.
    Step(i64),
    Within(Spread),
}

struct Carried {
    node: usize,
    bits: u32,
    first: Form,
    change: Change,
}

/// `slack - loss × round` is never negative.
#[derive(Clone, Copy)]
struct Limit {
    slack: Form,
    loss: i64,
}

struct Plan {
    own: usize,
    entry: Arrival,
    carried: Vec<Carried>,
    limits: SmallVec<[Limit; MAX_LIMITS]>,
}

impl Walk<'_> {
    /// Walks a loop that threads enter.
    pub fn repeat(&mut self, own: usize, entry: Arrival) {
        let header = self.flow.loops[own].blocks.start;
        let mut plan = Plan { own, entry, carried: Vec::new(), limits: SmallVec::new() };
        for &node in &self.slice.parts[header].carried {
            let class = self.slice.nodes[node].class;
            if class == Class::Pred {
                self.truths[node] = Truth::MAYBE;
                continue;
            }
            let first = self.meet(&self.slice.nodes[node].args, &self.flow.blocks[header].entering, class);
            let bits = width(class);
            plan.carried.push(Carried { node, bits, first, change: Change::Within(Spread::any(bits, 0, 0)) });
        }
        // While an outer loop is tried out, an inner one is taken to change anything.
        if self.solver.is_guessing {
            self.round(&plan);
            return;
        }
        self.solver.is_guessing = true;
        self.guess_steps(&mut plan);
        self.guess_spreads(&mut plan);
        self.solver.is_guessing = false;

        let (exits, barriers) = (self.exits, self.barriers);
        for attempt in 1.. {
            let (round, last) = self.round(&plan);
            let Some(back) = self.returning(own) else {
                self.outcome.rounds[own] = 1;
                break;
            };
            self.outcome.rounds[own] = last as u64 + 1;
            if self.confirm(&mut plan, &round, back) || self.solver.budget.is_spent() {
                let halvings = plan.carried.iter().filter_map(|value| self.halvings(own, value, back)).min();
                self.outcome.rounds[own] = halvings.unwrap_or(u64::MAX).min(last as u64 + 1);
                break;
            }
            (self.shared.has_gap, self.local.has_gap) = (true, true);
            if attempt >= MAX_ATTEMPTS {
                plan.limits.clear();
                plan.carried
                    .iter_mut()
                    .for_each(|value| value.change = Change::Within(Spread::any(value.bits, 0, 0)));
            }
        }

        let ways_out = &self.flow.loops[own].exits;
        let count =
            ways_out.iter().filter(|edge| self.arrivals[**edge].is_some()).count() + self.exits - exits;
        self.outcome.may_stop_short |= count == 0;
        for edge in ways_out {
            if let Some(arrival) = &mut self.arrivals[*edge] {
                arrival.share = if count == 1 { entry.share } else { 0 };
                arrival.may_have_met |= self.barriers > barriers;
            }
        }
    }

    /// Walks the body once on a plan. Returns the round's number, from zero, and its greatest value.
    fn round(&mut self, plan: &Plan) -> (Form, i64) {
        let (round, last) = self.begin(plan);
        self.body(plan);
        (round, last)
    }

    fn body(&mut self, plan: &Plan) {
        let blocks = &self.flow.loops[plan.own].blocks;
        self.block(blocks.start, Some(Arrival { path: self.solver.path, ..plan.entry }));
        self.blocks(blocks.start + 1..blocks.end);
    }

    /// Assumes the plan. It holds in the first round, as it was made to.
    fn begin(&mut self, plan: &Plan) -> (Form, i64) {
        let solver = &mut self.solver;
        solver.path = plan.entry.path;
        solver.stmt = self.flow.blocks[self.flow.loops[plan.own].blocks.end - 1].stmts.end - 1;
        let rounds = plan.limits.iter().map(|limit| floor(solver.bounds(&limit.slack).1, limit.loss));
        let last = rounds.fold(MAX_ROUNDS.into(), i128::min).max(0) as i64;
        let slacks: SmallVec<[&Form; MAX_LIMITS]> = plan.limits.iter().map(|limit| &limit.slack).collect();
        let mut round = solver.between(0, last, &slacks);
        if plan.limits.is_empty() {
            round = solver.blame(round, Cause::Loop);
        }
        for limit in &plan.limits {
            let fact = limit.slack.mix(1, &round, -limit.loss);
            solver.path = solver.require(solver.path, fact).unwrap_or(solver.path);
        }
        for Carried { node, bits, first, change } in &plan.carried {
            self.numbers[*node] = match *change {
                Change::Step(step) => solver.add(first, &round.wrapping(step, 0, *bits), 1, *bits),
                Change::Within(spread) => {
                    let made = solver.atoms.len();
                    let value = solver.one_of(spread, &[first]);
                    if solver.atoms.len() > made { solver.blame(value, Cause::Loop) } else { value }
                }
            };
        }
        (round, last)
    }

    /// Whether the plan holds for the next round too. If not, it is weakened.
    fn confirm(&mut self, plan: &mut Plan, round: &Form, back: Arrival) -> bool {
        let limits = plan.limits.len();
        plan.limits.retain(|limit| {
            let next = limit.slack.mix(1, round, -limit.loss).and_then(|fact| fact.plus(-limit.loss));
            next.is_some_and(|fact| self.solver.implies(back.path, &fact))
        });
        let mut holds = plan.limits.len() == limits;
        for value in &mut plan.carried {
            let next = self.next(plan.own, value.node, back);
            let kept = match value.change {
                Change::Step(step)
                    if next.wrapping(1, 0, value.bits)
                        == self.numbers[value.node].wrapping(1, step, value.bits) =>
                {
                    continue;
                }
                Change::Step(_) => self.solver.spread(&value.first, value.bits, plan.entry.path),
                Change::Within(spread) => spread,
            };
            let next = self.solver.spread(&next, value.bits, back.path);
            if value.change != Change::Within(kept) || !kept.holds(next) {
                (value.change, holds) = (Change::Within(kept.hull(next).unbounded()), false);
            }
        }
        holds
    }

    /// The most rounds of a confirmed loop, if a positive value in it halves or doubles in each.
    fn halvings(&mut self, own: usize, value: &Carried, back: Arrival) -> Option<u64> {
        matches!(value.change, Change::Within(spread) if !spread.is_unbounded()).then_some(())?;
        let (this, next) = (self.numbers[value.node], self.next(own, value.node, back));
        let most = u64::try_from(self.solver.loose_bounds(&this).1).ok()?;
        let mut holds = |fact: Option<Form>| fact.is_some_and(|fact| self.solver.implies(back.path, &fact));
        (holds(this.plus(-1)) && (holds(this.mix(1, &next, -2)) || holds(next.mix(1, &this, -2))))
            .then(|| u64::from(most.max(1).ilog2()) + 2)
    }

    fn returning(&mut self, own: usize) -> Option<Arrival> {
        self.merge(&self.flow.blocks[self.flow.loops[own].blocks.start].returning)
    }

    /// A carried value in the next round.
    fn next(&mut self, own: usize, node: usize, back: Arrival) -> Form {
        let (header, node) = (&self.flow.blocks[self.flow.loops[own].blocks.start], &self.slice.nodes[node]);
        self.solver.path = back.path;
        self.meet(&node.args[header.entering.len()..], &header.returning, node.class)
    }

    /// Finds the values that grow by a constant, and the conditions on them for going round.
    fn guess_steps(&mut self, plan: &mut Plan) {
        let start = self.solver.atoms.len();
        self.solver.path = plan.entry.path;
        for value in &plan.carried {
            let atom =
                self.solver.new_atom(-PLACEHOLDER_RANGE, PLACEHOLDER_RANGE, Definition::Placeholder, &[]);
            self.numbers[value.node] = Form::term(1, atom, 0);
        }
        self.body(plan);
        let Some(back) = self.returning(plan.own) else { return };
        let nexts: Vec<Form> =
            plan.carried.iter().map(|value| self.next(plan.own, value.node, back)).collect();
        for (index, (value, next)) in plan.carried.iter_mut().zip(&nexts).enumerate() {
            if next.has_terms_of(&Form::term(1, AtomId((start + index) as u32), 0)) {
                value.change = Change::Step(next.constant);
            }
        }
        // One value may be worked out afresh from another in each round.
        for (index, next) in nexts.iter().enumerate() {
            if let Some((second, step)) = by_round(next, start, &plan.carried)
                && let value = &mut plan.carried[index]
                && second.wrapping(1, 0, value.bits) == value.first.wrapping(1, step, value.bits)
            {
                value.change = Change::Step(step);
            }
        }

        let steps = self.solver.steps_since(plan.entry.path, back.path);
        let facts: SmallVec<[(Form, bool); 4]> =
            steps.map(|step| (*self.solver.form(step.fact), step.is_hint)).collect();
        for (fact, is_hint) in facts {
            let limit = by_round(&fact, start, &plan.carried).and_then(|(first, step)| {
                let (first, step) = match (is_hint, step) {
                    (false, _) => (first, step),
                    (true, ..0) => (first.plus(-1)?, step),
                    (true, _) => (first.times(-1)?.plus(-1)?, -step),
                };
                // What let the last round go on holds in this one, with enough slack added for the first.
                let loss = step.checked_neg().filter(|loss| *loss > 0)?;
                let slack = first.plus(loss)?;
                let least = self.solver.bounds_on(&slack, plan.entry.path, 0).0.min(0);
                Some(Limit { slack: slack.plus(i64::try_from(-least).ok()?)?, loss })
            });
            plan.limits.extend(limit.filter(|_| plan.limits.len() < MAX_LIMITS));
        }
    }

    /// Finds ranges for the other values: from the first value, widened until it holds, and narrowed.
    fn guess_spreads(&mut self, plan: &mut Plan) {
        let mut open = Vec::new();
        for (index, value) in plan.carried.iter_mut().enumerate() {
            if let Change::Within(spread) = &mut value.change {
                *spread = self.solver.spread(&value.first, value.bits, plan.entry.path);
                open.push((index, *spread, false));
            }
        }
        for _ in 0..MAX_WIDENINGS {
            open.retain(|(index, ..)| {
                let value = &plan.carried[*index];
                value.change != Change::Within(Spread::any(value.bits, 0, 0))
            });
            if open.is_empty() {
                return;
            }
            self.round(plan);
            let Some(back) = self.returning(plan.own) else { return };
            let mut narrowed = Vec::new();
            for (index, first, was_widened) in &mut open {
                let value = &mut plan.carried[*index];
                let next = self.next(plan.own, value.node, back);
                let next = self.solver.spread(&next, value.bits, back.path);
                match &mut value.change {
                    Change::Within(spread) if spread.holds(next) => narrowed.push((*index, first.hull(next))),
                    Change::Within(spread) if *was_widened => {
                        *spread = spread.filled_for(next).unwrap_or(spread.hull(next).unbounded())
                    }
                    Change::Within(spread) => (*spread, *was_widened) = (spread.widened(next), true),
                    Change::Step(_) => {}
                }
            }
            if narrowed.len() == open.len() {
                narrowed
                    .into_iter()
                    .for_each(|(index, spread)| plan.carried[index].change = Change::Within(spread));
                return;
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
        (first, growth) =
            (first.mix(1, &value.first, factor)?, growth.checked_add(step.checked_mul(factor)?)?);
    }
    Some((first, growth)).filter(|_| growth != i64::MIN)
}
