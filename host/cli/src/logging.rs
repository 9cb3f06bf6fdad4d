//! The log, on standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

/// A server's lines have times, and are JSON unless a person is watching.
pub fn start(is_server: bool) {
    let filter =
        EnvFilter::try_from_env("WARPBOX_LOG").unwrap_or_else(|_| EnvFilter::new("warn,warpbox=info"));
    // The NATS client's own debugging quotes messages, which hold secrets.
    let filter = "async_nats=warn".parse().into_iter().fold(filter, EnvFilter::add_directive);
    let is_watched = stderr().is_terminal();
    let format = tracing_subscriber::fmt()
        .with_writer(stderr)
        .with_ansi(is_watched && std::env::var_os("NO_COLOR").is_none())
        .with_target(false)
        // Saying that standard error is closed would panic.
        .log_internal_errors(false)
        .with_env_filter(filter);
    match (is_server, is_watched) {
        (false, _) => format.without_time().init(),
        (true, true) => format.init(),
        (true, false) => format.json().flatten_event(true).with_span_list(false).init(),
    }
}
