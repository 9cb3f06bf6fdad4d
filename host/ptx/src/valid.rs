//! A kernel that the guard can contain, with what it may touch.

use crate::analysis::convergence::Convergence;
use crate::analysis::flow::Flow;
use crate::analysis::reach::{Effect, Reaches, Target};
use crate::analysis::work::Work;
use crate::diagnostic::Diagnostic;
use crate::guard::abi::SPARE_ROW_BYTES;
use crate::ir::{Kernel, Operand, Param};
use crate::isa::{Opcode, Special};
use crate::module::Variable;
use crate::prove::{Claims, Slice};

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

/// Accesses that run without a check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removed {
    pub global: usize,
    /// Of those that can reach only shared or local memory.
    pub private: usize,
}

#[derive(Debug)]
pub struct Valid {
    kernel: Kernel,
    pub(crate) reaches: Reaches,
    /// `None` where the kernel is too tangled, and then nothing is proved of its launches.
    pub(crate) flow: Option<Flow>,
    pub(crate) slice: Option<Slice>,
    pub(crate) convergence: Option<Convergence>,
    pub(crate) work: Work,
    global_accesses: usize,
    has_matrix_instructions: bool,
    has_matrix_rows: bool,
}

impl Valid {
    pub fn new(kernel: Kernel, max_local_bytes: u32) -> Result<Self, Diagnostic> {
        vet(&kernel, max_local_bytes).map_err(|refusal| refusal.in_kernel(&kernel.name))?;
        let reaches = Reaches::new(&kernel);
        let flow = Flow::new(&kernel);
        let has_matrix_instructions = kernel.insts().any(|inst| inst.op.is_matrix());
        let has_matrix_rows =
            kernel.insts().any(|inst| matches!(inst.op.opcode, Opcode::Ldmatrix | Opcode::Stmatrix));
        Ok(Self {
            slice: flow.as_ref().and_then(|flow| Slice::new(&kernel, flow, &reaches)),
            convergence: flow.as_ref().and_then(|flow| Convergence::new(&kernel, flow)),
            work: Work::new(&kernel, &reaches, flow.as_ref()),
            global_accesses: reaches.accesses.iter().filter(|access| access.is_global()).count(),
            has_matrix_instructions,
            has_matrix_rows,
            kernel,
            reaches,
            flow,
        })
    }

    /// If so, its blocks must be whole warps.
    pub fn has_matrix_instructions(&self) -> bool {
        self.has_matrix_instructions
    }

    /// The shared memory that the guard needs beyond the kernel's own.
    pub fn spare_shared_bytes(&self) -> u32 {
        if self.has_matrix_rows { SPARE_ROW_BYTES } else { 0 }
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
        self.reaches.accesses.iter().filter(|access| access.reach.anywhere).count()
    }

    /// How many of its accesses can reach only shared or local memory.
    pub fn private_accesses(&self) -> usize {
        self.reaches.accesses.len() - self.global_accesses
    }

    pub fn removed(&self, claims: &Claims) -> Removed {
        let proved = self
            .reaches
            .accesses
            .iter()
            .enumerate()
            .filter(|(index, _)| claims.proved_space(*index).is_some());
        let (all, global) = proved
            .fold((0, 0), |(all, global), (_, access)| (all + 1, global + usize::from(access.is_global())));
        Removed { global, private: all - global }
    }

    /// How many global loads inside loops keep their checks under these claims.
    pub fn checked_loads_in_loops(&self, claims: &Claims) -> usize {
        let is_in_loop = |stmt| self.flow.as_ref().is_some_and(|flow| flow.loop_around(stmt, stmt).is_some());
        let loads = self
            .reaches
            .accesses
            .iter()
            .enumerate()
            .filter(|(_, access)| access.is_global() && access.touch.reads);
        loads
            .filter(|(index, access)| claims.proved_space(*index).is_none() && is_in_loop(access.stmt))
            .count()
    }

    /// How many loops it has, and how many of them poll under these claims. `None` if it is too tangled.
    pub fn polled_loops(&self, claims: &Claims) -> Option<(usize, usize)> {
        let loops = self.flow.as_ref()?.loops.len();
        Some((loops, (0..loops).filter(|own| !claims.is_short(*own)).count()))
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
