//! Takes connections, and gives each a new session or the one that it comes back to.

use std::collections::{BTreeMap, HashMap};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use parking_lot::Mutex;
use warpbox_remote::Key;
use warpbox_remote::link::{Break, Channel, End, Link, Token, spawn};
use warpbox_remote::message::{Allowance, Hello, Welcome};
use warpbox_runtime::{Code, Error, Result, Runtime};

use crate::Options;
use crate::session::{News, Session};
use crate::shelves::{Promised, Shelves};
use crate::wait::GLANCE;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// Past this many connections that have not shown the key, the oldest is dropped.
const MAX_STRANGERS: usize = 128;
/// All of a session's modules may have as many bytes as so many of the largest.
const LARGEST_MODULES: u64 = 4;

pub struct Lender {
    runtime: Runtime,
    key: Key,
    options: Options,
    welcome: Welcome,
    shelves: Arc<Shelves>,
    sessions: Mutex<HashMap<Token, Seat>>,
    strangers: Mutex<BTreeMap<u64, TcpStream>>,
}

#[derive(Clone)]
struct Seat {
    link: Arc<Link>,
    inbox: Sender<News>,
}

impl Lender {
    /// The runtime should be [fair](warpbox_runtime::Config::fair), and must not be dedicated.
    pub fn new(runtime: Runtime, key: Key, options: Options) -> Arc<Self> {
        let (limits, device) = (&options.limits, runtime.tenant(options.limits.clone()).device_limits());
        let memory_bytes =
            runtime.devices().map(|device| device.info().memory_bytes).fold(0, u64::saturating_add);
        let welcome = Welcome {
            name: runtime
                .devices()
                .take(8)
                .map(|device| &device.info().name[..])
                .collect::<Vec<_>>()
                .join(" + "),
            capability: device.compute_capability,
            multiprocessors: device.multiprocessors,
            max_shared_bytes: device.max_shared_bytes,
            memory_bytes: memory_bytes.min(device.memory_quota_bytes),
            accelerated: device.accelerated,
            allowance: Allowance {
                modules: limits.modules as u64,
                module_bytes: limits.ptx_size,
                all_bytes: limits.ptx_size.saturating_mul(LARGEST_MODULES),
            },
            kept: Vec::new(),
        };
        let (shelves, (sessions, strangers)) = (Shelves::new(options.kept_bytes), Default::default());
        Arc::new(Self { runtime, key, options, welcome, shelves, sessions, strangers })
    }

    /// What borrowers are told that they get.
    pub fn name(&self) -> &str {
        &self.welcome.name
    }

    /// Serves borrowers on threads of its own, for as long as the process lasts.
    pub fn listen(self: &Arc<Self>, listener: TcpListener) -> Result<()> {
        let lender = self.clone();
        spawn("warpbox-accept", move || {
            for number in 0.. {
                let accepted =
                    listener.accept().and_then(|(stream, peer)| Ok((stream.try_clone()?, stream, peer)));
                match accepted {
                    Ok((copy, stream, peer)) => lender.take(number, copy, stream, peer),
                    Err(error) => {
                        tracing::warn!("cannot take a connection: {error}");
                        std::thread::sleep(GLANCE);
                    }
                }
            }
        })
    }

    fn take(self: &Arc<Self>, number: u64, copy: TcpStream, stream: TcpStream, peer: SocketAddr) {
        let (lender, mut strangers) = (self.clone(), self.strangers.lock());
        if strangers.len() >= MAX_STRANGERS {
            let _ = strangers.pop_first().map(|(_, oldest)| oldest.shutdown(Shutdown::Both));
        }
        if spawn("warpbox-receive", move || lender.greet(number, stream, peer)).is_ok() {
            strangers.insert(number, copy);
        }
    }

    /// Why it can lend no more: a device that is lost stays so for the whole process.
    pub fn loss(&self) -> Option<Error> {
        self.runtime.loss().map(|(error, _)| error)
    }

    /// Ends every session, and tells the borrowers.
    pub fn dismiss(&self, reason: Option<&Error>) {
        let seats: Vec<Seat> = self.sessions.lock().values().cloned().collect();
        std::thread::scope(|scope| {
            for Seat { link, .. } in &seats {
                link.end(End::Here(reason.cloned()));
                scope.spawn(|| link.linger());
            }
        });
    }

    fn greet(self: &Arc<Self>, number: u64, stream: TcpStream, peer: SocketAddr) {
        let mut promised = None;
        let accepted = Channel::accept(stream, &self.key, HANDSHAKE_TIME, |hello| {
            self.loss().map_or(Ok(()), Err)?;
            if hello.is_new {
                self.check_room(&self.sessions.lock())?;
                promised = Some(self.shelves.promise(hello.shelf));
            }
            Ok(Welcome {
                kept: promised.as_ref().map(Promised::labels).unwrap_or_default(),
                ..self.welcome.clone()
            })
        });
        self.strangers.lock().remove(&number);
        let (channel, hello, token) = match accepted {
            Ok(accepted) => accepted,
            Err(Break::Refused(error)) => return tracing::warn!(%peer, "turned away: {}", error.message()),
            Err(Break::Dropped(error)) => return tracing::debug!(%peer, "no handshake: {error}"),
        };
        match self.seat(&hello, token, promised, peer) {
            Ok(Seat { link, inbox }) => link.run(channel, |frame, credit| {
                let _ = inbox.send(News::Frame(frame, credit));
                Ok(())
            }),
            Err(error) => {
                tracing::warn!(%peer, "turned away: {}", error.message());
                Link::turn_away(channel, &error);
            }
        }
    }

    fn check_room(&self, sessions: &HashMap<Token, Seat>) -> Result<()> {
        let limit = self.options.borrowers;
        if sessions.len() < limit {
            return Ok(());
        }
        let message =
            format!("the lender has {limit} borrowers, which is its limit (`borrowers`); try later");
        Err(Code::QuotaExceeded.because(message).with("limit", "borrowers"))
    }

    fn seat(
        self: &Arc<Self>,
        hello: &Hello,
        token: Token,
        promised: Option<Promised>,
        peer: SocketAddr,
    ) -> Result<Seat> {
        let mut sessions = self.sessions.lock();
        if let Some(seat) = sessions.get(&token) {
            tracing::info!(%peer, "a borrower came back");
            return Ok(seat.clone());
        }
        let promised = promised.ok_or_else(|| {
            Code::DeviceLost
                .because("this session is gone: it was silent too long, or the lender started again")
        })?;
        self.check_room(&sessions)?;
        let ((inbox, news), link) = (mpsc::channel(), Link::new(hello.compression, self.options.silence)?);
        let (lender, seat) = (self.clone(), Seat { link, inbox });
        let Seat { link, inbox } = seat.clone();
        let serve = move || {
            tracing::info!(%peer, "a borrower came");
            let (limits, allowance) = (&lender.options.limits, lender.welcome.allowance);
            let (end, usage) =
                Session::run(&lender.runtime, limits, allowance, promised, link, (inbox, news));
            lender.sessions.lock().remove(&token);
            let (launches, gpu_seconds) = (usage.launches, usage.gpu_time.as_secs_f64());
            let how = match end {
                End::Here(Some(error)) => format!("was dismissed: {}", error.message()),
                End::There(Some(error)) => format!("left, saying: {:?}", error.message()),
                End::Silence => "was silent too long (`link-silence`)".into(),
                _ => "left".into(),
            };
            tracing::info!(%peer, launches, gpu_seconds, bytes_held = usage.memory, "a borrower {how}");
        };
        spawn("warpbox-session", serve).inspect_err(|_| seat.link.end(End::Here(None)))?;
        sessions.insert(token, seat.clone());
        Ok(seat)
    }
}
