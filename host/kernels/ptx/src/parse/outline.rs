//! Reads only a module's declarations: its kernels' parameters, and its variables. Bodies are skipped.

use std::collections::HashMap;
use std::sync::Arc;

use super::Parser;
use super::function::DeclaredParam;
use super::lexer::{Kind, Lexer, trimmed};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::Variable;
use crate::isa::is_grid_workspace;
use crate::meter::{Meter, Unmetered};
use crate::module::{Function, Trust};
use crate::source::Source;
use crate::unguarded::Unguarded;

/// The most that any GPU takes.
const MAX_PARAM_BYTES: u32 = 32_764;

impl Unguarded {
    /// Takes time and memory in proportion to the text.
    pub fn scan(source: &Arc<Source>) -> Result<Self> {
        Self::scan_within(source, &Unmetered)
    }

    /// The same, asking `meter` for all that it will hold, apart from its text.
    pub fn scan_within(source: &Arc<Source>, meter: &dyn Meter) -> Result<Self> {
        outline(source, meter)
    }

    /// What to assemble.
    pub fn text(&self) -> &str {
        trimmed(self.module.source.text())
    }
}

fn outline(source: &Arc<Source>, meter: &dyn Meter) -> Result<Unguarded> {
    let mut parser = Parser::new(source, Trust::Guest, meter)?;
    let text = parser.lexer.clone();
    let target = parser.header()?.into();
    while parser.lexer.peek().kind != Kind::End {
        parser.spend(1)?;
        parser.declaration()?;
    }
    let private_bytes = parser.refused_bytes;
    let module = parser.finish(source)?;
    Ok(Unguarded { used: used_variables(text, &module.variables)?, module, target, private_bytes })
}

/// The indices of those that are named again after their declaration, except the compiler's own strings.
fn used_variables(mut lexer: Lexer, variables: &[Variable]) -> Result<Vec<usize>> {
    let mut mentions: HashMap<&str, usize> =
        variables.iter().map(|variable| (&variable.symbol[..], 0)).collect();
    while lexer.peek().kind != Kind::End {
        let token = lexer.take()?;
        let refuse = |message, help| Err(Diagnostic::invalid(token.offset, message).help(help));
        match token.text {
            ".managed" => return refuse("managed memory is not supported", "use a buffer"),
            ".MACRO" => return refuse("macros are not accepted in PTX", "write the text out"),
            word => {
                let name = word.split_once('.').map_or(word, |(name, _)| name);
                if let Some(count) = mentions.get_mut(name) {
                    *count += 1;
                }
            }
        }
    }
    let is_used = |index: &usize| {
        let symbol = &variables[*index].symbol[..];
        mentions[symbol] > 1 && !symbol.starts_with("$str") && !symbol.starts_with("__unnamed_")
    };
    Ok((0..variables.len()).filter(is_used).collect())
}

impl Parser<'_> {
    fn declaration(&mut self) -> Result<()> {
        let is_extern = self.linkage()?;
        match self.lexer.peek().text {
            ".entry" => self.entry(),
            ".global" | ".const" => self.variables(is_extern),
            ".file" => self.file(),
            ".section" => self.lexer.skip_past("}"),
            ".func" => {
                while !matches!(self.lexer.peek().text, "{" | ";" | "") {
                    if self.lexer.take()?.text == ".pragma" {
                        self.lexer.skip_past(";")?;
                    }
                }
                self.skip_body().map(drop)
            }
            _ if self.lexer.peek().kind == Kind::Directive => self.lexer.skip_past(";"),
            _ => Err(self.lexer.expected("a kernel, a function or a variable")),
        }
    }

    fn entry(&mut self) -> Result<()> {
        self.lexer.take()?;
        self.spend(2)?;
        self.body = Default::default();
        let name = self.lexer.name()?;
        self.signature(Self::any_param)?;
        self.tuning()?;
        let is_defined = self.skip_body()?;
        let header = std::mem::take(&mut self.body.function);
        let symbol = name.text.into();
        let offset = name.offset;
        self.functions.push(Function { symbol, offset, is_entry: true, is_defined, ..header });
        Ok(())
    }

    fn any_param(&mut self) -> Result<()> {
        let DeclaredParam { name, param, is_plain_data } = self.declared_param()?;
        if !is_plain_data || param.offset + param.layout.size > MAX_PARAM_BYTES {
            let message =
                format!("a kernel's parameters must be plain data of up to {MAX_PARAM_BYTES} bytes");
            return Err(Diagnostic::invalid(name.offset, message).help("pass the data in a buffer"));
        }
        self.body.function.params.push(param);
        Ok(())
    }

    /// Returns whether there was one.
    fn skip_body(&mut self) -> Result<bool> {
        if self.lexer.eat(";")? {
            return Ok(false);
        }
        self.lexer.expect("{")?;
        let mut depth = 1usize;
        let mut starts_statement = true;
        while depth > 0 {
            let token = self.lexer.peek();
            match token.text {
                "" => return Err(self.lexer.expected("`}`")),
                "{" => depth += 1,
                "}" => depth -= 1,
                ".global" | ".const" if starts_statement => {
                    let message = "a kernel that runs as written cannot have variables inside functions";
                    return Err(Diagnostic::invalid(token.offset, message).help("declare it before them"));
                }
                // A debug build reads these in every kernel that names its grid, though it may never wait.
                word if is_grid_workspace(word) && !self.is_debug => {
                    self.body.function.synchronizes_grid = true
                }
                _ => {}
            }
            starts_statement = matches!(self.lexer.take()?.text, "{" | "}" | ";" | ":");
        }
        Ok(true)
    }
}
