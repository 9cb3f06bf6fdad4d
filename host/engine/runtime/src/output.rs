//! What a tenant's kernels print. It waits here until the tenant next waits for anything, so the
//! engine never formats text or blocks on a pipe.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bytesize::ByteSize;
use parking_lot::Mutex;
use warpbox_device::Printed;
use warpbox_ptx::{Valid, printf};

/// What one launch printed, not yet formatted.
struct Printout {
    kernel: Arc<Valid>,
    /// The address of its module's variables, which hold its strings.
    data: u64,
    records: Vec<u64>,
}

#[derive(Default)]
struct Backlog {
    launches: Vec<Printout>,
    bytes: u64,
    is_cut: bool,
}

pub(crate) struct Output {
    limit: u64,
    backlog: Mutex<Backlog>,
    has_backlog: AtomicBool,
    pub sink: Mutex<Box<dyn Write + Send>>,
}

impl Output {
    pub fn new(limit: u64) -> Self {
        Self {
            limit,
            backlog: Mutex::default(),
            has_backlog: AtomicBool::new(false),
            sink: Mutex::new(Box::new(std::io::stdout())),
        }
    }

    pub fn add(&self, kernel: Arc<Valid>, data: u64, Printed { records, is_cut, data: moved }: Printed) {
        let mut backlog = self.backlog.lock();
        let has_room = !backlog.is_cut && backlog.bytes < self.limit;
        backlog.is_cut |= is_cut || !has_room;
        if has_room {
            backlog.bytes += 8 * records.len() as u64;
            backlog.launches.push(Printout { kernel, data: moved.unwrap_or(data), records });
        }
        self.has_backlog.store(true, SeqCst);
    }

    pub fn flush(&self) {
        if !self.has_backlog.load(SeqCst) {
            return;
        }
        let mut sink = self.sink.lock();
        self.has_backlog.store(false, SeqCst);
        let backlog = std::mem::take(&mut *self.backlog.lock());
        let mut text = Vec::new();
        let limit = usize::try_from(self.limit).unwrap_or(usize::MAX);
        let is_whole = backlog.launches.iter().all(|Printout { kernel, data, records }| {
            printf::render(kernel.kernel(), *data, records, limit, &mut text)
        });
        if backlog.is_cut || !is_whole {
            let gap = if text.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" };
            let _ = writeln!(
                text,
                "{gap}[kernel output was cut: a launch can record 1 MiB of values, and {} can wait to be shown (`printf-output`)]",
                ByteSize(self.limit)
            );
        }
        // As for any program, a closed output is no reason to fail the work.
        let _ = sink.write_all(&text).and_then(|()| sink.flush());
    }
}
