//! The memory that an instruction touches.

use smallvec::SmallVec;

use crate::ir::{Address, Inst, Kernel, Operand, Symbol};
use crate::isa::{Opcode, Space, StrideRule};

/// One access. `cp.async` makes two.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub address: Address,
    pub space: Space,
    pub size: u32,
    pub align: u32,
    pub extent: Extent,
    pub reads: bool,
    pub writes: bool,
    /// Whether each thread makes it for itself, and at once.
    pub is_plain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All of its size.
    Fixed,
    /// As many bytes as this operand says, and at most its size.
    UpTo(Operand),
    /// Rows of its size, with this many elements from the start of one to the next.
    Rows { stride: Operand, rule: StrideRule },
}

impl Touch {
    /// The space in which the address is an offset. A generic access may name a symbol of any.
    pub(crate) fn home(&self, kernel: &Kernel) -> Space {
        match self.address.base {
            Operand::Symbol(Symbol::Shared(_), _) => Space::Shared,
            Operand::Symbol(Symbol::Local(_), _) => Space::Local,
            Operand::Symbol(Symbol::Variable(index), _) if kernel.variables[index as usize].constant => {
                Space::Const
            }
            _ => self.space,
        }
    }
}

impl Inst {
    /// Its accesses: for a copy, that of the source and then that of the target.
    pub fn touches(&self) -> SmallVec<[Touch; 2]> {
        let Some(address) = self.address else { return SmallVec::new() };
        let op = self.op;
        let size = self.op.access_bytes();
        let reads = op.reads_memory();
        let writes = op.writes_memory();
        let is_plain = !op.is_matrix();
        let plain = Touch {
            address,
            space: op.space(),
            size,
            align: size,
            extent: Extent::Fixed,
            reads,
            writes,
            is_plain,
        };
        match (op.opcode, &self.src[..]) {
            (Opcode::CpAsync, &[base, Operand::Imm(offset), Operand::Imm(size), length]) => {
                let size = size as u32;
                let target = Address { base, offset: offset as i32 };
                let copy = Touch { size, align: size, is_plain: false, ..plain };
                let extent =
                    if length == Operand::Imm(size.into()) { Extent::Fixed } else { Extent::UpTo(length) };
                let source = Touch { space: Space::Global, extent, reads: true, writes: false, ..copy };
                [source, Touch { address: target, space: Space::Shared, reads: false, writes: true, ..copy }]
                    .into()
            }
            (Opcode::Ldmatrix | Opcode::Stmatrix, _) => [Touch { size: 16, align: 16, ..plain }][..].into(),
            (Opcode::WmmaLoad | Opcode::WmmaStore, &[.., stride]) => {
                let fragment = op.moved();
                let rule = op.stride_rule();
                let align = (fragment.registers * fragment.register().bytes()).clamp(16, 32);
                let size = rule.least * fragment.element.bytes();
                [Touch { size, align, extent: Extent::Rows { stride, rule }, ..plain }][..].into()
            }
            _ => [plain][..].into(),
        }
    }
}
