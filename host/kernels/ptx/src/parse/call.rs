//! Calls. Whatever a call passes or gets back goes through a cell, so linking has one case.

use super::Parser;
use super::lexer::{Kind, Token};
use super::scope::Meaning;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Address, Inst, Layout, Operand, Predicate, Reg, Symbol};
use crate::isa::{Operation, Type};
use crate::module::{Call, Item};

impl<'a> Parser<'a> {
    pub(super) fn call(&mut self, predicate: Option<Predicate>) -> Result<()> {
        let mut results: Vec<Token<'a>> = Vec::new();
        if self.lexer.at("(") {
            self.signature(|parser| {
                parser.spend(2)?;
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
            let (cell, reg) = self.actual(*name)?;
            cells.push(cell);
            if let Some(reg) = reg {
                returned.push((reg, cell));
            }
        }
        if self.lexer.eat(",")? {
            self.signature(|parser| {
                parser.spend(2)?;
                let formal = parser.functions[function].cells.get(cells.len()).copied();
                cells.push(parser.argument(formal)?);
                Ok(())
            })?;
        }
        let call = Call { predicate, function, cells, results: results.len(), at: self.body.at };
        self.body.function.body.push(Item::Call(call));
        for (reg, cell) in returned {
            self.load_cell(predicate, reg, cell);
        }
        Ok(())
    }

    fn argument(&mut self, formal: Option<Layout>) -> Result<u32> {
        if self.lexer.peek().kind == Kind::Word {
            let name = self.lexer.name()?;
            let (cell, reg) = self.actual(name)?;
            if let Some(reg) = reg {
                self.store_cell(None, cell, self.untyped(reg), reg.into());
            }
            return Ok(cell);
        }
        let ty = match formal.map(|layout| layout.size) {
            Some(1) => Type::B8,
            Some(2) => Type::B16,
            Some(8) => Type::B64,
            _ => Type::B32,
        };
        let value = self.lexer.constant(ty)?;
        let cell = self.new_cell(ty);
        self.store_cell(None, cell, ty, Operand::Imm(value));
        Ok(cell)
    }

    /// The cell for a named argument or result, and the register if it names one.
    fn actual(&mut self, name: Token<'a>) -> Result<(u32, Option<Reg>)> {
        match self.meaning(name)? {
            (Meaning::Symbol(Symbol::Cell(cell)), _) => Ok((cell, None)),
            (Meaning::Registers { id, ty, lanes: 1 }, index) if ty != Type::Pred => {
                Ok((self.new_cell(ty), Some(self.register_number(id, index, 0, ty))))
            }
            _ => Err(Diagnostic::invalid(name.offset, format!("`{}` cannot be passed in a call", name.text))),
        }
    }

    fn untyped(&self, reg: Reg) -> Type {
        self.body.function.regs[reg.index()].untyped()
    }

    fn new_cell(&mut self, ty: Type) -> u32 {
        self.body.function.cells.push(Layout { size: ty.bytes(), align: ty.bytes() });
        self.body.function.cells.len() as u32 - 1
    }

    /// Copies the results that were declared as registers to their cells.
    pub(super) fn return_results(&mut self, predicate: Option<Predicate>) -> Result<()> {
        self.spend(self.body.result_regs.len())?;
        for (cell, reg) in self.body.result_regs.clone() {
            self.store_cell(predicate, cell, self.untyped(reg), reg.into());
        }
        Ok(())
    }

    pub(super) fn load_cell(&mut self, predicate: Option<Predicate>, reg: Reg, cell: u32) {
        let op = Operation::known(&format!("ld.param.{}", self.untyped(reg).name()));
        self.access_cell(Inst::new(op, &[reg], &[], self.body.at).predicated(predicate), cell);
    }

    fn store_cell(&mut self, predicate: Option<Predicate>, cell: u32, ty: Type, value: Operand) {
        let op = Operation::known(&format!("st.param.{}", ty.name()));
        self.access_cell(Inst::new(op, &[], &[value], self.body.at).predicated(predicate), cell);
    }

    fn access_cell(&mut self, inst: Inst, cell: u32) {
        let address = Some(Address { base: Operand::Symbol(Symbol::Cell(cell), 0), offset: 0 });
        self.body.push(Inst { address, ..inst });
    }
}
