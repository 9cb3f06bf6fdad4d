//! Takes connections, and gives each a new session or the one that it comes back to.
//!
//! A connection gets a thread, and a bounded time to show the key. A session belongs to its token and not to a
//! connection, so it lasts until its borrower leaves or has been silent for too long.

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
use crate::kept::{KeptFiles, Lease};
use crate::session::{Event, Session};
use crate::wait::POLL_INTERVAL;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// Past this many connections that have not shown the key, the oldest is dropped.
const MAX_HANDSHAKES: usize = 128;
/// All of a session's modules may have as many bytes as so many of the largest.
const LARGEST_MODULES: u64 = 4;

pub struct Lender {
    runtime: Runtime,
    key: Key,
    options: Options,
    welcome: Welcome,
    kept_files: Arc<KeptFiles>,
    sessions: Mutex<HashMap<Token, SessionHandle>>,
    /// The connections that have not shown the key yet, in order of arrival.
    handshakes: Mutex<BTreeMap<u64, TcpStream>>,
}

#[derive(Clone)]
struct SessionHandle {
    link: Arc<Link>,
    inbox: Sender<Event>,
}

impl Lender {
    /// The runtime should be [fair](warpbox_runtime::Config::fair), and must not be dedicated.
    pub fn new(runtime: Runtime, key: Key, options: Options) -> Arc<Self> {
        let limits = &options.limits;
        let device = runtime.tenant(options.limits.clone()).device_limits();
        let memory_bytes =
            runtime.devices().map(|device| device.info().memory_bytes).fold(0, u64::saturating_add);
        let names: Vec<&str> = runtime.devices().take(8).map(|device| &device.info().name[..]).collect();
        let welcome = Welcome {
            name: names.join(" + "),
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
        let kept_files = KeptFiles::new(options.kept_bytes);
        Arc::new(Self {
            runtime,
            key,
            options,
            welcome,
            kept_files,
            sessions: Mutex::default(),
            handshakes: Mutex::default(),
        })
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
                    Ok((copy, stream, peer)) => lender.start_connection(number, copy, stream, peer),
                    Err(error) => {
                        tracing::warn!("cannot take a connection: {error}");
                        std::thread::sleep(POLL_INTERVAL);
                    }
                }
            }
        })
    }

    fn start_connection(self: &Arc<Self>, number: u64, copy: TcpStream, stream: TcpStream, peer: SocketAddr) {
        let lender = self.clone();
        let mut handshakes = self.handshakes.lock();
        if handshakes.len() >= MAX_HANDSHAKES
            && let Some((_, oldest)) = handshakes.pop_first()
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        if spawn("warpbox-receive", move || lender.serve_connection(number, stream, peer)).is_ok() {
            handshakes.insert(number, copy);
        }
    }

    /// Why it can lend no more: a device that is lost stays so for the whole process.
    pub fn loss(&self) -> Option<Error> {
        self.runtime.loss().map(|(error, _)| error)
    }

    /// Ends every session, and tells the borrowers.
    pub fn dismiss(&self, reason: Option<&Error>) {
        let handles: Vec<SessionHandle> = self.sessions.lock().values().cloned().collect();
        std::thread::scope(|scope| {
            for SessionHandle { link, .. } in &handles {
                link.end(End::Here(reason.cloned()));
                scope.spawn(|| link.linger());
            }
        });
    }

    fn serve_connection(self: &Arc<Self>, number: u64, stream: TcpStream, peer: SocketAddr) {
        let mut lease = None;
        let accepted = Channel::accept(stream, &self.key, HANDSHAKE_TIME, |hello| {
            if let Some(error) = self.loss() {
                return Err(error);
            }
            if hello.is_new {
                self.check_room(&self.sessions.lock())?;
                lease = Some(self.kept_files.lease(hello.shelf));
            }
            Ok(Welcome {
                kept: lease.as_ref().map(Lease::labels).unwrap_or_default(),
                ..self.welcome.clone()
            })
        });
        self.handshakes.lock().remove(&number);
        let (channel, hello, token) = match accepted {
            Ok(accepted) => accepted,
            Err(Break::Refused(error)) => return tracing::warn!(%peer, "turned away: {}", error.message()),
            Err(Break::Dropped(error)) => return tracing::debug!(%peer, "no handshake: {error}"),
        };
        match self.find_or_start_session(&hello, token, lease, peer) {
            Ok(SessionHandle { link, inbox }) => link.run(channel, |frame, credit| {
                let _ = inbox.send(Event::Frame(frame, credit));
                Ok(())
            }),
            Err(error) => {
                tracing::warn!(%peer, "turned away: {}", error.message());
                Link::turn_away(channel, &error);
            }
        }
    }

    fn check_room(&self, sessions: &HashMap<Token, SessionHandle>) -> Result<()> {
        let limit = self.options.borrowers;
        if sessions.len() < limit {
            return Ok(());
        }
        let message =
            format!("the lender has {limit} borrowers, which is its limit (`borrowers`); try later");
        Err(Code::QuotaExceeded.because(message).with("limit", "borrowers"))
    }

    fn find_or_start_session(
        self: &Arc<Self>,
        hello: &Hello,
        token: Token,
        lease: Option<Lease>,
        peer: SocketAddr,
    ) -> Result<SessionHandle> {
        let mut sessions = self.sessions.lock();
        if let Some(handle) = sessions.get(&token) {
            tracing::info!(%peer, "a borrower came back");
            return Ok(handle.clone());
        }
        let lease = lease.ok_or_else(|| {
            Code::DeviceLost
                .because("this session is gone: it was silent too long, or the lender started again")
        })?;
        self.check_room(&sessions)?;
        let (inbox, events) = mpsc::channel();
        let link = Link::new(hello.compression, self.options.silence)?;
        let lender = self.clone();
        let handle = SessionHandle { link, inbox };
        let SessionHandle { link, inbox } = handle.clone();
        let serve = move || {
            tracing::info!(%peer, "a borrower came");
            let limits = &lender.options.limits;
            let allowance = lender.welcome.allowance;
            let (end, usage) = Session::run(&lender.runtime, limits, allowance, lease, link, inbox, events);
            lender.sessions.lock().remove(&token);
            let launches = usage.launches;
            let gpu_seconds = usage.gpu_time.as_secs_f64();
            let how = match end {
                End::Here(Some(error)) => format!("was dismissed: {}", error.message()),
                End::There(Some(error)) => format!("left, saying: {:?}", error.message()),
                End::Silence => "was silent too long (`link-silence`)".into(),
                _ => "left".into(),
            };
            tracing::info!(%peer, launches, gpu_seconds, bytes_held = usage.memory, "a borrower {how}");
        };
        spawn("warpbox-session", serve).inspect_err(|_| handle.link.end(End::Here(None)))?;
        sessions.insert(token, handle.clone());
        Ok(handle)
    }
}
