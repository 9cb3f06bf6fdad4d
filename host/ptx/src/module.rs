//! A parsed module: its text, variables and functions.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, printable};
use crate::ir::{Bounds, Kernel, Layout, Param, Position, Predicate, Stmt};
use crate::isa::Class;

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
        Arc::new(Self { name: printable(name), text, lines, files: OnceLock::new(), realm })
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
}

impl Module {
    /// Reads and type-checks a module. Kernels that the guard refuses do not stop the others.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Diagnostic> {
        crate::parse::module(source, Trust::Guest)
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, &Function)> {
        self.functions.iter().enumerate().filter(|(_, f)| f.is_entry && f.is_defined)
    }

    /// The symbols of its kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(_, function)| function.symbol.as_str())
    }

    /// The symbols of the kernels that `name` could mean, by symbol or by C++ name.
    pub fn find_kernels(&self, name: &str) -> Vec<&str> {
        lookup(self.kernel_names(), name, |symbol| symbol)
    }

    /// The variables that `name` could mean, by symbol or by C++ name.
    pub fn find_variables(&self, name: &str) -> Vec<&Variable> {
        lookup(self.variables.iter(), name, |variable| &variable.symbol)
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
        let module = crate::parse::module(source, Trust::Ours)?;
        crate::link::flatten(&module, module.entry(symbol)?, symbol)
    }

    fn entry(&self, symbol: &str) -> Result<usize, Diagnostic> {
        let found = self.entries().find(|(_, function)| function.symbol == symbol);
        found
            .map(|(index, _)| index)
            .ok_or_else(|| Diagnostic::invalid(0, format!("there is no kernel `{symbol}`")))
    }

    /// Makes the kernel with this symbol stand alone.
    pub fn link(&self, symbol: &str) -> Result<Kernel, Diagnostic> {
        let name = display_name(symbol);
        crate::link::link(self, self.entry(symbol)?, &name).map_err(|refusal| refusal.in_kernel(&name))
    }
}

/// Those whose symbol is `name`; else whose C++ name is; else whose is without its template
/// arguments, or without its namespaces too.
fn lookup<'a, T: Copy>(all: impl Iterator<Item = T>, name: &str, symbol: impl Fn(T) -> &'a str) -> Vec<T> {
    let all: Vec<T> = all.collect();
    if let Some(exact) = all.iter().find(|item| symbol(**item) == name) {
        return vec![*exact];
    }
    let squeeze = |text: &str| text.replace(' ', "");
    let wanted = squeeze(name);
    let closeness = |item: &T| {
        let full = squeeze(&display_name(symbol(*item)));
        let bare = full.split(['<', '[']).next().unwrap_or("");
        [&full, bare, bare.rsplit("::").next().unwrap_or("")].iter().position(|n| *n == wanted)
    };
    let ranked: Vec<_> = all.iter().filter_map(|item| Some((closeness(item)?, *item))).collect();
    let best = ranked.iter().map(|(rank, _)| *rank).min();
    ranked.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, item)| item).collect()
}

/// The C++ name behind a symbol, without parameters, or else the symbol.
pub fn display_name(symbol: &str) -> String {
    /// A short symbol can name an exponentially long type, so the output is capped.
    struct Capped(String);
    impl std::fmt::Write for Capped {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > 1024 { Err(std::fmt::Error) } else { Ok(()) }
        }
    }
    let demangled = || {
        let parsed = (symbol.starts_with("_Z") && symbol.len() <= 1024)
            .then(|| cpp_demangle::Symbol::new(symbol).ok())??;
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let mut name = Capped(String::new());
        parsed.structured_demangle(&mut name, &options).ok()?;
        Some(name.0)
    };
    printable(demangled().as_deref().unwrap_or(symbol))
}
