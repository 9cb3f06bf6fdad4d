//! Hands events to whoever started the cells. The supervisor never waits for that reader, so they go
//! through a [`Backlog`], in which each tenant's lines have room of their own.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::backlog::{Backlog, Taken};
use crate::{Event, LogLine, Stream};

/// For each source, in bytes: as much as a request may print by default.
const ALLOWANCE: usize = 1 << 20;
/// How many events may have left the backlog and not been read yet.
const IN_FLIGHT: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Cells,
    /// What the named tenant's functions print.
    Guest(String),
    /// What the host says of that tenant's calls, which a flood of printing must not push out.
    Host(String),
}

pub(super) struct Events {
    backlog: Arc<Mutex<Backlog<Source, Event>>>,
    /// Wakes the task that empties the backlog. That task ends when this is dropped.
    wake: mpsc::Sender<()>,
}

impl Events {
    pub fn start() -> (Self, mpsc::Receiver<Event>) {
        let backlog = Arc::new(Mutex::new(Backlog::new(ALLOWANCE)));
        let (wake, woken) = mpsc::channel(1);
        let (sender, receiver) = mpsc::channel(IN_FLIGHT);
        tokio::spawn(pass_on(backlog.clone(), woken, sender));
        (Self { backlog, wake }, receiver)
    }

    pub fn send(&self, event: Event) {
        let (source, length) = match &event {
            Event::Log(line) if line.stream == Stream::Host => {
                (Source::Host(line.tenant.clone()), line.text.len())
            }
            Event::Log(line) => (Source::Guest(line.tenant.clone()), line.text.len()),
            _ => (Source::Cells, 0),
        };
        self.backlog.lock().push(source, event, length);
        let _ = self.wake.try_send(());
    }

    /// A later tenant of the same name must not get this one's lines.
    pub fn forget(&self, tenant: &str) {
        let mut backlog = self.backlog.lock();
        backlog.remove(&Source::Guest(tenant.into()));
        backlog.remove(&Source::Host(tenant.into()));
    }
}

/// Empties the backlog into the channel, and turns each gap into a line that says how many were dropped.
async fn pass_on(
    backlog: Arc<Mutex<Backlog<Source, Event>>>,
    mut woken: mpsc::Receiver<()>,
    sender: mpsc::Sender<Event>,
) {
    let next = || backlog.lock().pop();
    while woken.recv().await.is_some() {
        while let Some(taken) = next() {
            let event = match taken {
                Taken::Gap { first_dropped: Event::Log(line), count, .. } => {
                    let text = format!(
                        "[{count} lines were dropped: the tenant printed faster than they could be kept]"
                    );
                    Event::Log(LogLine { stream: Stream::Host, text, ..line })
                }
                Taken::Line(event) | Taken::Gap { first_dropped: event, .. } => event,
            };
            if sender.send(event).await.is_err() {
                return;
            }
        }
    }
}
