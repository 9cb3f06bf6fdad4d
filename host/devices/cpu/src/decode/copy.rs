//! `cp.async`. A copy is made at once, but counts as unfinished until its thread has waited for all.

use warpbox_ptx::isa::Space;

use super::slots::Address;
use crate::machine::registers::Slot;
use crate::machine::spaces::Access;
use crate::machine::{ALL, Handler, Lost, lanes};

/// `sources` are the target's base and offset, the size, and how much of that is read.
pub(super) fn handler(from: Address, sources: [Slot; 4], is_copying: Slot) -> Handler {
    Box::new(move |registers, mask, context| {
        let [bases, offsets, sizes, lengths] = sources.map(|slot| registers.get(slot));
        let starts = registers.get(from.base);
        for lane in lanes(mask) {
            let size = sizes[lane];
            let length = lengths[lane];
            let start = starts[lane].wrapping_add(from.offset);
            if length > size || start % size != 0 {
                return Err(Box::new(Lost(format!(
                    "a thread copied {length} bytes of {size} from {start:#x}"
                ))));
            }
            let mut bytes = [0; 16];
            if length > 0 {
                let (memory, offset) = Access { space: Space::Global, size: length, writes: false }
                    .locate_one(context, start, size)?;
                memory.read(offset, &mut bytes[..length as usize]);
            }
            let to = u64::from(bases[lane].wrapping_add(offsets[lane]) as u32);
            let (memory, offset) =
                Access { space: Space::Shared, size, writes: true }.locate_one(context, to, size)?;
            memory.write(offset, &bytes[..size as usize]);
        }
        registers.set_pred(is_copying.index(), mask, ALL);
        Ok(())
    })
}
