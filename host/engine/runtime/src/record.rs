//! What a run did: a timeline, and the graph of its dependencies.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use warpbox_device::{Code, Part, Timing};
use warpbox_sched::fleet::{Migration, Payload, Purpose};
use warpbox_sched::{Access, BufferId, Hazards, OpId, Place};

use crate::devices::Devices;
use crate::job::{Job, Task};

/// Recording stops at this many operations, parts or edges, so that its memory is bounded.
const MAX_OPERATIONS: usize = 200_000;
const MAX_ENTRIES: usize = 10 * MAX_OPERATIONS;

/// One call of a tenant's.
struct Entry {
    name: String,
    /// Every operation that it follows directly, whether or not that had finished in time.
    after: Vec<OpId>,
    error: Option<Code>,
}

/// What one part of an operation did.
enum Activity {
    Transfer { entry: usize },
    Blocks { entry: usize, part: Part },
    Migration { name: &'static str, bytes: u64, from: Option<usize> },
}

/// One span of the timeline.
struct Run {
    device: usize,
    timing: Timing,
    activity: Activity,
}

#[derive(Default)]
pub(crate) struct Recorder {
    /// In the order of their numbers, from 1.
    entries: Vec<Entry>,
    hazards: FxHashMap<BufferId, Hazards>,
    runs: Vec<Run>,
    /// How many seconds each device's clock is behind ours: the least that any report came late by.
    lags: Vec<f64>,
    size: usize,
    is_full: bool,
}

impl Recorder {
    pub fn new(devices: usize) -> Self {
        Self { lags: vec![f64::MAX; devices], ..Self::default() }
    }

    pub fn has_room(&self) -> bool {
        self.runs.len() < MAX_ENTRIES
    }

    /// Must hear of every call, in order. Returns its entry.
    pub fn submitted(&mut self, name: &str, accesses: impl Iterator<Item = Access>) -> Option<usize> {
        if self.entries.len() == MAX_OPERATIONS || self.size > MAX_ENTRIES {
            if !std::mem::replace(&mut self.is_full, true) {
                tracing::warn!("the trace and the graph stop after {} operations", self.entries.len());
            }
            return None;
        }
        let op = OpId(self.entries.len() as u64 + 1);
        let mut after = BTreeSet::new();
        for Access { buffer, range, mode } in accesses.filter(|access| !access.range.is_empty()) {
            self.size +=
                self.hazards.entry(buffer).or_default().record(op, range, mode, |_| true, &mut after);
        }
        after.remove(&op);
        self.size += after.len();
        self.entries.push(Entry { name: name.into(), after: after.into_iter().collect(), error: None });
        Some(self.entries.len() - 1)
    }

    pub fn ran(&mut self, now: Duration, device: usize, payload: &Payload<Box<Job>>, timing: Timing) {
        let activity = match payload {
            Payload::Requested { work: job, .. } => match (job.entry, &job.task) {
                (Some(entry), Task::Launch(piece)) => {
                    Activity::Blocks { entry, part: piece.parts.get(job.result.parts) }
                }
                (Some(entry), _) => Activity::Transfer { entry },
                (None, _) => return,
            },
            Payload::Migration(Migration::Zero { range, .. }) if !self.is_full => {
                Activity::Migration { name: "zero", bytes: range.end - range.start, from: None }
            }
            Payload::Migration(Migration::Move { from, range, purpose, .. }) if !self.is_full => {
                let name = match purpose {
                    Purpose::Fetch if from.place == Place::Host => "fetch from host",
                    Purpose::Fetch => "fetch from device",
                    Purpose::Relay => "relay to host",
                    Purpose::Evict => "evict",
                };
                Activity::Migration { name, bytes: range.end - range.start, from: from.place.device() }
            }
            _ => return,
        };
        let lag = now.as_secs_f64() - (timing.start + timing.duration).as_secs_f64();
        self.lags[device] = self.lags[device].min(lag);
        if self.has_room() {
            self.runs.push(Run { device, timing, activity });
        }
    }

    pub fn failed(&mut self, entry: usize, code: Code) {
        self.entries[entry].error.get_or_insert(code);
    }

    /// The trace event format, with a process for each device and a track for each of its lanes.
    pub fn trace(&self, devices: &Devices) -> String {
        let title = |kind, device: usize, lane, name: String| {
            let args = json!({ "name": name });
            json!({ "ph": "M", "name": kind, "pid": device + 1, "tid": lane, "args": args })
        };
        let processes = devices.iter().map(|device| device.info()).enumerate();
        let processes = processes
            .map(|(index, info)| title("process_name", index, 0, format!("{} ({})", info.id, info.name)));
        let lanes: BTreeSet<_> = self.runs.iter().map(|run| (run.device, run.timing.lane)).collect();
        let lanes = lanes.into_iter().map(|(device, lane)| {
            let word = if devices[device].info().accelerated { "stream" } else { "lane" };
            title("thread_name", device, lane, format!("{word} {lane}"))
        });
        let runs = self.runs.iter().map(|Run { device, timing, activity }| {
            let (name, kind, args) = self.describe(activity, devices);
            let start = (timing.start.as_secs_f64() + self.lags[*device]).max(0.0);
            json!({
                "ph": "X", "name": name, "cat": kind, "pid": device + 1, "tid": timing.lane,
                "ts": start * 1e6, "dur": timing.duration.as_secs_f64() * 1e6, "args": args,
            })
        });
        let events: Vec<String> = processes.chain(lanes).chain(runs).map(|event| event.to_string()).collect();
        format!("{{\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }

    fn describe(&self, activity: &Activity, devices: &Devices) -> (&str, &'static str, Value) {
        let outcome = |entry: usize| self.entries[entry].error.map_or("ok", Code::name);
        match *activity {
            Activity::Transfer { entry } => (
                &self.entries[entry].name,
                "transfer",
                json!({ "operation": entry + 1, "outcome": outcome(entry) }),
            ),
            Activity::Blocks { entry, part: Part { first, blocks } } => {
                let args = json!({
                    "operation": entry + 1, "outcome": outcome(entry), "first_block": first, "blocks": blocks,
                });
                (&self.entries[entry].name, "kernel", args)
            }
            Activity::Migration { name, bytes, from } => (
                name,
                "chore",
                json!({ "bytes": bytes, "from": from.map(|device| &devices[device].info().id) }),
            ),
        }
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
            for earlier in &entry.after {
                let _ = writeln!(dot, "  n{} -> n{op};", earlier.0);
            }
        }
        dot + "}\n"
    }
}
