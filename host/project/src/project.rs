//! A project on disk, and the steps of its build.

use std::fs::File;
use std::path::{Path, PathBuf};

use warpbox_compile::Compiler;

use crate::embedded::{self, Tree};
use crate::manifest::{self, Manifest};
use crate::{Code, Language, Result, compose, files, kernels, world};

pub const WORK_FOLDER: &str = ".warpbox";

pub(crate) struct Project {
    /// An absolute path.
    pub root: PathBuf,
    pub manifest: Manifest,
    pub language: &'static Language,
}

/// The folder of the project that an absolute path is in.
pub fn root_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|root| root.join(manifest::FILE).exists())
}

impl Project {
    /// The project that a folder is in.
    pub fn open(folder: &Path) -> Result<Self> {
        let start = folder.canonicalize().map_err(|error| files::io_error("open", folder, &error))?;
        let root = root_of(&start).ok_or_else(|| {
            Code::NotFound.because(format!(
                "there is no {} in {start:?} or above it; start a project with `warpbox new NAME --lang LANGUAGE`",
                manifest::FILE
            ))
        })?;
        let manifest = Manifest::read(&root.join(manifest::FILE))?;
        Ok(Self { root: root.into(), language: Language::named(&manifest.language)?, manifest })
    }

    /// A path in `.warpbox`, all of which can be made again. `sdk` and `wit` are taken.
    pub fn work(&self, path: &str) -> PathBuf {
        self.root.join(WORK_FOLDER).join(path)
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
            let file = manifest::FILE;
            let message = format!("{folder:?} holds no SDK for {language}; mend or remove `sdk` in {file}");
            return Err(Code::NotFound.because(message));
        }
        let is_wanted = |path: &PathBuf| path.extension().is_none_or(|extension| extension != "pyc");
        let read = |path: PathBuf| Ok((files::relative(&folder, &path), files::read(&path)?));
        files::user_files(&folder)?.into_iter().filter(is_wanted).map(read).collect()
    }

    /// Writes `.warpbox/wit` and `.warpbox/sdk`. It needs no tool.
    pub fn write_support(&self) -> Result<()> {
        files::write(&self.work(".gitignore"), "*\n")?;
        files::mirror(&self.work("wit"), &world::wit(self)?)?;
        let sdk: Tree = (self.language.sdk)(self)?;
        files::mirror(&self.work("sdk"), &sdk)
    }

    /// Builds of one project take turns.
    fn lock(&self) -> Result<File> {
        let path = self.work("lock");
        let lock = || {
            std::fs::create_dir_all(self.work(""))?;
            let file = File::create(&path)?;
            file.lock().map(|()| file)
        };
        lock().map_err(|error| files::io_error("lock", &path, &error))
    }
}

/// Builds the project that `folder` is in, and returns the path of its component. Progress, and what
/// the tools print, go to standard error.
pub fn build(folder: &Path, compiler: &Compiler) -> Result<PathBuf> {
    let project = Project::open(folder)?;
    let _turn = project.lock()?;
    kernels::refresh(&project, compiler)?;
    project.write_support()?;
    let made = (project.language.build)(&project)?;
    let component = project.root.join("build").join(format!("{}.wasm", project.manifest.name));
    files::write(&component, compose::compose(&project, files::read(&made)?)?)?;
    Ok(component)
}
