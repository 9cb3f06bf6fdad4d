//! The connection to NATS.

use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::{Client, ConnectError, ConnectErrorKind, Event, rustls};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::{Error, ErrorKind, Options, Result, login};

/// NATS's default. Everything is cut to fit it.
pub(crate) const MESSAGE_SIZE: usize = 1 << 20;
/// The time between pings. After three with no answer, the node turns to another server.
const PING: Duration = Duration::from_secs(2);
/// How long work waits for a lost connection to be replaced.
const RECONNECT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);

/// It reconnects by itself for as long as a clone of it lives.
#[derive(Clone)]
pub struct Link {
    pub(crate) client: Client,
    replicas: Option<usize>,
    /// Told of each new connection.
    pub(crate) connected: Arc<Notify>,
}

impl Link {
    /// With `may_wait`, servers that do not answer are no error. Those that refuse this node are.
    pub async fn open(options: &Options, may_wait: bool) -> Result<Self> {
        if options.replicas.is_some_and(|count| !(1..=5).contains(&count)) {
            return Err(ErrorKind::Invalid.because("the cluster's `replicas` is from 1 to 5"));
        }
        let connected = Arc::new(Notify::new());
        let servers = login::servers(options)?;
        let settings = || {
            let connected = connected.clone();
            let settings = login::settings(options)?.name("warpbox").ping_interval(PING).max_reconnects(None);
            let delay =
                |attempts: usize| Duration::from_millis(50 * attempts.saturating_sub(1).min(10) as u64);
            Ok::<_, Error>(settings.reconnect_delay_callback(delay).event_callback(move |event| {
                report(&event, &connected);
                async {}
            }))
        };
        let client = match settings()?.connect(&servers).await.map_err(|error| explain(&error, &servers)) {
            Err(error) if may_wait && error.kind == ErrorKind::Unreachable => {
                tracing::warn!("{error}. Until it answers, this node serves what it holds");
                let waiting = settings()?.retry_on_initial_connect().connect(&servers).await;
                waiting.map_err(|error| explain(&error, &servers))?
            }
            other => other?,
        };
        let link = Self { client, replicas: options.replicas, connected };
        if link.is_up() && link.client.max_payload() < MESSAGE_SIZE {
            return Err(
                ErrorKind::Invalid.because("NATS has a `max_payload` of under 1MB, its default; raise it")
            );
        }
        Ok(link)
    }

    pub fn is_up(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// How often it has connected.
    pub(crate) fn connections(&self) -> u64 {
        self.client.statistics().connects.load(Relaxed)
    }

    pub(crate) fn replicas(&self) -> usize {
        self.replicas.unwrap_or(if self.client.server_info().cluster.is_some() { 3 } else { 1 })
    }

    /// Without a connection, the client would keep a message and send it whenever it next could.
    pub(crate) fn check(&self) -> Result<()> {
        if !self.is_up() {
            return Err(ErrorKind::Unreachable.because("no NATS server can be reached"));
        }
        Ok(())
    }

    /// Tries again while NATS is unreachable, as it is while its servers choose a leader. That goes on for
    /// `patience`, but only briefly with no server at all.
    pub async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        patience: Duration,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let mut first_failure = None;
        let mut last_up = Instant::now();
        loop {
            match attempt().await {
                Err(error) if error.kind == ErrorKind::Unreachable => {
                    let is_first = first_failure.is_none();
                    let since = *first_failure.get_or_insert_with(Instant::now);
                    if is_first || self.is_up() {
                        last_up = Instant::now();
                    }
                    if since.elapsed() >= patience || last_up.elapsed() >= RECONNECT {
                        return Err(error);
                    }
                    tokio::time::sleep(RETRY).await;
                }
                outcome => return outcome,
            }
        }
    }
}

fn report(event: &Event, connected: &Notify) {
    match event {
        Event::Connected => {
            tracing::info!("connected to NATS");
            connected.notify_one();
        }
        Event::Disconnected => tracing::warn!("lost the connection to NATS"),
        Event::ServerError(_) | Event::SlowConsumer(_) => tracing::warn!("NATS: {event}"),
        _ => tracing::debug!("NATS: {event}"),
    }
}

fn explain(error: &ConnectError, servers: &[async_nats::ServerAddr]) -> Error {
    let names: Vec<_> = servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).collect();
    let is_tls = error.kind() == ConnectErrorKind::Tls || has_tls_cause(error);
    let (kind, remedy) = match error.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => (
            ErrorKind::Denied,
            "check `--cluster-credentials-file`, `--cluster-user` and `--cluster-password-file`, or `--cluster-token-file`",
        ),
        _ if is_tls => (
            ErrorKind::Denied,
            "check that it uses TLS, and `--cluster-ca-file`, `--cluster-certificate` and `--cluster-key`",
        ),
        _ => (ErrorKind::Unreachable, "check the URLs, and that it is running"),
    };
    kind.because(format!("cannot connect to NATS at {}: {error}; {remedy}", names.join(", ")))
}

/// Under TLS 1.3 a server refuses a client's certificate after the handshake, so that comes as a failed read.
fn has_tls_cause(error: &ConnectError) -> bool {
    let failed_io = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    failed_io.and_then(io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
}
