//! A segment: consecutive short steps of a plan, which a device runs in order as one operation.
//!
//! A segment never changes, and names no memory: its addresses [stand in](StandIn) for real ones. Each run of it
//! comes with its *origins*: for each storage, the address at which that starts, or would if its allocation reached
//! that far. So a device can make something of a segment once, such as a CUDA graph, and run that again and again.
//!
//! Every step is proved to end soon, so none needs a time limit. One that faults ends by itself and the rest still
//! run, as they would in operations of their own. The runtime works out what that spoils.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Error, Launch, Part, StandIn, Work};

/// The most steps in a segment. A segment costs the host about as much as two launches, so more would gain nothing.
pub const MAX_STEPS: usize = 128;
/// The most bytes of parameters in all its launches. It bounds what a device keeps of a segment.
pub const MAX_SEGMENT_PARAM_BYTES: usize = 16 << 10;

pub struct Segment {
    /// A hash of its steps' kernels and shapes. It is only a hint: an owner's segments with the same outline
    /// probably differ in nothing but their arguments, and a device must compare what it relies on.
    pub outline: u64,
    /// At most [`MAX_STEPS`]. For a device on a [wire](crate::Device::wire), the launches are all of one module.
    pub steps: Vec<Step>,
    /// Whether all of them are [brief](Launch::is_brief) launches.
    pub is_brief: bool,
}

/// Each is as the [`Work`] of the same name.
pub enum Step {
    /// It does not print, or run as written.
    Launch(Box<Launch>, Part),
    Copy {
        to: u64,
        from: u64,
        size: u64,
    },
    Fill {
        to: u64,
        size: u64,
        pattern: u32,
        width: u8,
    },
}

/// One run of a segment.
#[derive(Clone)]
pub struct SegmentRun {
    pub segment: Arc<Segment>,
    /// By the number of the storage. One that no step touches has a later number, and no origin.
    pub origins: SmallVec<[u64; 8]>,
}

/// A step of a segment that failed by itself.
pub struct StepFailure {
    pub step: usize,
    pub error: Error,
}

impl SegmentRun {
    /// One of its steps at real addresses, as it would be in an operation of its own.
    pub fn step(&self, index: usize) -> Work {
        let origin = |storage: usize| self.origins.get(storage).copied();
        let real = |address: u64| StandIn::relocate(address, origin);
        match &self.segment.steps[index] {
            Step::Launch(launch, part) => {
                let mut launch = Launch::clone(launch);
                launch.relocate(origin);
                Work::Launch(Arc::new(launch), *part)
            }
            &Step::Copy { to, from, size } => Work::Copy { to: real(to), from: real(from), size },
            &Step::Fill { to, size, pattern, width } => Work::Fill { to: real(to), size, pattern, width },
        }
    }
}
