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
use warpbox_runtime::{Compression, Runtime, Stats};

pub use self::proxy::{Proxy, Shaping};
use crate::config;
use crate::daemon::{Daemon, Log};

const LINKS: [Shaping; 3] = [Shaping::new(10.0, 40), Shaping::new(100.0, 10), Shaping::new(1000.0, 1)];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder that benches/models/served.py wrote, for `embedding`
    #[arg(long, default_value = "seeded")]
    model: PathBuf,
    /// What the `warpbox` beside this program lends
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

pub struct Lender {
    pub address: SocketAddr,
    pub key_file: PathBuf,
    _daemon: Daemon,
    _folder: tempfile::TempDir,
}

impl Lender {
    pub fn start(device: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let key_file = folder.path().join("key");
        let daemon = Daemon::start("lend", Log::Kept, |command| {
            command.args(["--device", device, "--limit", "borrowers=256", "--key-file"]).arg(&key_file)
        })?;
        Ok(Self { address: daemon.address.parse()?, key_file, _daemon: daemon, _folder: folder })
    }

    /// Over a link of its own.
    fn borrow(&self, link: Shaping, compression: Compression) -> Result<(Runtime, Proxy)> {
        let proxy = Proxy::start(self.address, link);
        let mut config = config(&format!("remote:{}", proxy.address))?;
        config.key_file = Some(self.key_file.clone());
        config.compression = compression;
        Ok((Runtime::new(&config)?, proxy))
    }
}

/// What one round took.
#[derive(Clone, Copy)]
struct Round {
    seconds: f64,
    wire_bytes: u64,
    round_trips: u64,
}

impl Round {
    /// From the runtime's totals before and after it.
    fn new(seconds: f64, before: &Stats, after: &Stats) -> Self {
        let wire_bytes = |stats: &Stats| stats.wire_bytes_sent + stats.wire_bytes_received;
        Self {
            seconds,
            wire_bytes: wire_bytes(after) - wire_bytes(before),
            round_trips: after.round_trips - before.round_trips,
        }
    }
}

fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?).collect()
    })
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let is_wanted = |name: &str| crate::is_among(&arguments.names, name);
    let lender = Lender::start(&arguments.device)?;
    println!("{} through simulated links. Milliseconds: medians, with quartiles.", arguments.device);
    // Slow links leave the processor idle, so all of them are measured at once.
    let waits = scope(|scope| {
        let waits =
            if is_wanted("chatty") { Some(scope.spawn(|| latency::read_after_each(&lender))) } else { None };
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
