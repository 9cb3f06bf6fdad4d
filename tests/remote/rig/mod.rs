//! Lenders, and borrowers that use the Rust API.

pub mod payloads;
pub mod proxy;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use pollster::block_on;
use serde_json::Value;
use tempfile::TempDir;
use warpbox_runtime::{Arg, Buffer, Config, Kernel, Limits, Module, Result, Runtime, Tenant};

use self::proxy::{Proxy, Shaping};
use crate::support::daemon::Daemon;
pub use crate::support::daemon::eventually;
use crate::support::rig::{config, shape, words};
use crate::support::{Warpbox, device, on_gpu, warpbox};

pub const KERNELS: &str = include_str!("../../guest/src/kernels.ptx");

/// Rounds of `spin` that outlast the tests' time limits, yet end within seconds on a GPU.
pub fn many_rounds() -> u64 {
    if on_gpu() { 10_000_000 } else { u64::MAX }
}

/// A running `warpbox lend`. It is killed when it is dropped, and fails the test if it has panicked.
pub struct Lender {
    pub daemon: Daemon,
    pub address: SocketAddr,
    /// Holds its key.
    pub folder: Arc<TempDir>,
}

impl Lender {
    pub fn start(flags: &str) -> Self {
        Self::launch(Arc::new(tempfile::tempdir().unwrap()), "", flags)
    }

    /// Another, with the same key.
    pub fn twin(&self, flags: &str) -> Self {
        Self::launch(self.folder.clone(), "", flags)
    }

    /// `option` follows the device's name.
    pub fn launch(folder: Arc<TempDir>, option: &str, flags: &str) -> Self {
        let listen = if flags.contains("--listen") { "" } else { "--listen 0" };
        let command = warpbox(&format!("lend {listen} --device {}{option} {flags} --key-file", device()));
        let daemon = Daemon::start(command.arg(folder.path().join("key")));
        Self { address: daemon.address.parse().unwrap(), daemon, folder }
    }

    pub fn key_file(&self) -> PathBuf {
        self.folder.path().join("key")
    }

    pub fn proxy(&self, shaping: Shaping) -> Proxy {
        Proxy::start(self.address, shaping)
    }

    /// A command of the binary that borrows from it.
    pub fn command(&self, args: &str) -> Warpbox {
        warpbox(&format!("{args} --device remote:{} --key-file", self.address)).arg(self.key_file())
    }

    /// For a borrower that it has never met, which comes by way of this address.
    pub fn config(&self, address: SocketAddr) -> Config {
        let mut config = config(&format!("remote:{address}"));
        config.key_file = Some(self.key_file());
        config.cache_directory = None;
        config
    }

    pub fn borrow(&self) -> Borrower {
        Borrower::new(&self.config(self.address))
    }

    #[track_caller]
    pub fn logged(&self, words: &str) -> Value {
        self.daemon.logged(&[words])
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        self.daemon.kill();
        let log = self.daemon.log();
        assert!(std::thread::panicking() || !log.contains("panicked"), "{log}");
    }
}

pub struct Borrower {
    pub runtime: Runtime,
    pub tenant: Tenant,
    module: Module,
}

impl Borrower {
    pub fn new(config: &Config) -> Self {
        Self::with_limits(config, Limits::default())
    }

    pub fn with_limits(config: &Config, limits: Limits) -> Self {
        let runtime = Runtime::new(config).unwrap();
        let tenant = runtime.tenant(limits);
        let module = block_on(tenant.module_from_ptx("kernels.ptx", KERNELS)).unwrap();
        Self { runtime, tenant, module }
    }

    pub fn kernel(&self, name: &str) -> Kernel {
        block_on(self.module.kernel(name)).unwrap()
    }

    pub fn buffer(&self, words: &[u32]) -> Buffer {
        block_on(self.tenant.buffer_from_bytes(bytemuck::cast_slice(words))).unwrap()
    }

    /// Adds each word of one buffer to that of another. Each has a multiple of 64 words.
    pub fn add(&self, from: &Buffer, to: &Buffer) -> Result<()> {
        let blocks = (to.size() / 256) as u32;
        block_on(block_on(self.module.kernel("add"))?.launch(shape(blocks, 64), &[from.into(), to.into()]))
    }

    /// Launches a kernel that loops so many times, and returns the buffer that it will write.
    pub fn spin(&self, rounds: u64) -> Buffer {
        let input = self.buffer(&[0; 2]);
        let out = self.buffer(&[0]);
        let args = [Arg::U64(rounds), (&input).into(), (&out).into()];
        block_on(self.kernel("spin").launch(shape(1, 1), &args)).unwrap();
        out
    }

    pub fn try_sum(&self) -> Result<Vec<u32>> {
        let sum = self.buffer(&[40; 64]);
        self.add(&self.buffer(&[2; 64]), &sum).and_then(|()| words(&sum))
    }

    /// Shows that it is still served.
    #[track_caller]
    pub fn check(&self) {
        assert_eq!(self.try_sum().unwrap(), [42; 64]);
    }
}
