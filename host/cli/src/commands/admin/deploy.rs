//! `warpbox deploy`

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use http::Method;
use warpbox_cell::Function;
use warpbox_runtime::{Code, Error, Result};
use warpbox_server::api::{Deployment, DeploymentPlan, JSON_SIZE, Name, VersionInfo};

use super::{functions, upload};
use crate::admin::TenantFlags;
use crate::{files, grants};

#[derive(clap::Args)]
pub struct Arguments {
    /// A wasi:http component
    #[arg(value_name = "APP.wasm")]
    component: PathBuf,
    /// The function's name [default: the file's]
    #[arg(long)]
    name: Option<Name>,
    /// Let the function read a file or a whole directory, under its last name or the path GUEST
    #[arg(long = "file", value_name = "HOST[::GUEST]")]
    files: Vec<String>,
    /// Give the function an environment variable; with no value, the one in this shell
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    /// The same, for a value that is never logged or shown again
    #[arg(long = "secret", value_name = "NAME[=VALUE]")]
    secrets: Vec<String>,
    /// Let anyone call it, without a key
    #[arg(long)]
    public: bool,
    /// Keep its instances between requests, with all that they hold
    #[arg(long)]
    warm: bool,
    #[command(flatten)]
    tenant: TenantFlags,
}

pub async fn main(arguments: Arguments) -> Result<()> {
    // Whatever can be refused is, before the slow steps: hashing, and then uploading.
    let env = variables("--env", &arguments.variables)?;
    let secrets = variables("--secret", &arguments.secrets)?;
    let mut files = BTreeMap::new();
    for text in &arguments.files {
        gather(text, &mut files)?;
    }
    Function::check_layout(&files, &env, &secrets).map_err(refused)?;
    let paths: Vec<&Path> =
        [&arguments.component].into_iter().chain(files.values()).map(PathBuf::as_path).collect();
    let total_size = upload::total_size(&paths)?;
    let name = arguments.name.map_or_else(|| name_of(&arguments.component), Ok)?;
    check_start(&arguments.component)?;
    let session = arguments.tenant.open().await?;

    let blobs = upload::measure(&paths, total_size)?;
    let deployment = Deployment {
        component: blobs[0].digest,
        files: files.keys().cloned().zip(blobs[1..].iter().map(|blob| blob.digest)).collect(),
        env,
        secrets,
        public: arguments.public,
        warm: arguments.warm,
    };
    check_description(&deployment)?;
    let missing = upload::missing(&session, &blobs).await?;
    let plan = DeploymentPlan {
        component_size: blobs[0].size,
        upload_sizes: missing.iter().map(|blob| blob.size).collect(),
    };
    session
        .client
        .send_json(Method::POST, &session.path(format_args!("functions/{name}/check")), &plan)
        .await?;

    let uploaded = ByteSize(upload::send(&session, &missing).await?);
    files::print(&format!("Uploaded {} of {} files ({uploaded})\n", missing.len(), blobs.len()))?;
    let path = session.path(format_args!("functions/{name}/versions"));
    let version: VersionInfo = session.client.send(Method::POST, &path, &deployment).await?;
    files::print(&functions::serving(&session, &version))
}

fn refused(error: warpbox_cell::Error) -> Error {
    Code::InvalidArgument.because(error.message)
}

fn check_start(component: &Path) -> Result<()> {
    let mut start = Vec::new();
    let read = File::open(component).and_then(|file| file.take(8).read_to_end(&mut start));
    read.map_err(|error| files::io_error("read", component, &error))?;
    warpbox_wasm::function::check_preamble(&start)
}

/// Many long paths can make it more than the server reads.
fn check_description(deployment: &Deployment) -> Result<()> {
    let json = serde_json::to_vec(deployment).map_err(|error| Code::Other.because(error.to_string()))?;
    if json.len() as u64 > JSON_SIZE {
        return Err(Code::QuotaExceeded.because(format!(
            "the files' paths and the variables take more than {}; deploy fewer files, or put data in a file",
            ByteSize(JSON_SIZE)
        )));
    }
    Ok(())
}

fn name_of(component: &Path) -> Result<Name> {
    component.file_stem().unwrap_or_default().to_string_lossy().parse().map_err(|why| {
        Code::InvalidArgument
            .because(format!("cannot name the function after {component:?}: {why}. Give `--name`"))
    })
}

/// A variable that is missing is an error, since the function would else be deployed without it.
fn variables(flag: &str, texts: &[String]) -> Result<BTreeMap<String, String>> {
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

/// Adds the files of one `--file`, by the path that the guest opens.
fn gather(text: &str, files: &mut BTreeMap<String, PathBuf>) -> Result<()> {
    let (host, guest) = match text.split_once("::") {
        Some((host, guest)) => (Path::new(host), Path::new(guest)),
        None => (Path::new(text), Path::new(Path::new(text).file_name().unwrap_or_default())),
    };
    for entry in walkdir::WalkDir::new(host).follow_links(true) {
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(host).to_owned();
            let cause =
                error.into_io_error().unwrap_or_else(|| std::io::Error::other("its links form a loop"));
            files::io_error("read", &path, &cause)
        })?;
        if entry.file_type().is_dir() {
            continue;
        }
        let inside = guest.join(entry.path().strip_prefix(host).unwrap_or(Path::new("")));
        let parts = inside.iter().filter(|part| *part != "/" && *part != ".").map(|part| part.to_str());
        let invalid =
            |why: String| Code::InvalidArgument.because(format!("cannot deploy {:?}: {why}", entry.path()));
        let path = parts
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| invalid("its name is not UTF-8; rename it".into()))?
            .join("/");
        if let Some(other) =
            files.insert(path.clone(), entry.path().into()).filter(|other| other != entry.path())
        {
            return Err(invalid(format!(
                "{other:?} is called {path:?} too; give one of them a name with `::`"
            )));
        }
        // A mistyped directory may hold millions.
        Function::check_file_count(files.len()).map_err(refused)?;
    }
    Ok(())
}
