//! A recipe for each language.

mod c;
mod go;
mod js;
mod python;
mod rust;

use std::path::{Path, PathBuf};

use crate::embedded::Tree;
use crate::project::{Project, root_of};
use crate::{Code, Result};

pub static LANGUAGES: &[Language] = &[rust::RUST, python::PYTHON, js::JS, c::C, go::GO];

pub struct Language {
    /// As `--lang` and the folder of its templates spell it.
    pub name: &'static str,
    /// As people do.
    pub title: &'static str,
    /// The release of WASI that its tools want in the world.
    pub(crate) wasi: &'static str,
    /// Interfaces that its SDK imports beside ours, such as `wasi:cli/exit`.
    pub(crate) imports: &'static [&'static str],
    /// Lines for `.gitignore`.
    pub(crate) ignored: &'static [&'static str],
    /// The files of `.warpbox/sdk`. It needs no tool, and `.warpbox/wit` and the PTX are current.
    pub(crate) sdk: fn(&Project) -> Result<Tree>,
    /// Returns the path of the component that it made.
    pub(crate) build: fn(&Project) -> Result<PathBuf>,
    /// Names the tools that a build in this folder would use, or says how to get them.
    pub(crate) tools: fn(&Path) -> Result<String>,
}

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
