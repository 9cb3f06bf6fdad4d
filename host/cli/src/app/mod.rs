//! What `serve` and `deploy` are given: a component, a project or a model, and the flags that add to it.

mod file_list;
mod model;
mod project;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warpbox_cell::Function;
use warpbox_project::Deployable;
use warpbox_runtime::{Code, Error, Result};
use warpbox_server::api::{Name, ReadyPath};

use self::file_list::{FileList, Source};
use crate::grants;
use crate::limit::default_settings;

#[derive(clap::Args)]
pub struct AppFlags {
    /// Let the function read a file or a whole directory, under its last name or the path GUEST
    #[arg(long = "file", value_name = "HOST[::GUEST]")]
    files: Vec<String>,
    /// Give the function a variable whose value is never logged or shown again; with no value, the one in this shell
    #[arg(long = "secret", value_name = "NAME[=VALUE]")]
    secrets: Vec<String>,
    /// Keep its instances between requests, with all that they hold
    #[arg(long)]
    warm: bool,
    /// Give each request a new instance, whatever the project says
    #[arg(long, conflicts_with = "warm")]
    no_warm: bool,
    /// Call this path first, such as /ready, and serve only if the function answers with success
    #[arg(long, value_name = "PATH")]
    ready: Option<ReadyPath>,
}

/// Where the bytes of a component or a file are.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    File(&'a Path),
    BuiltIn(&'static [u8]),
}

enum Component {
    File(PathBuf),
    Project { root: PathBuf, built: PathBuf },
    ModelServer,
}

pub struct App {
    component: Component,
    /// What it is called unless `--name` says. It may not be a valid name.
    default_name: String,
    pub files: FileList,
    pub env: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
    pub public: bool,
    pub warm: bool,
    pub ready: Option<ReadyPath>,
}

impl App {
    /// Checks all that needs no build and no server. `env` holds the values of `--env`.
    pub fn open(
        path: &Path,
        name: Option<&Name>,
        flags: &AppFlags,
        env: BTreeMap<String, String>,
    ) -> Result<Self> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut app = Self {
            component: Component::File(path.into()),
            default_name: stem.into(),
            files: FileList::new(),
            env,
            secrets: variables("--secret", &flags.secrets)?,
            public: false,
            warm: false,
            ready: flags.ready.clone(),
        };
        let sources: Vec<Source> =
            flags.files.iter().map(|text| Source::parse(text, Path::new(""))).collect();
        for source in &sources {
            source.add_to(&mut app.files)?;
        }

        if path.is_dir() {
            let project = Deployable::open(path)?;
            app.component =
                Component::Project { root: project.root.clone(), built: project.component.clone() };
            app.default_name = plain_name(&project.name);
            app.add_project(&project, &sources)?;
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
            app.component = Component::ModelServer;
            app.default_name = plain_name(&app.default_name);
            app.add_model(path, name)?;
        } else if !path.is_file() {
            // It is missing or a pipe, which is found out when it is read.
        } else if let Some(project) = Deployable::that_built(path)? {
            app.add_project(&project, &sources)?;
        } else {
            project::warn_of_unused_settings(path);
        }

        app.warm = (app.warm || flags.warm) && !flags.no_warm;
        Function::check_layout(&app.files, &app.env, &app.secrets).map_err(refused)?;
        Ok(app)
    }

    pub fn default_name(&self) -> Result<Name> {
        self.default_name.parse().map_err(|why| {
            Code::InvalidArgument
                .because(format!("cannot name the function {:?}: {why}. Give `--name`", self.default_name))
        })
    }

    /// A project is built first, so that no stale component is served.
    pub fn component(&self) -> Result<Content<'_>> {
        match &self.component {
            Component::File(path) => Ok(Content::File(path)),
            Component::Project { root, built } => {
                warpbox_project::build(root, &default_settings().config.compiler())?;
                Ok(Content::File(built))
            }
            Component::ModelServer => Ok(Content::BuiltIn(model::SERVER)),
        }
    }
}

/// Lower case, with a hyphen for each character that a function's name cannot have.
fn plain_name(text: &str) -> String {
    let is_foreign = |character: char| !(character.is_ascii_alphanumeric() || "-_".contains(character));
    text.to_ascii_lowercase().replace(is_foreign, "-").trim_matches('-').into()
}

fn refused(error: warpbox_cell::Error) -> Error {
    Code::InvalidArgument.because(error.message)
}

/// A variable that is missing is an error, since the function would else be deployed without it.
pub fn variables(flag: &str, texts: &[String]) -> Result<BTreeMap<String, String>> {
    // The text is not shown: it may be a secret whose name was left out.
    let missing = |index: usize| {
        Code::NotFound.because(format!(
            "`{flag}` number {} has no `=VALUE`, and this shell exports no variable of that name",
            index + 1
        ))
    };
    texts
        .iter()
        .enumerate()
        .map(|(index, text)| grants::variable(text).ok_or_else(|| missing(index)))
        .collect()
}
