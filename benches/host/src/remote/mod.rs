//! Borrowing a device through simulated links, with synthetic payloads.

mod latency;
#[path = "../../../../tests/remote/rig/payloads.rs"]
mod payloads;
#[allow(dead_code)]
#[path = "../../../../tests/remote/rig/proxy.rs"]
mod proxy;
mod transfers;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::thread::scope;

use anyhow::{Result, anyhow};
use warpbox_runtime::{Compression, Config, Runtime};

use self::proxy::{Proxy, Shaping};
use crate::daemon::Daemon;

const LINKS: [Shaping; 3] = [Shaping::new(10.0, 40), Shaping::new(100.0, 10), Shaping::new(1000.0, 1)];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder with embeddings.wasm. The `warpbox` beside this program lends and serves
    #[arg(long)]
    guests: PathBuf,
    /// What is lent
    #[arg(long, default_value = "cuda:0")]
    device: String,
    /// Every size at every rate, with ten rounds each, and LZ4 too. That takes half an hour
    #[arg(long)]
    full: bool,
    /// Only the transfers whose rows start with this, such as "100 | weights", one after another
    #[arg(long)]
    only: Option<String>,
    /// Which to run [default: all]
    #[arg(value_parser = ["slow", "fast", "chatty", "embedding"])]
    names: Vec<String>,
}

struct Lender {
    address: SocketAddr,
    key_file: PathBuf,
    folder: tempfile::TempDir,
    _daemon: Daemon,
}

impl Lender {
    fn start(device: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let key_file = folder.path().join("key");
        let daemon = Daemon::start("lend", |command| {
            command.args(["--device", device, "--limit", "borrowers=256", "--key-file"]).arg(&key_file)
        })?;
        Ok(Self { address: daemon.address.parse()?, key_file, folder, _daemon: daemon })
    }

    /// Over a link of its own.
    fn borrow(&self, link: Shaping, compression: Compression) -> Result<(Runtime, Proxy)> {
        let proxy = Proxy::start(self.address, link);
        let mut config = config(&format!("remote:{}", proxy.address))?;
        (config.key_file, config.compression) = (Some(self.key_file.clone()), compression);
        Ok((Runtime::new(&config)?, proxy))
    }
}

fn config(device: &str) -> Result<Config> {
    let mut config = Config::default();
    config.devices = vec![device.parse().map_err(anyhow::Error::msg)?];
    config.helper = std::env::current_exe()?.with_file_name("warpbox");
    Ok(config)
}

fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?).collect()
    })
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let is_wanted = |name: &str| arguments.names.is_empty() || arguments.names.iter().any(|own| own == name);
    let lender = Lender::start(&arguments.device)?;
    println!("{} through simulated links. Milliseconds: medians, with quartiles.", arguments.device);
    // Slow links leave the daemonor idle, so all of them are measured at once.
    let waits = scope(|scope| {
        let waits = is_wanted("chatty").then(|| scope.spawn(|| latency::read_after_each(&lender)));
        if is_wanted("slow") {
            transfers::slow(&lender, arguments)?;
        }
        waits.map(|waits| waits.join().map_err(|_| anyhow!("a thread panicked"))?).transpose()
    })?;
    if is_wanted("fast") {
        transfers::fast(&lender, arguments)?;
    }
    if let Some(waits) = waits {
        latency::chatty(&lender, &arguments.device, &waits)?;
    }
    if is_wanted("embedding") {
        latency::embedding(&lender, arguments)?;
    }
    Ok(())
}
