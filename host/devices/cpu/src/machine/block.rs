//! A block: its warps, its shared and local memory, and its barrier. It can stop and go on later.

use std::time::Instant;

use warpbox_ptx::isa::{Mod, Opcode, Special};

use super::registers::each;
use super::spaces::{Region, Spaces};
use super::warp::{Group, Warp};
use super::{ALL, Code, Context, LANES, Lost, lanes};

/// The launch as the machine sees it.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// The part of `shared_bytes` that `%dynamic_smem_size` tells of.
    pub dynamic_bytes: u32,
}

/// Room for one block at a time of one launch.
pub(crate) struct Block {
    geometry: Geometry,
    spaces: Spaces,
    warps: Vec<Warp>,
    /// The special registers of each warp that are the same in every block.
    fixed: Vec<Vec<[u64; LANES]>>,
    pub index: [u32; 3],
}

impl Block {
    /// `None` if the host has no room.
    pub fn new(code: &Code, geometry: Geometry, global: &[Region], params: Region) -> Option<Self> {
        let threads = geometry.block.iter().product::<u32>() as usize;
        let warps = threads.div_ceil(LANES);
        let spaces =
            Spaces::new(global, params, geometry.shared_bytes as usize, code.local_bytes, warps * LANES)?;
        let row = |warp: usize, special| {
            each(|lane| geometry.special(special, (warp * LANES + lane) as u32).into())
        };
        let fixed = (0..warps)
            .map(|warp| code.specials.iter().map(|(special, _)| row(warp, *special)).collect())
            .collect();
        Some(Self {
            geometry,
            spaces,
            warps: (0..warps).map(|_| Warp::new(code)).collect(),
            fixed,
            index: [0; 3],
        })
    }

    /// Starts the block with this number in the grid.
    pub fn start(&mut self, code: &Code, number: u64) {
        let [width, height, _] = self.geometry.grid.map(u64::from);
        self.index = [number % width, number / width % height, number / width / height].map(|n| n as u32);
        self.spaces.poison();
        let mut threads = self.geometry.block.iter().product::<u32>();
        for (warp, fixed) in self.warps.iter_mut().zip(&self.fixed) {
            warp.registers.reset(&code.registers);
            for ((special, slot), row) in code.specials.iter().zip(fixed) {
                let axis =
                    [Special::CtaidX, Special::CtaidY, Special::CtaidZ].iter().position(|s| s == special);
                warp.registers.set(*slot, ALL, &axis.map_or(*row, |axis| [self.index[axis].into(); LANES]));
            }
            warp.alive = ALL >> 32u32.saturating_sub(threads);
            warp.ready.push(Group { step: 0, mask: warp.alive });
            threads = threads.saturating_sub(32);
        }
    }

    /// Gives each warp a turn. Returns whether the block has finished.
    pub fn run(&mut self, code: &Code, epoch: Instant) -> Result<bool, Box<Lost>> {
        let mut can_go_on = false;
        for (index, warp) in self.warps.iter_mut().enumerate() {
            can_go_on |=
                warp.run(code, &Context { spaces: &self.spaces, first_thread: index * LANES, epoch })?;
        }
        if self.warps.iter().all(|warp| warp.alive == 0) {
            return Ok(true);
        }
        if !can_go_on {
            self.open_barrier(code)?;
        }
        Ok(false)
    }

    /// Every living thread waits. That is only right if all wait at one barrier, of one kind.
    fn open_barrier(&mut self, code: &Code) -> Result<(), Box<Lost>> {
        let mut barrier = None;
        let mut arrived = 0;
        let mut yes = 0;
        for warp in &self.warps {
            if !warp.gathering.is_empty() {
                return Err(Box::new(Lost("only part of a warp came to a matrix instruction".into())));
            }
            for group in &warp.waiting {
                let wait = code.wait_at(*group);
                let numbers = warp.registers.get(wait.src[0]);
                let agrees = |lane: usize| {
                    *barrier.get_or_insert((wait.op, numbers[lane])) == (wait.op, numbers[lane])
                };
                if wait.op.opcode != Opcode::Barrier || !lanes(group.mask).all(agrees) {
                    return Err(Box::new(Lost(format!(
                        "the block deadlocked, with threads waiting at `{}`",
                        wait.op
                    ))));
                }
                arrived += group.mask.count_ones();
                yes +=
                    wait.src.get(1).map_or(0, |vote| (warp.registers.pred(*vote) & group.mask).count_ones());
            }
        }
        let result = match barrier.and_then(|(op, _)| op.pick(&[Mod::And, Mod::Or])) {
            Some(Mod::And) => (yes == arrived).into(),
            Some(_) => (yes > 0).into(),
            None => yes.into(),
        };
        for warp in &mut self.warps {
            for group in warp.waiting.drain(..) {
                if let Some(slot) = code.wait_at(group).dst.first() {
                    warp.registers.set(*slot, group.mask, &[result; LANES]);
                }
                warp.ready.push(Group { step: group.step + 1, ..group });
            }
        }
        Ok(())
    }
}

impl Geometry {
    /// A special register that does not depend on the block or the time, and else zero.
    fn special(&self, special: Special, thread: u32) -> u32 {
        use Special::*;
        let [width, height, depth] = self.block;
        let lane_bit = 1u32 << (thread % 32);
        match special {
            TidX => thread % width,
            TidY => thread / width % height,
            TidZ => thread / width / height,
            NtidX => width,
            NtidY => height,
            NtidZ => depth,
            NctaidX => self.grid[0],
            NctaidY => self.grid[1],
            NctaidZ => self.grid[2],
            Laneid => thread % 32,
            LanemaskEq => lane_bit,
            LanemaskLt => lane_bit - 1,
            LanemaskLe => lane_bit | (lane_bit - 1),
            LanemaskGe => !(lane_bit - 1),
            LanemaskGt => !(lane_bit | (lane_bit - 1)),
            DynamicSmemSize => self.dynamic_bytes,
            CtaidX | CtaidY | CtaidZ | Timer => 0,
        }
    }
}
