//! Stops a kernel before a display's watchdog would.
//!
//! The driver ends any kernel that keeps such a GPU for a few seconds, by breaking its whole context, and with
//! it the work of every other tenant. So on such a GPU we cancel each part of a grid first.

use std::time::{Duration, Instant};

use warpbox_device::{Code, Error};

/// The strictest watchdog, that of Windows under WSL, allows two seconds.
const LIMIT: Duration = Duration::from_millis(1500);

/// Times the parts that one stream runs, one after another.
#[derive(Default)]
pub(crate) struct Watchdog {
    running: Option<Running>,
}

struct Running {
    id: u64,
    since: Instant,
}

impl Watchdog {
    /// The operation with this id is running now. Returns whether it must be stopped.
    pub fn is_overdue(&mut self, id: u64, now: Instant) -> bool {
        self.running.take_if(|running| running.id != id);
        let running = self.running.get_or_insert(Running { id, since: now });
        now - running.since > LIMIT
    }
}

pub(crate) fn overdue(kernel: &str) -> Error {
    let message = format!(
        "kernel `{kernel}` was stopped after {LIMIT:?} without a pause, since this GPU has a display's watchdog, \
         which would have reset it; give each block less work, or use a GPU that drives no display"
    );
    Code::TimedOut.because(message).with("kernel", kernel)
}

#[test]
fn each_part_has_the_whole_limit_and_no_more() {
    let start = Instant::now();
    let mut watchdog = Watchdog::default();
    let looks = [(1, 0), (1, 1400), (2, 1600), (2, 3000), (2, 3200), (3, 3300)];
    let verdicts = looks.map(|(id, millis)| watchdog.is_overdue(id, start + Duration::from_millis(millis)));
    assert_eq!(verdicts, [false, false, false, false, true, false]);
}
