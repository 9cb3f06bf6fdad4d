//! How a server is set up.

mod cluster;
mod file;
mod limits;
pub mod values;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

pub use cluster::ClusterConfig;
pub use limits::{Limits, Quota};

use crate::api::Settings;

const DEFAULT_PORT: u16 = 8080;

pub struct Config {
    pub listen: SocketAddr,
    pub tls: Option<Tls>,
    /// One shared cell for each. None is the same as `auto`.
    pub devices: Vec<String>,
    pub limits: Limits,
    pub mode: Mode,
    pub cluster: Option<ClusterConfig>,
}

impl Config {
    /// With the defaults.
    pub fn new(mode: Mode) -> Self {
        let listen = (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into();
        Self { listen, tls: None, devices: Vec::new(), limits: Limits::default(), mode, cluster: None }
    }
}

/// PEM files.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `certificate` and `key`")]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

pub enum Mode {
    /// One public function at `/`, with no state and no keys.
    App(App),
    /// Whatever is deployed through the admin API.
    Tenants { state: PathBuf, operator_key_file: PathBuf },
}

pub struct App {
    pub component: Vec<u8>,
    pub env: BTreeMap<String, String>,
    /// The host's directories, each with the guest's name for it.
    pub directories: Vec<(PathBuf, String)>,
    pub settings: Settings,
}
