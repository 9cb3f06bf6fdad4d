//! Decides, for each memory access, which bounds it is checked against.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::origin::{Origins, Root};
use crate::ir::{Inst, Kernel, Operand, Stmt, Symbol};
use crate::isa::{Mod, Opcode, Space};
use crate::module::Variable;

/// Each distinct bound is a hidden parameter, and the room for those is limited.
const MAX_BOUNDS: usize = 900;

/// Global memory that a launch may be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    /// The buffer whose pointer lies at this offset in the parameters, if one does.
    Argument(u32),
    /// Part of the hidden buffer that holds the module's variables.
    Data { start: u64, size: u64, constant: bool },
}

impl From<&Variable> for Target {
    fn from(variable: &Variable) -> Self {
        Self::Data { start: variable.start, size: variable.size, constant: variable.constant }
    }
}

/// What a kernel may do to a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub reads: bool,
    pub writes: bool,
}

impl Effect {
    pub(crate) fn add(&mut self, other: Self) {
        self.reads |= other.reads;
        self.writes |= other.writes;
    }
}

/// Where one access may land.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reach {
    pub targets: SmallVec<[Target; 1]>,
    /// In any of [`Reaches::everything`].
    pub anywhere: bool,
    pub shared: bool,
    pub local: bool,
}

#[derive(Debug)]
pub(crate) struct Reaches {
    /// By index in the kernel's body.
    pub accesses: FxHashMap<usize, Reach>,
    /// All that an untraceable address may point into: the arguments, then up to two spans of variables.
    pub everything: Vec<Target>,
    pub effects: BTreeMap<Target, Effect>,
    /// The offsets of the arguments that are surely pointers.
    pub pointers: FxHashSet<u32>,
}

impl Reaches {
    pub fn new(kernel: &Kernel) -> Self {
        let origins = Origins::new(kernel);
        let exposed = Exposed::new(kernel);
        let mut accesses = FxHashMap::default();
        let mut effects = BTreeMap::<Target, Effect>::new();
        let mut bounds = FxHashSet::default();
        let mut untraced = Effect::default();
        for (index, stmt) in kernel.body.iter().enumerate() {
            let Stmt::Inst(inst) = stmt else { continue };
            let effect = Effect { reads: inst.op.reads_memory(), writes: inst.op.writes_memory() };
            if effect == Effect::default() || inst.op.space() == Space::Param {
                continue;
            }
            let mut reach = reach(kernel, inst, &origins, &exposed);
            let wanted = reach.targets.iter().map(|target| (*target, inst.op.access_bytes(), effect.writes));
            if bounds.len() < MAX_BOUNDS {
                bounds.extend(wanted);
            } else if !wanted.into_iter().all(|bound| bounds.contains(&bound)) {
                reach = Reach { targets: SmallVec::new(), anywhere: true, ..reach };
            }
            reach.targets.iter().for_each(|target| effects.entry(*target).or_default().add(effect));
            if reach.anywhere {
                untraced.add(effect);
            }
            accesses.insert(index, reach);
        }
        let everything: Vec<Target> =
            argument_slots(kernel).chain(exposed.constants).chain(exposed.globals).collect();
        for target in everything.iter().filter(|_| untraced != Effect::default()) {
            effects.entry(*target).or_default().add(untraced);
        }
        for (target, effect) in &mut effects {
            effect.writes &= !matches!(target, Target::Data { constant: true, .. });
        }
        Self { accesses, everything, effects, pointers: origins.pointers }
    }
}

/// Every place in the parameters where a pointer fits.
fn argument_slots(kernel: &Kernel) -> impl Iterator<Item = Target> {
    let params = kernel.params.iter().filter(|param| !param.ty.is_some_and(|ty| ty.is_float()));
    params.flat_map(|param| {
        let end = (param.offset + param.layout.size).saturating_sub(7);
        (param.offset.next_multiple_of(8)..end).step_by(8).map(Target::Argument)
    })
}

/// What the kernel makes addresses of, and so what an untraceable address could have come from.
#[derive(Default)]
struct Exposed {
    constants: Option<Target>,
    globals: Option<Target>,
    shared: bool,
    local: bool,
}

impl Exposed {
    fn new(kernel: &Kernel) -> Self {
        let mut exposed = Self::default();
        for inst in kernel.insts() {
            let made_generic =
                (inst.op.opcode == Opcode::Cvta && !inst.op.has(Mod::To)).then(|| inst.op.space());
            exposed.shared |= made_generic == Some(Space::Shared);
            exposed.local |= made_generic == Some(Space::Local);
            for operand in inst.src.iter().copied().chain(inst.address.map(|address| address.base)) {
                if let Operand::Symbol(Symbol::Variable(index), _) = operand {
                    exposed.add(&kernel.variables[index as usize]);
                }
            }
        }
        exposed
    }

    fn add(&mut self, variable: &Variable) {
        let span = if variable.constant { &mut self.constants } else { &mut self.globals };
        let (mut start, mut end) = (variable.start, variable.start + variable.size);
        if let Some(Target::Data { start: other, size, .. }) = *span {
            (start, end) = (start.min(other), end.max(other + size));
        }
        *span = Some(Target::Data { start, size: end - start, constant: variable.constant });
    }
}

fn reach(kernel: &Kernel, inst: &Inst, origins: &Origins, exposed: &Exposed) -> Reach {
    let base = inst.address.map_or(Operand::Imm(0), |address| address.base);
    let origin = origins.of(base);
    let targets = origin.roots.iter().filter_map(|root| match *root {
        Root::Argument(offset) => Some(Target::Argument(offset)),
        Root::Variable(index) => Some(Target::from(&kernel.variables[index as usize])),
        Root::Shared | Root::Local => None,
    });
    let mut reach = Reach::default();
    match (inst.op.space(), base) {
        (Space::Shared, _) | (_, Operand::Symbol(Symbol::Shared(_), _)) => reach.shared = true,
        (Space::Local, _) | (_, Operand::Symbol(Symbol::Local(_), _)) => reach.local = true,
        (Space::Const, _) if origin.is_untraceable() => reach.targets.extend(exposed.constants),
        (Space::Const, _) => {
            reach
                .targets
                .extend(targets.filter(|target| matches!(target, Target::Data { constant: true, .. })));
        }
        (space, _) => {
            reach.anywhere = origin.is_untraceable();
            reach.targets.extend(targets.filter(|_| !origin.is_untraceable()));
            let may_be = |root, is_exposed| {
                space == Space::Generic
                    && (origin.roots.contains(&root) || (origin.is_untraceable() && is_exposed))
            };
            reach.shared = may_be(Root::Shared, exposed.shared);
            reach.local = may_be(Root::Local, exposed.local);
        }
    }
    // Local memory has no atomics.
    reach.local &= kernel.local_bytes > 0 && !(inst.op.reads_memory() && inst.op.writes_memory());
    reach
}
