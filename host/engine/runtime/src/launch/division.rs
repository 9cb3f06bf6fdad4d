//! Divides a launch: over several devices to end it sooner, or into pieces that fit in memory.
//!
//! The grid is cut along one axis. Each piece is an operation of its own with its own proof,
//! so the scheduler keeps in order any two that touch the same bytes.

use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use smallvec::SmallVec;
use warpbox_device::{Code, Error, Info, Result};
use warpbox_sched::fleet::{Offer, footprint};

use crate::checked::CheckedLaunch;
use crate::config::Split;
use crate::engine::Engine;
use crate::piece::Piece;

/// Each piece takes a proof, so a large kernel has fewer pieces: their proofs together walk about this many
/// statements.
const MAX_PROVED: usize = 1 << 22;
/// Bounds on the limit that follows from that.
const MAX_PIECES: usize = 4096;
const LEAST_MAX_PIECES: usize = 16;
/// Several pieces are in memory at once, so that copies in and out overlap the one that runs.
const PIECES_IN_MEMORY: u64 = 4;

/// A multiprocessor with this many threads has no time to spare.
const FULL_THREADS: u64 = 1024;

pub(crate) type Pieces = SmallVec<[Piece; 1]>;

/// A device that may take a piece.
#[derive(Clone, Copy)]
struct Candidate {
    device: usize,
    capacity: u64,
    speed: f64,
}

impl CheckedLaunch {
    /// `pieces` has the whole launch, which is replaced if it is divided. Each piece gets a device on which it fits.
    pub fn divide(&self, engine: &Engine, pieces: &mut Pieces) -> Result<()> {
        let whole = &mut pieces[0];
        if engine.devices.len() == 1 && engine.place(&whole.needs, whole.cost).is_some() {
            return Ok(());
        }
        let split = engine.config.split;
        let mut state = engine.state();
        let fitting_device = state.fleet.place(engine.now(), &whole.needs, whole.cost);
        let may_split = engine.devices.len() > 1
            && split != Split::Never
            && fitting_device.is_none_or(|device| {
                split == Split::Always
                    || (self.overfills(engine.devices[device].info())
                        && state.fleet.may_pay_to_split(device, &whole.needs, whole.cost))
            });
        whole.device = fitting_device.unwrap_or_default();
        if fitting_device.is_some() && !may_split {
            return Ok(());
        }
        let fleet = &state.fleet;
        let candidate =
            |device| Candidate { device, capacity: fleet.capacity(device), speed: fleet.speed(device) };
        let mut candidates: Vec<Candidate> = fleet.healthy_devices().map(candidate).collect();
        if candidates.is_empty() {
            // All are lost, so the launch will fail on any.
            candidates.push(candidate(0));
        }
        drop(state);

        let spread = if may_split { self.spread(&candidates) } else { None };
        let fits = |piece: &Piece| {
            candidates.iter().any(|candidate| {
                candidate.device == piece.device && footprint(&piece.needs) <= candidate.capacity
            })
        };
        let pays = |pieces: &Pieces| {
            let offers: Vec<_> = pieces
                .iter()
                .map(|piece| Offer { device: piece.device, needs: &piece.needs, cost: piece.cost })
                .collect();
            engine.state().fleet.pays_to_split(whole.device, &whole.needs, whole.cost, &offers)
        };
        *pieces = match spread {
            Some(spread)
                if spread.iter().all(fits)
                    && (fitting_device.is_none() || split == Split::Always || pays(&spread)) =>
            {
                spread
            }
            _ if fitting_device.is_some() => return Ok(()),
            // Pieces that share written bytes would only hand them from device to device.
            None => self.page(
                engine,
                whole,
                candidates.iter().max_by_key(|candidate| candidate.capacity).copied().as_slice(),
            )?,
            Some(_) => self.page(engine, whole, &candidates)?,
        };
        Ok(())
    }

    /// A grid whose blocks all run at once ends no sooner on more devices.
    fn overfills(&self, device: &Info) -> bool {
        let blocks = self.shape.whole().len();
        let processors = u64::from(device.multiprocessors);
        blocks >= 2 * processors
            && (!device.accelerated
                || blocks.saturating_mul(self.shape.threads()) >= FULL_THREADS * processors)
    }

    /// A piece for each device, in proportion to its speed, unless one may write what another touches.
    fn spread(&self, candidates: &[Candidate]) -> Option<Pieces> {
        let mut axes = [2, 1, 0];
        axes.sort_by_key(|axis| std::cmp::Reverse((self.shape.grid[*axis] as usize).min(candidates.len())));
        axes.into_iter().find_map(|axis| {
            let length = self.shape.grid[axis];
            let candidates = &candidates[..candidates.len().min(length as usize)];
            if candidates.len() < 2 {
                return None;
            }
            let total: f64 = candidates.iter().map(|candidate| candidate.speed).sum();
            let mut pieces = Pieces::new();
            let mut start = 0;
            let mut speed = 0.0;
            for (index, candidate) in candidates.iter().enumerate() {
                speed += candidate.speed;
                let later = (candidates.len() - 1 - index) as u32;
                let end =
                    ((f64::from(length) * speed / total).round() as u32).clamp(start + 1, length - later);
                let piece = self.piece(self.shape.whole().layers(axis, start..end));
                if pieces.iter().any(|other| other.clashes_with(&piece)) {
                    return None;
                }
                pieces.push(Piece { device: candidate.device, ..piece });
                start = end;
            }
            Some(pieces)
        })
    }

    /// One of `count` even pieces.
    fn even_piece(&self, axis: usize, count: u32, index: u32) -> Piece {
        let edge =
            |index: u32| (u64::from(self.shape.grid[axis]) * u64::from(index) / u64::from(count)) as u32;
        self.piece(self.shape.whole().layers(axis, edge(index)..edge(index + 1)))
    }

    /// Pieces that go through the devices' memory one after another.
    fn page(&self, engine: &Engine, whole: &Piece, candidates: &[Candidate]) -> Result<Pieces> {
        let capacity = candidates.iter().map(|candidate| candidate.capacity).min().unwrap_or(0);
        let most =
            (MAX_PROVED / self.kernel.valid.kernel().body.len().max(1)).clamp(LEAST_MAX_PIECES, MAX_PIECES);
        let most = |axis: usize| self.shape.grid[axis].min(most as u32);
        let typical = |axis: usize, count: u32| footprint(&self.even_piece(axis, count, count / 2).needs);
        let thinnest = [2, 1, 0].into_iter().map(|axis| (typical(axis, most(axis)), axis));
        let (least, axis) = thinnest.min_by_key(|(size, _)| *size).expect("there are three axes");
        let Some(spare) = capacity.checked_sub(least) else {
            return Err(self.too_large(whole, least, capacity));
        };

        let mut count = 1;
        loop {
            count = most(axis).min(2 * count);
            if count < most(axis) && typical(axis, count) > least + spare / PIECES_IN_MEMORY {
                continue;
            }
            let on_its_device = |index: u32| Piece {
                device: candidates[index as usize % candidates.len()].device,
                ..self.even_piece(axis, count, index)
            };
            let mut pieces: Pieces = (0..count).map(on_its_device).collect();
            let largest = pieces.iter().map(|piece| footprint(&piece.needs)).max().unwrap_or(0);
            if largest <= capacity {
                // What the last such launch ended on is still in memory.
                if engine.pages_backwards.fetch_xor(true, Relaxed) {
                    pieces.reverse();
                }
                return Ok(pieces);
            }
            if count == most(axis) {
                return Err(self.too_large(whole, largest, capacity));
            }
        }
    }

    fn too_large(&self, whole: &Piece, least: u64, capacity: u64) -> Error {
        let name = &self.kernel.valid.kernel().name;
        let size = footprint(&whole.needs);
        let reason = if whole.part.len() == 1 {
            "it has only one block".into()
        } else if least >= size {
            "any of its blocks may touch all of that, as in a grid-stride loop or with indices that it loads"
                .into()
        } else {
            format!("even the thinnest layer of its grid may touch {}", ByteSize(least))
        };
        let message = format!(
            "kernel `{name}` may touch {} at once, and a device has {}. It cannot run in pieces, since {reason}; \
             launch it on smaller views, or see what `warpbox kernel check` can prove of it",
            ByteSize(size),
            ByteSize(capacity)
        );
        Code::OutOfMemory.because(message).with("kernel", name).with_size(size).with("capacity", capacity)
    }
}
