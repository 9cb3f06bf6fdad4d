//! A kernel that the guard can contain, with what it may touch.

use crate::analysis::reach::{Effect, Reaches, Target};
use crate::diagnostic::Diagnostic;
use crate::ir::{Kernel, Operand, Param};
use crate::isa::{Opcode, Special};
use crate::module::Variable;

/// The usual limit on a thread's local memory. The driver reserves it for every resident thread.
pub const DEFAULT_LOCAL_BYTES: u32 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParameterKind {
    /// Declared as a pointer, or used as one.
    Pointer,
    Integer,
    Floating,
    /// A structure, or bits of no stated type.
    Bytes,
}

#[derive(Debug)]
pub struct Valid {
    kernel: Kernel,
    pub(crate) reaches: Reaches,
    global_accesses: usize,
}

impl Valid {
    pub fn new(kernel: Kernel, max_local_bytes: u32) -> Result<Self, Diagnostic> {
        vet(&kernel, max_local_bytes).map_err(|refusal| refusal.in_kernel(&kernel.name))?;
        let reaches = Reaches::new(&kernel);
        let global_accesses =
            reaches.accesses.values().filter(|reach| reach.anywhere || !reach.targets.is_empty()).count();
        Ok(Self { kernel, reaches, global_accesses })
    }

    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// All that a launch may touch. The guard lets it reach nothing else.
    pub fn effects(&self) -> impl Iterator<Item = (Target, Effect)> {
        self.reaches.effects.iter().map(|(target, effect)| (*target, *effect))
    }

    pub fn effect(&self, target: Target) -> Effect {
        self.reaches.effects.get(&target).copied().unwrap_or_default()
    }

    /// What it may do to a variable, by name or through an untraceable address.
    pub fn variable_effect(&self, variable: &Variable) -> Effect {
        let holds = |target: &&Target| matches!(**target, Target::Data { start, size, .. } if (start..start + size).contains(&variable.start));
        let mut effect = self.effect(variable.into());
        self.reaches
            .everything
            .iter()
            .rev()
            .take(2)
            .filter(holds)
            .for_each(|span| effect.add(self.effect(*span)));
        effect
    }

    /// How many of its accesses could not be traced to particular arguments.
    pub fn untraced_accesses(&self) -> usize {
        self.reaches.accesses.values().filter(|reach| reach.anywhere).count()
    }

    /// How many of its accesses may be to global memory.
    pub fn global_accesses(&self) -> usize {
        self.global_accesses
    }

    pub fn parameter_kind(&self, param: &Param) -> ParameterKind {
        match param.ty {
            Some(ty) if ty.is_float() => ParameterKind::Floating,
            Some(ty) if ty.bits() == 64 && self.reaches.pointers.contains(&param.offset) => {
                ParameterKind::Pointer
            }
            Some(ty) if ty.is_integer() => ParameterKind::Integer,
            _ => ParameterKind::Bytes,
        }
    }
}

/// The refusals that need the whole kernel. The parser and the linker have made the others.
fn vet(kernel: &Kernel, max_local_bytes: u32) -> Result<(), Diagnostic> {
    for inst in kernel.insts() {
        let refuse = |message: &str, remedy| Err(Diagnostic::rejected(inst.at.offset, message, remedy));
        if inst.op.opcode == Opcode::Barrier && inst.src[0] != Operand::Imm(0) {
            return refuse("uses a named barrier", "use `__syncthreads()`, which is barrier 0");
        }
        if inst.src.contains(&Operand::Special(Special::Timer)) {
            return refuse("reads `%globaltimer_lo`, which tells the time", "time kernels from the guest");
        }
    }
    if kernel.local_bytes > max_local_bytes {
        let message = format!(
            "needs {} bytes of local memory for each thread, and the limit is {max_local_bytes} (`local-memory`)",
            kernel.local_bytes
        );
        let offset = kernel.insts().last().map_or(0, |inst| inst.at.offset);
        return Err(Diagnostic::rejected(offset, message, "keep large arrays in a buffer"));
    }
    Ok(())
}
