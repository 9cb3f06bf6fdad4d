//! What the compiler gives: kernels, and steps over numbered slots of memory.

use crate::Element;
use crate::graph::NodeId;
use crate::op::Product;

/// The name of the one kernel in each text.
pub const ENTRY: &str = "fused";

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// PTX. Lengths, strides and numbers are parameters, so other programs often have the same texts.
    pub kernels: Vec<String>,
    pub steps: Vec<Step>,
    pub slots: Vec<Slot>,
    pub values: Vec<StoredValue>,
}

/// A buffer. Unless it is an input, it may start with any bytes.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub bytes: u64,
    /// The input that it starts as.
    pub input: Option<NodeId>,
    /// It is not needed once so many steps are queued. An output has `None`.
    pub needed_until: Option<usize>,
}

/// A node that the program computes and stores.
#[derive(Clone, Copy, Debug)]
pub struct StoredValue {
    pub node: NodeId,
    pub slot: usize,
    /// The slot has it once so many steps have run.
    pub ready_after: usize,
    /// As for a [`Slot`].
    pub needed_until: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Launch(Launch),
    /// `slots` has those of the two operands, and then of the result, which is row-major.
    Product {
        element: Element,
        product: Product,
        slots: [usize; 3],
    },
    Copy {
        to: usize,
        from: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: usize,
    pub blocks: u64,
    pub threads: u32,
    pub shared_bytes: u32,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Slot(usize),
    Word(u32),
    DoubleWord(u64),
    /// The bits of a constant of the graph, as a word or a double word.
    Constant {
        node: NodeId,
        is_double: bool,
    },
}

impl Step {
    /// Those that it reads or writes.
    pub fn slots(&self) -> Vec<usize> {
        match self {
            Self::Launch(launch) => {
                let slot_of = |argument: &Argument| match argument {
                    Argument::Slot(slot) => Some(*slot),
                    _ => None,
                };
                launch.arguments.iter().filter_map(slot_of).collect()
            }
            Self::Product { slots, .. } => slots.to_vec(),
            Self::Copy { to, from } => vec![*to, *from],
        }
    }

    pub(crate) fn slots_mut(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Launch(launch) => {
                let arguments = launch.arguments.iter_mut();
                arguments
                    .filter_map(
                        |argument| if let Argument::Slot(slot) = argument { Some(slot) } else { None },
                    )
                    .collect()
            }
            Self::Product { slots, .. } => slots.iter_mut().collect(),
            Self::Copy { to, from } => vec![to, from],
        }
    }
}

impl Program {
    /// About how much of the host's memory it takes.
    pub fn host_bytes(&self) -> usize {
        let of_step = |step: &Step| match step {
            Step::Launch(launch) => size_of::<Step>() + size_of_val(&launch.arguments[..]),
            Step::Product { .. } | Step::Copy { .. } => size_of::<Step>(),
        };
        let texts: usize = self.kernels.iter().map(String::len).sum();
        let steps: usize = self.steps.iter().map(of_step).sum();
        texts + steps + size_of_val(&self.slots[..]) + size_of_val(&self.values[..])
    }
}
