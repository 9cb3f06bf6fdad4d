//! Checks each load, store and atomic. A bad one does not happen, and its results are zero.
//!
//! A check has no branch, so the compiler may still batch loads. It tests the very register that
//! the access then uses, and the access always names its space.

use smallvec::SmallVec;

use super::abi::{Field, ROW_BYTES};
use super::builder::emit;
use super::{Guard, SiteKind};
use crate::analysis::reach::{Reach, Target};
use crate::ir::{Address, Inst, Operand, Predicate, Reg, Stmt, Symbol};
use crate::isa::{Class, Space};

/// An untraceable address is compared with up to this many bounds in line, and else by a loop.
pub(super) const MAX_UNROLLED: usize = 8;

/// One space that an access may turn out to be in.
struct Route {
    space: Space,
    address: Reg,
    allowed: Reg,
}

impl Guard<'_> {
    pub(super) fn access(&mut self, index: usize, inst: &Inst) {
        let reach = &self.valid.reaches.accesses[&index];
        let (size, writes) = (inst.op.access_bytes(), inst.op.writes_memory());
        let address = self.final_address(inst);
        let wanted = self.aligned(address, size, inst.predicate);

        let mut routes = SmallVec::<[Route; 3]>::new();
        if let Some(allowed) = self.inside_global(reach, address, size, writes, wanted) {
            routes.push(Route { space: Space::Global, address, allowed });
        }
        for (space, is_reached) in [(Space::Shared, reach.shared), (Space::Local, reach.local)] {
            if is_reached {
                routes.push(self.private_route(space, address, size, wanted));
            }
        }

        // The results are zeroed first, which must not change what is stored.
        let mut access = inst.clone();
        for operand in &mut access.src {
            if let Some(reg) = operand.reg().filter(|reg| inst.dst.contains(reg)) {
                let copy = self.out.scratch(self.out.kernel.class(reg));
                self.out.assign(None, copy, std::mem::replace(operand, copy.into()));
            }
        }
        inst.dst.iter().for_each(|reg| self.out.assign(inst.predicate, *reg, 0.into()));
        for route in &routes {
            let address = Some(Address { base: route.address.into(), offset: 0 });
            let predicate = Some(Predicate::when(route.allowed));
            self.out.push(Inst { op: inst.op.in_space(route.space), address, predicate, ..access.clone() });
        }

        let failed = self.failed(&routes, inst.predicate);
        let targets = (!reach.anywhere).then(|| reach.targets.to_vec());
        let kind =
            SiteKind::Access { space: inst.op.space(), size, reads: inst.op.reads_memory(), writes, targets };
        self.record(failed, kind, address.into());
    }

    /// The address in a scratch register: 32 bits for shared and local memory, and else generic.
    fn final_address(&mut self, inst: &Inst) -> Reg {
        let Address { base, offset } = inst.address.expect("every access has an address");
        let space = inst.op.space();
        if matches!(space, Space::Shared | Space::Local) {
            let base = self.value(base, Class::B32);
            return self.out.compute(Class::B32, "add.u32", &[base, offset.into()]);
        }
        let home = match base {
            Operand::Symbol(Symbol::Shared(_), _) => Space::Shared,
            Operand::Symbol(Symbol::Local(_), _) => Space::Local,
            Operand::Symbol(Symbol::Variable(index), _)
                if self.valid.kernel().variables[index as usize].constant =>
            {
                Space::Const
            }
            _ => space,
        };
        let base = self.value(base, Class::B64);
        let address = self.out.compute(Class::B64, "add.u64", &[base, offset.into()]);
        if !matches!(home, Space::Global | Space::Generic) {
            let window = self.window(home);
            emit!(self.out, "add.u64", [address], [address, window]);
        }
        address
    }

    /// Whether the thread makes this access and its address is aligned. `None` means always.
    fn aligned(&mut self, address: Reg, size: u32, predicate: Option<Predicate>) -> Option<Predicate> {
        if size == 1 {
            return predicate;
        }
        let low = self.value(address.into(), Class::B32);
        let excess = self.out.compute(Class::B32, "and.b32", &[low, (size - 1).into()]);
        Some(Predicate::when(self.both(
            ["setp.eq.b32", "setp.eq.and.b32"],
            excess.into(),
            0.into(),
            predicate,
        )))
    }

    /// A comparison, and `also` if there is one. `mnemonics` has the form for each case.
    pub(super) fn both(
        &mut self,
        mnemonics: [&'static str; 2],
        a: Operand,
        b: Operand,
        also: Option<Predicate>,
    ) -> Reg {
        match also {
            None => self.out.compute(Class::Pred, mnemonics[0], &[a, b]),
            Some(also) => self.out.compute(Class::Pred, mnemonics[1], &[a, b, also.into()]),
        }
    }

    fn inside_global(
        &mut self,
        reach: &Reach,
        address: Reg,
        size: u32,
        writes: bool,
        wanted: Option<Predicate>,
    ) -> Option<Reg> {
        let targets: &[Target] = if reach.anywhere { &self.valid.reaches.everything } else { &reach.targets };
        let inside = match targets {
            [] => return None,
            [target] => {
                let (offset, limit) = self.offset_in(*target, address, size, writes);
                return Some(self.both(
                    ["setp.lt.u64", "setp.lt.and.u64"],
                    offset.into(),
                    limit.into(),
                    wanted,
                ));
            }
            _ if targets.len() > MAX_UNROLLED => self.search_table(address, size, writes),
            _ => {
                let inside = self.out.compute(Class::Pred, "mov.pred", &[0.into()]);
                for target in targets {
                    let (offset, limit) = self.offset_in(*target, address, size, writes);
                    emit!(self.out, "setp.lt.or.u64", [inside], [offset, limit, inside]);
                }
                inside
            }
        };
        if let Some(wanted) = wanted {
            emit!(self.out, if wanted.inverse(), "mov.pred", [inside], [0]);
        }
        Some(inside)
    }

    /// The address's offset in a target, and what that must be below. An address before the target
    /// wraps round to a huge offset, and the host has taken the access's size off the limit.
    fn offset_in(&mut self, target: Target, address: Reg, size: u32, writes: bool) -> (Reg, Reg) {
        let base = self.out.field(Field::Base(target), Class::B64);
        let limit = self.out.field(Field::Limit { target, size, writes }, Class::B64);
        (self.out.compute(Class::B64, "sub.u64", &[address.into(), base.into()]), limit)
    }

    /// Looks for the address in every buffer of the launch. The table always has a first row.
    fn search_table(&mut self, address: Reg, size: u32, writes: bool) -> Reg {
        let out = &mut self.out;
        let table = *self.table.get_or_insert_with(|| {
            out.hidden.table = self.valid.reaches.everything.clone();
            out.kernel.new_reg(Class::B64)
        });
        let rows = out.field(Field::Rows, Class::B32);
        let left = out.compute(Class::B32, "mov.b32", &[rows.into()]);
        let row = out.compute(Class::B64, "mov.b64", &[table.into()]);
        let [offset, last] = [Class::B64; 2].map(|class| out.scratch(class));
        let top = out.here();
        out.kernel.body.push(Stmt::NoUnroll);
        emit!(out, "ld.param.u64", [offset], [], at row, 0);
        emit!(out, "ld.param.u64", [last], [], at row, if writes { 16 } else { 8 });
        emit!(out, "sub.u64", [offset], [address, offset]);
        emit!(out, "sub.s64", [last], [last, size]);
        let inside = out.test("setp.ge.s64", last, 0);
        emit!(out, "setp.le.and.u64", [inside.reg], [offset, last, inside]);
        emit!(out, "add.u64", [row], [row, ROW_BYTES as u64]);
        emit!(out, "sub.s32", [left], [left, 1]);
        let again =
            out.compute(Class::Pred, "setp.gt.and.s32", &[left.into(), 0.into(), inside.inverse().into()]);
        out.jump(Predicate::when(again), top);
        inside.reg
    }

    /// Confines an access to the block's shared bytes, or to the thread's declared local arrays.
    fn private_route(&mut self, space: Space, address: Reg, size: u32, wanted: Option<Predicate>) -> Route {
        let class = self.out.kernel.class(address);
        let (array, limit) = match space {
            Space::Shared => (Symbol::Shared(0), self.out.field(Field::SharedLimit(size), class).into()),
            _ => (Symbol::Local(0), self.valid.kernel().local_bytes.saturating_sub(size - 1).into()),
        };
        let (offset, mnemonics) = if class == Class::B64 {
            let window = self.window(space);
            (
                self.out.compute(class, "sub.u64", &[address.into(), window]),
                ["setp.lt.u64", "setp.lt.and.u64"],
            )
        } else {
            (address, ["setp.lt.u32", "setp.lt.and.u32"])
        };
        let allowed = self.both(mnemonics, offset.into(), limit, wanted);
        let (offset, base) = (self.value(offset.into(), Class::B32), self.out.address_of(array));
        Route { space, address: self.out.compute(Class::B32, "add.u32", &[offset, base.into()]), allowed }
    }

    /// Whether the thread wanted the access and no route allowed it. `None` means always.
    fn failed(&mut self, routes: &[Route], predicate: Option<Predicate>) -> Option<Predicate> {
        let either = |a: Reg, b: Reg| self.out.compute(Class::Pred, "or.pred", &[a.into(), b.into()]);
        let Some(allowed) = routes.iter().map(|route| route.allowed).reduce(either) else { return predicate };
        let Some(predicate) = predicate else { return Some(Predicate::unless(allowed)) };
        // Allowed implies wanted, so the two differ just where it failed.
        let differs = self.out.compute(Class::Pred, "xor.pred", &[allowed.into(), predicate.reg.into()]);
        Some(Predicate { reg: differs, negated: predicate.negated })
    }
}
