//! The server behind `warpbox serve`: HTTP, tenants, keys and deployments. Functions run in
//! [cells](warpbox_cell), so this process never loads CUDA.
//! Internal to Warpbox: this API may change in any release.

mod admin;
pub mod api;
mod cluster;
mod config;
mod dispatch;
mod error;
mod events;
mod files;
mod front;
mod http;
mod probe;
mod reply;
mod server;
mod shared;
mod site;
mod state;
mod tasks;
mod tenant;
mod tls;

pub use cluster::{Imported, import};
pub use config::{App, ClusterConfig, Config, Door, Limits, Mode, Tls, values};
pub use files::read_secret;
pub use ipnet::IpNet;
pub use server::Server;
pub use tls::tls_client;

fn random() -> std::io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| std::io::Error::other(format!("no random numbers: {error}")))?;
    Ok(bytes)
}
