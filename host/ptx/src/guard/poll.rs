//! Makes every cycle stoppable.
//!
//! Each cycle holds a jump to an earlier statement. Such a jump burns fuel in proportion to the
//! code that it repeats, and a thread that runs out looks whether the launch must stop. So the work
//! between two looks is bounded, and a tight loop pays two instructions and no load.

use rustc_hash::FxHashMap;

use super::abi::{Field, control, mailbox};
use super::builder::{Builder, emit};
use super::memory::MAX_UNROLLED;
use super::{Guard, SiteKind};
use crate::ir::{Inst, Kernel, Label, Operand, Predicate, Stmt};
use crate::isa::{Class, Space, Special};
use crate::valid::Valid;

/// The work between two polls, in instructions.
pub(super) const FUEL: u32 = 4096;
/// A global access counts for more, so that a loop which only waits for memory still polls often.
const ACCESS_COST: u64 = 12;
/// A tick of the mailbox is 2^18 ns, about a quarter of a millisecond.
const TICK_SHIFT: u32 = 18;
/// PTX lets a sleep be shorter than was asked for.
const MAX_SLEEP_NS: u32 = 100_000;

/// The work that lies before each statement of the kernel, and before its end.
pub(super) fn costs(valid: &Valid) -> Vec<u64> {
    let reaches = &valid.reaches;
    let cost = |index: usize, stmt: &Stmt| match stmt {
        Stmt::Inst(inst) => match reaches.accesses.get(&index) {
            Some(reach) if reach.anywhere => {
                ACCESS_COST * reaches.everything.len().div_ceil(MAX_UNROLLED).max(1) as u64
            }
            Some(_) if inst.op.space() != Space::Shared => ACCESS_COST,
            _ => 1,
        },
        Stmt::Enter { frame, .. } => u64::from(frame.end - frame.start) / 4,
        Stmt::Label(_) | Stmt::NoUnroll => 0,
    };
    let mut costs = vec![0];
    for (index, stmt) in valid.kernel().body.iter().enumerate() {
        costs.push(costs[index] + cost(index, stmt));
    }
    costs
}

/// The label of each jump that goes back, with repeats. `positions` says where the labels are.
pub(super) fn loop_labels(kernel: &Kernel, positions: &[usize]) -> impl Iterator<Item = Label> {
    let insts = kernel.body.iter().enumerate().filter_map(|(index, stmt)| Some((index, stmt.inst()?)));
    insts.flat_map(move |(index, inst)| inst.targets().filter(move |label| positions[label.index()] < index))
}

/// For each label that a jump goes back to, a second one just inside it.
pub(super) fn inner_labels(
    kernel: &Kernel,
    positions: &[usize],
    out: &mut Builder,
) -> FxHashMap<Label, Label> {
    let mut inner = FxHashMap::default();
    for label in loop_labels(kernel, positions) {
        inner.entry(label).or_insert_with(|| out.label());
    }
    inner
}

impl Guard<'_> {
    /// A loop becomes two: the inner one burns fuel, and only the outer one polls. The assembler
    /// makes a loop that polls yield on every round, which can double the time of a tight one. The
    /// instruction between the labels changes nothing, but keeps it from merging the two again.
    pub(super) fn label(&mut self, label: Label) {
        self.out.place(label);
        if let Some(inner) = self.inner_labels.get(&label) {
            emit!(self.out, "min.s32", [self.fuel], [self.fuel, FUEL]);
            self.out.place(*inner);
        }
    }

    pub(super) fn branch(&mut self, index: usize, inst: &Inst) {
        if inst.targets().all(|label| self.only_exits(label)) {
            return self.exit(inst.predicate);
        }
        // The usual way round a loop keeps its single jump. Only a thread out of fuel goes on below.
        if let Some(cost) = self.cost_of_cycle(index, inst) {
            emit!(self.out, "sub.s32", [self.fuel], [self.fuel, cost]);
            let goes_round =
                self.both(["setp.gt.s32", "setp.gt.and.s32"], self.fuel.into(), 0.into(), inst.predicate);
            inst.targets()
                .for_each(|label| self.out.jump(Predicate::when(goes_round), self.inner_labels[&label]));
            self.poll(0);
        }
        self.out.push(inst.clone());
    }

    pub(super) fn branch_by_table(&mut self, index: usize, inst: &Inst) {
        self.branching_around(inst, |guard, inst| {
            let entries = inst.targets().count();
            let is_past = guard.out.test("setp.ge.u32", inst.src[0], entries as u64);
            guard.abort(Some(is_past), SiteKind::Jump(entries), inst.src[0]);
            guard.cost_of_cycle(index, inst).into_iter().for_each(|cost| guard.poll(cost));
            let mut jump = inst.clone();
            jump.src[0] = guard.out.compute(Class::B32, "mov.b32", &[inst.src[0]]).into();
            guard.out.push(jump);
        });
    }

    pub(super) fn sleep(&mut self, inst: &Inst) {
        self.branching_around(inst, |guard, inst| {
            let time = guard.out.compute(Class::B32, "min.u32", &[inst.src[0], MAX_SLEEP_NS.into()]);
            emit!(guard.out, "nanosleep.u32", [], [time]);
            guard.poll(FUEL);
        });
    }

    /// The work that a jump repeats, if it can go back.
    fn cost_of_cycle(&self, index: usize, inst: &Inst) -> Option<u32> {
        let start =
            inst.targets().map(|label| self.labels[label.index()]).min().filter(|start| *start < index)?;
        Some((self.costs[index + 1] - self.costs[start]).min(FUEL.into()) as u32)
    }

    /// Burns `cost`, and looks whether to stop if no fuel is left.
    fn poll(&mut self, cost: u32) {
        let out = &mut self.out;
        let (looked, done) = (out.label(), out.label());
        if cost > 0 {
            emit!(out, "sub.s32", [self.fuel], [self.fuel, cost]);
        }
        let has_fuel = out.test("setp.gt.s32", self.fuel, 0);
        out.jump(has_fuel, done);

        emit!(out, "mov.b32", [self.fuel], [FUEL]);
        let has_fault = out.test("setp.ne.b32", self.fault_site, 0);
        out.jump(has_fault, self.report);
        let [token, control] = [Field::Token, Field::Control].map(|field| out.cold_field(field));
        let [stop, seen] = [Class::B64; 2].map(|class| out.scratch(class));
        const { assert!(control::TICK == control::STOP + 8) };
        emit!(out, "ld.volatile.global.v2.u64", [stop, seen], [], at control, control::STOP);
        let must_stop = out.test("setp.eq.b64", stop, token);
        emit!(out, if must_stop, "exit", [], []);

        // The one thread that moves the tick on reads the mailbox for all.
        let time = out.special(Special::Timer);
        emit!(out, "shr.u32", [time], [time, TICK_SHIFT]);
        let tick = Operand::from(out.compute(Class::B64, "cvt.u64.u32", &[time.into()]));
        let is_current = out.test("setp.eq.b64", seen, tick);
        out.jump(is_current, looked);
        emit!(out, "atom.global.exch.b64", [seen], [tick], at control, control::TICK);
        let is_current = out.test("setp.eq.b64", seen, tick);
        out.jump(is_current, looked);
        let mailbox = out.cold_field(Field::Mailbox);
        emit!(out, "st.volatile.global.u64", [], [token], at mailbox, mailbox::STARTED);
        emit!(out, "ld.volatile.global.u64", [stop], [], at mailbox, mailbox::CANCEL);
        let must_stop = out.test("setp.eq.b64", stop, token);
        emit!(out, if must_stop, "st.volatile.global.u64", [], [token], at control, control::STOP);
        emit!(out, if must_stop, "exit", [], []);
        out.place(looked);
        self.let_waiting_lanes_through();
        self.out.place(done);
    }
}
