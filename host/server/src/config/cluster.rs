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
        let logins = [
            self.credentials_file.as_ref().map(|path| read_text(path).map(Login::Credentials)),
            password
                .map(|(user, path)| read_secret(&path).map(|password| Login::Password { user, password })),
            self.token_file.as_ref().map(|path| read_secret(path).map(Login::Token)),
        ];
        let has_tls = self.ca_file.is_some() || own.is_some();
        Ok(Options {
            servers: self.servers.clone(),
            logins: logins.into_iter().flatten().collect::<Result<_>>()?,
            tls: has_tls.then(|| tls_client(self.ca_file.as_deref(), own.as_ref())).transpose()?,
            replicas: self.replicas,
        })
    }
}

fn both<A: Clone, B: Clone>(one: &Option<A>, other: &Option<B>, what: &str) -> Result<Option<(A, B)>> {
    match one.is_some() == other.is_some() {
        true => Ok(one.clone().zip(other.clone())),
        false => Err(Code::InvalidArgument.because(format!("give both {what}, or neither"))),
    }
}
