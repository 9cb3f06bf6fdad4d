//! A project's `[deploy]` table. Flags override it, entry by entry.

use std::path::Path;

use warpbox_project::{DeploySettings, Deployable};
use warpbox_runtime::{Code, Error, Result};

use super::App;
use super::file_list::{FileList, Source};
use crate::files;

impl App {
    /// It has the flags' files and variables already. `flagged` are the values of `--file`.
    pub(super) fn add_project(&mut self, project: &Deployable, flagged: &[Source]) -> Result<()> {
        let in_manifest =
            |error: Error| error.code().because(format!("{:?}: {}", project.manifest(), error.message()));
        self.add_files(project, flagged).map_err(in_manifest)?;
        self.add_variables(&project.settings).map_err(in_manifest)?;
        self.public = project.settings.public;
        self.warm = project.settings.warm;
        if self.ready.is_none()
            && let Some(path) = &project.settings.ready
        {
            let wrong = |why| in_manifest(Code::InvalidArgument.because(format!("`ready` is wrong: {why}")));
            self.ready = Some(path.parse().map_err(wrong)?);
        }
        Ok(())
    }

    fn add_files(&mut self, project: &Deployable, flagged: &[Source]) -> Result<()> {
        let mut listed = FileList::new();
        for text in &project.settings.files {
            let source = Source::parse(text, &project.root);
            // Many sources may go into the guest's root, so one there replaces no other.
            let is_in_root = source.guest.as_os_str().is_empty();
            if !is_in_root && flagged.iter().any(|flag| flag.guest == source.guest) {
                continue;
            }
            if source.add_to(&mut listed)? == 0 {
                return Err(Code::NotFound.because(format!(
                    "the folder {:?} holds no file; fill it, or take it out of `files`",
                    source.host
                )));
            }
        }
        listed.append(&mut self.files);
        self.files = listed;
        Ok(())
    }

    fn add_variables(&mut self, settings: &DeploySettings) -> Result<()> {
        for (name, value) in &settings.env {
            if !self.secrets.contains_key(name) {
                self.env.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        for name in &settings.secrets {
            if self.secrets.contains_key(name) {
                continue;
            }
            // A CI service gives an empty value for a secret that it lacks.
            let value = std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| {
                Code::NotFound.because(format!(
                    "the secret {name:?} has no value; export it in this shell, or give it with `--secret`"
                ))
            })?;
            self.secrets.insert(name.clone(), value);
        }
        Ok(())
    }
}

/// A component that is not a project's own gets none of its secrets or its access. If it lies in a project, or the
/// command runs in one, the user may expect otherwise.
pub(super) fn warn_of_unused_settings(component: &Path) {
    let folders = [component.parent().unwrap_or(Path::new(".")), Path::new(".")];
    let mut projects = folders.into_iter().filter_map(|folder| Deployable::open(folder).ok());
    if let Some(project) = projects.find(|project| project.settings != DeploySettings::default()) {
        files::complain(&format!(
            "warning: `[deploy]` of {:?} is not used, since {component:?} is not that project's {:?}. To use it, \
             give the project's folder",
            project.manifest(),
            project.component
        ));
    }
}
