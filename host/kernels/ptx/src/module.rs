//! A parsed module: its text, variables and functions.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, printable};
use crate::ir::{Bounds, Kernel, Layout, Param, Position, Predicate, Stmt};
use crate::isa::Class;
use crate::meter::{Meter, Unmetered};
use crate::names::Names;
pub use crate::names::display_name;

/// PTX text and the name that diagnostics give it.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: String,
    /// The line at each multiple of [`STRIDE`] bytes, so that finding a line reads little.
    lines: Vec<u32>,
    /// The names of its `.file` directives, filled in by the parser.
    pub(crate) files: OnceLock<FxHashMap<u32, String>>,
    pub(crate) realm: Option<u128>,
    charge: OnceLock<Box<dyn Any + Send + Sync>>,
}

const STRIDE: usize = 1 << 12;

fn newlines(bytes: &[u8]) -> u32 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u32
}

impl Source {
    pub fn new(name: &str, text: impl Into<String>) -> Arc<Self> {
        Self::in_realm(name, text, None)
    }

    /// Whatever is printed from it names its realm, so no cache of compiled code serves two realms alike.
    pub fn in_realm(name: &str, text: impl Into<String>, realm: Option<u128>) -> Arc<Self> {
        let text = text.into();
        let mut lines = vec![1];
        for chunk in text.as_bytes().chunks(STRIDE) {
            lines.push(lines[lines.len() - 1] + newlines(chunk));
        }
        Arc::new(Self {
            name: printable(name),
            text,
            lines,
            files: OnceLock::new(),
            realm,
            charge: OnceLock::new(),
        })
    }

    /// Keeps the charge for a module's memory until the module and all its kernels are dropped. Call it once.
    pub fn hold(&self, charge: impl Any + Send + Sync) {
        self.charge.get_or_init(|| Box::new(charge));
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line, counted from 1, that holds this byte.
    pub fn line_of(&self, offset: u32) -> u32 {
        let end = self.text.len().min(offset as usize);
        self.lines[end / STRIDE] + newlines(&self.text.as_bytes()[end / STRIDE * STRIDE..end])
    }

    /// The file and line that the compiler was translating, where the PTX says.
    pub fn origin(&self, at: Position) -> Option<(&str, u32)> {
        let file = self.files.get()?.get(&at.file)?;
        (at.line != 0).then_some((file.as_str(), at.line))
    }
}

/// A `__device__` or `__constant__` variable. All of a module's lie in one hidden buffer.
#[derive(Clone, Debug)]
pub struct Variable {
    pub symbol: String,
    pub constant: bool,
    /// Where it starts in the hidden buffer. Constants come first.
    pub start: u64,
    pub size: u64,
    pub(crate) align: u32,
    /// Its first bytes. The rest are zero.
    pub initial: Vec<u8>,
}

impl Variable {
    /// The name that people know it by.
    pub fn name(&self) -> String {
        display_name(&self.symbol)
    }
}

/// A call between two statements of a function. Arguments and results are its caller's cells.
#[derive(Debug)]
pub(crate) struct Call {
    pub predicate: Option<Predicate>,
    pub function: usize,
    pub cells: Vec<u32>,
    pub results: usize,
    pub at: Position,
}

#[derive(Debug)]
pub(crate) enum Item {
    Stmt(Stmt),
    Call(Call),
}

#[derive(Debug, Default)]
pub(crate) struct Function {
    pub symbol: String,
    pub offset: u32,
    pub is_entry: bool,
    pub is_defined: bool,
    /// Another function that this name stands for.
    pub alias: Option<usize>,
    pub params: Vec<Param>,
    pub bounds: Bounds,
    /// The first `formals` cells are its results and then its arguments.
    pub cells: Vec<Layout>,
    pub formals: usize,
    pub results: usize,
    pub locals: Vec<Layout>,
    pub regs: Vec<Class>,
    pub labels: u32,
    pub body: Vec<Item>,
    /// The first thing in it that is refused. It only matters to kernels that reach the function.
    pub refusal: Option<Diagnostic>,
}

/// Who wrote a text, which decides whether the limits on its size apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trust {
    Guest,
    Ours,
}

#[derive(Debug)]
pub struct Module {
    pub(crate) trust: Trust,
    pub(crate) source: Arc<Source>,
    pub(crate) functions: Vec<Function>,
    pub(crate) variables: Arc<[Variable]>,
    /// Shared arrays. One of size 0 is the dynamic one.
    pub(crate) shared: Vec<Layout>,
    /// The index in `functions` of each kernel.
    pub(crate) kernels: Vec<usize>,
    /// Of `kernels` and of `variables`.
    pub(crate) kernel_index: Names,
    pub(crate) variable_index: Names,
}

impl Module {
    /// Reads and type-checks a module. Kernels that the guard refuses do not stop the others.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Diagnostic> {
        Self::parse_within(source, &Unmetered)
    }

    /// The same, asking `meter` for all that the module will hold, apart from its text.
    pub fn parse_within(source: &Arc<Source>, meter: &dyn Meter) -> Result<Self, Diagnostic> {
        crate::parse::module(source, Trust::Guest, meter)
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, &Function)> {
        self.kernels.iter().map(|index| (*index, &self.functions[*index]))
    }

    /// The symbols of its kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(_, function)| function.symbol.as_str())
    }

    /// The symbols of the kernels that `name` could mean, by symbol or by C++ name.
    pub fn find_kernels(&self, name: &str) -> Vec<&str> {
        let positions = self.kernel_index.find(name);
        positions.iter().map(|position| self.functions[self.kernels[*position]].symbol.as_str()).collect()
    }

    /// The variables that `name` could mean, by symbol or by C++ name.
    pub fn find_variables(&self, name: &str) -> Vec<&Variable> {
        self.variable_index.find(name).iter().map(|position| &self.variables[*position]).collect()
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The size of the hidden buffer that holds its variables.
    pub fn data_bytes(&self) -> u64 {
        self.variables.iter().map(|v| v.start + v.size).max().unwrap_or(0)
    }

    /// Reads text that [`Guarded`](crate::Guarded) printed, exactly as it stands. It is exempt from
    /// the limits on a guest's text, since the checks make a kernel many times longer.
    pub fn read_back(source: &Arc<Source>, symbol: &str) -> Result<Kernel, Diagnostic> {
        let module = crate::parse::module(source, Trust::Ours, &Unmetered)?;
        crate::link::flatten(&module, module.kernels[module.kernel_position(symbol)?], symbol)
    }

    /// A kernel's place among [`Self::kernel_names`].
    pub(crate) fn kernel_position(&self, symbol: &str) -> Result<usize, Diagnostic> {
        self.kernel_index
            .position_of(symbol)
            .ok_or_else(|| Diagnostic::invalid(0, format!("there is no kernel `{symbol}`")))
    }

    /// Makes the kernel with this symbol stand alone.
    pub fn link(&self, symbol: &str) -> Result<Kernel, Diagnostic> {
        self.link_within(symbol, &Unmetered)
    }

    /// The same, asking `meter` for the most that linking holds at once.
    pub fn link_within(&self, symbol: &str, meter: &dyn Meter) -> Result<Kernel, Diagnostic> {
        let name = display_name(symbol);
        let entry = self.kernels[self.kernel_position(symbol)?];
        crate::link::link(self, entry, &name, meter).map_err(|refusal| refusal.in_kernel(&name))
    }
}
