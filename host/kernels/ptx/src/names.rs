//! Finds kernels and variables by name, in a time that does not grow with their number.

use std::collections::HashMap;

use crate::diagnostic::Result;
use crate::display::display_name;
use crate::meter::{Meter, OVERHEAD_BYTES, ask};

/// How much of a C++ name was given. The closest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Spelling {
    Whole,
    WithoutTemplateArguments,
    WithoutNamespaces,
}

/// All that one name could mean, at the closest spelling that any of them has.
#[derive(Debug)]
struct Matches {
    spelling: Spelling,
    positions: Vec<usize>,
}

/// An index of a list of symbols. The keys are a guest's, so they get the standard library's keyed hash.
#[derive(Debug, Default)]
pub(crate) struct Names {
    by_symbol: HashMap<String, usize>,
    /// By C++ name, without spaces.
    by_name: HashMap<String, Matches>,
}

impl Names {
    pub fn new<'a>(symbols: impl Iterator<Item = &'a str>, meter: &dyn Meter) -> Result<Self> {
        let mut names = Self::default();
        for (position, symbol) in symbols.enumerate() {
            let whole = display_name(symbol).replace(' ', "");
            ask(meter, symbol.len() + 3 * whole.len() + 6 * OVERHEAD_BYTES, 0)?;
            names.by_symbol.entry(symbol.into()).or_insert(position);
            let bare = whole.split(['<', '[']).next().unwrap_or("");
            names.add(&whole, Spelling::Whole, position);
            names.add(bare, Spelling::WithoutTemplateArguments, position);
            names.add(bare.rsplit("::").next().unwrap_or(""), Spelling::WithoutNamespaces, position);
        }
        Ok(names)
    }

    fn add(&mut self, name: &str, spelling: Spelling, position: usize) {
        let matches = self.by_name.entry(name.into()).or_insert(Matches { spelling, positions: Vec::new() });
        if spelling < matches.spelling {
            *matches = Matches { spelling, positions: Vec::new() };
        }
        if spelling == matches.spelling {
            matches.positions.push(position);
        }
    }

    pub fn position_of(&self, symbol: &str) -> Option<usize> {
        self.by_symbol.get(symbol).copied()
    }

    /// The positions of those whose symbol is `name`; else whose C++ name is; else whose is without its
    /// template arguments, or without its namespaces too.
    pub fn find(&self, name: &str) -> &[usize] {
        match self.by_symbol.get(name) {
            Some(position) => std::slice::from_ref(position),
            None => self.by_name.get(&name.replace(' ', "")).map_or(&[], |matches| &matches.positions),
        }
    }
}
