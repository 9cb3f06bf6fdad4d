//! Addresses that *stand in* for a launch's buffers until it is known where they lie.
//!
//! A launch numbers the storages that its arguments are views of. Each number has a range of addresses to itself,
//! in which views keep their distances and their alignment. So a proof at these addresses holds at the real ones.

/// Far above any machine's memory.
pub const MAX_BUFFER_BYTES: u64 = 1 << 43;

/// The distance between the addresses of two storages. A borrower's view may start before its storage, so each has
/// as much room below it as above.
const SPACING: u64 = 2 * MAX_BUFFER_BYTES;

/// One byte of one of a launch's storages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandIn {
    pub storage: usize,
    /// It wraps round for a byte before the storage's first.
    pub offset: u64,
}

impl StandIn {
    pub fn address(self) -> u64 {
        ((1 + self.storage as u64) * SPACING).wrapping_add(self.offset)
    }

    /// `None` for an address that stands for no storage, such as null.
    pub fn at(address: u64) -> Option<Self> {
        let nearest = (address + MAX_BUFFER_BYTES - 1) / SPACING;
        let storage = nearest.checked_sub(1)? as usize;
        Some(Self { storage, offset: address.wrapping_sub(nearest * SPACING) })
    }

    /// The address that `address` stands in for. `origin` gives where a storage starts, by its number. If it gives
    /// nothing, the address stays as it is.
    pub fn relocate(address: u64, origin: impl Fn(usize) -> Option<u64>) -> u64 {
        let moved = Self::at(address).and_then(|byte| Some(origin(byte.storage)?.wrapping_add(byte.offset)));
        moved.unwrap_or(address)
    }
}

#[test]
fn an_address_leads_back_to_its_storage_from_either_side() {
    for storage in [0, 1, 511] {
        for offset in [1 - MAX_BUFFER_BYTES as i64, -1, 0, MAX_BUFFER_BYTES as i64] {
            let stand_in = StandIn { storage, offset: offset as u64 };
            assert_eq!(StandIn::at(stand_in.address()), Some(stand_in));
        }
    }
    assert_eq!(StandIn::at(0), None);
}
