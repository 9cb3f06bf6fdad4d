//! The guest in `benches/workloads`, on several devices, split, and short of memory. It checks its own
//! results against a CPU reference, and prints a digest of their bits.

use crate::support::{complaints, device, guest, json, warpbox};

/// Programs of many launches, each with a memory cap that is about half of its data.
const GRAPHS: [(&str, &str); 8] = [
    ("vec", "36KiB"),
    ("bs", "48KiB"),
    ("ml", "384KiB"),
    ("cg", "10KiB"),
    ("mul", "12KiB"),
    ("img", "20KiB"),
    ("hits", "7KiB"),
    ("dl", "80KiB"),
];

/// A single grid with a thread per element.
struct Grid {
    name: &'static str,
    /// A memory cap below what its launch touches, if it can be paged.
    half: Option<&'static str>,
    /// A cap that holds a whole launch, but not two instances.
    whole: &'static str,
}

const GRIDS: [Grid; 5] = [
    Grid { name: "matmul", half: Some("26KiB"), whole: "48KiB" },
    Grid { name: "stencil", half: Some("24KiB"), whole: "48KiB" },
    Grid { name: "convolution", half: Some("17KiB"), whole: "34KiB" },
    // Each block reads all bodies, so it is not paged.
    Grid { name: "nbody", half: None, whole: "7KiB" },
    Grid { name: "black-scholes", half: Some("112KiB"), whole: "224KiB" },
];

/// Blocks add to one float in no fixed order, so the last bits of these may vary.
const WITH_FLOAT_ATOMICS: [&str; 3] = ["vec", "hits", "dl"];

struct Outcome {
    name: String,
    command: String,
    digest: String,
    stats: serde_json::Value,
}

/// `flags` follows the device's name directly, as in `/4 --split always`.
fn run(name: &str, flags: &str, instances: u32) -> Result<Outcome, String> {
    let folder = tempfile::tempdir().unwrap();
    let stats = folder.path().join("stats.json");
    // A fixed variant, since a GPU may round two variants of a kernel differently.
    let flags = format!("run --variant lean --device {}{flags}", device());
    let args = format!("{name} test {instances}");
    let ran = warpbox(&flags).arg("--stats").arg(&stats).arg(guest("workloads")).args(&args).run();
    let command = format!("{flags} workloads.wasm {args}");
    match ran.out.trim().strip_prefix("ok ") {
        Some(digest) if ran.outcome() == "ok" => {
            Ok(Outcome { name: name.into(), command, digest: digest.into(), stats: json(stats) })
        }
        _ => Err(format!("{command}: {}{}", ran.out, ran.err)),
    }
}

impl Outcome {
    fn count(&self, key: &str) -> u64 {
        self.stats[key].as_u64().unwrap()
    }

    fn require(self, holds: bool, complaint: &str) -> Result<Self, String> {
        if holds { Ok(self) } else { Err(format!("{}: {complaint}: {}", self.command, self.stats)) }
    }

    fn matches(self, plain: &Self) -> Result<Self, String> {
        let holds = self.digest == plain.digest || WITH_FLOAT_ATOMICS.contains(&self.name.as_str());
        self.require(holds, "the bits differ from those of one device")
    }

    fn was_split(self) -> Result<Self, String> {
        let holds = self.count("parts") > self.count("launches");
        self.require(holds, "no launch ran in parts")
    }

    fn evicted(self) -> Result<Self, String> {
        let holds = self.count("bytes_evicted") > 0;
        self.require(holds, "nothing was evicted")
    }
}

/// Runs on one, two and four devices, and returns the first.
fn on_one_two_and_four(name: &str) -> Result<Outcome, String> {
    let plain = run(name, "", 1)?;
    for devices in ["/2", "/4"] {
        run(name, devices, 1)?.matches(&plain)?;
    }
    Ok(plain)
}

#[track_caller]
fn all_pass<T: Sync>(items: &[T], check: impl Fn(&T) -> Result<Outcome, String> + Sync) {
    let complaints = complaints(items, |item| check(item).map(drop));
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn graphs_are_right_on_any_devices_and_when_evicted() {
    all_pass(&GRAPHS, |&(name, cap)| {
        let plain = on_one_two_and_four(name)?;
        run(name, &format!(",memory={cap}"), 1)?.matches(&plain)?.evicted()
    });
}

#[test]
fn grids_keep_their_bits_when_split_and_paged() {
    all_pass(&GRIDS, |&Grid { name, half, whole }| {
        let plain = on_one_two_and_four(name)?;
        for flags in ["/2 --split always", "/4 --split always"] {
            run(name, flags, 1)?.matches(&plain)?.was_split()?;
        }
        match half {
            Some(half) => run(name, &format!(",memory={half}"), 1)?.matches(&plain)?.was_split()?.evicted(),
            None => run(name, &format!(",memory={whole}"), 2)?.matches(&plain)?.evicted(),
        }
    });
}

#[test]
fn grid_stride_loops_keep_their_bits_when_asked_to_split_and_when_evicted() {
    all_pass(&GRIDS, |&Grid { name, whole, .. }| {
        let name = &format!("{name}-stride");
        let plain = on_one_two_and_four(name)?;
        run(name, "/4 --split always", 1)?.matches(&plain)?;
        run(name, &format!(",memory={whole}"), 2)?.matches(&plain)?.evicted()
    });
}

#[test]
fn a_recurring_sequence_and_a_pipeline_of_batches_are_right_on_any_devices() {
    all_pass(&["tiny", "black-scholes-pipeline"], |name| on_one_two_and_four(name));
}
