//! What a project says of its deployment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::project::{BUILD_FOLDER, Project, root_of};
use crate::{Result, files};

/// The table `[deploy]` of `warpbox-guest.toml`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeploySettings {
    /// Each is `HOST[::GUEST]`, with HOST from the project.
    pub files: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Their names alone.
    pub secrets: Vec<String>,
    pub public: bool,
    pub warm: bool,
    /// The path at which a new version must answer before it serves.
    pub ready: Option<String>,
}

impl DeploySettings {
    pub(crate) fn check(&self) -> std::result::Result<(), String> {
        // The entry is not shown, since it holds a secret.
        if self.secrets.iter().any(|name| name.contains('=')) {
            return Err(
                "`secrets` lists names alone, since this file is committed; export each value in the shell \
                        that deploys, or give it with `--secret`"
                    .into(),
            );
        }
        Ok(())
    }
}

/// A project, as the commands that serve it see it.
pub struct Deployable {
    /// An absolute path.
    pub root: PathBuf,
    pub name: String,
    /// Where `build` puts it.
    pub component: PathBuf,
    pub settings: DeploySettings,
}

impl Deployable {
    /// The project that a folder is in.
    pub fn open(folder: &Path) -> Result<Self> {
        let project = Project::open(folder)?;
        let component = project.component();
        Ok(Self {
            root: project.root,
            name: project.manifest.name,
            component,
            settings: project.manifest.deploy,
        })
    }

    /// The project whose build wrote this file, if there is one. The path may lead through links.
    pub fn that_built(component: &Path) -> Result<Option<Self>> {
        let failed = |error| files::io_error("read", component, &error);
        let file = component.canonicalize().map_err(failed)?;
        // The first finds the project if its `build` is itself a link, and the second if the path is a link to the file.
        for path in [&std::path::absolute(component).map_err(failed)?, &file] {
            let Some(root) = root_of(path).filter(|root| path.parent() == Some(&root.join(BUILD_FOLDER)))
            else {
                continue;
            };
            let project = Self::open(root)?;
            if project.component.canonicalize().is_ok_and(|built| built == file) {
                return Ok(Some(project));
            }
        }
        Ok(None)
    }

    pub fn manifest(&self) -> PathBuf {
        self.root.join(files::MANIFEST)
    }
}
