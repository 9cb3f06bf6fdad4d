//! Rewrites a valid kernel so that it cannot leave its buffers, fault, hang or read leftovers.
//! `docs/security.md` states the rules; each submodule carries out one group of them.

pub mod abi;
mod arithmetic;
mod bounds;
mod builder;
mod clear;
mod collective;
mod copy;
mod grouping;
mod leave;
mod matrix;
mod memory;
mod poll;
mod record;
mod space;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::abi::{Environment, Hidden};
use self::builder::Builder;
use crate::analysis::reach::Target;
use crate::analysis::work::FIRST_FUEL;
use crate::ir::{Inst, Kernel, Label, Position, Reg, Stmt, Symbol, Touch};
use crate::isa::{Class, Opcode, Space};
use crate::prove::{Claim, Claims};
use crate::valid::{Removed, Valid};

/// A place where a guarded kernel can record a fault.
#[derive(Clone, Debug)]
pub struct Site {
    pub kind: SiteKind,
    pub at: Position,
}

#[derive(Clone, Debug)]
pub enum SiteKind {
    /// The report holds the address. `targets` is `None` where it could not be traced.
    Access {
        touch: Touch,
        targets: Option<Vec<Target>>,
    },
    Trap,
    Assertion(Arc<str>),
    /// The report holds the index that lay past a jump table with this many entries.
    Jump(usize),
    /// Every lane of a warp waits for lanes that wait elsewhere. The report holds the mask.
    Deadlock,
    /// Some lanes exited before a matrix instruction. The report holds the others.
    PartialWarp,
}

/// A kernel with its checks. Only this gives text for a device to run.
#[derive(Debug)]
pub struct Guarded {
    kernel: Kernel,
    hidden: Hidden,
    sites: Vec<Site>,
    spare_bytes: u32,
    removed: Removed,
}

impl Guarded {
    /// The name of the kernel in [`Self::text`].
    pub const ENTRY: &str = crate::print::ENTRY;

    /// With the default claims, this is the checked variant, which may run any launch. With others it
    /// is a lean one, which may run only launches whose proofs include them.
    pub fn new(valid: &Valid, claims: &Claims) -> Self {
        let mut guard = Guard::new(valid, claims);
        guard.kernel();
        let (kernel, hidden) = guard.out.finish(guard.table);
        Self {
            kernel,
            hidden,
            sites: guard.sites,
            spare_bytes: valid.spare_shared_bytes(),
            removed: valid.removed(claims),
        }
    }

    /// How many of the kernel's accesses have no check in this variant.
    pub fn removed(&self) -> Removed {
        self.removed
    }

    /// A whole PTX module.
    pub fn text(&self) -> String {
        self.kernel.to_string()
    }

    /// Several kernels of one module as one text, in order, for people and assemblers to read.
    pub fn listing(all: &[Self]) -> String {
        crate::print::Listing(&all.iter().map(|guarded| &guarded.kernel).collect::<Vec<_>>()).to_string()
    }

    /// [`Self::text`], held to few enough registers for a block of `threads`. The checks take registers,
    /// so a block that fitted before may not fit otherwise.
    pub fn text_for_block(&self, threads: u32) -> String {
        let mut kernel = self.kernel.clone();
        kernel.bounds.max_threads = Some(threads);
        kernel.bounds.min_blocks = None;
        kernel.to_string()
    }

    /// [`Self::text`], with leave to use this many registers.
    pub fn text_with_registers(&self, registers: u32) -> String {
        let mut kernel = self.kernel.clone();
        kernel.bounds.max_registers = Some(registers);
        kernel.to_string()
    }

    /// The least compute capability that runs it.
    pub fn capability(&self) -> u32 {
        self.kernel.capability()
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The dynamic shared memory to launch with, which holds the static arrays too.
    pub fn shared_bytes(&self, dynamic_bytes: u32) -> u32 {
        (self.kernel.shared_bytes + dynamic_bytes).next_multiple_of(16) + self.spare_bytes
    }

    /// Appends the hidden parameters to the kernel's own, which `params` holds.
    pub fn complete(&self, params: &mut Vec<u8>, launch: &Environment) {
        params.resize(params.len().next_multiple_of(8), 0);
        self.hidden.encode(launch, self.kernel.shared_bytes, self.spare_bytes, params);
    }
}

impl Valid {
    /// About the most instructions that a thread of a cancelled launch runs, in any variant.
    pub fn work_between_polls(&self) -> u64 {
        let has_loop = self.flow.as_ref().is_none_or(|flow| !flow.loops.is_empty());
        self.work.straight() + if has_loop { FIRST_FUEL.into() } else { 0 }
    }
}

struct Guard<'a> {
    valid: &'a Valid,
    claims: &'a Claims,
    out: Builder,
    sites: Vec<Site>,
    temporaries: Vec<bool>,
    polls: poll::Plan,
    warps: collective::Plan,
    has_copies: bool,
    is_target: Vec<bool>,
    /// The accesses that have just been checked together, each with its space.
    covered: FxHashMap<usize, Space>,
    detours: Vec<grouping::Detour>,
    /// Numbers the runs of statements that nothing jumps into.
    stretch: u32,
    /// For a register that holds an offset: the stretch in which, the array of which and the
    /// register where it was made a real address.
    rebased: FxHashMap<Reg, (u32, Symbol, Reg)>,
    /// Whether all 32 lanes were found to be here, with no jump since.
    is_gathered: bool,
    /// The thread's first fault, or zero, and the address or other value that goes with it.
    fault_site: Reg,
    fault_value: Reg,
    fuel: Reg,
    /// Where a thread goes to report its fault, if it has one, and exit.
    report: Label,
    /// The address of the hidden table, once an access needs it.
    table: Option<Reg>,
}

impl<'a> Guard<'a> {
    fn new(valid: &'a Valid, claims: &'a Claims) -> Self {
        let kernel = valid.kernel();
        let mut out = Builder::new(kernel);
        Self {
            valid,
            claims,
            sites: Vec::new(),
            temporaries: kernel.temporaries(),
            polls: poll::Plan::new(valid, claims, &mut out),
            warps: collective::Plan::new(kernel),
            has_copies: kernel.insts().any(|inst| inst.op.opcode == Opcode::CpAsync),
            is_target: kernel.jump_targets(),
            covered: FxHashMap::default(),
            detours: Vec::new(),
            stretch: 0,
            rebased: FxHashMap::default(),
            is_gathered: false,
            fault_site: out.kernel.new_reg(Class::B32),
            fault_value: out.kernel.new_reg(Class::B64),
            fuel: out.kernel.new_reg(Class::B32),
            report: out.label(),
            table: None,
            out,
        }
    }

    fn kernel(&mut self) {
        self.enter_kernel();
        self.poll_on_entry();
        let mut index = 0;
        while index < self.valid.kernel().body.len() {
            index = self.check_together(index).unwrap_or_else(|| {
                self.statement(index);
                index + 1
            });
        }
        self.take_detours();
        self.report();
    }

    fn statement(&mut self, index: usize) {
        self.out.release_scratch();
        match &self.valid.kernel().body[index] {
            Stmt::Inst(inst) => {
                self.instruction(index, inst);
                inst.dst.iter().for_each(|reg| _ = self.rebased.remove(reg));
                self.is_gathered &= !inst.jumps() && inst.op.opcode != Opcode::Nanosleep;
            }
            Stmt::Enter { regs, frame } => {
                let is_written = index == 0 && self.claims.has(Claim::LocalIsWritten);
                self.enter_function(regs.clone(), if is_written { 0..0 } else { frame.clone() });
                self.stretch += 1;
            }
            Stmt::Label(label) if self.is_target[label.index()] => {
                (self.stretch, self.is_gathered) = (self.stretch + 1, false);
                self.label(*label);
            }
            Stmt::Label(_) => {}
            Stmt::NoUnroll => self.out.kernel.body.push(Stmt::NoUnroll),
        }
    }

    /// There is no wildcard here: a new opcode breaks the build until someone decides its fate.
    fn instruction(&mut self, index: usize, inst: &Inst) {
        use Opcode::*;
        self.out.at = inst.at;
        match inst.op.opcode {
            // The linker has verified that these lie within the kernel's own parameters.
            Ld if inst.op.space() == Space::Param => self.out.push(inst.clone()),
            Ld | Ldu | St | Atom | Red => self.access(self.valid.reaches.first_of(index), inst),
            CpAsync => self.copy(self.valid.reaches.first_of(index), inst),
            Mma | WmmaMma | WmmaLoad | WmmaStore | Ldmatrix | Stmatrix | Movmatrix => {
                self.matrix(index, inst)
            }
            Record => self.record_values(inst),
            Mov => self.mov(inst),
            Cvta => self.convert_address(inst),
            Isspacep => self.test_space(inst),
            Div | Rem => self.divide(inst),
            Bra => self.branch(index, inst),
            Brx => self.branch_by_table(index, inst),
            Nanosleep => self.sleep(inst),
            Ret | Exit => self.exit(inst.predicate),
            Trap => self.trap(inst),
            Barrier | WarpSync | Shfl | Vote | Match | Redux => self.synchronize(inst),
            // The parser and the linker have dropped these.
            Printf | Createpolicy | Prefetch | Prefetchu | Applypriority | Discard | Pmevent => {}
            Add | Sub | Mul | Mad | Mul24 | Mad24 | Sad | Abs | Neg | Min | Max | Popc | Clz | Bfind
            | Fns | Brev | Bfe | Bfi | Szext | Bmsk | Dp4a | Dp2a | Addc | Subc | Madc | Vabsdiff2
            | Vabsdiff4 | Testp | Copysign | Fma | Rcp | Sqrt | Rsqrt | Sin | Cos | Lg2 | Ex2 | Tanh
            | Set | Setp | Selp | Slct | And | Or | Xor | Not | Cnot | Lop3 | Shf | Shl | Shr | Pack
            | Unpack | Prmt | Cvt | Membar | Fence | Activemask | CpCommit | CpWait | CpWaitAll => {
                self.out.push(inst.clone())
            }
        }
    }

    /// Numbers a new site. The numbers start at 1.
    fn site(&mut self, kind: SiteKind) -> u32 {
        self.sites.push(Site { kind, at: self.out.at });
        self.sites.len() as u32
    }

    /// Runs `body` only in the threads for which the instruction's own predicate holds.
    fn branching_around(&mut self, inst: &Inst, body: impl FnOnce(&mut Self, &Inst)) {
        let Some(predicate) = inst.predicate else { return body(self, inst) };
        let after = self.out.label();
        self.out.jump(predicate.inverse(), after);
        self.is_gathered = false;
        body(self, &inst.clone().predicated(None));
        self.is_gathered = false;
        self.out.place(after);
    }
}
