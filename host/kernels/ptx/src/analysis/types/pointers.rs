//! Sums up, for each pointer, what the accesses through it show of its elements.

use super::declared::{Declared, Target as Pointed};
use super::element::{ElementType, Elements};
use super::has_body;
use super::values::{Facts, Values, is_atomic_count};
use crate::analysis::reach::{Reaches, Target};
use crate::ir::{Address, Inst, Kernel, Operand, Stmt, Symbol};
use crate::isa::{Class, Opcode, Type};

/// What a kernel does through one pointer.
#[derive(Clone, Copy, Debug)]
pub struct Pointee {
    /// `None` where nothing shows one type.
    expected: Option<ElementType>,
    accepted: Elements,
    /// Whether the kernel may write through it.
    pub is_output: bool,
}

impl Pointee {
    /// The type that the kernel takes, if there is evidence that `given` will not do. Bytes always do.
    pub fn objection(&self, given: ElementType) -> Option<ElementType> {
        self.expected.filter(|_| given != ElementType::Uint8 && !self.accepted.contains(given))
    }
}

/// What some accesses say of the elements that they touch.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// The types that they are surely used as. A signed integer stands for the unsigned one too.
    shown: Elements,
    /// Other types with which these accesses make sense.
    admitted: Elements,
    /// Whether any does more than to copy between buffers.
    computes: bool,
    reads: bool,
    writes: bool,
}

impl Evidence {
    fn add(&mut self, other: Self) {
        self.shown |= other.shown;
        self.admitted |= other.admitted;
        self.computes |= other.computes;
        self.reads |= other.reads;
        self.writes |= other.writes;
    }

    /// For an access that may as well be through another pointer.
    fn as_uncertain(self) -> Self {
        Self { shown: Elements::NONE, admitted: self.admitted | self.shown, ..self }
    }
}

/// One for each eight bytes of the kernel's parameters.
pub(super) fn pointees(
    kernel: &Kernel,
    reaches: &Reaches,
    values: &Values,
    declared: &[Declared],
) -> Vec<Pointee> {
    let mut traced = vec![Evidence::default(); kernel.param_bytes() / 8];
    let mut untraced = Evidence::default();
    let nearest = nearest_pointers(kernel, reaches);
    for access in reaches.accesses.iter().filter(|access| access.is_global()) {
        let Some(inst) = kernel.body[access.stmt].inst() else { continue };
        let evidence =
            Evidence { reads: access.touch.reads, writes: access.touch.writes, ..evidence(inst, values) };
        let mut add = |position: u32, evidence: Evidence| {
            if let Some(slot) = traced.get_mut(position as usize / 8) {
                slot.add(evidence);
            }
        };
        let reach = &access.reach;
        if let Base::Pointer(position) = nearest[access.stmt] {
            add(position, evidence);
        } else if reach.anywhere {
            untraced.add(evidence.as_uncertain());
        } else {
            let is_sure = reach.targets.len() == 1 && !reach.shared && !reach.local;
            for target in &reach.targets {
                if let Target::Argument(position) = *target {
                    add(position, if is_sure { evidence } else { evidence.as_uncertain() });
                }
            }
        }
    }
    let pointee = |(slot, direct): (usize, Evidence)| {
        let declared = declared[kernel.param_at(8 * slot as u32)];
        judge(direct, untraced, declared, has_body(kernel))
    };
    traced.into_iter().enumerate().map(pointee).collect()
}

fn judge(direct: Evidence, untraced: Evidence, declared: Declared, has_body: bool) -> Pointee {
    let (target, is_const) = match declared {
        Declared::Pointer { target, is_const } => (target, Some(is_const)),
        _ => (Pointed::Void, None),
    };
    // Where a write cannot be traced, a pointer that is `const`, or is seen to be read, is taken for an input.
    let is_output = if has_body {
        direct.writes || (untraced.writes && !direct.reads && is_const != Some(true))
    } else {
        is_const == Some(false)
    };
    let mut all = direct;
    all.add(untraced);
    let is_unused = has_body && !all.reads && !all.writes;
    let is_only_copied = has_body && !all.computes;
    let by_use = all.shown | all.admitted;
    let (expected, accepted) = match target {
        _ if is_unused => (None, Elements::ALL),
        Pointed::Other => (None, Elements::ALL),
        Pointed::Void => (all.shown.only(), by_use),
        Pointed::Vector(element) => (all.shown.only(), by_use | Elements::of(element)),
        Pointed::Pair(element) => (Some(element), all.shown | Elements::of(element) | Elements::integer(4)),
        Pointed::Number(element) if element.bytes() == 1 && element != ElementType::Bool => {
            (None, Elements::ALL)
        }
        // Unsigned words are how data of any type is copied. Signed ones still carry floats of their size.
        Pointed::Number(element) if is_only_copied && element.is_signed_integer() => {
            (Some(element), of_size(element.bytes()))
        }
        Pointed::Number(element) if is_only_copied && !element.is_float() && element != ElementType::Bool => {
            (None, Elements::ALL)
        }
        Pointed::Number(element) => (Some(element), all.shown | Elements::of(element)),
    };
    Pointee { expected, accepted: accepted.with_stand_ins(), is_output }
}

fn of_size(bytes: u32) -> Elements {
    Elements::ALL.filter(|element| element.bytes() == bytes)
}

fn evidence(inst: &Inst, values: &Values) -> Evidence {
    let op = inst.op;
    let ty = op.ty(0);
    let mut all = Evidence::default();
    let is_dense =
        op.lanes() == 1 && inst.address.is_some_and(|address| values.has_stride(address.base, ty.bytes()));
    match op.opcode {
        Opcode::Ld | Opcode::Ldu => {
            for reg in &inst.dst {
                all.add(lane(ty, op.lanes(), values.uses(*reg), is_dense));
            }
        }
        Opcode::St => {
            for operand in &inst.src {
                all.add(lane(ty, op.lanes(), values.source(*operand), is_dense));
            }
        }
        Opcode::Atom | Opcode::Red => {
            let mut facts = Facts::of_float(ty);
            for operand in &inst.src {
                facts |= values.source(*operand);
            }
            if is_atomic_count(inst) {
                facts = (facts & Facts::BITS) | Facts::NUMBER;
            }
            all = lane(ty, 1, facts, is_dense);
            if !ty.is_float() {
                all.admitted |= Elements::integer(ty.bytes());
            }
        }
        Opcode::WmmaLoad | Opcode::WmmaStore => {
            all.shown =
                if ty.is_float() { Facts::of_float(ty).floats() } else { Elements::integer(ty.bytes()) };
            all.computes = true;
        }
        _ => {
            all.admitted = Elements::ALL;
            all.computes = true;
        }
    }
    all
}

/// The evidence of one value that is loaded or stored as `ty`. A dense access steps by its own size.
fn lane(ty: Type, lanes: usize, facts: Facts, is_dense: bool) -> Evidence {
    let size = ty.bytes();
    let integer = Elements::integer(size);
    let computes = !facts.difference(Facts::MOVED | Facts::REUSED | Facts::COMPARED).is_empty();
    let mut evidence = Evidence { computes, ..Evidence::default() };
    let facts = if facts.contains(Facts::REUSED) { Facts::UNKNOWN } else { facts };
    let has_bits = facts.contains(Facts::BITS);

    let mut floats = facts.floats().filter(|element| element.bytes() <= size);
    if floats.is_empty() && lanes == 1 {
        floats = Facts::of_float(ty).floats();
    }
    if size == 1 {
        evidence.admitted = Elements::ALL;
    } else if facts.contains(Facts::INT8X4) {
        evidence.shown = Elements::integer(1);
        evidence.admitted = integer;
    } else if !floats.is_empty() {
        evidence.shown = floats;
        evidence.admitted = Facts::of_float(ty).floats();
        // An integer's type or an integer's work, beside a float's, suggests that integers hold the float's bits.
        let has_integer_work = has_bits || facts.intersects(Facts::NUMBER | Facts::WORD);
        if !ty.is_float() && (has_integer_work || (ty.is_integer() && size > 2)) {
            evidence.admitted |= integer;
        }
    } else if facts.contains(Facts::NUMBER) && !has_bits && !facts.contains(Facts::CONSTANT) {
        evidence.shown = integer;
        // A compiler loads only the low half of an integer whose high half is not needed.
        if !is_dense {
            evidence.admitted = Elements::ALL.filter(|element| !element.is_float() && element.bytes() > size);
        }
    } else if facts.contains(Facts::WORD) && !has_bits && is_dense {
        evidence.shown = integer;
        evidence.admitted = of_size(size);
    } else if facts != Facts::CONSTANT {
        evidence.admitted = of_size(size);
    }
    evidence
}

/// What a register surely holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Offset,
    /// An address that was made from the pointer at this byte of the parameters.
    Pointer(u32),
    Unknown,
}

/// For each statement, the base of its address, by the instructions just before it.
///
/// The guard's tracing ignores order. Hand-written PTX often makes every address in one register, and then each
/// access seems to go through every pointer.
fn nearest_pointers(kernel: &Kernel, reaches: &Reaches) -> Vec<Base> {
    #[derive(Clone, Copy)]
    struct Held {
        base: Base,
        /// How many labels came before the instruction that set it.
        stretch: usize,
        definitions: u32,
    }

    let mut regs = vec![Held { base: Base::Unknown, stretch: 0, definitions: 0 }; kernel.regs.len()];
    for reg in kernel.insts().flat_map(|inst| &inst.dst) {
        regs[reg.index()].definitions += 1;
    }
    let mut bases = vec![Base::Unknown; kernel.body.len()];
    let mut stretch = 0;
    for (index, stmt) in kernel.body.iter().enumerate() {
        stretch += usize::from(matches!(stmt, Stmt::Label(_)));
        let Some(inst) = stmt.inst() else { continue };
        let base_of = |operand: Operand| match operand {
            Operand::Reg(reg) if kernel.class(reg) == Class::B64 => {
                let held = regs[reg.index()];
                if held.definitions == 1 || held.stretch == stretch { held.base } else { Base::Unknown }
            }
            Operand::Symbol(..) => Base::Unknown,
            _ => Base::Offset,
        };
        let sum = |a: Base, b: Base| match (a, b) {
            (base, Base::Offset) | (Base::Offset, base) => base,
            _ => Base::Unknown,
        };
        if let Some(address) = inst.address {
            bases[index] = base_of(address.base);
        }
        let result = match (inst.op.opcode, &inst.src[..], inst.address) {
            _ if inst.predicate.is_some() || inst.dst.len() != 1 => Base::Unknown,
            (Opcode::Ld, _, Some(Address { base: Operand::Symbol(Symbol::Param(param), _), offset })) => {
                let position = kernel.params[param as usize].offset + offset as u32;
                if reaches.pointers.contains(&position) { Base::Pointer(position) } else { Base::Unknown }
            }
            (Opcode::Mov | Opcode::Cvta | Opcode::Cvt, &[value], _) => base_of(value),
            (Opcode::Add, &[a, b], _) => sum(base_of(a), base_of(b)),
            (Opcode::Mad, &[_, _, addend], _) => base_of(addend),
            (Opcode::Mul | Opcode::Shl, ..) => Base::Offset,
            _ => Base::Unknown,
        };
        for reg in &inst.dst {
            regs[reg.index()].base = result;
            regs[reg.index()].stretch = stretch;
        }
    }
    bases
}
