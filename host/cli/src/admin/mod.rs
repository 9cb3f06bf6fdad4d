//! What the commands that manage a server share.

mod client;
mod endpoint;
pub mod table;

use std::path::PathBuf;

use warpbox_runtime::{Code, Result};
use warpbox_server::api::{Identity, Name};

pub use client::Client;
use endpoint::Endpoint;

const KEY_VARIABLE: &str = "WARPBOX_KEY";

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct ServerFlags {
    /// The address that `warpbox serve` printed
    #[arg(
        long,
        env = "WARPBOX_SERVER",
        value_name = "URL",
        default_value = "http://127.0.0.1:8080",
        global = true
    )]
    server: Endpoint,
    /// A file that holds your key. Without it, the key is the value of WARPBOX_KEY
    #[arg(long, env = "WARPBOX_KEY_FILE", value_name = "FILE", global = true)]
    key_file: Option<PathBuf>,
    /// Trust these PEM certificates, in place of the system's
    #[arg(long, env = "WARPBOX_CA_FILE", value_name = "FILE", global = true)]
    ca_file: Option<PathBuf>,
    /// Send the key over plain http:// to another machine, on a network that you trust
    #[arg(long, env = "WARPBOX_INSECURE_HTTP", value_parser = clap::builder::BoolishValueParser::new(), global = true)]
    insecure_http: bool,
}

impl ServerFlags {
    pub fn client(self) -> Result<Client> {
        let (key, source) = match &self.key_file {
            Some(path) => (warpbox_server::read_secret(path)?, format!("{path:?}")),
            None => (std::env::var(KEY_VARIABLE).unwrap_or_default(), KEY_VARIABLE.into()),
        };
        let key = Some(key.trim()).filter(|key| !key.is_empty());
        let is_exposed = !self.server.is_tls && !self.server.is_local();
        if key.is_some() && is_exposed && !self.insecure_http {
            return Err(Code::InvalidArgument.because(format!(
                "the key was not sent, since anyone on the way to {} could read it. Use https://, or a tunnel \
                 to localhost; on a network that you trust, give `--insecure-http`",
                self.server
            )));
        }
        Client::new(self.server, key, source, self.ca_file.as_deref())
    }
}

#[derive(clap::Args)]
pub struct TenantFlags {
    /// Whose functions, if the key is the operator's
    #[arg(long, env = "WARPBOX_TENANT", value_name = "NAME")]
    tenant: Option<Name>,
    #[command(flatten)]
    server: ServerFlags,
}

/// A client, and the tenant that it acts for.
pub struct Session {
    pub client: Client,
    pub tenant: Name,
}

impl TenantFlags {
    pub async fn open(self) -> Result<Session> {
        let client = self.server.client()?;
        let tenant = match self.tenant {
            Some(tenant) => tenant,
            None => client.get::<Identity>("/identity").await?.tenant.ok_or_else(|| {
                Code::InvalidArgument.because("this key is not one tenant's; name the tenant with `--tenant`")
            })?,
        };
        Ok(Session { client, tenant })
    }
}

impl Session {
    pub fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("/tenants/{}/{rest}", self.tenant)
    }
}
