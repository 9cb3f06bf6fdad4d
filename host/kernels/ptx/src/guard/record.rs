//! What is left of `printf`: a record in the launch's hidden buffer, if that has room.

use super::Guard;
use super::abi::{Field, control, printed};
use super::builder::emit;
use crate::ir::{Inst, Predicate};
use crate::isa::Class;

impl Guard<'_> {
    pub(super) fn record_values(&mut self, inst: &Inst) {
        let out = &mut self.out;
        let [control, start] = [Field::Control, Field::Printed].map(|field| out.cold_field(field));
        let offset = out.scratch(Class::B64);
        let size = 8 * inst.src.len() as u64;
        emit!(out, "atom.global.add.u64", [offset], [size], at control, control::PRINTED);
        emit!(out, "and.b64", [offset], [offset, -8]);
        let fits = out.test("setp.lt.u64", offset, printed::CUT as u64 - size + 1);
        let address = out.compute(Class::B64, "add.u64", &[offset.into(), start.into()]);
        for (position, value) in (0..).step_by(8).zip(&inst.src) {
            emit!(out, if fits, "st.global.u64", [], [*value], at address, position);
        }
        // Only the first record that does not fit says so, since this memory is slow.
        let is_first = out.compute(
            Class::Pred,
            "setp.le.and.u64",
            &[offset.into(), printed::CUT.into(), fits.inverse().into()],
        );
        emit!(out, if Predicate::when(is_first), "st.global.u64", [], [1], at start, printed::CUT);
    }
}
