//! Rewrites a valid kernel so that it cannot leave its buffers, fault, hang or read leftovers.
//! `docs/security.md` states the rules; each submodule carries out one group of them.

pub mod abi;
mod arithmetic;
mod builder;
mod clear;
mod collective;
mod leave;
mod memory;
mod poll;
mod space;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::abi::{Environment, Hidden};
use self::builder::Builder;
use crate::analysis::reach::Target;
use crate::ir::{Inst, Kernel, Label, Position, Reg, Stmt};
use crate::isa::{Class, Opcode, Space};
use crate::valid::Valid;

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
        space: Space,
        size: u32,
        reads: bool,
        writes: bool,
        targets: Option<Vec<Target>>,
    },
    Trap,
    Assertion(Arc<str>),
    /// The report holds the index that lay past a jump table with this many entries.
    Jump(usize),
    /// Every lane of a warp waits for lanes that wait elsewhere. The report holds the mask.
    Deadlock,
}

/// A kernel with its checks. Only this gives text for a device to run.
#[derive(Debug)]
pub struct Guarded {
    kernel: Kernel,
    hidden: Hidden,
    sites: Vec<Site>,
    clears_shared: bool,
}

impl Guarded {
    /// The name of the kernel in [`Self::text`].
    pub const ENTRY: &str = crate::print::ENTRY;

    pub fn new(valid: &Valid) -> Self {
        let mut guard = Guard::new(valid);
        let clears_shared = guard.enter_kernel();
        for (index, stmt) in valid.kernel().body.iter().enumerate() {
            guard.out.release_scratch();
            match stmt {
                Stmt::Inst(inst) => guard.instruction(index, inst),
                Stmt::Enter { regs, frame } => guard.enter_function(regs.clone(), frame.clone()),
                Stmt::Label(label) => guard.label(*label),
                Stmt::NoUnroll => guard.out.kernel.body.push(Stmt::NoUnroll),
            }
        }
        guard.report();
        let (kernel, hidden) = guard.out.finish(guard.table);
        Self { kernel, hidden, sites: guard.sites, clears_shared }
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

    /// The least compute capability that runs it.
    pub fn capability(&self) -> u32 {
        self.kernel.capability()
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The dynamic shared memory to launch with, which holds the static arrays too.
    pub fn shared_bytes(&self, dynamic_bytes: u32) -> u32 {
        let bytes = self.kernel.shared_bytes + dynamic_bytes;
        if self.clears_shared { bytes.next_multiple_of(16) } else { bytes }
    }

    /// Appends the hidden parameters to the kernel's own, which `params` holds.
    pub fn complete(&self, params: &mut Vec<u8>, launch: &Environment) {
        params.resize(params.len().next_multiple_of(8), 0);
        self.hidden.encode(launch, self.kernel.shared_bytes, params);
    }
}

impl Valid {
    /// About the most instructions that a thread runs before it polls or ends.
    pub fn work_between_polls(&self) -> u64 {
        let kernel = self.kernel();
        let costs = poll::costs(self);
        let has_loop = poll::loop_labels(kernel, &kernel.label_positions()).next().is_some();
        let fuel = if has_loop { poll::FUEL } else { 0 };
        costs[kernel.body.len()] + u64::from(fuel)
    }
}

struct Guard<'a> {
    valid: &'a Valid,
    out: Builder,
    sites: Vec<Site>,
    temporaries: Vec<bool>,
    labels: Vec<usize>,
    inner_labels: FxHashMap<Label, Label>,
    /// The work before each statement, as polls count it.
    costs: Vec<u64>,
    warps: collective::Plan,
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
    fn new(valid: &'a Valid) -> Self {
        let kernel = valid.kernel();
        let (mut out, labels) = (Builder::new(kernel), kernel.label_positions());
        Self {
            valid,
            sites: Vec::new(),
            temporaries: kernel.temporaries(),
            inner_labels: poll::inner_labels(kernel, &labels, &mut out),
            labels,
            costs: poll::costs(valid),
            warps: collective::Plan::new(kernel),
            fault_site: out.kernel.new_reg(Class::B32),
            fault_value: out.kernel.new_reg(Class::B64),
            fuel: out.kernel.new_reg(Class::B32),
            report: out.label(),
            table: None,
            out,
        }
    }

    /// There is no wildcard here: a new opcode breaks the build until someone decides its fate.
    fn instruction(&mut self, index: usize, inst: &Inst) {
        use Opcode::*;
        self.out.at = inst.at;
        match inst.op.opcode {
            // The linker has verified that these lie within the kernel's own parameters.
            Ld if inst.op.space() == Space::Param => self.out.push(inst.clone()),
            Ld | Ldu | St | Atom | Red => self.access(index, inst),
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
            // The parser has dropped these.
            Createpolicy | Prefetch | Prefetchu | Applypriority | Discard | Pmevent => {}
            Add | Sub | Mul | Mad | Mul24 | Mad24 | Sad | Abs | Neg | Min | Max | Popc | Clz | Bfind
            | Fns | Brev | Bfe | Bfi | Szext | Bmsk | Dp4a | Dp2a | Addc | Subc | Madc | Vabsdiff2
            | Vabsdiff4 | Testp | Copysign | Fma | Rcp | Sqrt | Rsqrt | Sin | Cos | Lg2 | Ex2 | Tanh
            | Set | Setp | Selp | Slct | And | Or | Xor | Not | Cnot | Lop3 | Shf | Shl | Shr | Pack
            | Unpack | Prmt | Cvt | Membar | Fence | Activemask => self.out.push(inst.clone()),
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
        body(self, &inst.clone().predicated(None));
        self.out.place(after);
    }
}
