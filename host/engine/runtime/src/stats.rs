//! The totals of a run.

use serde::Serialize;
use warpbox_ptx::{Removed, Valid};

/// Totals since the runtime started. `--stats` writes them as JSON, under these names.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    pub launches: u64,
    /// Those that shared an operation with others, in a plan or a recognised sequence.
    pub batched_launches: u64,
    /// Matrix products, each of one launch or more, and those that began in a library such as cuBLAS.
    pub products: u64,
    pub library_products: u64,
    /// Pieces of grids that went to a device.
    pub parts: u64,
    /// Checks of global accesses, as sites summed over launches.
    pub global_checks_kept: u64,
    pub global_checks_removed: u64,
    /// The same for accesses that can reach only shared or local memory.
    pub private_checks_kept: u64,
    pub private_checks_removed: u64,
    /// From the host to a device, and back, for any reason.
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    /// Directly, or by way of the host.
    pub bytes_between_devices: u64,
    /// Downloaded to make room.
    pub bytes_evicted: u64,
    /// To and from lenders: compressed, with all that the protocol adds after its handshake.
    pub wire_bytes_sent: u64,
    pub wire_bytes_received: u64,
    /// Handshakes, and the times that a program waited while a lender owed it an answer.
    pub round_trips: u64,
}

impl Stats {
    /// A launch's checks count as kept until it is known which variant ran it. A library has none.
    pub(crate) fn count_launch(&mut self, kernel: &Valid, is_library: bool) {
        self.launches += 1;
        if !is_library {
            self.global_checks_kept += kernel.global_accesses() as u64;
            self.private_checks_kept += kernel.private_accesses() as u64;
        }
    }

    /// For a launch that may be the first of a product.
    pub(crate) fn count_product(&mut self, starts_product: bool, is_library: bool) {
        self.products += u64::from(starts_product);
        self.library_products += u64::from(starts_product && is_library);
    }

    /// `segment` has counted each of a segment's launches.
    pub(crate) fn count_segment(&mut self, segment: &Self) {
        self.launches += segment.launches;
        self.batched_launches += segment.launches;
        self.parts += segment.launches;
        self.products += segment.products;
        self.library_products += segment.library_products;
        self.global_checks_kept += segment.global_checks_kept;
        self.private_checks_kept += segment.private_checks_kept;
    }

    pub(crate) fn count_removed(&mut self, Removed { global, private }: Removed) {
        self.global_checks_kept -= global as u64;
        self.global_checks_removed += global as u64;
        self.private_checks_kept -= private as u64;
        self.private_checks_removed += private as u64;
    }
}
