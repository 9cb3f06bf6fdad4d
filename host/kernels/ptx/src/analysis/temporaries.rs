//! Finds the registers that can never be read before they are written.

use crate::ir::{Kernel, Stmt};

impl Kernel {
    /// For each register, whether every read of it follows a certain write, with no way to jump in
    /// between. Such a register needs no initial value, and is dead outside its first and last use.
    pub fn temporaries(&self) -> Vec<bool> {
        let is_target = self.jump_targets();
        let mut is_temporary = vec![true; self.regs.len()];
        let mut written_in = vec![0u32; self.regs.len()];
        let mut stretch = 1;
        for stmt in &self.body {
            match stmt {
                Stmt::Label(label) => stretch += u32::from(is_target[label.index()]),
                Stmt::Inst(inst) => {
                    for reg in inst.uses() {
                        is_temporary[reg.index()] &= written_in[reg.index()] == stretch;
                    }
                    for reg in inst.dst.iter().filter(|_| inst.predicate.is_none()) {
                        written_in[reg.index()] = stretch;
                    }
                }
                Stmt::NoUnroll | Stmt::Enter { .. } => {}
            }
        }
        is_temporary
    }
}
