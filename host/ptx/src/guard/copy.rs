//! `cp.async`. A bad target is not written. A bad source is not read, and its target gets zeros.

use super::Guard;
use super::abi::Field;
use super::bounds::Size;
use super::builder::emit;
use crate::ir::{Address, Extent, Inst, Operand, Predicate};
use crate::isa::{Class, Space};

impl Guard<'_> {
    /// `index` is that of the source's access, and the target's is the next.
    pub(super) fn copy(&mut self, index: usize, inst: &Inst) {
        let mut copy = inst.clone();
        (copy.address, copy.src[3]) = self.copy_source(index, inst);
        let touch = &self.valid.reaches.accesses[index + 1].touch;
        let mut target = None;
        let Address { base, offset } = match self.claims.proved_space(index + 1) {
            Some(space) => self.real_address(touch, space),
            None => {
                let address = self.final_address(touch);
                let wanted = self.aligned(index + 1, address, inst.predicate);
                let (_, routes) =
                    target.insert((address, self.routes(index + 1, address, Size::Fixed, wanted)));
                copy.predicate = Some(Predicate::when(routes[0].allowed));
                Address { base: routes[0].address.into(), offset: 0 }
            }
        };
        (copy.src[0], copy.src[1]) = (base, (offset as u32).into());
        self.out.push(copy);
        if let Some((address, routes)) = target {
            let failed = self.failed(&routes, inst.predicate);
            self.record_access(index + 1, failed, address);
        }
    }

    /// An address, and a number of bytes that may be read there.
    fn copy_source(&mut self, index: usize, inst: &Inst) -> (Option<Address>, Operand) {
        let touch = &self.valid.reaches.accesses[index].touch;
        if self.claims.proved_space(index).is_some() {
            return (Some(self.real_address(touch, Space::Global)), inst.src[3]);
        }
        let address = self.final_address(touch);
        let length = self.out.compute(Class::B32, "min.u32", &[inst.src[3], touch.size.into()]);
        let reads = self.both(["setp.ne.b32", "setp.ne.and.b32"], length.into(), 0.into(), inst.predicate);
        let reads = Some(Predicate::when(reads));
        let wanted = self.aligned(index, address, reads);
        let size = if touch.extent == Extent::Fixed { Size::Fixed } else { Size::Varying(length) };
        let routes = self.routes(index, address, size, wanted);
        let failed = self.failed(&routes, reads);
        self.record_access(index, failed, address);

        let allowed = routes
            .first()
            .map_or_else(|| self.out.compute(Class::Pred, "mov.pred", &[0.into()]), |route| route.allowed);
        let safe = self.out.field(Field::Control, Class::B64);
        emit!(self.out, "selp.b32", [length], [length, 0, allowed]);
        emit!(self.out, "selp.b64", [address], [address, safe, allowed]);
        (Some(Address { base: address.into(), offset: 0 }), length.into())
    }

    /// A thread must not leave while its copies may still land in memory that another block gets.
    pub(super) fn await_copies(&mut self, predicate: Option<Predicate>) {
        if self.has_copies {
            emit!(self.out, if predicate, "cp.async.wait_all", [], []);
        }
    }
}
