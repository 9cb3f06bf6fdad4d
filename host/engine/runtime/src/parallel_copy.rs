//! Copies within the host's memory, on several threads.

use rayon::prelude::*;

/// One thread copies at a fraction of the speed of a GPU's link.
pub(crate) fn copy_in_parallel(to: &mut [u8], from: &[u8]) {
    /// What one thread copies: enough to pay for handing it the work.
    const CHUNK_BYTES: usize = 512 << 10;
    if from.len() < 2 * CHUNK_BYTES {
        to.copy_from_slice(from);
        return;
    }
    to.par_chunks_mut(CHUNK_BYTES)
        .zip(from.par_chunks(CHUNK_BYTES))
        .for_each(|(to, from)| to.copy_from_slice(from));
}
