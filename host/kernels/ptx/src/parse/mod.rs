//! The parser: reads PTX into the typed tree. The module's own directives are here, and the rest in the submodules.
//!
//! It is recursive descent, in one pass, which resolves names and checks types as it goes. The text is hostile, so
//! every recursion has a limit on its depth, and all that is kept is first counted by [`Parser::spend`] or asked of
//! the meter. Text that is not PTX fails the module. PTX that the guard cannot contain is noted in its function,
//! and fails only the kernels that reach that.

mod call;
mod constant;
mod expansion;
mod function;
mod instruction;
mod lexer;
mod operand;
mod outline;
mod scope;
mod variable;

use std::collections::HashMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::lexer::{Kind, Lexer, Token};
use self::scope::{Meaning, Scopes};
use crate::diagnostic::{Diagnostic, Result};
use crate::display::printable;
use crate::ir::{Layout, Variable};
use crate::isa::Operation;
use crate::meter::{Meter, OVERHEAD_BYTES, Unmetered, ask};
use crate::module::{Function, Item, Module, Trust};
use crate::names::Names;
use crate::source::Source;

/// The most statements and declarations in a module: twice what 64 MiB of compiler output holds.
const MAX_ITEMS: usize = 1 << 22;
/// The memory of a statement. No declaration takes more for each item that it counts as.
const ITEM_BYTES: usize = size_of::<Item>() + OVERHEAD_BYTES;

/// Cooperative groups keep their scratch in shared memory that the driver reserves. Here that is an
/// array like any other: the first of every module, which takes room only in kernels that use it.
const GROUP_SCRATCH: u32 = 0;

struct Parser<'a> {
    lexer: Lexer<'a>,
    trust: Trust,
    meter: &'a dyn Meter,
    scopes: Scopes<'a>,
    operations: HashMap<&'a str, Operation>,
    is_debug: bool,
    functions: Vec<Function>,
    variables: Vec<Variable>,
    shared: Vec<Layout>,
    files: FxHashMap<u32, String>,
    items: usize,
    initial_bytes: usize,
    /// The size of the variables that are refused, and so not among `variables`.
    refused_bytes: u64,
    /// The state of the function being read.
    body: function::Body,
}

impl Module {
    /// Reads and type-checks a module. Kernels that the guard refuses do not stop the others.
    pub fn parse(source: &Arc<Source>) -> Result<Self> {
        Self::parse_within(source, &Unmetered)
    }

    /// The same, asking `meter` for all that the module will hold, apart from its text.
    pub fn parse_within(source: &Arc<Source>, meter: &dyn Meter) -> Result<Self> {
        module(source, Trust::Guest, meter)
    }
}

pub(crate) fn module(source: &Arc<Source>, trust: Trust, meter: &dyn Meter) -> Result<Module> {
    let mut parser = Parser::new(source, trust, meter)?;
    parser.header()?;
    while parser.lexer.peek().kind != Kind::End {
        parser.spend(1)?;
        parser.directive()?;
    }
    parser.finish(source)
}

impl<'a> Parser<'a> {
    fn new(source: &'a Source, trust: Trust, meter: &'a dyn Meter) -> Result<Self> {
        Ok(Self {
            lexer: Lexer::new(source.text())?,
            trust,
            meter,
            scopes: Scopes::new(),
            operations: HashMap::new(),
            is_debug: false,
            functions: Vec::new(),
            variables: Vec::new(),
            shared: vec![Layout { size: 512, align: 16 }],
            files: FxHashMap::default(),
            items: 0,
            initial_bytes: 0,
            refused_bytes: 0,
            body: Default::default(),
        })
    }

    fn finish(self, source: &Arc<Source>) -> Result<Module> {
        let Self { trust, meter, mut functions, mut variables, shared, files, .. } = self;
        variable::lay_out(&mut variables);
        source.files.get_or_init(|| files);
        for function in &mut functions {
            ask(meter, function.symbol.len(), function.offset)?;
            function.body.shrink_to_fit();
        }
        let is_kernel = |index: &usize| functions[*index].is_entry && functions[*index].is_defined;
        let kernels: Vec<usize> = (0..functions.len()).filter(is_kernel).collect();
        let kernel_index = Names::new(kernels.iter().map(|index| functions[*index].symbol.as_str()), meter)?;
        let variable_index = Names::new(variables.iter().map(|variable| variable.symbol.as_str()), meter)?;
        Ok(Module {
            trust,
            source: source.clone(),
            functions,
            variables: variables.into(),
            shared,
            kernels,
            kernel_index,
            variable_index,
        })
    }

    /// Counts items against the module's limit, which bounds the parser's memory.
    fn spend(&mut self, items: usize) -> Result<()> {
        self.items += items;
        if self.items > MAX_ITEMS && self.trust == Trust::Guest {
            let message = format!("the module has more than {MAX_ITEMS} statements and declarations");
            return Err(Diagnostic::invalid(self.lexer.offset(), message).help("split it up"));
        }
        ask(self.meter, items * ITEM_BYTES, self.lexer.offset())
    }

    /// Returns the target.
    fn header(&mut self) -> Result<&'a str> {
        let lexer = &mut self.lexer;
        lexer.expect(".version").map_err(|e| e.help("PTX starts with `.version` and `.target`"))?;
        lexer.expect_kind(Kind::Number, "a version such as 8.0")?;
        lexer.expect(".target")?;
        let target = lexer.name()?.text;
        while lexer.eat(",")? {
            self.is_debug |= lexer.name()?.text == "debug";
        }
        let offset = lexer.offset();
        if !lexer.eat(".address_size")? || !lexer.eat("64")? {
            let error = Diagnostic::invalid(offset, "expected `.address_size 64`");
            return Err(error.help("32-bit PTX is not supported; compile for a 64-bit target"));
        }
        Ok(target)
    }

    /// Returns whether it is `.extern`.
    fn linkage(&mut self) -> Result<bool> {
        let is_extern = self.lexer.at(".extern");
        if matches!(self.lexer.peek().text, ".visible" | ".extern" | ".weak" | ".common") {
            self.lexer.take()?;
        }
        Ok(is_extern)
    }

    fn directive(&mut self) -> Result<()> {
        let is_extern = self.linkage()?;
        match self.lexer.peek().text {
            ".entry" | ".func" => self.function(),
            ".global" | ".const" | ".shared" | ".tex" => self.variables(is_extern),
            ".file" => self.file(),
            ".section" => self.lexer.skip_past("}"),
            ".pragma" => self.lexer.skip_past(";"),
            ".alias" => self.alias(),
            _ => Err(self.lexer.expected("a kernel, a function or a variable")),
        }
    }

    fn file(&mut self) -> Result<()> {
        self.lexer.take()?;
        let index = self.lexer.number_literal()?;
        let mut name = self.lexer.expect_kind(Kind::Text, "a file name")?;
        if self.lexer.peek().kind == Kind::Text {
            name = self.lexer.take()?;
        }
        while self.lexer.eat(",")? {
            self.lexer.number_literal::<i64>()?;
        }
        ask(self.meter, name.text.len(), name.offset)?;
        self.files.insert(index, printable(name.text.trim_matches('"')));
        Ok(())
    }

    fn alias(&mut self) -> Result<()> {
        self.lexer.take()?;
        let alias = self.function_name()?;
        self.lexer.expect(",")?;
        self.functions[alias].alias = Some(self.function_name()?);
        self.lexer.expect(";")
    }

    fn function_name(&mut self) -> Result<usize> {
        let name = self.lexer.name()?;
        match self.meaning(name)? {
            (Meaning::Function(index), _) => Ok(index),
            _ => Err(Diagnostic::invalid(name.offset, format!("`{}` is not a function", name.text))),
        }
    }

    /// What a name that is being used means.
    fn meaning(&self, name: Token<'a>) -> Result<(Meaning, u32)> {
        match self.scopes.find(name)? {
            Some((Meaning::Refused { what, remedy }, _)) => {
                Err(Diagnostic::rejected(name.offset, format!("uses `{}`, {what}", name.text), remedy))
            }
            Some(found) => Ok(found),
            None => Err(Diagnostic::invalid(name.offset, format!("`{}` is not declared", name.text))),
        }
    }
}
