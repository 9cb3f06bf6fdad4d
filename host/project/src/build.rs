//! The steps of a project's build.

use std::fs::File;
use std::path::{Path, PathBuf};

use warpbox_compile::Compiler;

use crate::embedded::Tree;
use crate::manifest::{self, Manifest};
use crate::project::{Language, Project, root_of};
use crate::{Code, Result, compose, files, kernels, world};

impl Project {
    /// The project that a folder is in.
    pub fn open(folder: &Path) -> Result<Self> {
        let start = folder.canonicalize().map_err(|error| files::io_error("open", folder, &error))?;
        let root = root_of(&start).ok_or_else(|| {
            Code::NotFound.because(format!(
                "there is no {} in {start:?} or above it; start a project with `warpbox new NAME --lang LANGUAGE`",
                files::MANIFEST
            ))
        })?;
        let path = root.join(files::MANIFEST);
        let manifest = Manifest::read(&path)?;
        let language =
            Language::named(&manifest.language).map_err(|error| manifest::wrong(&path, error.message()))?;
        Ok(Self { root: root.into(), language, manifest })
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
    let component = project.component();
    files::write(&component, compose::compose(&project, files::read(&made)?)?)?;
    Ok(component)
}
