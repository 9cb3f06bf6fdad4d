//! What a server serves: one app, or the tenants of a state.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::StatusCode;
use tempfile::TempDir;
use warpbox_cell::{Blob, Function};
use warpbox_runtime::{Code, Result};

use crate::api::{Name, ReadyPath};
use crate::cluster::{self, Joined};
use crate::config::{App, ClusterConfig, Limits, Mode, Quota};
use crate::error::{Failure, Outcome};
use crate::files::cannot;
use crate::state::State;
use crate::tenant::{Tenant, Terms};

/// What metrics and logs call a lone app, and its tenant.
const APP: &str = "app";

pub enum Site {
    App { tenant: Arc<Tenant>, function: Arc<Function>, ready: Option<ReadyPath>, directory: TempDir },
    Tenants(Arc<State>),
}

impl Site {
    pub async fn open(
        mode: Mode,
        cluster: Option<ClusterConfig>,
        limits: &Limits,
    ) -> Result<(Self, Option<Joined>)> {
        let (path, operator_key_file) = match mode {
            Mode::App(app) => return Ok((Self::app(app, &limits.tenant)?, None)),
            Mode::Tenants { state, operator_key_file } => (state, operator_key_file),
        };
        let open = || State::open(&path, &operator_key_file, limits.tenant.clone());
        if let Some(config) = cluster {
            let joined = cluster::join(config, limits, open).await?;
            return Ok((Self::Tenants(joined.state.clone()), Some(joined)));
        }
        let state = open()?;
        if state.mirror().is_some() {
            return Err(Code::InvalidArgument.because(format!(
                "{path:?} is a node's mirror of a cluster; give `--cluster`, or another `state`"
            )));
        }
        state.seal_alone();
        Ok((Self::Tenants(Arc::new(state)), None))
    }

    /// The component and the files are copied, so that changing them does not upset a running server.
    fn app(app: App, defaults: &Quota) -> Result<Self> {
        let App { component, files, env, secrets, directories, settings, warm, ready } = app;
        let invalid = |why| Code::InvalidArgument.because(why);
        let name: Name = APP.parse().map_err(invalid)?;
        let terms = Terms::new(&name, settings, defaults).map_err(invalid)?;
        let failed = |error| cannot("write to", &std::env::temp_dir(), &error);
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let directory =
            tempfile::Builder::new().prefix("warpbox-").permissions(private).tempdir().map_err(failed)?;
        let path = directory.path().join("app.wasm");
        std::fs::write(&path, &component).map_err(failed)?;
        let mut copies = BTreeMap::new();
        for (index, (name, source)) in files.into_iter().enumerate() {
            copies.insert(name, copy(&source, directory.path().join(format!("file-{index}")))?);
        }
        let function = Function {
            tenant: APP.into(),
            name: APP.into(),
            version: 1,
            component: Blob { path, hash: blake3::hash(&component).into() },
            files: copies,
            directories,
            env,
            secrets,
            warm,
        };
        Ok(Self::App {
            tenant: Arc::new(Tenant::new(0, name, terms)),
            function: Arc::new(function),
            ready,
            directory,
        })
    }

    pub fn scratch_directory(&self) -> PathBuf {
        match self {
            Self::App { directory, .. } => directory.path().join("scratch"),
            Self::Tenants(state) => state.scratch_directory(),
        }
    }

    pub fn state(&self) -> Outcome<&State> {
        match self {
            Self::Tenants(state) => Ok(state),
            Self::App { .. } => {
                let message = "this server runs one app; for tenants and deployments, use `warpbox serve --config FILE`";
                Err(Failure::new(StatusCode::NOT_FOUND, Code::Unsupported, message))
            }
        }
    }

    pub fn tenants(&self) -> Vec<Arc<Tenant>> {
        match self {
            Self::App { tenant, .. } => vec![tenant.clone()],
            Self::Tenants(state) => state.tenants(),
        }
    }
}

fn copy(source: &Path, path: PathBuf) -> Result<Blob> {
    let mut hasher = blake3::Hasher::new();
    let copied = std::fs::copy(source, &path).and_then(|_| hasher.update_reader(std::fs::File::open(&path)?));
    copied.map_err(|error| cannot(&format!("copy {source:?} to"), &std::env::temp_dir(), &error))?;
    Ok(Blob { path, hash: hasher.finalize().into() })
}
