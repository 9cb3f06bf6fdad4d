//! What a request has the runtime do, once its buffers and its kernel have been found.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use warpbox_device::Owner;
use warpbox_remote::link::Credit;
use warpbox_remote::message::{Launch, Spot, Step};
use warpbox_runtime::lending::Deferred;
use warpbox_runtime::{Buffer, Result};

use super::code::Slot;

/// Whom a task answers to.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub owner: Owner,
    pub op: u64,
    /// Set if it is one step of that operation.
    pub step: Option<u32>,
}

pub(super) enum Action {
    Write {
        to: Buffer,
        bytes: Bytes,
        is_last: bool,
    },
    Read(Buffer),
    Copy {
        to: Buffer,
        from: Buffer,
    },
    Fill {
        to: Buffer,
        pattern: u32,
        width: u8,
    },
    /// With a buffer for each view and for the variables, unless the launch is said not to touch it.
    Launch {
        launch: Box<Launch>,
        params: Bytes,
        kernel: Slot,
        buffers: Vec<Option<Buffer>>,
    },
    Segment(Box<Run>),
    /// A launch that is proved on another thread. Dropping it stops the proof.
    DeferredLaunch {
        launch: Box<Deferred>,
        time_limit: Duration,
    },
}

/// A run that is waiting keeps the steps as they were when it came.
pub(super) type Steps = Arc<Vec<Arc<Step>>>;

/// A run of a segment, whose buffers and kernels have been found.
pub(super) struct Run {
    pub steps: Steps,
    pub origins: Vec<RunOrigin>,
    /// By the numbers of their module and of themselves.
    pub kernels: HashMap<(u64, u32), Slot>,
    pub timed: bool,
}

pub(super) struct RunOrigin {
    pub spot: Spot,
    /// The error is that of an allocation that could not be made.
    pub buffer: Result<Buffer>,
}

pub(super) struct Task {
    pub ticket: Ticket,
    pub allocations: Vec<u32>,
    pub action: Result<Action>,
    pub credit: Arc<Credit>,
}

impl Task {
    pub fn new(
        ticket: Ticket,
        spots: impl Iterator<Item = Spot>,
        action: Result<Action>,
        credit: &Arc<Credit>,
    ) -> Self {
        let allocations = spots.map(|spot| spot.allocation).filter(|allocation| *allocation != 0).collect();
        Self { ticket, allocations, action, credit: credit.clone() }
    }

    /// A step cannot be, since its operation may have begun.
    pub fn can_be_withdrawn(&self) -> bool {
        self.ticket.step.is_none()
            && matches!(
                self.action,
                Ok(Action::Launch { .. }
                    | Action::DeferredLaunch { .. }
                    | Action::Segment(_)
                    | Action::Read(_))
            )
    }

    pub fn is_being_proved(&self) -> bool {
        matches!(&self.action, Ok(Action::DeferredLaunch { launch, .. }) if launch.has_started() && !launch.is_proved())
    }
}
