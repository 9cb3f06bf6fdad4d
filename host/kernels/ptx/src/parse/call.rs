//! Calls. Whatever a call passes or gets back goes through a cell, so linking has one case.

use super::Parser;
use super::lexer::{Kind, Token};
use super::scope::Meaning;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Address, Inst, Layout, Operand, Predicate, Reg, Symbol};
use crate::isa::{Class, Operation, Type};
use crate::module::{Call, Item};

/// A register that travels in a call, and its place in a cell. A vector has one for each lane.
#[derive(Clone, Copy)]
pub(super) struct Carried {
    reg: Reg,
    cell: u32,
    offset: u32,
}

/// The type in which a register lies in a cell. A predicate is a word that is 0 or 1.
fn stored_type(class: Class) -> Type {
    if class == Class::Pred { Type::B32 } else { class.untyped() }
}

impl<'a> Parser<'a> {
    pub(super) fn call(&mut self, predicate: Option<Predicate>) -> Result<()> {
        let mut results: Vec<Token<'a>> = Vec::new();
        if self.lexer.at("(") {
            self.signature(|parser| {
                parser.spend(1)?;
                results.push(parser.lexer.name()?);
                Ok(())
            })?;
            self.lexer.expect(",")?;
        }
        let target = self.lexer.peek();
        if matches!(self.scopes.find(target)?, Some((Meaning::Registers { .. }, _))) {
            let remedy = "call each function by name, from a `switch`";
            return Err(Diagnostic::rejected(target.offset, "calls through a function pointer", remedy));
        }
        let function = self.function_name()?;

        let mut cells = Vec::new();
        let mut returned = Vec::new();
        for name in &results {
            let (cell, registers) = self.actual(*name)?;
            cells.push(cell);
            returned.extend(registers);
        }
        if self.lexer.eat(",")? {
            self.signature(|parser| {
                parser.spend(1)?;
                let formal = parser.functions[function].cells.get(cells.len()).copied();
                cells.push(parser.argument(formal)?);
                Ok(())
            })?;
        }
        let call = Call { predicate, function, cells, results: results.len(), at: self.body.at };
        self.body.function.body.push(Item::Call(call));
        self.load_registers(predicate, &returned)
    }

    fn argument(&mut self, formal: Option<Layout>) -> Result<u32> {
        if self.lexer.peek().kind == Kind::Word {
            let name = self.lexer.name()?;
            let (cell, registers) = self.actual(name)?;
            self.store_registers(None, &registers)?;
            return Ok(cell);
        }
        let ty = match formal.map(|layout| layout.size) {
            Some(1) => Type::B8,
            Some(2) => Type::B16,
            Some(8) => Type::B64,
            _ => Type::B32,
        };
        let value = self.lexer.constant(ty)?;
        let cell = self.new_cell(ty.bytes());
        let op = Operation::known(&format!("st.param.{}", ty.name()));
        self.access_cell(Inst::new(op, &[], &[Operand::Imm(value)], self.body.at), cell, 0)?;
        Ok(cell)
    }

    /// The cell for a named argument or result, and its registers if it names any.
    fn actual(&mut self, name: Token<'a>) -> Result<(u32, Vec<Carried>)> {
        match self.meaning(name)? {
            (Meaning::Symbol(Symbol::Cell(cell)), _) => Ok((cell, Vec::new())),
            (Meaning::Registers { id, ty, lanes }, index) => {
                let cell = self.new_cell(stored_type(ty.class()).bytes() * lanes as u32);
                Ok((cell, self.carried(cell, id, index, ty, lanes)))
            }
            _ => Err(Diagnostic::invalid(name.offset, format!("`{}` cannot be passed in a call", name.text))),
        }
    }

    fn new_cell(&mut self, size: u32) -> u32 {
        self.body.function.cells.push(Layout { size, align: size });
        self.body.function.cells.len() as u32 - 1
    }

    /// The lanes of a declared register, side by side in `cell`.
    pub(super) fn carried(&mut self, cell: u32, id: u32, index: u32, ty: Type, lanes: usize) -> Vec<Carried> {
        let lane_bytes = stored_type(ty.class()).bytes();
        let place = |lane: usize| {
            let reg = self.register_number(id, index, lane, ty);
            Carried { reg, cell, offset: lane as u32 * lane_bytes }
        };
        (0..lanes).map(place).collect()
    }

    /// Copies the results that were declared as registers to their cells.
    pub(super) fn return_results(&mut self, predicate: Option<Predicate>) -> Result<()> {
        self.store_registers(predicate, &self.body.result_regs.clone())
    }

    pub(super) fn load_registers(
        &mut self,
        predicate: Option<Predicate>,
        registers: &[Carried],
    ) -> Result<()> {
        // A result may replace the call's own predicate, which the loads after it still need.
        let mut predicate = predicate;
        if let Some(own) = &mut predicate
            && registers.iter().any(|carried| carried.reg == own.reg)
        {
            own.reg = self.compute(Class::Pred, "mov.pred", &[own.reg.into()])?;
        }
        for &Carried { reg, cell, offset } in registers {
            let class = self.body.function.regs[reg.index()];
            let loaded = if class == Class::Pred { self.body.new_reg(Class::B32) } else { reg };
            let op = Operation::known(&format!("ld.param.{}", stored_type(class).name()));
            self.access_cell(
                Inst::new(op, &[loaded], &[], self.body.at).predicated(predicate),
                cell,
                offset,
            )?;
            if class == Class::Pred {
                self.emit(
                    predicate,
                    Operation::known("setp.ne.b32"),
                    &[reg],
                    &[loaded.into(), Operand::Imm(0)],
                )?;
            }
        }
        Ok(())
    }

    fn store_registers(&mut self, predicate: Option<Predicate>, registers: &[Carried]) -> Result<()> {
        for &Carried { reg, cell, offset } in registers {
            let class = self.body.function.regs[reg.index()];
            let stored = match class {
                Class::Pred => {
                    self.compute(Class::B32, "selp.b32", &[Operand::Imm(1), Operand::Imm(0), reg.into()])?
                }
                _ => reg,
            };
            let op = Operation::known(&format!("st.param.{}", stored_type(class).name()));
            self.access_cell(
                Inst::new(op, &[], &[stored.into()], self.body.at).predicated(predicate),
                cell,
                offset,
            )?;
        }
        Ok(())
    }

    fn access_cell(&mut self, inst: Inst, cell: u32, offset: u32) -> Result<()> {
        self.spend(1)?;
        let address = Some(Address { base: Operand::Symbol(Symbol::Cell(cell), 0), offset: offset as i32 });
        self.body.push(Inst { address, ..inst });
        Ok(())
    }
}
