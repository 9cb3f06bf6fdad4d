//! How a server is set up.

mod cluster;
mod file;
mod limits;
pub mod values;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use ipnet::IpNet;
use warpbox_cell::Grant;

pub use cluster::ClusterConfig;
pub use limits::{Limits, Quota};

use crate::api::{ReadyPath, Settings};
pub use crate::tls::Tls;

const DEFAULT_PORT: u16 = 8080;

pub struct Config {
    pub listen: SocketAddr,
    pub tls: Option<Tls>,
    pub door: Door,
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
        Self {
            listen,
            tls: None,
            door: Door::default(),
            devices: Vec::new(),
            limits: Limits::default(),
            mode,
            cluster: None,
        }
    }
}

/// How clients reach the server.
#[derive(Default)]
pub struct Door {
    /// The peers whose word on a request's client is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// Each tenant has a host name under it. It is in lower case, with no dot at either end.
    pub tenant_domain: Option<String>,
}

impl Door {
    /// The tenant that a host name stands for, whether or not it exists.
    pub(crate) fn tenant_at(&self, host: &str) -> Option<String> {
        let domain = self.tenant_domain.as_deref()?;
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        Some(host.strip_suffix(domain)?.strip_suffix('.')?.into())
    }
}

pub enum Mode {
    /// One public function at `/`, with no state and no keys.
    App(App),
    /// Whatever is deployed through the admin API.
    Tenants { state: PathBuf, operator_key_file: PathBuf },
}

pub struct App {
    pub component: Vec<u8>,
    /// By the path that the guest opens. They are copied when the server starts.
    pub files: BTreeMap<String, PathBuf>,
    pub env: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
    /// The host's directories, each with the guest's name for it.
    pub directories: Vec<Grant>,
    pub settings: Settings,
    /// Whether its instances are kept between requests.
    pub warm: bool,
    /// The path at which it must answer with success before the server has started.
    pub ready: Option<ReadyPath>,
}
