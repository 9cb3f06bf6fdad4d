//! Removes every use of `.param` but loads of the kernel's own parameters at verified offsets.
//!
//! A cell becomes registers, or local memory if its address is taken or its pieces overlap. A
//! kernel parameter whose address is taken is copied to local memory, where it is checked like any
//! array. So no address that a kernel computes can reach the guard's hidden parameters.

use std::collections::{BTreeMap, BTreeSet};

use super::place;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Address, Inst, Kernel, Layout, Operand, Position, Reg, Stmt, Symbol};
use crate::isa::{Class, Mod, Opcode, Operation, Space, Type};
use crate::meter::{Meter, STATEMENT_BYTES, ask};

/// How a cell is used: the size of the piece at each offset, and then each piece's register.
#[derive(Clone, Default)]
struct Cell {
    pieces: BTreeMap<u32, u32>,
    in_memory: bool,
    regs: BTreeMap<u32, Reg>,
    start: u32,
}

pub(super) fn lower(kernel: &mut Kernel, layouts: &[Layout], meter: &dyn Meter) -> Result<()> {
    // The new body is built beside the old one. An access to a cell becomes a move for each lane.
    let extra_moves: usize =
        kernel.insts().filter(|inst| inst.op.space() == Space::Param).map(|inst| inst.op.lanes() - 1).sum();
    ask(meter, (kernel.body.len() + extra_moves) * STATEMENT_BYTES + layouts.len() * size_of::<Cell>(), 0)?;
    let (mut cells, taken) = survey(kernel, layouts)?;
    let first_reg = kernel.regs.len() as u32;
    let at = kernel.insts().next().map(|inst| inst.at).unwrap_or_default();
    let mut end = kernel.local_bytes;
    for (cell, layout) in cells.iter_mut().zip(layouts) {
        let next_starts = cell.pieces.keys().skip(1);
        cell.in_memory |=
            cell.pieces.iter().zip(next_starts).any(|((start, size), next)| start + size > *next);
        if cell.in_memory {
            cell.start = place(&mut end, Layout { align: 16, ..*layout }, at.offset)?;
        } else {
            cell.regs = cell
                .pieces
                .iter()
                .map(|(start, size)| (*start, kernel.new_reg(piece_class(*size))))
                .collect();
        }
    }
    let mut copies = BTreeMap::new();
    for index in taken {
        let layout = Layout { align: 16, ..kernel.params[index as usize].layout };
        // At worst it is copied byte by byte, with a load and a store.
        ask(meter, 2 * layout.size as usize * STATEMENT_BYTES, at.offset)?;
        copies.insert(index, place(&mut end, layout, at.offset)?);
    }
    kernel.local_bytes = end.next_multiple_of(16);

    let body = std::mem::take(&mut kernel.body);
    // The first statement owns the cells' registers, and all local memory, which it thus clears.
    kernel.body.push(Stmt::Enter { regs: first_reg..kernel.regs.len() as u32, frame: 0..kernel.local_bytes });
    for (index, stmt) in body.into_iter().enumerate() {
        match stmt {
            Stmt::Enter { regs, .. } if index == 0 => {
                kernel.body.push(Stmt::Enter { regs, frame: 0..0 });
                for (param, start) in &copies {
                    copy_param(kernel, *param, *start, at);
                }
            }
            Stmt::Inst(inst) => rewrite(kernel, inst, &cells, &copies),
            other => kernel.body.push(other),
        }
    }
    Ok(())
}

fn piece_class(size: u32) -> Class {
    match size {
        8 => Class::B64,
        4 => Class::B32,
        _ => Class::B16,
    }
}

/// Verifies each access at a constant offset, and finds whose addresses are taken.
fn survey(kernel: &Kernel, layouts: &[Layout]) -> Result<(Vec<Cell>, BTreeSet<u32>)> {
    let mut cells = vec![Cell::default(); layouts.len()];
    let mut taken = BTreeSet::new();
    for inst in kernel.insts() {
        for operand in &inst.src {
            match *operand {
                Operand::Symbol(Symbol::Cell(cell), _) => cells[cell as usize].in_memory = true,
                Operand::Symbol(Symbol::Param(param), _) => {
                    taken.insert(param);
                }
                _ => {}
            }
        }
        let Some(Address { base: Operand::Symbol(symbol, _), offset }) = inst.address else { continue };
        let invalid = |message| Err(Diagnostic::invalid(inst.at.offset, message));
        let (size, start) = match symbol {
            Symbol::Cell(cell) => (layouts[cell as usize].size, 0),
            Symbol::Param(_) if inst.op.opcode == Opcode::St => {
                return invalid("a kernel's parameters cannot be written");
            }
            Symbol::Param(param) => {
                (kernel.params[param as usize].layout.size, kernel.params[param as usize].offset)
            }
            _ => continue,
        };
        let bytes = inst.op.access_bytes();
        let Some(offset) = u32::try_from(offset).ok().filter(|offset| offset + bytes <= size) else {
            return invalid("this access lies outside its parameter");
        };
        if !(start + offset).is_multiple_of(bytes) {
            return invalid("this access to a parameter is not aligned to its size");
        }
        if let Symbol::Cell(cell) = symbol {
            let cell = &mut cells[cell as usize];
            let piece = inst.op.ty(0).bytes();
            for at in (offset..offset + bytes).step_by(piece as usize) {
                cell.in_memory |= cell.pieces.insert(at, piece).is_some_and(|other| other != piece);
            }
        }
    }
    Ok((cells, taken))
}

fn copy_param(kernel: &mut Kernel, index: u32, start: u32, at: Position) {
    let param = kernel.params[index as usize];
    let step = 1 << (param.offset | param.layout.size | 8).trailing_zeros();
    let load = Operation::known(&format!("ld.param.b{}", step * 8));
    let store = Operation::known(&format!("st.local.b{}", step * 8));
    for offset in (0..param.layout.size as i32).step_by(step as usize) {
        let reg = kernel.new_reg(piece_class(step));
        let from = Some(Address { base: Operand::Symbol(Symbol::Param(index), 0), offset });
        let to = Some(Address { base: Operand::Symbol(Symbol::Local(0), start as i32), offset });
        kernel.body.push(Stmt::Inst(Inst { address: from, ..Inst::new(load, &[reg], &[], at) }));
        kernel.body.push(Stmt::Inst(Inst { address: to, ..Inst::new(store, &[], &[reg.into()], at) }));
    }
}

fn rewrite(kernel: &mut Kernel, mut inst: Inst, cells: &[Cell], copies: &BTreeMap<u32, u32>) {
    match inst.address {
        Some(Address { base: Operand::Symbol(Symbol::Param(_), _), .. }) => {
            return kernel.body.push(Stmt::Inst(inst));
        }
        Some(Address { base: Operand::Symbol(Symbol::Cell(cell), _), offset })
            if !cells[cell as usize].in_memory =>
        {
            return move_pieces(kernel, &inst, &cells[cell as usize], offset as u32);
        }
        _ => {}
    }
    for operand in inst.operands_mut() {
        let (start, offset) = match *operand {
            Operand::Symbol(Symbol::Cell(cell), offset) => (cells[cell as usize].start, offset),
            Operand::Symbol(Symbol::Param(param), offset) => (copies[&param], offset),
            _ => continue,
        };
        *operand = Operand::Symbol(Symbol::Local(0), offset.wrapping_add_unsigned(start));
    }
    inst.op = match (inst.op.space(), inst.op.opcode) {
        (Space::Param, Opcode::Cvta) if inst.op.has(Mod::To) => Operation::known("cvta.to.local.u64"),
        (Space::Param, Opcode::Cvta) => Operation::known("cvta.local.u64"),
        (Space::Param, _) => inst.op.in_space(Space::Local),
        _ => inst.op,
    };
    kernel.body.push(Stmt::Inst(inst));
}

/// Turns a load or store of a cell into moves from or to its registers.
fn move_pieces(kernel: &mut Kernel, inst: &Inst, cell: &Cell, offset: u32) {
    let ty = inst.op.ty(0);
    for lane in 0..inst.op.lanes() {
        let piece = cell.regs[&(offset + lane as u32 * ty.bytes())];
        let (to, from) = match inst.op.opcode {
            Opcode::St => (piece, inst.src[lane]),
            _ => (inst.dst[lane], piece.into()),
        };
        let op = resize(kernel, to, from, ty);
        kernel.body.push(Stmt::Inst(Inst::new(op, &[to], &[from], inst.at).predicated(inst.predicate)));
    }
}

/// The move that carries a `ty` between operands that may be wider than it.
fn resize(kernel: &Kernel, to: Reg, from: Operand, ty: Type) -> Operation {
    let width = kernel.class(to).bits();
    let bits = ty.bits();
    let is_exact = bits > 8 && width == bits && from.reg().is_none_or(|reg| kernel.class(reg).bits() == bits);
    let sign = if ty.is_signed() { 's' } else { 'u' };
    Operation::known(&if is_exact {
        format!("mov.b{bits}")
    } else {
        format!("cvt.{sign}{width}.{sign}{bits}")
    })
}
