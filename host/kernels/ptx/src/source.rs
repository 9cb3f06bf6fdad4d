//! A module's text, and places in it.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::display::printable;

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Bytes into the PTX.
    pub offset: u32,
    /// The file and line of the last `.loc`; the line is 0 where there was none.
    pub file: u32,
    pub line: u32,
}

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
