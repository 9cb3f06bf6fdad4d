//! Shows long transfers on a terminal.

use std::io::{IsTerminal, stderr};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use warpbox_device::Result;

use super::Shared;
use crate::link::spawn;

const TICK: Duration = Duration::from_millis(100);
/// A transfer is long if it has gone on for so many ticks, with so many bytes.
const LEAST_TICKS: u32 = 7;
const LEAST_BYTES: u64 = 256 << 10;
const TEMPLATE: &str = "{msg} {wide_bar} {binary_bytes} of {binary_total_bytes}, {binary_bytes_per_sec}";

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(super) fn show(shared: &Arc<Shared>) -> Result<()> {
    let shared = Arc::downgrade(shared);
    if stderr().is_terminal() { spawn("warpbox-progress", move || watch(&shared)) } else { Ok(()) }
}

fn watch(shared: &Weak<Shared>) {
    let (mut up, mut down) = (Direction::default(), Direction::default());
    while let Some(shared) = shared.upgrade().filter(|shared| shared.link.outlook().is_ok()) {
        let (id, ledger) = (&shared.info.id, shared.ledger.lock());
        let reads = (ledger.asked, ledger.coming);
        drop(ledger);
        up.update(|| format!("To {id}"), shared.link.queued());
        down.update(|| format!("From {id}"), reads);
        drop(shared);
        std::thread::sleep(TICK);
    }
}

#[derive(Default)]
struct Direction {
    /// The bytes of earlier transfers.
    before: u64,
    ticks: u32,
    bar: Option<ProgressBar>,
}

impl Direction {
    fn update(&mut self, title: impl FnOnce() -> String, (all, left): (u64, u64)) {
        if left == 0 {
            *self = Self { before: all, ticks: 0, bar: None };
            return;
        }
        let total = all - self.before;
        // A read that only waits for its kernel is no transfer yet.
        self.ticks += u32::from(left < total);
        if self.ticks >= LEAST_TICKS && total >= LEAST_BYTES {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template(TEMPLATE).unwrap_or(ProgressStyle::default_bar());
                let bar = ProgressBar::hidden().with_style(style).with_message(title());
                BARS.add(bar.with_position(total - left).with_finish(ProgressFinish::AndClear))
            });
            bar.set_length(total);
            bar.set_position(total - left);
        }
    }
}
