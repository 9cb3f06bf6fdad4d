//! Writes the PTX of a fused kernel.
//!
//! A thread's addresses are sums of multiples of its index, of quotients of that and of a loop's counter. So
//! the proof of each launch removes the guard's checks, and finds the bytes that each part of the grid needs.

mod code;
mod functions;
mod maths;
mod reduce;

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::code::Type;
use self::code::{Code, Value};
use crate::kinds::Function;
use crate::{Element, Reduction};

pub(crate) const ENTRY: &str = "fused";
pub(crate) const BLOCK: u64 = 256;
/// So many loads go first, to be in flight together. An assembler moves none above a branch.
const EARLY_LOADS: usize = 16;

/// All that a kernel's text depends on. Lengths, strides, offsets and numbers are parameters.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    pub steps: Vec<Step>,
    pub forms: Vec<Form>,
    pub rank: usize,
    /// `S64` only if some index needs it.
    pub index: Type,
    pub work: Work,
}

/// One value for each element. It refers to earlier steps, and to sources, constants and forms, by number.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Load {
        element: Element,
        source: usize,
        form: usize,
    },
    Constant(Element, usize),
    /// The form's value, as `Real64`.
    Index(usize),
    Apply(Function, SmallVec<[usize; 3]>),
}

/// A sum of multiples of an element's coordinates.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// Its place in row-major order.
    Dense,
    Strided(SmallVec<[Stride; 8]>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Stride {
    Zero,
    One,
    Other,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    /// A thread for each element stores each of these steps, at a form, in a target of its own.
    Map(Vec<(usize, usize)>),
    Reduce(Pass),
}

/// One pass of a reduction. A group of threads takes one chunk of the elements of one result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Pass {
    pub operation: Reduction,
    pub element: Element,
    /// The steps of the values, and of their places if an earlier pass found those.
    pub value: usize,
    pub place: Option<usize>,
    /// The first so many axes number the groups, and one of those the chunks. The rest are reduced.
    pub kept: usize,
    pub chunk_axis: usize,
    /// The threads of a group: 1, a warp or a block.
    pub lanes: u64,
    /// The result's type, if each group has a whole result.
    pub last: Option<Element>,
}

/// What a parameter is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    Source(usize),
    Target(usize),
    Constant(usize),
    Stride {
        form: usize,
        axis: usize,
    },
    Length(usize),
    /// How many threads or groups have work.
    Count,
    /// The elements of a chunk, and of all of a result's chunks.
    Chunk,
    Reduced,
    /// What a mean is divided by.
    Divisor,
}

/// The text, and its parameters in order.
pub(crate) fn kernel(structure: &Structure) -> (String, Vec<(Slot, Type)>) {
    let code = Code::default();
    let writer = Writer { code: &code, structure, slots: RefCell::default() };
    match &structure.work {
        Work::Map(stores) => writer.map(stores),
        Work::Reduce(pass) => writer.reduce(pass),
    }
    let slots = writer.slots.take();
    let declare = |(number, (_, ty)): (usize, &(Slot, Type))| format!("\t.param .{ty} p{number}");
    let parameters: Vec<String> = slots.iter().enumerate().map(declare).collect();
    let text = format!(
        ".version 7.0\n.target sm_70\n.address_size 64\n\n.visible .entry {ENTRY}(\n{}\n)\n.maxntid {BLOCK}, 1, 1\n{{\n{}}}\n",
        parameters.join(",\n"),
        code.finish()
    );
    (text, slots)
}

struct Writer<'a> {
    code: &'a Code,
    structure: &'a Structure,
    slots: RefCell<Vec<(Slot, Type)>>,
}

/// The element that a thread is at.
struct Place<'a> {
    flat: Value<'a>,
    coordinates: Vec<Value<'a>>,
    forms: FxHashMap<usize, Value<'a>>,
}

impl<'a> Writer<'a> {
    fn parameter(&self, slot: Slot, ty: Type) -> Value<'a> {
        let mut slots = self.slots.borrow_mut();
        let number = slots.iter().position(|(own, _)| *own == slot).unwrap_or_else(|| {
            slots.push((slot, ty));
            slots.len() - 1
        });
        let value = self.code.register(ty);
        self.code.line(format_args!("ld.param.{ty} {value}, [p{number}]"));
        value
    }

    fn size(&self, slot: Slot) -> Value<'a> {
        self.parameter(slot, self.structure.index)
    }

    /// A register such as `%tid.x`.
    fn special(&self, name: &str) -> Value<'a> {
        let value = self.code.register(Type::S32);
        self.code.line(format_args!("mov.u32 {value}, %{name}"));
        value
    }

    /// The number of something of which each block has `each`.
    fn numbered(&self, each: u64, within: &str) -> Value<'a> {
        let [block, within] = ["ctaid.x", within].map(|name| self.special(name).to(self.structure.index));
        block.fma(each as i64, within)
    }

    /// The coordinates, on some axes, of a place in their row-major order.
    fn unravel(&self, mut flat: Value<'a>, axes: std::ops::Range<usize>) -> Vec<Value<'a>> {
        let mut coordinates = Vec::new();
        for axis in axes.skip(1).rev() {
            let length = self.size(Slot::Length(axis));
            let quotient = flat.unsigned("div", length);
            coordinates.push(flat - quotient * length);
            flat = quotient;
        }
        coordinates.push(flat);
        coordinates.reverse();
        coordinates
    }

    fn offset(&self, place: &mut Place<'a>, form: usize) -> Value<'a> {
        let Form::Strided(strides) = &self.structure.forms[form] else { return place.flat };
        let term = |(axis, stride): (usize, &Stride)| match stride {
            Stride::Zero => None,
            Stride::One => Some(place.coordinates[axis]),
            Stride::Other => Some(place.coordinates[axis] * self.size(Slot::Stride { form, axis })),
        };
        *place.forms.entry(form).or_insert_with(|| {
            let sum = strides.iter().enumerate().filter_map(term).reduce(|sum, term| sum + term);
            sum.unwrap_or_else(|| place.flat.like(0).variable())
        })
    }

    fn address(&self, buffer: Slot, ty: Type, offset: Value<'a>) -> Value<'a> {
        let start = self.code.make(
            Type::S64,
            format_args!("cvta.to.global.u64"),
            &[self.parameter(buffer, Type::S64)],
        );
        let bytes = offset.like(i64::from(ty.bits().div_ceil(8)));
        match offset.ty {
            Type::S32 => start + self.code.make(Type::S64, format_args!("mul.wide.s32"), &[offset, bytes]),
            _ => start + offset * bytes,
        }
    }

    fn load(&self, source: usize, ty: Type, offset: Value<'a>) -> Value<'a> {
        let address = self.address(Slot::Source(source), ty, offset);
        if ty == Type::Pred {
            let byte = self.code.register(Type::S32);
            self.code.line(format_args!("ld.global.nc.u8 {byte}, [{address}]"));
            return byte.ne(0);
        }
        let value = self.code.register(ty);
        self.code.line(format_args!("ld.global.nc.{ty} {value}, [{address}]"));
        value
    }

    fn store(&self, target: usize, offset: Value<'a>, value: Value<'a>) {
        let address = self.address(Slot::Target(target), value.ty, offset);
        if value.ty == Type::Pred {
            let byte = functions::cast(value, Type::S32);
            return self.code.line(format_args!("st.global.u8 [{address}], {byte}"));
        }
        self.code.line(format_args!("st.global.{} [{address}], {value}", value.ty));
    }

    /// The value of each step.
    fn steps(&self, place: &mut Place<'a>) -> Vec<Value<'a>> {
        let steps = &self.structure.steps;
        let is_load = |number: &usize| matches!(steps[*number], Step::Load { .. });
        let mut values: Vec<Option<Value>> = vec![None; steps.len()];
        for number in (0..steps.len()).filter(is_load).take(EARLY_LOADS).chain(0..steps.len()) {
            let value = values[number].unwrap_or_else(|| match steps[number] {
                Step::Load { element, source, form } => {
                    self.load(source, element.into(), self.offset(place, form))
                }
                Step::Constant(Element::Boolean, own) => self.parameter(Slot::Constant(own), Type::S32).ne(0),
                Step::Constant(element, own) => self.parameter(Slot::Constant(own), element.into()),
                Step::Index(form) => self.offset(place, form).to(Type::F64),
                Step::Apply(function, ref operands) => {
                    let operands: Vec<Value> = operands.iter().filter_map(|own| values[*own]).collect();
                    functions::apply(function, &operands)
                }
            });
            values[number] = Some(value);
        }
        values.into_iter().flatten().collect()
    }

    fn map(&self, stores: &[(usize, usize)]) {
        let flat = self.numbered(BLOCK, "tid.x");
        self.code.when(flat.lt(self.size(Slot::Count)), || {
            let coordinates = self.unravel(flat, 0..self.structure.rank);
            let mut place = Place { flat, coordinates, forms: FxHashMap::default() };
            let values = self.steps(&mut place);
            for (target, (step, form)) in stores.iter().enumerate() {
                self.store(target, self.offset(&mut place, *form), values[*step]);
            }
        });
    }
}
