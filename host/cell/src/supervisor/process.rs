//! The life of one cell's process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, Command};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use super::news::{Blame, Loss};
use super::state::State;
use crate::CELL_ARGUMENT;
use crate::wire::{self, FromCell, Role, Setup, ToCell};

/// The most that a cell may take to open its devices.
pub(super) const START_TIME: Duration = Duration::from_secs(60);
/// How long to put off replacing a cell, to learn how it ended.
const STATUS_TIME: Duration = Duration::from_millis(20);
/// How often to look whether a cell with requests has been killed.
const WATCH_TIME: Duration = Duration::from_millis(10);
/// The signals of a process that went wrong by itself.
const CRASHES: [Signal; 5] = [Signal::SEGV, Signal::BUS, Signal::ILL, Signal::FPE, Signal::ABORT];

pub(super) struct Process {
    pub state: Weak<Mutex<State>>,
    pub id: u64,
    pub setup: Setup,
    pub silence: Duration,
    pub called: Arc<Notify>,
}

impl Process {
    /// Runs until the cell is lost, or `orders` is closed. Then the process is killed.
    pub async fn run(self, orders: mpsc::UnboundedReceiver<ToCell>) {
        match self.spawn().await {
            Ok((mut child, socket, _parent)) => {
                let pid = child.id();
                self.tell(|state| state.cells.get_mut(&self.id).map(|cell| cell.pid = pid));
                let (input, output) = socket.into_split();
                tokio::select! {
                    loss = self.listen(input, &mut child) => self.tell(|state| state.lose(self.id, loss)),
                    loss = self.watch(pid) => self.tell(|state| state.lose(self.id, loss)),
                    () = self.speak(output, orders) => None,
                };
                let _ = child.kill().await;
            }
            Err(error) => {
                let reason = format!("cannot start {}: {error}", self.setup.program.display());
                self.tell(|state| state.lose(self.id, Loss { reason, blame: Blame::Nobody }));
            }
        }
        let scratch = self.setup.scratch_directory.clone();
        let _ = tokio::task::spawn_blocking(|| std::fs::remove_dir_all(scratch)).await;
        self.tell(State::note_exit);
    }

    fn tell<T>(&self, news: impl FnOnce(&mut State) -> T) -> Option<T> {
        self.state.upgrade().map(|state| news(&mut state.lock()))
    }

    /// A cell dies with the thread that started it, so it gets one that lasts as long as the last result.
    async fn spawn(&self) -> io::Result<(Child, UnixStream, impl Sized + use<>)> {
        let (mut socket, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std()?;
        theirs.set_nonblocking(false)?;
        let mut command = Command::new(&self.setup.program);
        // In a group of its own, it does not get the Ctrl-C that asks the supervisor to drain it.
        command
            .arg(CELL_ARGUMENT)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        let ((sender, spawned), (parent, released)) = (oneshot::channel(), oneshot::channel::<()>());
        let pool = tokio::runtime::Handle::current();
        std::thread::Builder::new().name("warpbox-parent".into()).spawn(move || {
            let entered = pool.enter();
            let _ = sender.send(command.spawn());
            drop((command, entered));
            let _ = released.blocking_recv();
        })?;
        let (child, mut role) = (spawned.await.map_err(io::Error::other)??, Vec::new());
        wire::encode(&Role::Serve(Box::new(self.setup.clone())), &mut role)?;
        socket.write_all(&role).await?;
        Ok((child, socket, parent))
    }

    async fn listen(&self, input: OwnedReadHalf, child: &mut Child) -> Loss {
        let (mut input, mut patience) = (BufReader::with_capacity(256 << 10, input), START_TIME);
        loop {
            match timeout(patience, wire::read(&mut input)).await {
                Ok(Ok(FromCell::Lost { reason, culprit })) => {
                    return Loss { reason, blame: culprit.map_or(Blame::Nobody, Blame::Tenant) };
                }
                Ok(Ok(message)) => drop(self.tell(|state| state.hear(self.id, message))),
                Ok(Err(_)) => break,
                Err(_) => {
                    return Loss { reason: format!("it was silent for {patience:?}"), blame: Blame::Nobody };
                }
            }
            patience = self.silence;
        }
        match timeout(STATUS_TIME, child.wait()).await {
            Ok(Ok(status)) => ended(status),
            _ => Loss { reason: "its process ended".into(), blame: Blame::Nobody },
        }
    }

    /// The socket closes only when the driver has let go of the GPU, long after the process began to end.
    async fn watch(&self, pid: Option<u32>) -> Loss {
        let is_called = |state: &mut State| state.cells.get(&self.id).map(|cell| !cell.requests.is_empty());
        loop {
            tokio::time::sleep(WATCH_TIME).await;
            if self.tell(is_called) != Some(Some(true)) {
                self.called.notified().await;
            } else if let Some(status) = pid.and_then(killing) {
                return ended(status);
            }
        }
    }

    async fn speak(&self, mut output: OwnedWriteHalf, mut orders: mpsc::UnboundedReceiver<ToCell>) {
        let (mut batch, mut bytes) = (Vec::new(), Vec::new());
        while orders.recv_many(&mut batch, 16).await > 0 {
            for order in batch.drain(..) {
                if let (Err(error), ToCell::Start(id, _)) = (wire::encode(&order, &mut bytes), &order) {
                    let error = crate::Error::internal(format!("cannot pass the request on: {error}"));
                    self.tell(|state| state.hear(self.id, FromCell::Done(*id, Err(error))));
                }
            }
            // If the cell is gone, `listen` finds out why.
            let _ = output.write_all(&bytes).await;
            bytes.clear();
        }
    }
}

fn ended(status: ExitStatus) -> Loss {
    let has_crashed = CRASHES.iter().any(|signal| status.signal() == Some(signal.as_raw()));
    let blame = if has_crashed { Blame::OnlyTenant } else { Blame::Nobody };
    Loss { reason: format!("its process ended ({status})"), blame }
}

/// The status of a process that a signal is ending, on Linux. One that exits by itself says why first.
fn killing(pid: u32) -> Option<ExitStatus> {
    // These count from the field after the name; see proc_pid_stat(5).
    const FLAGS: usize = 6;
    const EXIT_CODE: usize = 49;
    const IS_EXITING: u32 = 4;
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let field = |index| text.rsplit_once(')')?.1.split_whitespace().nth(index)?.parse::<u32>().ok();
    let status = ExitStatus::from_raw(field(EXIT_CODE)? as i32);
    (field(FLAGS)? & IS_EXITING != 0 && status.signal().is_some()).then_some(status)
}
