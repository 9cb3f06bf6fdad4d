//! A project on disk, and what its language must provide.

use std::path::{Path, PathBuf};

use crate::embedded::{self, Tree};
use crate::manifest::Manifest;
use crate::{Code, Result, files};

pub const WORK_FOLDER: &str = ".warpbox";
pub const BUILD_FOLDER: &str = "build";

pub(crate) struct Project {
    /// An absolute path.
    pub root: PathBuf,
    pub manifest: Manifest,
    pub language: &'static Language,
}

/// The recipe for one language's projects.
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

/// The folder of the project that an absolute path is in.
pub fn root_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|root| root.join(files::MANIFEST).exists())
}

impl Project {
    /// A path in `.warpbox`, all of which can be made again. `sdk` and `wit` are taken.
    pub fn work(&self, path: &str) -> PathBuf {
        self.root.join(WORK_FOLDER).join(path)
    }

    /// Where a build puts its result.
    pub fn component(&self) -> PathBuf {
        self.root.join(BUILD_FOLDER).join(format!("{}.wasm", self.manifest.name))
    }

    /// The user's own files with one of these extensions, in order.
    pub fn sources(&self, extensions: &[&str]) -> Result<Vec<PathBuf>> {
        let sdk = self.manifest.sdk.as_ref().and_then(|path| self.root.join(path).canonicalize().ok());
        let mut sources = files::sources(&self.root, extensions)?;
        sources.retain(|path| sdk.as_ref().is_none_or(|sdk| !path.starts_with(sdk)));
        Ok(sources)
    }

    /// The text of each `.ptx` file, by its path from the root.
    pub fn kernels(&self) -> Result<Vec<(String, String)>> {
        let read = |path: &PathBuf| Ok((files::relative(&self.root, path), files::read_text(path)?));
        self.sources(&["ptx"])?.iter().map(read).collect()
    }

    /// The SDK that the manifest names, or else the one in this embedded folder.
    pub fn sdk(&self, embedded_folder: &str) -> Result<Tree> {
        let built_in = embedded::tree(embedded_folder);
        let Some(path) = &self.manifest.sdk else { return Ok(built_in) };
        let folder = self.root.join(path);
        if !built_in.keys().any(|file| folder.join(file).is_file()) {
            let language = self.language.title;
            let file = files::MANIFEST;
            let message = format!("{folder:?} holds no SDK for {language}; mend or remove `sdk` in {file}");
            return Err(Code::NotFound.because(message));
        }
        let is_wanted = |path: &PathBuf| path.extension().is_none_or(|extension| extension != "pyc");
        let read = |path: PathBuf| Ok((files::relative(&folder, &path), files::read(&path)?));
        files::user_files(&folder)?.into_iter().filter(is_wanted).map(read).collect()
    }
}
