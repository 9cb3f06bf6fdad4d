//! What each name means, in nested scopes.

use std::collections::HashMap;

use rustc_hash::FxHashMap;

use super::lexer::Token;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Label, Symbol};
use crate::isa::Type;

/// Blocks are read by recursion, so this bounds the stack.
const MAX_NESTING: usize = 64;

#[derive(Clone, Debug)]
pub(super) enum Meaning {
    /// Registers. `id` tells declarations apart; they get numbers only when they are used.
    Registers {
        id: u32,
        ty: Type,
        lanes: usize,
    },
    Symbol(Symbol),
    Function(usize),
    /// An index into the function's `.branchtargets` lists.
    Targets(usize),
    /// Something that can be declared but not used.
    Refused {
        what: &'static str,
        remedy: &'static str,
    },
}

struct Entry {
    depth: usize,
    /// The N of `%r<N>`.
    count: u32,
    meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a> {
    name: &'a str,
    /// Whether the name is the prefix of a range such as `%r<8>`.
    is_range: bool,
}

#[derive(Default)]
struct Scope<'a> {
    declared: Vec<Key<'a>>,
    labels: HashMap<&'a str, Label>,
    /// Uses of labels, which may come before their definitions.
    jumps: Vec<(Token<'a>, Label)>,
}

pub(super) struct Scopes<'a> {
    // The guest chooses these keys, so they get the standard library's keyed hash.
    names: HashMap<Key<'a>, Vec<Entry>>,
    open: Vec<Scope<'a>>,
    /// For each use of a label, its definition.
    pub resolved: FxHashMap<Label, Label>,
}

fn duplicate(name: Token) -> Diagnostic {
    Diagnostic::invalid(name.offset, format!("`{}` is declared twice", name.text))
}

impl<'a> Scopes<'a> {
    pub fn new() -> Self {
        Self { names: Default::default(), open: vec![Scope::default()], resolved: Default::default() }
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.open.last_mut().expect("the module's scope never closes")
    }

    pub fn open(&mut self, offset: u32) -> Result<()> {
        if self.open.len() > MAX_NESTING {
            return Err(Diagnostic::invalid(offset, format!("braces nest more than {MAX_NESTING} deep")));
        }
        self.open.push(Scope::default());
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        let scope = self.open.pop().expect("each close follows an open");
        for key in scope.declared {
            if let Some(entries) = self.names.get_mut(&key) {
                entries.pop();
            }
        }
        for (name, jump) in scope.jumps {
            match scope.labels.get(name.text) {
                Some(label) => {
                    self.resolved.insert(jump, *label);
                }
                None if self.open.len() > 1 => self.innermost().jumps.push((name, jump)),
                None => {
                    let message = format!("there is no label `{}`", name.text);
                    return Err(Diagnostic::invalid(name.offset, message));
                }
            }
        }
        Ok(())
    }

    /// Declares `name`, or with a count, `name0` up to that count.
    pub fn declare(&mut self, name: Token<'a>, count: Option<u32>, meaning: Meaning) -> Result<()> {
        let key = Key { name: name.text, is_range: count.is_some() };
        let depth = self.open.len();
        let entries = self.names.entry(key).or_default();
        if entries.last().is_some_and(|entry| entry.depth == depth) {
            return Err(duplicate(name));
        }
        entries.push(Entry { depth, count: count.unwrap_or(1), meaning });
        self.innermost().declared.push(key);
        Ok(())
    }

    /// What `name` means, and its index where it is one of a range.
    pub fn find(&self, name: Token<'a>) -> Result<Option<(Meaning, u32)>> {
        let text = name.text;
        let exact = self.names.get(&Key { name: text, is_range: false }).and_then(|entries| entries.last());
        let mut best = exact.map(|entry| (entry, 0));
        let digits = text.bytes().rev().take(10).take_while(u8::is_ascii_digit).count();
        for split in text.len() - digits..text.len() {
            let (prefix, number) = text.split_at(split);
            let Ok(index) = number.parse::<u32>() else { continue };
            let Some(entries) = self.names.get(&Key { name: prefix, is_range: true }) else { continue };
            let Some(entry) = entries.iter().rev().find(|entry| index < entry.count) else { continue };
            match best {
                _ if number.len() > 1 && number.starts_with('0') => {}
                Some((other, _)) if other.depth == entry.depth => return Err(duplicate(name)),
                Some((other, _)) if other.depth > entry.depth => {}
                _ => best = Some((entry, index)),
            }
        }
        Ok(best.map(|(entry, index)| (entry.meaning.clone(), index)))
    }

    pub fn define_label(&mut self, name: Token<'a>, label: Label) -> Result<()> {
        if self.innermost().labels.insert(name.text, label).is_some() {
            return Err(duplicate(name));
        }
        Ok(())
    }

    pub fn use_label(&mut self, name: Token<'a>, jump: Label) {
        self.innermost().jumps.push((name, jump));
    }
}
