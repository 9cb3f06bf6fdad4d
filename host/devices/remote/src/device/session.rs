//! Opens a session, connects again when its link drops, and gives it up.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use parking_lot::Mutex;
use warpbox_device::{Code, Error, Event, Finished, Info, Notify, Result};

use super::code::{Catalogue, NameCache};
use super::{Ledger, Options, Remote, Shared, progress};
use crate::Key;
use crate::key::{Identity, random};
use crate::link::{Break, Channel, End, Link, Token, spawn};
use crate::message::{Hello, Welcome, printable};

/// The pause between attempts to connect doubles, between these bounds.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// An attempt that hangs must leave time for others.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(3);

struct Dialler {
    /// Looked up once, since that can take any time.
    addresses: Vec<SocketAddr>,
    key: Key,
    hello: Hello,
    token: Token,
    silence: Duration,
}

impl Remote {
    /// `address` is `HOST:PORT`. This waits for the lender's answer.
    pub fn open(address: &str, options: &Options, notify: Notify) -> Result<Self> {
        let id = format!("remote:{address}");
        let identity = Identity::open(options.directory, options.key)?;
        let unknown = |error| Code::NotFound.because(format!("cannot find the host of {id}: {error}"));
        let dialler = Dialler {
            addresses: address.to_socket_addrs().map_err(unknown)?.collect(),
            key: options.key.clone(),
            hello: Hello {
                is_new: true,
                shelf: identity.name(&[b"shelf"]),
                compression: options.compression,
            },
            token: random()?,
            silence: options.silence,
        };
        let (channel, welcome) = dialler.dial(options.silence).map_err(|reason| match reason {
            Break::Refused(error) => error.code().because(format!("cannot borrow {id}: {}", error.message())),
            Break::Dropped(error) => Code::NotFound.because(format!(
                "cannot reach {id}: {error}; check that `warpbox lend` listens there, and on more than loopback"
            )),
        })?;
        let ledger = Ledger {
            catalogue: Catalogue::new(welcome.allowance),
            kept: welcome.kept.iter().copied().collect(),
            round_trips: 1,
            ..Ledger::default()
        };
        let remote = Self(Arc::new(Shared {
            info: info(id, &welcome, options.memory_bytes)?,
            link: Link::new(options.compression, options.silence)?,
            identity,
            name_cache: NameCache::new(),
            round_trip: channel.round_trip,
            ledger: Mutex::new(ledger),
            events: Mutex::default(),
            notify,
            epoch: Instant::now(),
            progress: Default::default(),
        }));
        let shared = remote.0.clone();
        spawn("warpbox-receive", move || dialler.stay_connected(&shared, channel))?;
        if options.progress {
            progress::show(&remote.0)?;
        }
        Ok(remote)
    }
}

/// The runtime divides by these and subtracts from them, so they must be those of some device.
fn info(id: String, welcome: &Welcome, memory_bytes: Option<u64>) -> Result<Info> {
    let &Welcome { capability, multiprocessors, max_shared_bytes, accelerated, .. } = welcome;
    if !(70..1000).contains(&capability)
        || !(1..=1 << 16).contains(&multiprocessors)
        || !(16 << 10..=16 << 20).contains(&max_shared_bytes)
        || welcome.memory_bytes > 1 << 48
    {
        return Err(Code::Unsupported.because(format!("{id} describes a device that cannot exist")));
    }
    let memory_bytes = welcome.memory_bytes.min(memory_bytes.unwrap_or(u64::MAX));
    let name = format!("{:.200}", printable(&welcome.name, false));
    tracing::debug!("{id} lends {} of {name}", ByteSize(memory_bytes));
    Ok(Info { id, name, capability, multiprocessors, max_shared_bytes, memory_bytes, accelerated })
}

impl Dialler {
    fn dial(&self, timeout: Duration) -> std::result::Result<(Channel, Welcome), Break> {
        Channel::connect(&self.addresses, &self.key, (&self.hello, &self.token), timeout)
    }

    fn stay_connected(mut self, shared: &Shared, first: Channel) {
        let mut channel = Some(first);
        let mut pause = Duration::ZERO;
        let mut last_failure = String::new();
        let end = loop {
            if let Some(channel) = channel.take() {
                let before = shared.link.traffic().received;
                shared.link.run(channel, |frame, _credit| shared.receive(frame));
                if shared.link.traffic().received > before {
                    self.hello.is_new = false;
                    pause = Duration::ZERO;
                    last_failure = String::new();
                }
            }
            let left = match shared.link.outlook() {
                Ok(left) => left,
                Err(end) => break end,
            };
            std::thread::sleep(pause.min(left));
            match self.dial(left.saturating_sub(pause).clamp(FIRST_PAUSE, LONGEST_ATTEMPT)) {
                Ok((next, _)) => {
                    tracing::debug!("connected to {} again", shared.info.id);
                    shared.ledger.lock().round_trips += 1;
                    channel = Some(next);
                }
                Err(Break::Dropped(error)) => last_failure = format!(" ({error})"),
                Err(Break::Refused(error)) => last_failure = format!(" ({})", error.message()),
            }
            pause = (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        };
        let reason = match end {
            End::Here(None) => return,
            End::Here(Some(error)) => format!("this borrower {}", error.message()),
            End::There(None) => "the lender has stopped".into(),
            End::There(Some(error)) => format!("the lender says: {}", error.message()),
            End::Silence => {
                let limit = humantime::format_duration(self.silence);
                format!(
                    "the lender was silent for {limit}, which is the limit (`link-silence`){last_failure}"
                )
            }
        };
        shared.lose(Code::DeviceLost.because(format!("{} is lost: {reason}", shared.info.id)));
    }
}

impl Shared {
    fn lose(&self, error: Error) {
        tracing::debug!("{}", error.message());
        self.update_progress(false);
        let mut ledger = self.ledger.lock();
        ledger.loss = Some(error.clone());
        ledger.unawaited = 0;
        ledger.read_bytes_left = 0;
        // The loss is reported first under id 0, which no operation has: none caused it, and none may be pending.
        let ids = [0].into_iter().chain(ledger.pending.drain().map(|(id, _)| id));
        self.events.lock().extend(ids.map(|id| Event::Finished(Finished::new(id, Err(error.clone())))));
        drop(ledger);
        (self.notify)();
    }
}
