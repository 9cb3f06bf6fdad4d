//! How a node joins its cluster.

use std::path::PathBuf;

use serde::Deserialize;
use warpbox_cluster::{Login, Options};
use warpbox_runtime::{Code, Result};

use super::Tls;
use crate::api::Name;
use crate::files::{read_secret, read_text};
use crate::tls::tls_client;

/// The `[cluster]` table. It has no `Debug`, since a URL may hold a password.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a [cluster] table")]
pub struct ClusterConfig {
    pub servers: Vec<String>,
    /// By default, one that is made up when the node joins.
    pub node_name: Option<Name>,
    /// It takes calls in, and runs none.
    pub gateway: bool,
    pub replicas: Option<usize>,
    pub credentials_file: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl ClusterConfig {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Self { credentials_file, password_file, token_file, ca_file, certificate, key, .. } = self;
        [credentials_file, password_file, token_file, ca_file, certificate, key].into_iter().flatten()
    }

    /// Reads the files that it names.
    pub(crate) fn nats(&self) -> Result<Options> {
        let password = both(&self.user, &self.password_file, "the user and the password file for NATS")?;
        let own =
            both(&self.certificate, &self.key, "the certificate and the key that this node shows to NATS")?;
        let own = own.map(|(certificate, key)| Tls { certificate, key });
        let mut logins = Vec::new();
        if let Some(path) = &self.credentials_file {
            logins.push(Login::Credentials(read_text(path)?));
        }
        if let Some((user, path)) = password {
            logins.push(Login::Password { user, password: read_secret(&path)? });
        }
        if let Some(path) = &self.token_file {
            logins.push(Login::Token(read_secret(path)?));
        }
        let has_tls = self.ca_file.is_some() || own.is_some();
        let tls = if has_tls { Some(tls_client(self.ca_file.as_deref(), own.as_ref())?) } else { None };
        Ok(Options { servers: self.servers.clone(), logins, tls, replicas: self.replicas })
    }
}

fn both<A: Clone, B: Clone>(one: &Option<A>, other: &Option<B>, what: &str) -> Result<Option<(A, B)>> {
    if one.is_some() == other.is_some() {
        Ok(one.clone().zip(other.clone()))
    } else {
        Err(Code::InvalidArgument.because(format!("give both {what}, or neither")))
    }
}
