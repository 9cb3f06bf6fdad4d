//! Shows long transfers on a terminal.

use std::io::{IsTerminal, stderr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use warpbox_device::Result;

use super::Shared;
use crate::link::{Progress, spawn};

const TICK: Duration = Duration::from_millis(100);
/// A transfer is long if it has gone on for so many ticks, with so many bytes.
const LEAST_TICKS: u32 = 7;
const LEAST_BYTES: u64 = 256 << 10;
const TEMPLATE: &str = "{msg} {wide_bar} {binary_bytes} of {binary_total_bytes}";

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(super) fn show(shared: &Arc<Shared>) -> Result<()> {
    if !stderr().is_terminal() {
        return Ok(());
    }
    shared.progress.get_or_init(Default::default);
    let shared = Arc::downgrade(shared);
    spawn("warpbox-progress", move || {
        while shared.upgrade().is_some_and(|shared| shared.update_progress(true)) {
            std::thread::sleep(TICK);
        }
    })
}

impl Shared {
    /// Also called before a program hears of a transfer's end, so that its output finds the line clear.
    /// Returns whether there may be more to show.
    pub(super) fn update_progress(&self, is_tick: bool) -> bool {
        let Some(progress) = self.progress.get() else { return false };
        let [up, down] = &mut *progress.lock();
        let id = &self.info.id;
        let is_open = self.link.outlook().is_ok();
        let ledger = self.ledger.lock();
        let reads = Progress { all: ledger.read_bytes_asked, left: ledger.read_bytes_left };
        drop(ledger);
        let [writes, reads] = if is_open { [self.link.queued(), reads] } else { [Progress::default(); 2] };
        up.update(|| format!("To {id}"), writes, is_tick);
        down.update(|| format!("From {id}"), reads, is_tick);
        is_open
    }
}

#[derive(Default)]
pub(super) struct Direction {
    /// The bytes of earlier transfers.
    before: u64,
    ticks: u32,
    bar: Option<ProgressBar>,
}

impl Direction {
    fn update(&mut self, title: impl FnOnce() -> String, Progress { all, left }: Progress, is_tick: bool) {
        if left == 0 {
            *self = Self { before: all, ticks: 0, bar: None };
            return;
        }
        let total = all - self.before;
        // A read that only waits for its kernel is no transfer yet.
        self.ticks += u32::from(is_tick && left < total);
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
