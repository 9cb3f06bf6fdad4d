//! The life of one cell's process.
//!
//! One task starts the process, reads its messages, and tells an [`Observer`] what happens. Another writes to it, so that
//! new requests need not wait while large answers are read. A cell is lost if it says so, closes its socket, falls silent
//! or is killed. However the first task ends, it kills the process and removes the cell's scratch directory.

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
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::wire::{self, FromCell, Role, Setup, ToCell};
use crate::{CELL_ARGUMENT, Cost};

/// The most that a cell may take to open its devices.
pub(super) const START_TIME: Duration = Duration::from_secs(60);
/// How long to put off replacing a cell, to learn how it ended.
const STATUS_TIME: Duration = Duration::from_millis(20);
/// How often to look whether a cell with requests has been killed.
const WATCH_TIME: Duration = Duration::from_millis(10);
/// Holds a batch of a model's answers, so that the cell need not wait for its reader to wake. The system may give less.
const SOCKET_BYTES: usize = 1 << 20;
/// The signals of a process that went wrong by itself.
const CRASHES: [Signal; 5] = [Signal::SEGV, Signal::BUS, Signal::ILL, Signal::FPE, Signal::ABORT];

/// Why a cell was lost.
pub(super) struct Loss {
    pub reason: String,
    pub blame: Blame,
}

pub(super) enum Blame {
    Nobody,
    Tenant(String),
    /// The tenant whose requests were running, if there was just one.
    OnlyTenant,
}

/// Whoever a process reports to. Each `id` is that of its cell.
pub(super) trait Observer: Send + 'static {
    fn note_pid(&mut self, id: u64, pid: Option<u32>);
    fn has_requests(&self, id: u64) -> bool;
    fn hear(&mut self, id: u64, message: FromCell);
    fn lose(&mut self, id: u64, loss: Loss);
    /// The process is gone, or never started. This comes last.
    fn note_exit(&mut self);
}

pub(super) struct Process<O> {
    pub observer: Weak<Mutex<O>>,
    pub id: u64,
    pub setup: Setup,
    /// `cell-silence`.
    pub silence: Duration,
    /// Told when the cell gets a request while it has none.
    pub called: Arc<Notify>,
}

impl<O: Observer> Process<O> {
    /// Runs until the cell is lost, or `orders` is closed. Then the process is killed.
    pub async fn run(self: Arc<Self>, orders: mpsc::UnboundedReceiver<ToCell>) {
        match self.spawn().await {
            Ok((mut child, socket, _parent)) => {
                let pid = child.id();
                self.tell(|observer| observer.note_pid(self.id, pid));
                let (input, output) = socket.into_split();
                let this = self.clone();
                // Unlike a lone handle, a set stops its task when it is dropped.
                let mut writer = JoinSet::new();
                writer.spawn(async move { this.write_orders(output, orders).await });
                tokio::select! {
                    loss = self.read_messages(input, &mut child) => self.tell(|observer| observer.lose(self.id, loss)),
                    loss = self.watch_for_kill(pid) => self.tell(|observer| observer.lose(self.id, loss)),
                    _ = writer.join_next() => {}
                }
                let _ = child.kill().await;
            }
            Err(error) => {
                let reason = format!("cannot start {}: {error}", self.setup.program.display());
                self.tell(|observer| observer.lose(self.id, Loss { reason, blame: Blame::Nobody }));
            }
        }
        let scratch = self.setup.scratch_directory.clone();
        let _ = tokio::task::spawn_blocking(|| std::fs::remove_dir_all(scratch)).await;
        self.tell(O::note_exit);
    }

    /// Does nothing if the observer is gone.
    fn tell(&self, news: impl FnOnce(&mut O)) {
        if let Some(observer) = self.observer.upgrade() {
            news(&mut observer.lock());
        }
    }

    /// On Linux a cell is killed when the thread that started it ends. So a thread of its own starts it, and
    /// lives until the sender in the result is dropped.
    async fn spawn(&self) -> io::Result<(Child, UnixStream, oneshot::Sender<()>)> {
        let (mut socket, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std()?;
        theirs.set_nonblocking(false)?;
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&theirs, SOCKET_BYTES);
        let mut command = Command::new(&self.setup.program);
        // In a group of its own, it does not get the Ctrl-C that asks the supervisor to drain it.
        command
            .arg(CELL_ARGUMENT)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        let (sender, spawned) = oneshot::channel();
        let (parent, released) = oneshot::channel::<()>();
        let pool = tokio::runtime::Handle::current();
        std::thread::Builder::new().name("warpbox-parent".into()).spawn(move || {
            let entered = pool.enter();
            let _ = sender.send(command.spawn());
            drop((command, entered));
            let _ = released.blocking_recv();
        })?;
        let child = spawned.await.map_err(io::Error::other)??;
        let mut role = Vec::new();
        wire::encode(&Role::Serve(Box::new(self.setup.clone())), &mut role)?;
        socket.write_all(&role).await?;
        Ok((child, socket, parent))
    }

    async fn read_messages(&self, input: OwnedReadHalf, child: &mut Child) -> Loss {
        let mut input = BufReader::with_capacity(SOCKET_BYTES, input);
        let mut patience = START_TIME;
        loop {
            match timeout(patience, wire::read(&mut input)).await {
                Ok(Ok(FromCell::Lost { reason, culprit })) => {
                    return Loss { reason, blame: culprit.map_or(Blame::Nobody, Blame::Tenant) };
                }
                Ok(Ok(message)) => self.tell(|observer| observer.hear(self.id, message)),
                Ok(Err(_)) => break,
                Err(_) => {
                    return Loss { reason: format!("it was silent for {patience:?}"), blame: Blame::Nobody };
                }
            }
            patience = self.silence;
        }
        match timeout(STATUS_TIME, child.wait()).await {
            Ok(Ok(status)) => loss_by_exit(status),
            _ => Loss { reason: "its process ended".into(), blame: Blame::Nobody },
        }
    }

    /// Polls for a kill while the cell has requests. The socket would show it too late: that closes only when the
    /// driver has let go of the GPU, long after the process began to end.
    async fn watch_for_kill(&self, pid: Option<u32>) -> Loss {
        loop {
            tokio::time::sleep(WATCH_TIME).await;
            let has_requests =
                self.observer.upgrade().is_some_and(|observer| observer.lock().has_requests(self.id));
            if !has_requests {
                self.called.notified().await;
            } else if let Some(status) = pid.and_then(killed_status) {
                return loss_by_exit(status);
            }
        }
    }

    async fn write_orders(&self, mut output: OwnedWriteHalf, mut orders: mpsc::UnboundedReceiver<ToCell>) {
        let mut batch = Vec::new();
        let mut bytes = Vec::new();
        while orders.recv_many(&mut batch, 64).await > 0 {
            for order in batch.drain(..) {
                if let (Err(error), ToCell::Start(id, _)) = (wire::encode(&order, &mut bytes), &order) {
                    let error = crate::Error::internal(format!("cannot pass the request on: {error}"));
                    self.tell(|observer| {
                        observer.hear(self.id, FromCell::Done(*id, Err(error), Cost::default()))
                    });
                }
            }
            // If the cell is gone, `read_messages` finds out why.
            let _ = output.write_all(&bytes).await;
            bytes.clear();
        }
    }
}

fn loss_by_exit(status: ExitStatus) -> Loss {
    let has_crashed = CRASHES.iter().any(|signal| status.signal() == Some(signal.as_raw()));
    let blame = if has_crashed { Blame::OnlyTenant } else { Blame::Nobody };
    Loss { reason: format!("its process ended ({status})"), blame }
}

/// The status of a process that a signal is ending, on Linux. One that exits by itself says why first.
fn killed_status(pid: u32) -> Option<ExitStatus> {
    // These count from the field after the name; see proc_pid_stat(5).
    const FLAGS: usize = 6;
    const EXIT_CODE: usize = 49;
    const IS_EXITING: u32 = 4;
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let field = |index| text.rsplit_once(')')?.1.split_whitespace().nth(index)?.parse::<u32>().ok();
    let status = ExitStatus::from_raw(field(EXIT_CODE)? as i32);
    (field(FLAGS)? & IS_EXITING != 0 && status.signal().is_some()).then_some(status)
}
