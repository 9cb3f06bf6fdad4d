//! The log, on standard error.
//!
//! A write there blocks for as long as its reader does, and a server must not. So a server's lines go into
//! a [`Backlog`], and one thread does nothing but write them out. If it falls behind, the sources with the
//! most lines waiting lose their new ones, and the log later says how many.

use std::backtrace::Backtrace;
use std::fmt::{self, Write as _};
use std::io::{IsTerminal, Write as _, stderr};
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;
use warpbox_cell::{Backlog, Taken};

use crate::terminal;

/// For each source, in bytes: the lines of some 500 requests.
const ALLOWANCE: usize = 256 << 10;
/// How long a process that is ending waits for its last lines to be read.
const LAST_WAIT: Duration = Duration::from_secs(2);

/// Only a server has one.
static QUEUE: OnceLock<Queue> = OnceLock::new();

struct Queue {
    state: Mutex<State>,
    has_lines: Condvar,
    is_written: Condvar,
}

struct State {
    backlog: Backlog<Source, String>,
    /// Whether the thread has a line that it took from the backlog.
    is_writing: bool,
}

/// Lines that share an allowance.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Source {
    target: &'static str,
    /// Their `tenant` field, or else their `key`.
    owner: Option<String>,
}

/// Dropping it waits briefly for the lines that are still queued.
pub struct Log;

impl Drop for Log {
    fn drop(&mut self) {
        flush();
    }
}

/// A server's lines have times, and are JSON unless a person is watching.
pub fn start(is_server: bool) -> Log {
    let filter =
        EnvFilter::try_from_env("WARPBOX_LOG").unwrap_or_else(|_| EnvFilter::new("warn,warpbox=info"));
    // The NATS client's own debugging quotes messages, which hold secrets.
    let filter = filter.add_directive("async_nats=warn".parse().expect("it is a valid directive"));
    let is_watched = stderr().is_terminal();
    let has_colour = is_watched && std::env::var_os("NO_COLOR").is_none();
    let format = tracing_subscriber::fmt::format().with_ansi(has_colour).with_target(false);
    let plain_fields = debug_fn(write_field).delimited(" ");
    let subscriber = tracing_subscriber::fmt()
        .with_writer(stderr)
        // Saying that standard error is closed would panic.
        .log_internal_errors(false)
        .with_env_filter(filter);
    if !is_server {
        subscriber.fmt_fields(plain_fields).event_format(format.without_time()).init();
        return Log;
    }

    start_queue();
    let subscriber = subscriber.with_writer(std::io::sink);
    if is_watched {
        subscriber.fmt_fields(plain_fields).event_format(Queued { format, is_json: false }).init();
    } else {
        let format = format.json().flatten_event(true).with_span_list(false);
        subscriber.json().event_format(Queued { format, is_json: true }).init();
    }
    Log
}

/// Writes text that is no event. In a server it follows the lines that are queued.
pub fn write(text: String) {
    match QUEUE.get() {
        Some(queue) => queue.push(Source { target: "", owner: None }, text),
        None => drop(stderr().write_all(text.as_bytes())),
    }
}

fn start_queue() {
    let queue = QUEUE.get_or_init(|| Queue {
        state: Mutex::new(State { backlog: Backlog::new(ALLOWANCE), is_writing: false }),
        has_lines: Condvar::new(),
        is_written: Condvar::new(),
    });
    let writer = std::thread::Builder::new().name("warpbox-log".into());
    writer.spawn(|| queue.write_out()).expect("a new process can start a thread");
    // The usual hook would write from the thread that panicked, and so could block it.
    std::panic::set_hook(Box::new(|panic| write(format!("{panic}\n{}\n", Backtrace::capture()))));
}

fn flush() {
    if let Some(queue) = QUEUE.get() {
        let is_busy = |state: &mut State| state.is_writing || !state.backlog.is_empty();
        queue.is_written.wait_while_for(&mut queue.state.lock(), is_busy, LAST_WAIT);
    }
}

impl Queue {
    fn push(&self, source: Source, line: String) {
        let length = line.len();
        self.state.lock().backlog.push(source, line, length);
        self.has_lines.notify_one();
    }

    fn write_out(&self) {
        loop {
            match self.take() {
                // One write for each line, so that the lines of a server and its cells do not mix.
                Taken::Line(line) => drop(stderr().write_all(line.as_bytes())),
                Taken::Gap { source, count, .. } => tracing::warn!(
                    dropped = count,
                    kind = source.target,
                    owner = source.owner,
                    "lines were dropped, since standard error was not read in time"
                ),
            }
        }
    }

    fn take(&self) -> Taken<Source, String> {
        let mut state = self.state.lock();
        loop {
            let taken = state.backlog.pop();
            state.is_writing = taken.is_some();
            if let Some(taken) = taken {
                return taken;
            }
            self.is_written.notify_all();
            self.has_lines.wait(&mut state);
        }
    }
}

/// Formats an event as `format` does, and queues the line. A writer would not learn whose it is.
struct Queued<F> {
    format: F,
    is_json: bool,
}

impl<S, N, F> FormatEvent<S, N> for Queued<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, _: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut line = String::new();
        self.format.format_event(context, Writer::new(&mut line), event)?;
        if self.is_json {
            line = plain_json(&line)?;
        }
        let mut source = Source { target: event.metadata().target(), owner: None };
        event.record(&mut source);
        if let Some(queue) = QUEUE.get() {
            queue.push(source, line);
        }
        Ok(())
    }
}

impl Visit for Source {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "tenant" || (field.name() == "key" && self.owner.is_none()) {
            self.owner = Some(value.into());
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}

fn write_field(writer: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let text = terminal::plain(&format!("{value:?}"));
    match field.name() {
        "message" => write!(writer, "{text}"),
        name => write!(writer, "{name}={text}"),
    }
}

/// The same value, with hidden characters as escapes, since a log file is often shown in a terminal.
fn plain_json(line: &str) -> Result<String, fmt::Error> {
    let mut shown = String::with_capacity(line.len());
    for character in line.chars() {
        if character == '\n' || !terminal::is_hidden(character) {
            shown.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            write!(shown, "\\u{unit:04x}")?;
        }
    }
    Ok(shown)
}
