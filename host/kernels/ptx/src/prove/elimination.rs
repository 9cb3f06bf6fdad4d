//! A slower search for bounds, for an address that the [solver](super::solver)'s greedy one has left unproved.
//!
//! A chain of facts may have to be followed to its end before the bound improves, as from a loop's round to its count,
//! and on to the length that was divided to give that. So this search eliminates the newest atom first, whether or not
//! that helps at once. Like the other, it only adds positive multiples of facts, so each result is a true bound.

use smallvec::SmallVec;

use super::form::{AtomId, Form, gcd};
use super::solver::{Path, Solver, UNBOUNDED, floor};

/// The most sums that one search looks at.
const MAX_SUMS: usize = 24;

/// `scale × form <= sum`, for the form whose bound is wanted.
struct Bound {
    sum: Form,
    scale: i64,
}

impl Solver {
    pub fn thorough_bounds(&mut self, form: &Form, path: Path) -> (i128, i128) {
        let (low, high) = self.bounds_on(form, path, 0);
        let lowest = form.times(-1).map_or(low, |negated| -self.thorough_upper(&negated, path));
        (low.max(lowest), high.min(self.thorough_upper(form, path)))
    }

    fn thorough_upper(&mut self, form: &Form, path: Path) -> i128 {
        let mut best = UNBOUNDED;
        let mut open = vec![Bound { sum: *form, scale: 1 }];
        for _ in 0..MAX_SUMS {
            let Some(bound) = open.pop().filter(|_| self.budget.spend(16).is_some()) else { break };
            if let corner @ ..UNBOUNDED = self.corner(&bound.sum, path, 0) {
                best = best.min(floor(corner, bound.scale));
            }
            let mut ways = bound.sum.atoms().iter().rev().map(|atom| self.eliminations(&bound, *atom, path));
            open.extend(ways.find(|ways| !ways.is_empty()).unwrap_or_default());
        }
        best
    }

    /// The bound without `atom`, by each fact that holds it and only older atoms.
    fn eliminations(&self, bound: &Bound, atom: AtomId, path: Path) -> SmallVec<[Bound; 4]> {
        let on_path =
            self.steps_since(Path::default(), path).filter(|step| !step.is_hint).map(|step| step.fact);
        let in_sum = bound.sum.factor(atom);
        let mut ways: SmallVec<[Bound; 4]> = SmallVec::new();
        for fact in on_path.chain(self.facts_of(atom)).map(|fact| self.form(fact)) {
            let in_fact = fact.factor(atom);
            if fact.len() < 2 || fact.atoms().last() != Some(&atom) || in_sum.signum() == in_fact.signum() {
                continue;
            }
            let common = gcd(in_fact.unsigned_abs(), in_sum.unsigned_abs());
            if let Ok(sum_weight) = i64::try_from(in_fact.unsigned_abs() / common)
                && let Ok(fact_weight) = i64::try_from(in_sum.unsigned_abs() / common)
                && let Some(scale) = bound.scale.checked_mul(sum_weight)
                && let Some(sum) = bound.sum.mix(sum_weight, fact, fact_weight)
                && ways.iter().all(|way| way.sum != sum)
            {
                ways.push(Bound { sum, scale });
            }
        }
        ways
    }
}
