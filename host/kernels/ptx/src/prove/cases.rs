//! Case splitting: where one walk of all the threads leaves a check, walks of some of them may not.
//!
//! A failed finding may suggest a fact about the thread and block indices. The threads for which it holds and
//! the others are then walked apart. The invariant is that the cases together always cover every thread.

use super::form::Form;
use super::truth::opposite;
use super::walk::{Outcome, Walk};
use super::{LaunchParams, Proof};
use crate::Interrupt;
use crate::analysis::budget::Budget;
use crate::analysis::slice::Slice;
use crate::valid::Valid;

/// One walk of all the threads, and two for each of four splits.
const MAX_WALKS: usize = 9;
/// The budget for each node, block and access of the slice. All the walks of a proof share it.
const STEPS_PER_ITEM: usize = 400;

/// The threads whose indices satisfy some facts, and what a walk of them found.
struct Case {
    facts: Vec<Form>,
    outcome: Outcome,
}

impl Valid {
    /// The proof, and the outcome of each case. There are no outcomes if no walk could be finished.
    pub(super) fn prove_by_cases(
        &self,
        launch: &LaunchParams,
        interrupt: Option<&Interrupt>,
    ) -> (Proof, Vec<Outcome>) {
        let size = self.slice.as_ref().map_or(0, Slice::size);
        let mut budget = Budget::new(size, STEPS_PER_ITEM).until(interrupt);
        let whole =
            if launch.has_ordinary_addresses() { Walk::run(self, launch, &[], &mut budget) } else { None };
        let Some(whole) = whole else {
            return (Proof::checked(self, launch), Vec::new());
        };
        let unwritten_reads = whole.unwritten_reads;
        let mut open = vec![Case { facts: Vec::new(), outcome: whole }];
        let mut outcomes = Vec::new();
        let mut walks = 1;
        while let Some(case) = open.pop() {
            let split = case.outcome.findings.iter().find_map(|finding| finding.kept.as_ref()?.split);
            if let Some(fact) = split
                && walks + 2 <= MAX_WALKS
            {
                walks += 2;
                if let Some(halves) = self.split_case(launch, &case, fact, &mut budget) {
                    open.extend(halves);
                    continue;
                }
            }
            outcomes.push(case.outcome);
        }
        (Proof::new(self, launch, &outcomes, unwritten_reads), outcomes)
    }

    /// Walks the threads of a case for which `fact` holds, and then the others. `None` unless both walks finish.
    fn split_case(
        &self,
        launch: &LaunchParams,
        case: &Case,
        fact: Form,
        budget: &mut Budget,
    ) -> Option<[Case; 2]> {
        let mut walk_where = |fact: Form| {
            let facts = [&case.facts[..], &[fact]].concat();
            let outcome = Walk::run(self, launch, &facts, budget)?.improved_by(&case.outcome);
            Some(Case { facts, outcome })
        };
        Some([walk_where(fact)?, walk_where(opposite(&fact)?)?])
    }
}

impl Outcome {
    /// Takes over what was better in a case that includes this one, since that holds for these threads too.
    fn improved_by(mut self, whole: &Self) -> Self {
        for (finding, of_whole) in self.findings.iter_mut().zip(&whole.findings) {
            if finding.kept.is_some() && of_whole.kept.is_none() {
                finding.clone_from(of_whole);
            }
        }
        for (rounds, of_whole) in self.rounds.iter_mut().zip(&whole.rounds) {
            *rounds = (*rounds).min(*of_whole);
        }
        self
    }
}
