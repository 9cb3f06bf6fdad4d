//! The cell's side. The main thread reads the supervisor's messages, and a pool runs the guests.

mod link;
mod request;
mod residents;
mod version;
mod warm_up;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit};
use warpbox_runtime::{Config, Runtime};

use self::link::Link;
use self::request::Handle;
use self::residents::Residents;
use self::version::Versions;
use crate::helper::{self, Helper};
use crate::wire::{self, FromCell, Role, Setup, ToCell};
use crate::{Error, ErrorKind, Isolation, Result};

/// How often a cell reports its tenants' usage, and that it is alive.
const BEAT: Duration = Duration::from_millis(100);

/// The whole of a cell's process. Call it from `main`, outside any tokio runtime, with
/// `warpbox_runtime::CUDA_ENVIRONMENT` in the environment.
pub fn run_cell() -> ExitCode {
    let opened = io::stdin().as_fd().try_clone_to_owned().map(File::from);
    match opened.and_then(|mut input| Ok((wire::read_blocking(&mut input)?, input))) {
        Ok((Role::Serve(setup), socket)) => serve(*setup, socket),
        Ok((Role::Compile(component), _)) => helper::compile(&component),
        Ok((Role::ListGpus, _)) => helper::list_gpus(),
        Err(error) => {
            eprintln!("a cell got no orders ({error}); only `warpbox serve` starts one");
            ExitCode::FAILURE
        }
    }
}

struct Cell {
    setup: Setup,
    link: Link,
    runtime: Runtime,
    helper: Helper,
    requests: Mutex<HashMap<u64, Handle>>,
    residents: Mutex<Residents>,
    versions: Mutex<Versions>,
}

fn serve(setup: Setup, socket: File) -> ExitCode {
    // A cell that is stopped, or stuck in the driver, would not see its socket close.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    // Each loaded component holds a file.
    let files = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let link = Link::new(socket);
    let mut pool = tokio::runtime::Builder::new_multi_thread();
    // A new request or a time limit should not wait for many turns of guests that spin.
    let pool =
        pool.global_queue_interval(1).event_interval(4).thread_name("warpbox-guests").enable_all().build();
    let started = pool.map_err(Error::internal).and_then(|pool| Ok((pool, Cell::open(setup, link.clone())?)));
    let (pool, cell) = started.unwrap_or_else(|error| link.give_up(error.message, None));
    if let Err(error) = pool.block_on(warm_up::run(&cell.runtime)) {
        tracing::debug!("the cell is not warm: {error}");
    }
    let _entered = pool.enter();
    let (beating, guests) = (cell.clone(), pool.handle().clone());
    if let Err(error) =
        std::thread::Builder::new().name("warpbox-beat".into()).spawn(move || beating.beat(&guests))
    {
        link.give_up(format!("cannot start a thread: {error}"), None);
    }
    link.send(&FromCell::Ready);
    link.flush();

    let mut input = BufReader::with_capacity(256 << 10, link.socket());
    while let Ok(message) = wire::read_blocking(&mut input) {
        cell.obey(message);
    }
    // The supervisor is gone, and nothing here is worth waiting for.
    std::process::exit(0)
}

impl Cell {
    fn open(setup: Setup, link: Link) -> Result<Arc<Self>> {
        let (mut config, limits) = (Config::default(), &setup.limits);
        let devices = setup.device.split('+').map(str::parse).collect::<std::result::Result<_, String>>();
        config.devices = devices.map_err(|message| ErrorKind::Invalid.because(message))?;
        config.fair = true;
        config.isolation = match setup.isolation {
            Isolation::Shared => warpbox_runtime::Isolation::Shared,
            Isolation::Dedicated => warpbox_runtime::Isolation::Dedicated,
        };
        (config.cache_directory, config.helper) = (setup.cache_directory.clone(), setup.program.clone());
        (config.compile_time, config.compile_memory) = (limits.compile_time, limits.compile_memory);
        (config.pinned_memory, config.evicted_memory) = (limits.pinned_memory, limits.evicted_memory);
        (config.cancel_grace, config.link_silence) = (limits.cancel_grace, limits.link_silence);
        (config.key_file, config.compression) = (setup.key_file.clone(), setup.compression);
        let runtime = Runtime::new(&config)?;
        let helper = Helper::new(
            setup.program.clone(),
            runtime.cache().clone(),
            limits.clone(),
            limits.cell_requests,
        )?;
        let residents = Mutex::new(Residents::new(runtime.clone(), limits.clone(), link.clone()));
        let (requests, versions) = Default::default();
        Ok(Arc::new(Self { setup, link, runtime, helper, requests, residents, versions }))
    }

    fn obey(self: &Arc<Self>, message: ToCell) {
        match message {
            ToCell::Start(id, start) => request::start(self, id, start),
            ToCell::Piece(id, piece) => {
                let _ = self.requests.lock().get(&id).map(|request| request.pieces.send(piece));
            }
            ToCell::Credit(id) => self.requests.lock().get(&id).map_or((), |request| request.window.credit()),
            ToCell::Cancel(id) => drop(self.requests.lock().remove(&id)),
            ToCell::Retire { version } => {
                let retired = self.versions.lock().take(|function| function.version == version);
                tokio::task::spawn_blocking(|| drop(retired));
            }
            ToCell::Leave { tenant } => {
                let left = self.versions.lock().take(|function| function.tenant == tenant);
                tokio::task::spawn_blocking(|| drop(left));
                self.residents.lock().leave(&tenant);
                self.link.flush();
            }
            ToCell::Quota { tenant, bytes } => self.residents.lock().set_quota(&tenant, bytes),
        }
    }

    /// It waits for a turn among the guests and for the scheduler's lock, so it stops if either hangs.
    fn beat(&self, guests: &tokio::runtime::Handle) -> ! {
        loop {
            std::thread::sleep(BEAT);
            let _ = guests.block_on(guests.spawn(async {}));
            self.residents.lock().report_all();
            self.end_if_lost();
            self.versions.lock().sweep(self.setup.limits.idle_time);
            self.link.send(&FromCell::Beat);
            self.link.flush();
        }
    }

    /// A lost device cannot be opened again in this process.
    fn end_if_lost(&self) {
        if let Some((error, culprit)) = self.runtime.loss() {
            self.link.give_up(error.message().into(), culprit);
        }
    }
}
