//! The addresses under which a launch is checked and proved, before it is known where its buffers will lie.

/// The largest buffer, which is far above any machine's memory.
pub(crate) const MAX_SIZE: u64 = 1 << 43;
/// The distance between the addresses that stand in for two storages.
const SPACING: u64 = 2 * MAX_SIZE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StandIn {
    /// Among the launch's storages, from 1, so that no stand-in is a null pointer.
    pub storage_number: usize,
    /// A borrower's view may start before its storage, and then this wraps.
    pub offset: u64,
}

impl StandIn {
    pub fn at(address: u64) -> Self {
        let storage_number = (address + MAX_SIZE - 1) / SPACING;
        let offset = address.wrapping_sub(storage_number * SPACING);
        Self { storage_number: storage_number as usize, offset }
    }

    pub fn address(self) -> u64 {
        (self.storage_number as u64 * SPACING).wrapping_add(self.offset)
    }
}

#[test]
fn any_offset_of_a_view_is_found_again() {
    for storage_number in [1, 2, 4096] {
        for offset in [0, 1, MAX_SIZE, 1u64.wrapping_neg(), (MAX_SIZE - 1).wrapping_neg()] {
            let stand_in = StandIn { storage_number, offset };
            assert_eq!(StandIn::at(stand_in.address()), stand_in);
        }
    }
}
