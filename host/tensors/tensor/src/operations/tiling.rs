//! How our own kernels cut up a product. Its sizes are always given as (batches, m, n, k).

use crate::op::{DOT_THREADS, ProductMethod, Tiling, WARP};
use crate::{Element, Target};

#[derive(Clone, Copy)]
struct TileChoice {
    tile: [u64; 2],
    /// That of a warp.
    part: [u64; 2],
    depth: u64,
    shared_bytes: u32,
    /// A shorter sum does not pay for a block that keeps others off its multiprocessor.
    least_k: u64,
}

/// A larger tile loads less for each sum. So each is taken if two thirds of the multiprocessors then have a block, and
/// that can have the shared memory that its steps need. These were the quickest for ResNet-50's layers on an H100.
const TILE_CHOICES: [TileChoice; 4] = [
    TileChoice { tile: [128, 256], part: [64, 64], depth: 64, shared_bytes: 162 << 10, least_k: 1024 },
    TileChoice { tile: [128, 128], part: [64, 32], depth: 64, shared_bytes: 108 << 10, least_k: 512 },
    TileChoice { tile: [128, 128], part: [64, 32], depth: 32, shared_bytes: 60 << 10, least_k: 128 },
    TileChoice { tile: [128, 64], part: [64, 32], depth: 32, shared_bytes: 45 << 10, least_k: 0 },
];
const SMALLEST_TILE: TileChoice =
    TileChoice { tile: [64, 64], part: [16, 32], depth: 64, shared_bytes: 54 << 10, least_k: 0 };

/// Splitting a sum costs a launch, which is about what a block takes for this many steps.
const MAX_UNSPLIT_STEPS: u64 = 12;
const LEAST_SPLIT_STEPS: u64 = 3;
const MAX_SPLIT_PARTS: u64 = 8;

/// With no more rows than this, a product takes only as long as reading its right operand, even without tensor cores.
const MAX_FLAT_ROWS: u64 = 8;
const MAX_FLAT_ROWS_BESIDE_TENSOR_CORES: u64 = 4;
/// A product of no more terms than this takes a library's kernel as long, since it has too few tiles.
const MAX_SMALL_TERMS: u64 = 1 << 26;
/// A shorter sum leaves most of a block's threads idle, and a longer one keeps them too long.
const DOT_DEPTHS: std::ops::RangeInclusive<u64> = 32..=1 << 15;
const MAX_DOT_ROWS: u64 = 8;
const MAX_DOT_COLUMNS: u64 = 8;
const MAX_DOT_RUN: u64 = 8;
/// The sums that a thread keeps.
const MAX_DOT_SUMS: u64 = 32;
/// Neighbouring threads read a row of the right operand in pieces from a sector of the cache to a line.
const SECTOR_BYTES: u64 = 32;
const LINE_BYTES: u64 = 128;
const VECTOR_BYTES: u64 = 16;

pub(super) fn on_tensor_cores(
    [batches, m, n, k]: [u64; 4],
    are_along_depth: [bool; 2],
    only_copies: bool,
    target: Target,
) -> Tiling {
    let tiling = |TileChoice { tile, part, depth, .. }: TileChoice| {
        let method = ProductMethod::TensorCores { part, only_copies };
        Tiling { batches, m, n, k, are_along_depth, tile, depth, method }
    };
    let suits = |choice: &TileChoice| {
        let tiling = tiling(*choice);
        // The widest is not worth splitting a sum for.
        let parts = if choice.tile == TILE_CHOICES[0].tile { 1 } else { split_count(&tiling, target) };
        m > choice.tile[0] / 2
            && n > choice.tile[1] / 2
            && k >= choice.least_k
            && 3 * parts * tiling.blocks() >= 2 * u64::from(target.multiprocessors)
            && choice.shared_bytes <= target.shared_bytes
    };
    tiling(TILE_CHOICES.into_iter().find(suits).unwrap_or(SMALLEST_TILE))
}

/// Into how many parts of whole steps a sum is best split, so that more multiprocessors have a block.
pub(super) fn split_count(tiling: &Tiling, target: Target) -> u64 {
    if tiling.steps() <= MAX_UNSPLIT_STEPS {
        return 1;
    }
    let room = u64::from(target.multiprocessors) / tiling.blocks();
    let most = room.min(tiling.steps() / LEAST_SPLIT_STEPS).min(MAX_SPLIT_PARTS);
    (2..=most).rfind(|parts| tiling.k.is_multiple_of(parts * tiling.depth)).unwrap_or(1)
}

/// The greatest power of two that divides a length, up to `most`.
fn whole_run(length: u64, most: u64) -> u64 {
    1 << (length | most).trailing_zeros()
}

/// `None` unless the product is flat or small enough for [`ProductMethod::Dots`].
pub(super) fn in_dots(
    [batches, m, n, k]: [u64; 4],
    are_along_depth: [bool; 2],
    element: Element,
    target: Target,
) -> Option<Tiling> {
    let is_suited = if target.has_tensor_cores_for(element) {
        m <= MAX_FLAT_ROWS_BESIDE_TENSOR_CORES
    } else {
        m <= MAX_FLAT_ROWS || (batches * m * n).saturating_mul(k) <= MAX_SMALL_TERMS
    };
    if !is_suited || element == Element::Float64 || n < MAX_DOT_COLUMNS || !DOT_DEPTHS.contains(&k) {
        return None;
    }
    let rows = m.next_power_of_two().min(MAX_DOT_ROWS);
    let most_columns = (MAX_DOT_SUMS / rows).min(MAX_DOT_COLUMNS);
    let run = whole_run(k, MAX_DOT_RUN);
    // So many threads can all have a run in one step.
    let fewest_across = DOT_THREADS / (k / run).next_power_of_two().clamp(WARP, DOT_THREADS);
    let tiling = |columns: u64, across: u64| Tiling {
        batches,
        m,
        n,
        k,
        are_along_depth,
        tile: [rows, columns * across],
        depth: DOT_THREADS / across * run,
        method: ProductMethod::Dots { columns, run },
    };
    // From the widest tile to the narrowest.
    let choices: Vec<Tiling> = if are_along_depth[1] {
        (0..=most_columns.ilog2()).map(|halvings| tiling(most_columns >> halvings, fewest_across)).collect()
    } else {
        let columns = whole_run(n, most_columns.min(VECTOR_BYTES / element.bytes()));
        let most_across = WARP.min(DOT_THREADS / (rows * columns));
        let across = |bytes: u64| (bytes / (columns * element.bytes())).max(fewest_across).min(most_across);
        [LINE_BYTES, LINE_BYTES / 2, SECTOR_BYTES].map(|bytes| tiling(columns, across(bytes))).into()
    };
    let fills = |tiling: &&Tiling| tiling.blocks() >= target.multiprocessors.into();
    choices.iter().find(fills).or(choices.last()).copied()
}
