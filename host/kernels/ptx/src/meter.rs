//! Asks for host memory before it is used.
//!
//! A few lines of PTX can stand for a great deal: calls are inlined, arrays are filled and checks are added.
//! So each step that can grow faster than its input asks a [`Meter`] as it goes, and stops when that refuses.
//! The sizes are those of the structures, and an allowance for the allocator and for side tables.

use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Inst, Kernel, Operand, Reg, Stmt};

/// What an allocation takes beyond its contents, with the entry of a table that points to it.
pub(crate) const OVERHEAD_BYTES: usize = 64;
/// A statement, and its entries in the tables that are indexed by statement or by register.
pub(crate) const STATEMENT_BYTES: usize = size_of::<Stmt>() + 16;
/// A node of a kernel's slice, with its event and its entry in the table of definitions.
pub(crate) const NODE_BYTES: usize = 160;
/// The text of a failed assertion: two strings of at most 400 characters.
pub(crate) const ASSERTION_BYTES: usize = 1024;

/// Grants host memory. After one refusal it must refuse every request.
///
/// A step that was refused gives an error with no details, or leaves an analysis out. So whoever gave the meter
/// must look whether it has refused, and if so drop the result and give the reason.
pub trait Meter {
    fn grant(&self, bytes: usize) -> bool;
}

/// Grants everything.
pub struct Unmetered;

impl Meter for Unmetered {
    fn grant(&self, _bytes: usize) -> bool {
        true
    }
}

/// `offset` is the place in the text that needs the memory.
pub(crate) fn ask(meter: &dyn Meter, bytes: usize, offset: u32) -> Result<()> {
    if meter.grant(bytes) { Ok(()) } else { Err(Diagnostic::invalid(offset, "there is no memory for this")) }
}

impl Inst {
    /// What its operands take outside the statement, where there are too many to fit in it.
    pub(crate) fn spilled_bytes(&self) -> usize {
        let mut bytes = 0;
        if self.dst.spilled() {
            bytes += self.dst.capacity() * size_of::<Reg>();
        }
        if self.src.spilled() {
            bytes += self.src.capacity() * size_of::<Operand>();
        }
        bytes
    }
}

pub(crate) fn statement_bytes(statements: &[Stmt]) -> usize {
    let spilled: usize = statements.iter().filter_map(Stmt::inst).map(Inst::spilled_bytes).sum();
    statements.len() * STATEMENT_BYTES + spilled
}

impl Kernel {
    /// About what it holds, without what it shares with its module.
    pub(crate) fn host_bytes(&self) -> usize {
        let formats: usize = self.formats.iter().map(|format| format.host_bytes()).sum();
        statement_bytes(&self.body)
            + formats
            + self.regs.len()
            + self.symbol.len()
            + size_of_val(&self.params[..])
            + self.assertions.len() * ASSERTION_BYTES
    }
}
