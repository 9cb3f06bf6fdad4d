//! Loads, stores and atomics.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering, fence};

use smallvec::SmallVec;
use warpbox_ptx::isa::{Mod, Opcode, Operation, Space};

use super::slots::Address;
use crate::machine::memory::Cell;
use crate::machine::registers::{Registers, Slot, Value, ballot, each};
use crate::machine::spaces::{Access, SHARED_BASE};
use crate::machine::{ALL, Handler, LANES, lanes, simd};
use crate::semantics::reduction;

type Slots = SmallVec<[Slot; 4]>;

pub(super) fn handler(op: Operation, address: Address, dst: &[Slot], src: &[Slot]) -> Handler {
    let sized = match op.ty(0).bytes() {
        1 => sized::<AtomicU8>,
        2 => sized::<AtomicU16>,
        4 => sized::<AtomicU32>,
        _ => sized::<AtomicU64>,
    };
    let handler = sized(op, address, dst.into(), src.into());
    if op.pick(&[Mod::Acquire, Mod::Release]).is_none() {
        return handler;
    }
    Box::new(move |registers, mask, context| {
        fence(Ordering::SeqCst);
        handler(registers, mask, context)?;
        fence(Ordering::SeqCst);
        Ok(())
    })
}

fn sized<C: Cell + 'static>(op: Operation, address: Address, dst: Slots, src: Slots) -> Handler {
    let access = Access { space: op.space(), size: op.access_bytes().into(), writes: op.writes_memory() };
    match op.opcode {
        Opcode::Atom | Opcode::Red => atomic::<C>(op, access, address, dst.first().copied(), src),
        Opcode::St => store::<C>(access, address, src),
        _ => {
            let general = load::<C>(op, access, address, dst.clone());
            match (access.space, &dst[..]) {
                (Space::Shared, &[Slot::Narrow(dst)]) if C::BYTES == 4 => {
                    load_shared_word(address.base, address.offset as u32, dst, general)
                }
                _ => general,
            }
        }
    }
}

/// The inner loop of most tiled kernels: a whole warp loads words of shared memory. Anything else,
/// and anything wrong, is left to `general`.
fn load_shared_word(base: Slot, offset: u32, dst: usize, general: Handler) -> Handler {
    let offset = offset.wrapping_sub(SHARED_BASE as u32);
    simd::handler(
        #[inline(always)]
        move |registers, mask, context| {
            let shared = &context.spaces.shared;
            let bases = match base {
                Slot::Wide(index) => each(|lane| registers.wide[index].0[lane] as u32),
                _ => u32::load(registers, base.index()),
            };
            // Rotating moves a misaligned address's low bits to the top, where they make it too large.
            let indices = each(|lane| bases[lane].wrapping_add(offset).rotate_right(2));
            let cells = &shared.memory.cells::<AtomicU32>()[..shared.size as usize / 4];
            let count = cells.len() as u32;
            if mask != ALL || ballot(|lane| indices[lane] >= count) != 0 {
                return general(registers, mask, context);
            }
            // Every index is below the count, so cutting it changes nothing but lets the loop unroll.
            let Some(last) = cells.len().checked_sub(1) else { return Ok(()) };
            registers.narrow[dst].0 = each(|lane| cells[(indices[lane] as usize).min(last)].get() as u32);
            Ok(())
        },
    )
}

/// Shared and local addresses have 32 bits, whatever register holds them.
#[inline(always)]
fn addresses(registers: &Registers, access: Access, address: Address) -> [u64; LANES] {
    let width = if matches!(access.space, Space::Shared | Space::Local) { u32::MAX.into() } else { u64::MAX };
    let bases = registers.get(address.base);
    each(|lane| bases[lane].wrapping_add(address.offset) & width)
}

fn load<C: Cell + 'static>(op: Operation, access: Access, address: Address, dst: Slots) -> Handler {
    let is_signed = op.ty(0).is_signed();
    let unused = 64 - 8 * C::BYTES as u32;
    let is_uniform = address.is_uniform && matches!(access.space, Space::Param | Space::Shared);
    simd::handler(
        #[inline(always)]
        move |registers, mut mask, context| {
            let addresses = addresses(registers, access, address);
            while mask != 0 {
                let found = access.locate(context, &addresses, mask)?;
                let cells = found.memory.cells::<C>();
                for (element, slot) in dst.iter().enumerate() {
                    let fetch = |lane: usize| {
                        let bits = cells[found.offsets[lane] / C::BYTES + element].get();
                        if is_signed { ((bits << unused) as i64 >> unused) as u64 } else { bits }
                    };
                    match *slot {
                        _ if is_uniform => registers.set(*slot, found.mask, &[fetch(0); LANES]),
                        Slot::Narrow(index) => {
                            u32::store(registers, index, found.mask, each(|lane| fetch(lane) as u32))
                        }
                        _ => u64::store(registers, slot.index(), found.mask, each(fetch)),
                    }
                }
                mask &= !found.mask;
            }
            Ok(())
        },
    )
}

fn store<C: Cell + 'static>(access: Access, address: Address, src: Slots) -> Handler {
    simd::handler(
        #[inline(always)]
        move |registers, mut mask, context| {
            let addresses = addresses(registers, access, address);
            while mask != 0 {
                let found = access.locate(context, &addresses, mask)?;
                let cells = found.memory.cells::<C>();
                for (element, slot) in src.iter().enumerate() {
                    let values = registers.get(*slot);
                    for lane in lanes(found.mask) {
                        cells[found.offsets[lane] / C::BYTES + element].set(values[lane]);
                    }
                }
                mask &= !found.mask;
            }
            Ok(())
        },
    )
}

fn atomic<C: Cell + 'static>(
    op: Operation,
    access: Access,
    address: Address,
    dst: Option<Slot>,
    src: Slots,
) -> Handler {
    let combine = reduction(op);
    Box::new(move |registers, mask, context| {
        let addresses = addresses(registers, access, address);
        let first = registers.get(src[0]);
        let last = registers.get(src[src.len() - 1]);
        let mut old = [0; LANES];
        let mut left = mask;
        while left != 0 {
            let found = access.locate(context, &addresses, left)?;
            for lane in lanes(found.mask) {
                let cell = &found.memory.cells::<C>()[found.offsets[lane] / C::BYTES];
                old[lane] = cell.change(|value| combine(value, first[lane], last[lane]));
            }
            left &= !found.mask;
        }
        // It has read too, which a range that is only to be written does not allow.
        left = mask;
        while left != 0 {
            left &= !Access { writes: false, ..access }.locate(context, &addresses, left)?.mask;
        }
        if let Some(slot) = dst {
            registers.set(slot, mask, &old);
        }
        Ok(())
    })
}
