//! One borrower's session: an event loop that reads its requests, queues them as a tenant's work, and replies.
//!
//! [`requests`] checks each request, [`queue`] holds it until it can go to the runtime, and [`answers`] reports how it
//! ended. All of a borrower's own tenants share this one thread, so compiling and proving happen on others.
//!
//! A request that no borrower of ours would make ends the session. One that merely cannot be done fails alone. When
//! the session ends, its work is cancelled and its memory freed.

mod answers;
mod code;
mod queue;
mod requests;
mod segments;
mod task;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use warpbox_device::Owner;
use warpbox_remote::frame::Frame;
use warpbox_remote::link::{Credit, End, Link};
use warpbox_remote::message::{Allowance, MAX_OWNERS, Stream, refusal};
use warpbox_runtime::lending::{Borrower, Report};
use warpbox_runtime::{Buffer, Limits, Result, Runtime, Usage};

use self::answers::Answers;
use self::code::Catalogue;
use self::queue::Queue;
use self::requests::Transfer;
use self::segments::Segments;
use crate::kept::Lease;
use crate::wait::POLL_INTERVAL;

/// How soon it looks again at work that has to wait.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);
/// How long the memory of a session that has ended is watched, for the log.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);

pub enum Event {
    Frame(Frame, Credit),
    Report(Report),
}

pub struct Session {
    borrower: Arc<Borrower>,
    link: Arc<Link>,
    lease: Lease,
    /// One that could not be made fails whatever uses it.
    allocations: HashMap<u32, Result<Buffer>>,
    catalogue: Catalogue,
    segments: Segments,
    transfers: HashMap<Stream, Transfer>,
    /// How many of those are being gathered, to be kept.
    keeping: usize,
    /// Which of the borrower's tenants sent the frame that is being read. Replies go in that tenant's turns.
    owner: Owner,
    queue: Queue,
    answers: Answers,
}

impl Session {
    /// Returns how it ended, and what it used. Its memory is free by then, unless the usage says otherwise.
    pub fn run(
        runtime: &Runtime,
        limits: &Limits,
        allowance: Allowance,
        lease: Lease,
        link: Arc<Link>,
        inbox: Sender<Event>,
        events: Receiver<Event>,
    ) -> (End, Usage) {
        // The catalogue counts modules, as the borrower does.
        let mut limits = limits.clone();
        limits.modules = usize::MAX;
        let feed = move |report| drop(inbox.send(Event::Report(report)));
        let borrower = Arc::new(Borrower::new(runtime.tenant(limits), feed));
        let mut session = Self {
            catalogue: Catalogue::new(allowance, borrower.clone(), link.clone()),
            borrower: borrower.clone(),
            link: link.clone(),
            lease,
            allocations: HashMap::new(),
            segments: Segments::default(),
            transfers: HashMap::new(),
            keeping: 0,
            owner: Owner::HOST,
            queue: Queue::default(),
            answers: Answers::default(),
        };
        let end = loop {
            match link.outlook() {
                Ok(_) => {
                    if let Err(error) = session.take_turn(&events) {
                        link.end(End::Here(Some(error)));
                    }
                }
                Err(end) => break end,
            }
        };
        borrower.tenant().cancel();
        drop((session, events));
        let start = Instant::now();
        while borrower.tenant().usage().memory > 0 && start.elapsed() < CLEANUP_TIMEOUT {
            std::thread::sleep(RETRY_INTERVAL);
        }
        (end, borrower.tenant().usage())
    }

    fn take_turn(&mut self, events: &Receiver<Event>) -> Result<()> {
        let mut next = events.try_recv().ok();
        if next.is_none() {
            self.borrower.rest();
            let is_idle = self.queue.is_empty() && !self.answers.has_cancels();
            next = events.recv_timeout(if is_idle { POLL_INTERVAL } else { RETRY_INTERVAL }).ok();
        }
        let start = Instant::now();
        while let Some(event) = next.or_else(|| events.try_recv().ok()) {
            next = None;
            match event {
                Event::Frame(mut frame, credit) => {
                    if self.link.owners() > MAX_OWNERS {
                        return Err(refusal(format!("work for more than {MAX_OWNERS} tenants at once")));
                    }
                    self.owner = frame.header.owner;
                    let credit = Arc::new(credit);
                    while let Some((request, payload)) = frame.take()? {
                        self.handle_request(request, payload, &credit)?;
                    }
                }
                Event::Report(report) => {
                    self.answers.note(report, &self.link, self.borrower.tenant().limits())
                }
            }
            if start.elapsed() > RETRY_INTERVAL {
                break;
            }
        }
        self.answers.deliver(&self.link, &self.borrower);
        self.retry();
        self.borrower.flush();
        Ok(())
    }
}
