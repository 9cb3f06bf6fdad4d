//! `warpbox serve`

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use warpbox_cell::Grant;
use warpbox_runtime::{Code, Result, check_size};
use warpbox_server::api::{self, Isolation, Name, Settings};
use warpbox_server::{App, Config, IpNet, Limits, Mode, Server, Tls, values};

use crate::app::{self, AppFlags, Content};
use crate::config_file::read_config;
use crate::options::RemoteFlags;
use crate::signals::Signals;
use crate::{files, grants};

/// Signals this close together are one: `timeout` and other wrappers send each twice.
const SAME_SIGNAL_TIME: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["app", "config", "cluster"]).multiple(true).required(true))]
#[command(mut_group("nats", |group| group.args(["node_name", "gateway"]).conflicts_with_all(["app", "directories", "variables", "isolation", "outbound", "AppFlags"])))]
pub struct Arguments {
    /// What to serve to anyone at `/`: a project, which is built first; a wasi:http component; or an ONNX model
    #[arg(value_name = "DIR|APP.wasm|MODEL.onnx", conflicts_with = "config")]
    app: Option<PathBuf>,
    /// Serve many tenants, set up by a TOML file, which may be empty. Flags override it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["directories", "variables", "isolation", "outbound", "AppFlags"])]
    config: Option<PathBuf>,
    /// An address and port, or a port on loopback. Port 0 is any free one [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_parser = values::address)]
    listen: Option<SocketAddr>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    /// Believe what this proxy says of its clients: an address, or a range such as 10.0.0.0/8
    #[arg(long = "trusted-proxy", value_name = "ADDR", value_parser = values::network)]
    trusted_proxies: Vec<IpNet>,
    /// Also serve each tenant at a host name of its own, as TENANT.DOMAIN/FUNCTION
    #[arg(long, value_name = "DOMAIN", value_parser = values::domain, conflicts_with = "app")]
    tenant_domain: Option<String>,
    /// Where kernels run, as for `run`. Each gets a cell, and `cuda:0+cuda:1` gives one cell both [default: auto]
    #[arg(long = "device", value_name = "DEVICE", value_parser = values::devices)]
    devices: Vec<String>,
    #[command(flatten)]
    remote: RemoteFlags,
    /// Let the app use a directory, under its own name or another
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    directories: Vec<String>,
    /// Give the app an environment variable; with no value, the host's own
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    /// Let the app send HTTP requests to example.com, example.com:8080 or *.example.com
    #[arg(long, value_name = "HOST", value_parser = values::destination)]
    outbound: Vec<String>,
    /// Whether the app's kernels pass through the guard, or run as written [default: shared]
    #[arg(long, value_name = "shared|dedicated", value_parser = api::from_word::<Isolation>)]
    isolation: Option<Isolation>,
    #[command(flatten)]
    flags: AppFlags,
    /// The time limit for one request [default: 300s]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    timeout: Option<Duration>,
    /// The time limit for one launch [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    kernel_timeout: Option<Duration>,
    /// The quota for all of a tenant's buffers [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    gpu_memory: Option<u64>,
    /// The limit on the guest's own memory, for each instance [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    guest_memory: Option<u64>,
    #[arg(long = "limit", value_name = "NAME=VALUE", value_parser = assignment, help = format!("Change a limit: {}", Limits::names().join(", ")))]
    limits: Vec<(String, String)>,
    /// What logs and responses call this node. No two may have the same [default: a random one, which it keeps]
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    node_name: Option<Name>,
    /// Take calls in, and have other nodes run them all
    #[arg(long, help_heading = "Cluster")]
    gateway: bool,
    #[command(flatten)]
    nats: super::cluster::Flags,
}

fn assignment(text: &str) -> std::result::Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as body-size=1GiB")?;
    Limits::default().set(name, value).map(|()| (name.into(), value.into()))
}

pub async fn main(arguments: Arguments) -> Result<ExitCode> {
    let config = arguments.into_config()?;
    let failed = |error| Code::Other.because(format!("cannot start: {error}"));
    let program = std::env::current_exe().map_err(failed)?;
    // The first signal starts a drain, and a second ends it. Each of these hears every signal.
    let mut first = Signals::new().map_err(failed)?;
    let mut all_signals = Signals::new().map_err(failed)?;
    // A write past `ulimit -f` then fails, and does not end the server.
    let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).map_err(failed)?;
    let server = tokio::select! {
        server = Server::start(config, program) => server?,
        () = first.next() => return Ok(ExitCode::SUCCESS),
    };
    files::print(&format!("Listening on {}\n", server.url()))?;
    let second_signal = async {
        all_signals.next().await;
        let began = Instant::now();
        all_signals.next().await;
        while began.elapsed() < SAME_SIGNAL_TIME {
            all_signals.next().await;
        }
    };
    tokio::select! {
        () = server.run(first.next()) => Ok(ExitCode::SUCCESS),
        () = second_signal => Err(Code::Cancelled.because("a second signal ended the requests under way")),
    }
}

impl Arguments {
    fn into_config(self) -> Result<Config> {
        let opened = self.app.as_deref().map(|path| self.open_app(path)).transpose()?;
        let mut config = match &opened {
            Some(opened) => Config::new(Mode::App(self.grants(opened)?)),
            None => read_config(self.config.as_deref())?,
        };
        self.nats.apply(&mut config.cluster);
        if self.gateway || self.node_name.is_some() {
            let cluster = config.cluster.get_or_insert_default();
            cluster.gateway |= self.gateway;
            cluster.node_name = self.node_name.or(cluster.node_name.take());
        }
        for (name, value) in &self.limits {
            config.limits.set(name, value).map_err(|why| Code::InvalidArgument.because(why))?;
        }
        let cells = &mut config.limits.cells;
        cells.key_file = self.remote.key_file.clone().or(cells.key_file.take());
        cells.compression = self.remote.compression.unwrap_or(cells.compression);
        let quota = &mut config.limits.tenant.in_cell;
        quota.request_timeout = self.timeout.unwrap_or(quota.request_timeout);
        quota.kernel_timeout = self.kernel_timeout.unwrap_or(quota.kernel_timeout);
        quota.gpu_memory = self.gpu_memory.unwrap_or(quota.gpu_memory);
        quota.guest_memory = self.guest_memory.unwrap_or(quota.guest_memory);
        config.listen = self.listen.unwrap_or(config.listen);
        if let Some(certificate) = self.tls_certificate
            && let Some(key) = self.tls_key
        {
            config.tls = Some(Tls { certificate, key });
        }
        if !self.trusted_proxies.is_empty() {
            config.door.trusted_proxies = self.trusted_proxies;
        }
        if self.tenant_domain.is_some() {
            config.door.tenant_domain = self.tenant_domain;
        }
        if !self.devices.is_empty() {
            config.devices = self.devices;
        }
        if let Some(opened) = &opened
            && let Mode::App(app) = &mut config.mode
        {
            let limit = config.limits.cells.limits.run.max_component_size();
            app.component = match opened.component()? {
                Content::File(path) => {
                    files::read(path, |size| check_size("component", size, limit, "component-size"))?
                }
                Content::BuiltIn(bytes) => bytes.into(),
            };
        }
        Ok(config)
    }

    fn open_app(&self, path: &Path) -> Result<app::App> {
        if path.extension().is_some_and(|ending| ending == "toml") {
            return Err(Code::InvalidArgument.because(format!(
                "{path:?} is not an app; give it as `--config`, or for a project give its folder"
            )));
        }
        let env = self.variables.iter().filter_map(|text| grants::variable(text)).collect();
        app::App::open(path, None, &self.flags, env)
    }

    /// All of the app but its component, whose size limit is not known yet.
    fn grants(&self, opened: &app::App) -> Result<App> {
        let directory = |text: &String| {
            let (host, guest) = grants::directory(text);
            let found = host.read_dir().and_then(|_| host.canonicalize());
            let host = found.map_err(|error| files::io_error("open the directory", host, &error))?;
            Ok(Grant { host, guest: guest.into() })
        };
        let isolation = self.isolation.unwrap_or_default();
        let outbound = self.outbound.clone();
        Ok(App {
            component: Vec::new(),
            files: opened.files.clone(),
            env: opened.env.clone(),
            secrets: opened.secrets.clone(),
            directories: self.directories.iter().map(directory).collect::<Result<_>>()?,
            settings: Settings { isolation, outbound, ..Settings::default() },
            warm: opened.warm,
            ready: opened.ready.clone(),
        })
    }
}
