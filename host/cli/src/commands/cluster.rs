//! `warpbox cluster`, and the flags that name a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use warpbox_runtime::Result;
use warpbox_server::{ClusterConfig, Imported};

use crate::config_file::read_config;
use crate::files;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Move a stopped server's tenants, keys and deployments into a cluster. It is safe to repeat
    Import {
        /// The server's configuration [default: its state is in ./state]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags,
    },
}

/// The URLs are plain text here, since clap would print one that it refused, with any password.
#[derive(clap::Args)]
#[group(id = "nats")]
#[command(next_help_heading = "Cluster")]
pub struct Flags {
    /// The cluster's NATS servers, such as nats://a:4222,nats://b:4222
    #[arg(long, value_name = "URL")]
    cluster: Vec<String>,
    /// Log in to NATS with a .creds file, or a file with an NKey's seed
    #[arg(long, value_name = "FILE")]
    cluster_credentials_file: Option<PathBuf>,
    /// Log in to NATS as this user
    #[arg(long, value_name = "NAME")]
    cluster_user: Option<String>,
    /// The file with that user's password
    #[arg(long, value_name = "FILE")]
    cluster_password_file: Option<PathBuf>,
    /// Log in to NATS with the token in this file
    #[arg(long, value_name = "FILE")]
    cluster_token_file: Option<PathBuf>,
    /// Insist on TLS to NATS, and trust these PEM certificates in place of the system's
    #[arg(long, value_name = "FILE")]
    cluster_ca_file: Option<PathBuf>,
    /// Show NATS this PEM certificate chain
    #[arg(long, value_name = "FILE")]
    cluster_certificate: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE")]
    cluster_key: Option<PathBuf>,
}

impl Flags {
    /// Overrides what the configuration has. Any flag at all asks for a cluster.
    pub fn apply(self, config: &mut Option<ClusterConfig>) {
        if !self.cluster.is_empty() {
            config.get_or_insert_default().servers = self.cluster;
        }
        macro_rules! set {
            ($($field:ident: $flag:ident),*) => {$(
                if self.$flag.is_some() {
                    config.get_or_insert_default().$field = self.$flag;
                }
            )*};
        }
        set!(
            credentials_file: cluster_credentials_file,
            user: cluster_user,
            password_file: cluster_password_file,
            token_file: cluster_token_file,
            ca_file: cluster_ca_file,
            certificate: cluster_certificate,
            key: cluster_key
        );
    }
}

pub async fn main(Command::Import { config, flags }: Command) -> Result<ExitCode> {
    let mut config = read_config(config.as_deref())?;
    flags.apply(&mut config.cluster);
    files::print(&match warpbox_server::import(config).await? {
        Some(Imported { tenants, functions, keys, files }) => format!(
            "Added to the cluster: tenants {tenants}, functions {functions}, keys {keys}, files {files}\n\
             The state is now a mirror of the cluster, so start this server with `--cluster`\n"
        ),
        None => "The state is a mirror of this cluster already\n".into(),
    })?;
    Ok(ExitCode::SUCCESS)
}
