//! `warpbox lend`

use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use warpbox_cell::Command::Lend;
use warpbox_cell::RunLimits;
use warpbox_lend::{Key, Lender, Options};
use warpbox_runtime::{Code, DeviceChoice, Error, Result, Runtime, Variant};
use warpbox_server::values;

use crate::files;
use crate::limit::{self, Settings};
use crate::signals::Signals;

/// Set for a lender that has started again. Its standard input is then the socket to listen on.
const AGAIN: &str = "WARPBOX_LEND_AGAIN";
/// How often to look whether a device has been lost.
const WATCH: Duration = Duration::from_millis(100);
/// The wait before starting again, so that a device which keeps failing causes no busy loop.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// An address and port, such as 0.0.0.0:7070, or a port on loopback. Port 0 is any free one
    #[arg(long, value_name = "ADDR", value_parser = values::address, default_value = "127.0.0.1:7070")]
    listen: SocketAddr,
    /// The key that borrowers must have. It is made if it does not exist
    #[arg(long, value_name = "FILE")]
    key_file: PathBuf,
    /// What to lend, as for `run`. Repeat it for more devices
    #[arg(long = "device", value_name = "DEVICE", default_value = "auto", value_parser = local)]
    devices: Vec<DeviceChoice>,
    /// The time limit for one launch, whatever a borrower asks for [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = limit::time)]
    kernel_timeout: Option<Duration>,
    /// The quota for each borrower [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = limit::size)]
    gpu_memory: Option<u64>,
    /// Which checks kernels keep, as for `run`. With auto, each borrower chooses
    #[arg(long, default_value = "auto", value_name = "auto|checked|lean")]
    variant: Variant,
    #[arg(long = "limit", value_name = "NAME=VALUE", value_parser = assignment, help = format!("Change a limit: {}", limit_names()))]
    limits: Vec<Limit>,
}

#[derive(Clone)]
enum Limit {
    Borrowers(usize),
    KeptBytes(u64),
    /// An assignment to a limit that `run` has too.
    Shared(String),
}

fn assignment(text: &str) -> std::result::Result<Limit, String> {
    match text.split_once('=') {
        Some(("borrowers", value)) => limit::positive_count(value).map(Limit::Borrowers),
        Some(("kept-bytes", value)) => limit::size(value).map(Limit::KeptBytes),
        _ if limit::assign(&mut RunLimits::default(), Lend, text)? => Ok(Limit::Shared(text.into())),
        _ => Err(format!("expected NAME=VALUE, where NAME is one of: {}", limit_names())),
    }
}

fn limit_names() -> String {
    format!("borrowers, kept-bytes, {}", RunLimits::names(Lend).join(", "))
}

fn local(text: &str) -> std::result::Result<DeviceChoice, String> {
    let choice: DeviceChoice = text.parse()?;
    if choice.is_remote() { Err("a machine lends only its own devices".into()) } else { Ok(choice) }
}

pub async fn main(arguments: Arguments) -> Result<ExitCode> {
    let failed = |error| Code::Other.because(format!("cannot start: {error}"));
    let is_again = std::env::var_os(AGAIN).is_some();
    let listener = if is_again {
        std::io::stdin().as_fd().try_clone_to_owned().map(TcpListener::from)
    } else {
        TcpListener::bind(arguments.listen)
    };
    let listener = listener.map_err(|error| {
        let message = format!("cannot listen on {}: {error}; choose another `--listen`", arguments.listen);
        Code::InvalidArgument.because(message)
    })?;
    let key = open_key(&arguments.key_file)?;
    let mut signals = Signals::new().map_err(failed)?;
    let (settings, options) = arguments.settings();
    let lender = Lender::new(Runtime::new(&settings.config)?, key, options);
    lender.listen(listener.try_clone().map_err(failed)?)?;
    tracing::info!("lending {}", lender.name());
    if !is_again {
        files::print(&format!("Listening on {}\n", listener.local_addr().map_err(failed)?))?;
    }
    let loss = loop {
        tokio::select! {
            () = signals.next() => break None,
            () = tokio::time::sleep(WATCH) => if let Some(loss) = lender.loss() { break Some(loss) },
        }
    };
    lender.dismiss(loss.as_ref());
    match loss {
        Some(loss) => Err(start_again(&loss, listener)),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn open_key(path: &Path) -> Result<Key> {
    let is_new = Key::create(path)?;
    let key = Key::read(path)?;
    if is_new {
        tracing::info!("made the key file {path:?}; borrowers need a copy");
    } else if path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0) {
        tracing::warn!("other users can read the key file {path:?}; give it the mode 600");
    }
    Ok(key)
}

/// Only a new program can open a lost device again. Borrowers that come meanwhile wait on the socket.
fn start_again(loss: &Error, listener: TcpListener) -> Error {
    tracing::error!("starting again, since a device is lost: {}", loss.message());
    std::thread::sleep(PAUSE);
    let error = match std::env::current_exe() {
        Ok(program) => Command::new(program)
            .args(std::env::args_os().skip(1))
            .env(AGAIN, "1")
            .stdin(OwnedFd::from(listener))
            .exec(),
        Err(error) => error,
    };
    Code::DeviceLost.because(format!("{}; and the lender cannot start again: {error}", loss.message()))
}

impl Arguments {
    fn settings(&self) -> (Settings, Options) {
        let mut options = Options::default();
        let mut shared = Vec::new();
        for limit in &self.limits {
            match limit {
                Limit::Borrowers(count) => options.borrowers = *count,
                Limit::KeptBytes(bytes) => options.kept_bytes = *bytes,
                Limit::Shared(text) => shared.push(text.clone()),
            }
        }
        let mut settings = limit::settings(Lend, &shared);
        let Settings { config, tenant, .. } = &mut settings;
        config.devices = self.devices.clone();
        config.variant = self.variant;
        config.fair = true;
        tenant.kernel_timeout = self.kernel_timeout.unwrap_or(tenant.kernel_timeout);
        tenant.gpu_memory = self.gpu_memory.or(options.limits.gpu_memory);
        options.limits = tenant.clone();
        options.silence = config.link_silence;
        (settings, options)
    }
}
