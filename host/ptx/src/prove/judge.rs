//! Decides, for one access, whether it needs its check, and which bytes it can touch.

use std::ops::Range;

use super::claims::{ALIGNED, inside};
use super::form::Form;
use super::solver::Definition;
use super::truth::Truth;
use super::walk::{Arrival, EVERYONE, Walk};
use super::{ALIGNMENT, Doubt};
use crate::analysis::reach::{Access, Target};
use crate::ir::{Extent, Operand};
use crate::isa::{Class, Space, Type};

#[derive(Clone)]
pub(super) struct Finding {
    /// As in [`Claims`](super::Claims).
    pub claims: u8,
    pub touched: Option<(Target, Range<u64>)>,
    /// Why its check stays, and a split of the threads that may help.
    pub doubt: Option<Box<(Doubt, Option<Form>)>>,
}

impl Finding {
    /// Anything can be claimed of an access that never happens.
    pub const UNREACHED: Self = Self { claims: u8::MAX, touched: None, doubt: None };
}

/// The memory that an address was made from, and the address's offset in it.
struct Place {
    space: Space,
    target: Option<Target>,
    offset: Form,
    size: u64,
}

impl Walk<'_> {
    pub fn judge(&mut self, index: usize, arrival: Arrival) -> Finding {
        let access = &self.valid.reaches.accesses[index];
        let Some(site) = &self.slice.sites[index] else { return Finding::UNREACHED };
        self.solver.budget.charge(8);
        let is_certain = self.truth(site.conditions[0]) == Truth::YES;
        let Some(runs) = self.solver.assume(arrival.path, self.truth(site.conditions[0])) else {
            return Finding::UNREACHED;
        };
        let touches = site.conditions[1..]
            .iter()
            .try_fold(runs, |path, arg| self.solver.assume(path, self.truth(*arg)));

        self.solver.path = runs;
        let (address, extent) = (self.address(access, self.number(site.base)), self.number(site.extent));
        let is_aligned = address.is_multiple_of(access.touch.align);
        self.solver.path = touches.unwrap_or(runs);
        let length = self.length(access, &extent).filter(|_| is_aligned);
        let mut place = None;
        let verdict = match length {
            Some(length) if length == 0 || touches.is_none() => Ok(Finding::UNREACHED),
            Some(length) => {
                self.locate(access, &address).and_then(|found| self.confine(place.insert(found), length))
            }
            None if is_aligned => Err(Doubt::Extent),
            None => Err(Doubt::Misaligned),
        };

        let is_first = is_certain && arrival.share == EVERYONE;
        let offset = place.as_ref().filter(|_| verdict.is_ok()).map(|place| (place.space, &place.offset));
        if !verdict.as_ref().is_ok_and(|finding| finding.claims == u8::MAX) {
            self.cover(access, offset, is_first, arrival);
        }
        let finding = verdict.unwrap_or_else(|doubt| Finding {
            claims: if length.is_some() { ALIGNED } else { 0 },
            touched: None,
            doubt: Some(Box::new(self.explain(doubt, &address, runs))),
        });
        self.solver.path = arrival.path;
        finding
    }

    /// As the guard works it out: an offset for shared and local memory, and else a generic address.
    fn address(&mut self, access: &Access, mut base: Form) -> Form {
        let (touch, kernel) = (&access.touch, self.valid.kernel());
        if matches!(touch.space, Space::Shared | Space::Local) {
            return base.wrapping(1, touch.address.offset.into(), 32);
        }
        if matches!(touch.address.base, Operand::Reg(reg) if kernel.class(reg) == Class::B32) {
            base = self.solver.view(&base, Type::U32).expect("32 bits have a view");
        }
        let window = self.window(touch.home(kernel));
        self.solver.add(&base, &window, 1, 64).wrapping(1, touch.address.offset.into(), 64)
    }

    /// The most bytes from its address that it spans, if its size or stride is a legal one.
    fn length(&mut self, access: &Access, operand: &Form) -> Option<u64> {
        let size = u64::from(access.touch.size);
        if access.touch.extent == Extent::Fixed {
            return Some(size);
        }
        let operand = self.solver.exact(operand, Type::U32)?;
        let (least, most) =
            self.solver.natural_bounds(&operand).map(|(least, most)| (least as u64, most as u64))?;
        match access.touch.extent {
            Extent::Rows { rule, .. } => (operand.is_multiple_of(rule.multiple)
                && least >= rule.least.into()
                && most <= rule.most.into())
            .then(|| size + most * u64::from(rule.bytes)),
            _ => (most <= size).then_some(most),
        }
    }

    fn locate(&mut self, access: &Access, address: &Form) -> Result<Place, Doubt> {
        let (reach, kernel) = (&access.reach, self.valid.kernel());
        let Some(base) = self
            .solver
            .base_of(address)
            .filter(|_| !matches!(access.touch.space, Space::Shared | Space::Local))
        else {
            let is_local = reach.local
                && (!reach.shared || address.constant >= crate::abi::LOCAL_WINDOW as i64 - (1 << 40));
            let (space, size) = match (is_local, reach.shared) {
                (true, _) => (Space::Local, kernel.local_bytes),
                (_, true) => (Space::Shared, kernel.shared_bytes + self.launch.shared_bytes),
                _ => return Err(Doubt::Untraced),
            };
            let offset = match access.touch.space {
                Space::Shared | Space::Local => self.solver.exact(address, Type::S32).unwrap_or(*address),
                _ => address.wrapping_add(&self.window(space), -1, 64).ok_or(Doubt::Untraced)?,
            };
            return Ok(Place { space, target: None, offset, size: size.into() });
        };
        let offset = address.without(base);
        let mut targets = self.valid.reaches.targets(reach).iter().copied();
        let (target, start, size, is_writable) = match self.solver.atom(base).definition {
            Definition::Base(Some(index)) => {
                let binding = self.launch.bindings[index];
                let target = targets.find(|target| *target == Target::Argument(binding.position));
                (target.ok_or(Doubt::Untraced)?, binding.address % ALIGNMENT, binding.size, binding.writable)
            }
            _ => {
                let low = self.solver.bounds(&offset).0;
                let variable = |target| match target {
                    Target::Data { start, size, constant } => Some((target, start, size, !constant)),
                    Target::Argument(_) => None,
                };
                let distance =
                    |&(_, start, ..): &(_, u64, _, _)| (low < start.into(), low.abs_diff(start.into()));
                targets.filter_map(variable).min_by_key(distance).ok_or(Doubt::Untraced)?
            }
        };
        if access.touch.writes && !is_writable {
            return Err(Doubt::ReadOnly(target));
        }
        let offset = offset.wrapping(1, (start as i64).wrapping_neg(), 64);
        Ok(Place { space: Space::Global, target: Some(target), offset, size })
    }

    fn confine(&mut self, place: &Place, length: u64) -> Result<Finding, Doubt> {
        let fits = |(low, high): (i128, i128)| low >= 0 && high + i128::from(length) <= place.size.into();
        let mut bounds = self.solver.loose_bounds(&place.offset);
        // Only the ranges of global memory are of use beyond this check.
        if place.target.is_some() || !fits(bounds) {
            bounds = self.solver.bounds(&place.offset);
        }
        let (start, end) = (bounds.0, bounds.1 + i128::from(length));
        if !fits(bounds) {
            return Err(Doubt::Range {
                space: place.space,
                target: place.target,
                start,
                end,
                size: place.size,
            });
        }
        let touched = place.target.map(|target| (target, start as u64..end as u64));
        Ok(Finding { claims: ALIGNED | inside(place.space), touched, doubt: None })
    }

    /// Notes what is written before anything can read it, and what is read. `offset` is where the
    /// access is proved to lie.
    fn cover(&mut self, access: &Access, offset: Option<(Space, &Form)>, is_first: bool, arrival: Arrival) {
        let (touch, solver) = (&access.touch, &mut self.solver);
        for (space, is_reached, coverage) in [
            (Space::Shared, access.reach.shared, &mut self.shared),
            (Space::Local, access.reach.local, &mut self.local),
        ] {
            if !is_reached || coverage.has_gap || offset.is_some_and(|(other, _)| other != space) {
                continue;
            }
            let offset = offset.map(|(_, offset)| offset).filter(|_| touch.extent == Extent::Fixed);
            if touch.reads {
                coverage.has_gap = space == Space::Shared && !arrival.has_met;
                coverage.read(solver, offset, touch.size);
                continue;
            }
            // Every thread of a block shares in filling shared memory, and each fills its own arrays.
            let atoms = if space == Space::Shared && !arrival.may_have_met { 3 } else { 0 };
            let is_known = |offset: &&Form| offset.atoms().iter().all(|atom| atom.0 < atoms);
            let is_in_time = space == Space::Local || !arrival.may_have_met;
            if let Some(offset) = offset.filter(is_known).filter(|_| is_first && is_in_time && touch.is_plain)
            {
                coverage.write(solver, offset, touch.size);
            }
        }
    }

    /// Puts a doubt down to what made the address uncertain, if something did.
    fn explain(&mut self, doubt: Doubt, address: &Form, path: super::solver::Path) -> (Doubt, Option<Form>) {
        let solver = &self.solver;
        let weight = |&(atom, factor): &(_, i64)| {
            u128::from(solver.atom(atom).high.abs_diff(solver.atom(atom).low))
                * u128::from(factor.unsigned_abs())
        };
        let blamed =
            address.terms().filter(|(atom, _)| solver.atom(*atom).cause.is_some()).max_by_key(weight);
        let cause = blamed.and_then(|(atom, _)| solver.atom(atom).cause);
        let facts = solver.steps_since(Default::default(), path).map(|step| solver.form(step.fact));
        let mut atoms = std::iter::once(address).chain(facts).flat_map(|form| form.atoms().iter().rev());
        let split = atoms.find_map(|atom| solver.atom(*atom).split).map(|fact| *solver.form(fact));
        match cause {
            Some(cause @ super::Cause::Loaded(_)) => (Doubt::Uncertain(cause), None),
            Some(cause) if !matches!(doubt, Doubt::ReadOnly(_)) => (Doubt::Uncertain(cause), split),
            _ => (doubt, split),
        }
    }
}
