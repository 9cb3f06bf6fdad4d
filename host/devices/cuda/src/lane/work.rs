//! What a lane needs to know of each kind of work.

use warpbox_device::{Launch, Step, Work};

use crate::blas::Multiplication;

/// A transfer of at most this size ends within microseconds.
const QUICK_BYTES: u64 = 64 << 10;
/// A call of cuBLAS may be several to the driver.
const PRODUCT_LOAD: usize = 4;

/// Whether it runs kernels.
pub(crate) fn is_launch(work: &Work) -> bool {
    matches!(work, Work::Launch(..) | Work::Segment(_))
}

pub(crate) fn is_brief(work: &Work) -> bool {
    match work {
        Work::Launch(launch, _) => launch.is_brief,
        Work::Segment(run) => run.segment.is_brief,
        _ => false,
    }
}

/// Whether what comes before it loses nothing by being reported with it.
pub(crate) fn is_quick(work: &Work) -> bool {
    match work {
        Work::Launch(..) | Work::Segment(_) => is_brief(work),
        Work::Upload { from, .. } => from.range.len() as u64 <= QUICK_BYTES,
        Work::Download { to, .. } => (**to).as_ref().len() as u64 <= QUICK_BYTES,
        Work::Copy { size, .. } | Work::Fill { size, .. } => *size <= QUICK_BYTES,
        Work::Nothing => true,
    }
}

pub(crate) fn is_small_read(work: &Work) -> bool {
    matches!(work, Work::Download { .. }) && is_quick(work)
}

/// How many places it takes in the ring of reports.
pub(super) fn reports(work: &Work) -> usize {
    if let Work::Segment(run) = work { run.segment.steps.len() } else { 1 }
}

/// How much of a stream's depth it takes. That is at least its [`reports`].
pub(super) fn load(work: &Work) -> usize {
    let of_launch = |launch: &Launch| if Multiplication::of(launch).is_some() { PRODUCT_LOAD } else { 1 };
    let of_step = |step: &Step| if let Step::Launch(launch, _) = step { of_launch(launch) } else { 1 };
    match work {
        Work::Launch(launch, _) => of_launch(launch),
        Work::Segment(run) if !run.segment.is_brief => run.segment.steps.iter().map(of_step).sum(),
        _ => reports(work),
    }
}
