//! One borrower's session: a thread that reads its requests, queues them as a tenant's work, and replies.
//!
//! A request that no borrower of ours would make ends the session. One that merely cannot be done fails alone.

mod answers;
mod code;
mod queue;
mod requests;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use warpbox_remote::frame::Frame;
use warpbox_remote::link::{Credit, End, Link};
use warpbox_remote::message::{Allowance, Stream};
use warpbox_runtime::lending::{Borrower, Report};
use warpbox_runtime::{Buffer, Limits, Result, Runtime, Usage};

use self::answers::Answers;
use self::code::Catalogue;
use self::queue::Queue;
use self::requests::Transfer;
use crate::shelves::Promised;
use crate::wait::GLANCE;

/// How soon it looks again at work that has to wait.
const RETRY: Duration = Duration::from_millis(1);
/// How long the memory of a session that has ended is watched, for the log.
const LAST_LOOK: Duration = Duration::from_secs(5);

pub enum News {
    Frame(Frame, Credit),
    Report(Report),
}

pub struct Session {
    borrower: Arc<Borrower>,
    link: Arc<Link>,
    promised: Promised,
    /// One that could not be made fails whatever uses it.
    allocations: HashMap<u32, Result<Buffer>>,
    catalogue: Catalogue,
    transfers: HashMap<Stream, Transfer>,
    queue: Queue,
    answers: Answers,
}

impl Session {
    /// Returns how it ended, and what it used. Its memory is free by then, unless the usage says otherwise.
    pub fn run(
        runtime: &Runtime,
        limits: &Limits,
        allowance: Allowance,
        promised: Promised,
        link: Arc<Link>,
        (inbox, news): (Sender<News>, Receiver<News>),
    ) -> (End, Usage) {
        // The catalogue counts modules, as the borrower does.
        let mut limits = limits.clone();
        limits.modules = usize::MAX;
        let feed = move |report| drop(inbox.send(News::Report(report)));
        let borrower = Arc::new(Borrower::new(runtime.tenant(limits), feed));
        let mut session = Self {
            catalogue: Catalogue::new(allowance, borrower.clone(), link.clone()),
            borrower: borrower.clone(),
            link: link.clone(),
            promised,
            allocations: HashMap::new(),
            transfers: HashMap::new(),
            queue: Queue::default(),
            answers: Answers::default(),
        };
        let end = loop {
            match link.outlook() {
                Ok(_) => session.take_turn(&news).unwrap_or_else(|error| link.end(End::Here(Some(error)))),
                Err(end) => break end,
            }
        };
        borrower.tenant().cancel();
        drop((session, news));
        let start = Instant::now();
        while borrower.tenant().usage().memory > 0 && start.elapsed() < LAST_LOOK {
            std::thread::sleep(RETRY);
        }
        (end, borrower.tenant().usage())
    }

    fn take_turn(&mut self, news: &Receiver<News>) -> Result<()> {
        let first = news.try_recv().ok().or_else(|| {
            self.borrower.rest();
            news.recv_timeout(if self.queue.is_empty() && !self.answers.has_cancels() {
                GLANCE
            } else {
                RETRY
            })
            .ok()
        });
        let start = Instant::now();
        for news in first.into_iter().chain(news.try_iter()) {
            match news {
                News::Frame(mut frame, credit) => {
                    let credit = Arc::new(credit);
                    while let Some((request, payload)) = frame.take()? {
                        self.obey(request, payload, &credit)?;
                    }
                }
                News::Report(report) => {
                    self.answers.note(report, &self.link, self.borrower.tenant().limits())
                }
            }
            if start.elapsed() > RETRY {
                break;
            }
        }
        self.answers.deliver(&self.link, &self.borrower);
        self.retry();
        Ok(())
    }
}
