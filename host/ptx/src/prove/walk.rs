//! Follows every thread of a launch through the kernel at once.

use std::ops::Range;

use smallvec::SmallVec;

use super::Question;
use super::coverage::Coverage;
use super::evaluate::width;
use super::form::{AtomId, Form};
use super::judge::Finding;
use super::slice::{Arg, Event, Slice};
use super::solver::{Definition, Path, Solver};
use super::truth::Truth;
use crate::analysis::budget::Budget;
use crate::analysis::flow::Flow;
use crate::isa::{Class, Opcode};
use crate::valid::Valid;

/// A share that stands for all the threads. A branch that may go either way halves it.
pub(super) const EVERYONE: u64 = 1 << 62;

/// What is known of the threads that come along an edge, the first time that they do.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub path: Path,
    pub share: u64,
    /// Whether they may have passed a barrier, and whether they must have.
    pub may_have_met: bool,
    pub has_met: bool,
}

/// What one walk found out.
pub(super) struct Outcome {
    /// By access.
    pub findings: Vec<Finding>,
    /// The most times that each loop's body runs, each time that the loop is entered.
    pub rounds: Vec<u64>,
    /// Whether a thread may trap or loop for ever, and so never get to what follows.
    pub may_stop_short: bool,
    pub reads_fresh_shared: bool,
    pub reads_fresh_local: bool,
}

pub(super) struct Walk<'a> {
    pub valid: &'a Valid,
    pub flow: &'a Flow,
    pub slice: &'a Slice,
    pub launch: &'a Question<'a>,
    pub solver: Solver,
    /// By node.
    pub numbers: Vec<Form>,
    pub truths: Vec<Truth>,
    /// The thread's index along each axis, and then the block's.
    pub indices: [Form; 6],
    pub bases: SmallVec<[Option<AtomId>; 8]>,
    /// By edge. `None` where no thread goes.
    pub arrivals: Vec<Option<Arrival>>,
    /// How many exits and barriers threads have been found to reach.
    pub exits: usize,
    pub barriers: usize,
    pub shared: Coverage,
    pub local: Coverage,
    pub outcome: Outcome,
}

impl<'a> Walk<'a> {
    /// Walks the threads whose indices satisfy the facts of `case`. `None` if the budget runs out.
    pub fn run(
        valid: &'a Valid,
        launch: &'a Question,
        case: &[Form],
        budget: &mut Budget,
    ) -> Option<Outcome> {
        let (flow, slice) = (valid.flow.as_ref()?, valid.slice.as_ref()?);
        budget.spend(slice.nodes.len() + slice.sites.len() + flow.edges.len())?;
        let mut solver = Solver::new(*budget);
        let indices = std::array::from_fn(|index| {
            let (first, count) = match index {
                ..3 => (0, launch.block[index]),
                _ => (launch.first_block[index - 3], launch.blocks[index - 3]),
            };
            let (first, count) = (i64::from(first), i64::from(count));
            let atom = solver.new_atom(first, first + count - 1, Definition::Index, &[]);
            if count > 1 { Form::term(1, atom, 0) } else { first.into() }
        });
        let start = case.iter().try_fold(Path::default(), |path, fact| solver.require(path, Some(*fact)));
        let mut walk = Self {
            valid,
            flow,
            slice,
            launch,
            solver,
            numbers: vec![Form::default(); slice.nodes.len()],
            truths: vec![Truth::MAYBE; slice.nodes.len()],
            indices,
            bases: smallvec::smallvec![None; launch.bindings.len() + 1],
            arrivals: vec![None; flow.edges.len()],
            exits: 0,
            barriers: 0,
            shared: Coverage::new(
                valid.kernel().shared_bytes + launch.shared_bytes,
                valid.reaches.shared_unit,
            ),
            local: Coverage::new(valid.kernel().local_bytes, 1),
            outcome: Outcome {
                findings: vec![Finding::UNREACHED; slice.sites.len()],
                rounds: vec![0; flow.loops.len()],
                may_stop_short: false,
                reads_fresh_shared: true,
                reads_fresh_local: true,
            },
        };
        walk.block(
            0,
            start.map(|path| Arrival { path, share: EVERYONE, may_have_met: false, has_met: false }),
        );
        walk.blocks(1..flow.blocks.len());
        *budget = walk.solver.budget;
        let (reads_fresh_shared, reads_fresh_local) = (walk.shared.has_gap, walk.local.has_gap);
        (!budget.is_spent()).then_some(Outcome { reads_fresh_shared, reads_fresh_local, ..walk.outcome })
    }

    pub fn blocks(&mut self, Range { start: mut block, end }: Range<usize>) {
        while block < end && self.solver.budget.spend(1).is_some() {
            let (here, arrival) = (&self.flow.blocks[block], self.arrive(block));
            match here.within.filter(|_| !here.returning.is_empty() && arrival.is_some()).zip(arrival) {
                Some((own, arrival)) => {
                    self.repeat(own, arrival);
                    block = self.flow.loops[own].blocks.end;
                }
                None => {
                    self.block(block, arrival);
                    block += 1;
                }
            }
        }
    }

    /// What holds whichever of some edges a thread comes along.
    pub fn merge(&mut self, edges: &[usize]) -> Option<Arrival> {
        self.solver.budget.charge(edges.len());
        // From the deepest path up, so that many early exits climb each step once.
        edges.iter().rev().filter_map(|edge| self.arrivals[*edge]).reduce(|a, b| Arrival {
            path: self.solver.common(a.path, b.path),
            share: a.share + b.share,
            may_have_met: a.may_have_met || b.may_have_met,
            has_met: a.has_met && b.has_met,
        })
    }

    fn arrive(&mut self, block: usize) -> Option<Arrival> {
        let here = &self.flow.blocks[block];
        let arrival = self.merge(&here.entering)?;
        (self.solver.path, self.solver.stmt) = (arrival.path, here.stmts.start);
        for &index in &self.slice.parts[block].meetings {
            let node = &self.slice.nodes[index];
            if node.class != Class::Pred {
                self.numbers[index] = self.meet(&node.args, &here.entering, node.class);
                continue;
            }
            let taken =
                node.args.iter().zip(&here.entering).filter(|(_, edge)| self.arrivals[**edge].is_some());
            let same =
                taken.map(|(arg, _)| self.truth(*arg)).reduce(|a, b| if a == b { a } else { Truth::MAYBE });
            self.truths[index] = same.unwrap_or(Truth::MAYBE);
        }
        Some(arrival)
    }

    /// The value that comes along one of some edges, of which at least one is taken.
    pub fn meet(&mut self, args: &[Arg], edges: &[usize], class: Class) -> Form {
        let arm = |(arg, edge): (&Arg, &usize)| Some((self.number(*arg), self.arrivals[*edge]?.path));
        let arms: SmallVec<[(Form, Path); 2]> = args.iter().zip(edges).filter_map(arm).collect();
        self.solver.budget.charge(8 + edges.len());
        self.solver.join(&arms, width(class))
    }

    pub fn block(&mut self, block: usize, arrival: Option<Arrival>) {
        let (here, part) = (&self.flow.blocks[block], &self.slice.parts[block]);
        self.arrivals[here.leaving.clone()].fill(None);
        let Some(mut arrival) = arrival else { return };
        self.solver.path = arrival.path;
        for &(stmt, event) in &part.events {
            self.solver.stmt = stmt;
            match event {
                _ if self.solver.budget.is_spent() => return,
                Event::Operand(node) | Event::Early(node) | Event::Value(node) => self.evaluate(node),
                _ if self.solver.is_guessing => {}
                Event::Access(index) => self.outcome.findings[index] = self.judge(index, arrival),
                Event::Frame(start, end) if arrival.share == EVERYONE => self.local.clear(start..end),
                Event::Frame(..) => {}
                Event::Barrier { is_certain } => {
                    self.barriers += 1;
                    (arrival.may_have_met, arrival.has_met) = (true, arrival.has_met || is_certain);
                }
            }
        }

        let condition = part.condition.map_or(Truth::NO, |condition| self.truth(condition));
        let [jumps, goes_on] = self.solver.fork(condition);
        let jump = here.jump(self.valid.kernel());
        let has_next = jump.is_none_or(|jump| jump.predicate.is_some());
        let targets = here.leaving.start..here.leaving.end - usize::from(has_next);
        let share = arrival.share >> u32::from(jumps.is_some() && goes_on.is_some());
        if has_next {
            self.arrivals[targets.end] = goes_on.map(|path| Arrival { path, share, ..arrival });
        }
        let Some((jump, path)) = jump.zip(jumps) else { return };
        let is_branch = jump.op.opcode == Opcode::Bra;
        self.arrivals[targets].fill(Some(Arrival {
            path,
            share: if is_branch { share } else { 0 },
            ..arrival
        }));
        self.exits += usize::from(!is_branch);
        self.outcome.may_stop_short |= jump.op.opcode == Opcode::Trap && !self.solver.is_guessing;
    }
}
