//! `warpbox lend`

use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use warpbox_lend::{Key, Lender, Options};
use warpbox_runtime::{Code, DeviceChoice, Error, Result, Runtime, Variant};
use warpbox_server::values;

use super::serve::Signals;
use crate::files;
use crate::limit::{self, Settings};

/// The limits of `run` that a lender has too.
const SHARED_LIMITS: &str = "link-silence, queued-operations, queued-bytes, modules, pinned-memory, evicted-memory, \
    ptx-size, compile-time, compile-memory, local-memory, printf-output, cancel-grace";
/// Set for a lender that has started again. Its standard input is then the socket to listen on.
const AGAIN: &str = "WARPBOX_LEND_AGAIN";
const WATCH: Duration = Duration::from_millis(100);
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
    #[arg(long = "limit", value_name = "NAME=VALUE", value_parser = assignment, help = format!("Change a limit: borrowers, kept-bytes, {SHARED_LIMITS}"))]
    limits: Vec<Limit>,
}

#[derive(Clone)]
enum Limit {
    Borrowers(usize),
    KeptBytes(u64),
    Shared(String),
}

fn assignment(text: &str) -> std::result::Result<Limit, String> {
    match text.split_once('=') {
        Some(("borrowers", value)) => limit::count(value).map(Limit::Borrowers),
        Some(("kept-bytes", value)) => limit::size(value).map(Limit::KeptBytes),
        Some((name, _)) if SHARED_LIMITS.split(", ").any(|known| known == name) => {
            limit::assignment(text).map(Limit::Shared)
        }
        _ => {
            Err(format!("expected NAME=VALUE, where NAME is one of: borrowers, kept-bytes, {SHARED_LIMITS}"))
        }
    }
}

fn local(text: &str) -> std::result::Result<DeviceChoice, String> {
    let choice: DeviceChoice = text.parse()?;
    if choice.is_remote() { Err("a machine lends only its own devices".into()) } else { Ok(choice) }
}

pub async fn main(arguments: Arguments) -> Result<ExitCode> {
    let failed = |error| Code::Other.because(format!("cannot start: {error}"));
    let is_again = std::env::var_os(AGAIN).is_some();
    let listener = match is_again {
        true => std::io::stdin().as_fd().try_clone_to_owned().map(TcpListener::from),
        false => TcpListener::bind(arguments.listen),
    };
    let listener = listener.map_err(|error| {
        let message = format!("cannot listen on {}: {error}; choose another `--listen`", arguments.listen);
        Code::InvalidArgument.because(message)
    })?;
    let (key, mut signals) = (open_key(&arguments.key_file)?, Signals::new().map_err(failed)?);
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
    loss.map_or(Ok(ExitCode::SUCCESS), |loss| Err(start_again(&loss, listener)))
}

fn open_key(path: &Path) -> Result<Key> {
    let (is_new, key) = (Key::create(path)?, Key::read(path)?);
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
        let (mut options, mut shared) = (Options::default(), Vec::new());
        for limit in &self.limits {
            match limit {
                Limit::Borrowers(count) => options.borrowers = *count,
                Limit::KeptBytes(bytes) => options.kept_bytes = *bytes,
                Limit::Shared(text) => shared.push(text.clone()),
            }
        }
        let mut settings = Settings::with(&shared);
        let Settings { config, tenant, .. } = &mut settings;
        (config.devices, config.variant, config.fair) = (self.devices.clone(), self.variant, true);
        tenant.kernel_timeout = self.kernel_timeout.unwrap_or(tenant.kernel_timeout);
        tenant.gpu_memory = self.gpu_memory.or(options.limits.gpu_memory);
        (options.limits, options.silence) = (tenant.clone(), config.link_silence);
        (settings, options)
    }
}
