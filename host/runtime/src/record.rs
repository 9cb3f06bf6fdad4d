//! What a run did: totals, a timeline, and the graph of its dependencies.

use std::collections::BTreeSet;
use std::fmt::Write;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;
use warpbox_device::{Code, Error, Info, Timing};
use warpbox_ptx::Removed;
use warpbox_sched::{Access, BufferId, Hazards, OpId};

/// Recording stops at this many operations, parts or edges, so that its memory is bounded.
const MAX_OPERATIONS: usize = 200_000;
const MAX_ENTRIES: usize = 10 * MAX_OPERATIONS;

/// Totals since the runtime started. `--stats` writes them as JSON, under these names.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    pub launches: u64,
    /// Pieces of grids that went to a device.
    pub parts: u64,
    /// Checks of global accesses, as sites summed over launches.
    pub global_checks_kept: u64,
    pub global_checks_removed: u64,
    /// The same for accesses that can reach only shared or local memory.
    pub private_checks_kept: u64,
    pub private_checks_removed: u64,
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    pub bytes_between_devices: u64,
    pub wire_bytes_sent: u64,
    pub wire_bytes_received: u64,
    pub round_trips: u64,
}

impl Stats {
    /// A launch's checks count as kept until it is known which variant ran it.
    pub(crate) fn count_removed(&mut self, Removed { global, private }: Removed) {
        self.global_checks_kept -= global as u64;
        self.global_checks_removed += global as u64;
        self.private_checks_kept -= private as u64;
        self.private_checks_removed += private as u64;
    }
}

struct Entry {
    name: String,
    /// Every operation that it follows directly, whether or not that had finished in time.
    after: Vec<OpId>,
    error: Option<Code>,
}

#[derive(Default)]
pub(crate) struct Recorder {
    /// In the order of their numbers, from 1.
    entries: Vec<Entry>,
    hazards: FxHashMap<BufferId, Hazards>,
    runs: Vec<(OpId, Timing)>,
    size: usize,
    is_full: bool,
}

impl Recorder {
    pub fn holds(&self, op: OpId) -> bool {
        op.0 as usize <= self.entries.len() && self.runs.len() < MAX_ENTRIES
    }

    /// Must hear of every operation, in order.
    pub fn submitted(&mut self, name: &str, accesses: &[Access]) {
        if self.entries.len() == MAX_OPERATIONS || self.size > MAX_ENTRIES {
            if !std::mem::replace(&mut self.is_full, true) {
                tracing::warn!("the trace and the graph stop after {} operations", self.entries.len());
            }
            return;
        }
        let (op, mut after) = (OpId(self.entries.len() as u64 + 1), BTreeSet::new());
        for Access { buffer, range, mode } in accesses.iter().filter(|access| !access.range.is_empty()) {
            self.size += self.hazards.entry(*buffer).or_default().record(
                op,
                range.clone(),
                *mode,
                |_| true,
                &mut after,
            );
        }
        after.remove(&op);
        self.size += after.len();
        self.entries.push(Entry { name: name.into(), after: after.into_iter().collect(), error: None });
    }

    pub fn ran(&mut self, op: OpId, timing: Timing) {
        if self.holds(op) {
            self.runs.push((op, timing));
        }
    }

    pub fn retired(&mut self, op: OpId, error: Option<&Error>) {
        if let Some(entry) = self.entries.get_mut(op.0 as usize - 1) {
            entry.error = error.map(Error::code);
        }
    }

    /// The trace event format, with a track for each of the device's lanes.
    pub fn trace(&self, device: &Info) -> String {
        let title = |kind, lane, name: String| json!({ "ph": "M", "name": kind, "pid": 1, "tid": lane, "args": { "name": name } });
        let lanes: BTreeSet<u32> = self.runs.iter().map(|(_, timing)| timing.lane).collect();
        let word = if device.accelerated { "stream" } else { "lane" };
        let titles = lanes.into_iter().map(|lane| title("thread_name", lane, format!("{word} {lane}")));
        let runs = self.runs.iter().map(|(op, timing)| {
            let entry = &self.entries[op.0 as usize - 1];
            let [start, duration] = [timing.start, timing.duration].map(|time| time.as_secs_f64() * 1e6);
            let args = json!({ "operation": op.0, "outcome": entry.error.map_or("ok", Code::name) });
            json!({ "ph": "X", "name": entry.name, "pid": 1, "tid": timing.lane, "ts": start, "dur": duration, "args": args })
        });
        let events = [title("process_name", 0, format!("{} ({})", device.id, device.name))]
            .into_iter()
            .chain(titles)
            .chain(runs);
        format!(
            "{{\"traceEvents\":[\n{}\n]}}\n",
            events.map(|event| event.to_string()).collect::<Vec<_>>().join(",\n")
        )
    }

    pub fn graph(&self) -> String {
        let mut dot = String::from("digraph warpbox {\n  node [shape=box];\n");
        for (op, entry) in (1..).zip(&self.entries) {
            // A kernel's name is the guest's text, and must stay text.
            let name = entry.name.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            let _ = match entry.error {
                Some(code) => writeln!(dot, "  n{op} [label=\"{name}\\n{}\", color=red];", code.name()),
                None => writeln!(dot, "  n{op} [label=\"{name}\"];"),
            };
            entry.after.iter().for_each(|earlier| _ = writeln!(dot, "  n{} -> n{op};", earlier.0));
        }
        dot + "}\n"
    }
}
