//! A step: a launch, a fill or a copy that is short enough to share an operation with others.
//!
//! "Short" is proved and not measured: every loop of a launch has a known bound. So a step needs no time limit, no
//! turns and no splitting, and running it in a [segment](crate::segment) changes nothing but what it costs the host.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use warpbox_device::MAX_SEGMENT_PARAM_BYTES;
use warpbox_sched::fleet::footprint;
use warpbox_sched::{Access, BufferId};

use crate::checked::{CheckedLaunch, DeviceCode};
use crate::devices::{BYTE_COST, Devices, speed};
use crate::occupancy::Occupancy;
use crate::piece::Piece;

/// The longest that a step is expected to run. The host queues a longer one in the shadow of those before it, and
/// the fleet may want to split it.
const MAX_SECONDS: f64 = 100e-6;
/// A launch has longer where there is no other device to split it with. The estimate is several times too long for
/// a kernel that hides its latency, as the tiled products of a network do.
const MAX_SECONDS_ON_ONE_GPU: f64 = 500e-6;
/// What a GPU takes from one kernel of a graph to the next.
const LEAST_SECONDS: f64 = 1e-6;
/// What one unit of a thread's work takes when little hides its latency. A load from memory is 16 units.
const UNIT_SECONDS: f64 = 4e-9;
/// A launch's time limit must be this many times its expected time, so that it could not have reached it.
const TIME_LIMIT_MARGIN: f64 = 1000.0;

#[derive(Clone)]
pub(crate) struct Step {
    pub action: Action,
    /// What it is expected to take of the slowest device: how long, and what share of it.
    pub seconds: f64,
    pub fill: f64,
}

#[derive(Clone)]
pub(crate) enum Action {
    Launch(Box<ShortLaunch>),
    Fill { to: Access, pattern: u32, width: u8 },
    Copy { to: Access, from: Access },
}

#[derive(Clone)]
pub(crate) struct ShortLaunch {
    pub checked: CheckedLaunch,
    /// All of it.
    pub piece: Piece,
    /// For each device, unless that runs the kernel's usual program.
    pub codes: Option<Arc<[DeviceCode]>>,
    /// Whether it is a matrix product.
    pub is_product: bool,
}

impl ShortLaunch {
    pub fn code(&self, device: usize) -> DeviceCode {
        match &self.codes {
            Some(codes) => codes[device].clone(),
            None => {
                let program = self.checked.kernel.programs[device].clone();
                DeviceCode::Kernel(program.expect("every device has the kernel of a short launch"))
            }
        }
    }
}

/// What a short launch is expected to take.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    seconds: f64,
    fill: f64,
}

impl Estimate {
    /// `None` unless the launch is short. `piece` is all of it. What runs it is `speedup` times as fast as its kernel.
    pub fn of(checked: &CheckedLaunch, piece: &Piece, speedup: f64, devices: &Devices) -> Option<Self> {
        let kernel = &checked.kernel;
        let work = piece.proof.work?;
        let is_ordinary = kernel.refused.is_none()
            && !checked.prints()
            && !checked.is_timed
            && checked.params.len() <= MAX_SEGMENT_PARAM_BYTES
            && kernel.programs.iter().all(Result::is_ok);
        if !is_ordinary || footprint(&piece.needs) > devices.step() {
            return None;
        }
        let blocks = piece.part.len();
        let mut estimate = Self { seconds: LEAST_SECONDS, fill: 0.0 };
        for device in devices.iter().map(|device| device.info()) {
            let Occupancy { wave, fill } = Occupancy::of(&kernel.valid, checked.shape, device);
            let by_latency = blocks.div_ceil(wave) as f64 * work as f64 * UNIT_SECONDS;
            let by_throughput = piece.cost.units / speed(device);
            estimate.seconds = estimate.seconds.max(by_latency.max(by_throughput) / speedup);
            estimate.fill = estimate.fill.max(fill * blocks as f64).min(1.0);
        }
        let is_on_one_gpu = devices.len() == 1 && devices[0].info().accelerated;
        let most_seconds = if is_on_one_gpu { MAX_SECONDS_ON_ONE_GPU } else { MAX_SECONDS };
        let is_short = estimate.seconds <= most_seconds || checked.is_brief(piece);
        let has_time = TIME_LIMIT_MARGIN * estimate.seconds <= checked.time_limit.as_secs_f64();
        (is_short && has_time).then_some(estimate)
    }
}

impl Step {
    pub fn launch(launch: ShortLaunch, Estimate { seconds, fill }: Estimate) -> Self {
        Self { action: Action::Launch(Box::new(launch)), seconds, fill }
    }

    /// A fill or a copy of so many bytes, if that is short.
    pub fn transfer(action: Action, size: u64, devices: &Devices) -> Option<Self> {
        let slowest = devices.iter().map(|device| speed(device.info())).fold(f64::MAX, f64::min);
        let seconds = (2.0 * BYTE_COST * size as f64 / slowest).max(LEAST_SECONDS);
        let is_short = size > 0 && size <= devices.step() && seconds <= MAX_SECONDS;
        is_short.then(|| Self { action, seconds, fill: seconds / MAX_SECONDS })
    }

    pub fn as_launch(&self) -> Option<&ShortLaunch> {
        if let Action::Launch(launch) = &self.action { Some(launch) } else { None }
    }

    /// As it would make them in an operation of its own.
    pub fn accesses(&self) -> SmallVec<[Access; 3]> {
        match &self.action {
            Action::Launch(launch) => {
                launch.piece.needs.iter().flat_map(|need| need.accesses(need.buffer)).collect()
            }
            Action::Fill { to, .. } => smallvec![to.clone()],
            Action::Copy { to, from } => smallvec![from.clone(), to.clone()],
        }
    }

    /// Puts other storages in the place of its own. Two that differ must stay apart.
    pub fn rename(&mut self, new_name: impl Fn(BufferId) -> BufferId) {
        match &mut self.action {
            Action::Launch(launch) => {
                let ShortLaunch { checked, piece, .. } = &mut **launch;
                for storage in
                    checked.storages.iter_mut().chain(piece.needs.iter_mut().map(|need| &mut need.buffer))
                {
                    *storage = new_name(*storage);
                }
            }
            Action::Fill { to, .. } => to.buffer = new_name(to.buffer),
            Action::Copy { to, from } => {
                to.buffer = new_name(to.buffer);
                from.buffer = new_name(from.buffer);
            }
        }
    }
}
