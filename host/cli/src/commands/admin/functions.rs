//! `warpbox list`, `warpbox rollback` and `warpbox remove`

use http::Method;
use warpbox_runtime::Result;
use warpbox_server::api::{Name, Rollback, VersionInfo};

use crate::admin::table::table;
use crate::admin::{Session, TenantFlags};
use crate::files;

#[derive(clap::Args)]
pub struct List {
    /// Show every version of this function that is kept
    function: Option<Name>,
    #[command(flatten)]
    tenant: TenantFlags,
}

#[derive(clap::Args)]
pub struct RollBack {
    /// As `warpbox list` shows it
    function: Name,
    /// Which one, with the files and variables that it had. A private function stays private [default: the one that the current version replaced]
    #[arg(long, value_name = "NUMBER")]
    version: Option<u32>,
    #[command(flatten)]
    tenant: TenantFlags,
}

#[derive(clap::Args)]
pub struct Remove {
    /// As `warpbox list` shows it
    function: Name,
    /// Only this version, which must not be the one that serves
    #[arg(long, value_name = "NUMBER")]
    version: Option<u32>,
    #[command(flatten)]
    tenant: TenantFlags,
}

fn access(version: &VersionInfo) -> String {
    let access = if version.public { "public" } else { "private" };
    if version.warm { format!("{access}, warm") } else { access.into() }
}

pub fn serving(Session { client, tenant }: &Session, info: &VersionInfo) -> String {
    let VersionInfo { function, version, .. } = info;
    format!(
        "Version {version} of {function} serves at {}/{tenant}/{function} ({})\n",
        client.endpoint,
        access(info)
    )
}

pub async fn list(List { function, tenant }: List) -> Result<()> {
    let session = tenant.open().await?;
    let path = function.map_or("functions".into(), |name| format!("functions/{name}/versions"));
    let row = |info: VersionInfo| {
        [
            info.function.to_string(),
            info.version.to_string(),
            if info.current { "yes" } else { "no" }.into(),
            access(&info),
            info.created,
            info.files.len().to_string(),
            info.env.into_keys().collect::<Vec<_>>().join(","),
            info.secrets.join(","),
        ]
    };
    let versions: Vec<VersionInfo> = session.client.get(&session.path(path)).await?;
    let heading = ["FUNCTION", "VERSION", "SERVING", "ACCESS", "DEPLOYED", "FILES", "ENV", "SECRETS"];
    files::print(&table(heading, versions.into_iter().map(row)))
}

pub async fn roll_back(RollBack { function, version, tenant }: RollBack) -> Result<()> {
    let session = tenant.open().await?;
    let path = session.path(format_args!("functions/{function}/rollback"));
    files::print(&serving(&session, &session.client.send(Method::POST, &path, &Rollback { version }).await?))
}

pub async fn remove(Remove { function, version, tenant }: Remove) -> Result<()> {
    let session = tenant.open().await?;
    let (path, what) = match version {
        Some(number) => {
            (format!("functions/{function}/versions/{number}"), format!("version {number} of {function}"))
        }
        None => (format!("functions/{function}"), function.to_string()),
    };
    session.client.delete(&session.path(path)).await?;
    files::print(&format!("Removed {what}\n"))
}
