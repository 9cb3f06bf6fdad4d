//! A recipe for each language.

mod c;
mod go;
mod js;
mod python;
mod rust;

use std::path::Path;

use crate::project::{Language, root_of};
use crate::{Code, Result};

pub static LANGUAGES: &[Language] = &[rust::RUST, python::PYTHON, js::JS, c::C, go::GO];

impl Language {
    pub fn named(name: &str) -> Result<&'static Self> {
        let is_called = |language: &&Self| {
            [language.name, language.title].iter().any(|spelling| spelling.eq_ignore_ascii_case(name))
        };
        LANGUAGES.iter().find(is_called).ok_or_else(|| {
            let names: Vec<_> = LANGUAGES.iter().map(|language| language.name).collect();
            Code::InvalidArgument
                .because(format!("{name:?} is not one of the languages: {}", names.join(", ")))
        })
    }

    /// Names the tools that a build in this folder would use, or says how to get them.
    pub fn describe_tools(&self, folder: &Path) -> String {
        (self.tools)(root_of(folder).unwrap_or(folder)).unwrap_or_else(|error| error.message().into())
    }
}
