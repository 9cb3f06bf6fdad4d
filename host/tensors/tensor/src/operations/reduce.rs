//! Reductions, and how they are shared among threads.
//!
//! A long line is cut into chunks, whose results are reduced in turn. So each group of threads stores a result of its
//! own: the grid can be split and paged, and no order is left to chance.

use smallvec::{SmallVec, smallvec};

use crate::error::{Result, invalid};
use crate::op::{Op, Rows, WARP};
use crate::shape::{Axes, Shape};
use crate::{Bounds, Element, Fold, Tensor};

/// The longest line that a block takes whole, and the same if there are lines enough to fill a GPU.
const MAX_WHOLE: u64 = 1 << 15;
const MAX_WHOLE_OF_MANY: u64 = 1 << 20;
const MANY_LINES: u64 = 128;
/// So few lines take as long as one thread's share does, so more threads share each.
const FEW_LINES: u64 = 4;
const FEW_LINE_LENGTHS: std::ops::RangeInclusive<u64> = 257..=4096;
const FEW_LINE_LANES: u64 = 256;
/// Longer lines are cut into about so many chunks in all, each for a block of so many threads.
const CHUNKS: u64 = 2048;
const CHUNK_LANES: u64 = 256;
const CHUNK_LENGTHS: [u64; 2] = [1 << 12, 1 << 16];
/// Where a line's elements are not neighbours, each thread takes a chunk by itself, so that neighbouring threads load
/// neighbouring elements. A small tensor is in the cache anyway.
const MAX_SMALL_SIZE: u64 = 1 << 18;
const THREADS: u64 = 1 << 18;
const THREAD_CHUNK_LENGTHS: [u64; 2] = [32, 4096];
/// Another pass costs more than giving a thread this many.
const MAX_THREAD_LINE: u64 = 64;

/// The fewest lanes, of a few choices, that leave each at most 32 elements or so.
fn lanes_for(length: u64) -> u64 {
    match length {
        ..=16 => 1,
        17..=128 => 8,
        129..=1024 => WARP,
        1025..=4096 => 128,
        4097..=8192 => 256,
        _ => 1024,
    }
}

fn rows_to_reduce([outer, length, inner]: [u64; 3]) -> Rows {
    let size = outer * length * inner;
    let whole = Rows { outer, length, inner, chunk: length, lanes: lanes_for(length) };
    if inner > 1 && length <= MAX_THREAD_LINE {
        return Rows { lanes: 1, ..whole };
    }
    if inner > 1 && size > MAX_SMALL_SIZE {
        let [least, most] = THREAD_CHUNK_LENGTHS;
        return Rows { chunk: (size / THREADS).clamp(least, most).min(length), lanes: 1, ..whole };
    }
    if inner == 1 && outer <= FEW_LINES && FEW_LINE_LENGTHS.contains(&length) {
        return Rows { lanes: FEW_LINE_LANES, ..whole };
    }
    if length <= if outer >= MANY_LINES { MAX_WHOLE_OF_MANY } else { MAX_WHOLE } {
        return whole;
    }
    let [least, most] = CHUNK_LENGTHS;
    Rows {
        chunk: (size / CHUNKS).next_power_of_two().clamp(least, most).min(length),
        lanes: CHUNK_LANES,
        ..whole
    }
}

impl Fold {
    /// The type that elements are combined in.
    pub(super) fn accumulator(self, element: Element) -> Element {
        match self {
            Self::Sum | Self::Prod if element.is_real() => Element::Float64,
            _ if element == Element::Bool => Element::Uint8,
            _ => element,
        }
    }

    /// The sum of bools is whether any is true.
    pub(super) fn for_type(self, element: Element) -> Self {
        if (self, element) == (Self::Sum, Element::Bool) { Self::Max } else { self }
    }
}

impl Tensor {
    /// The result lacks the axes. It has this tensor's type, or int64 for places.
    pub fn reduce(&self, fold: Fold, axes: Axes) -> Result<Self> {
        let result = self.accumulate(fold, axes, fold.accumulator(self.element()))?;
        Ok(if fold.gives_places() { result } else { result.cast(self.element()) })
    }

    /// The same, with a length of 1 on those axes.
    pub fn reduce_keeping_axes(&self, fold: Fold, axes: Axes) -> Result<Self> {
        self.reduce(fold, axes)?.reshape(&axes.shrunk_in(self.shape()))
    }

    /// The same as [`Self::reduce`], but elements are combined in `accumulator`, and left in it.
    pub(super) fn accumulate(&self, fold: Fold, axes: Axes, accumulator: Element) -> Result<Self> {
        let shape = axes.removed_from(self.shape());
        let length = axes.count(self.shape());
        match (fold, length) {
            (Fold::Sum, 0) => return Self::full(accumulator, &shape, 0),
            (Fold::Prod, 0) => return Self::full(accumulator, &shape, 1),
            (_, 0) => {
                return Err(invalid(format!(
                    "the {} of no elements is not defined",
                    format!("{fold:?}").to_lowercase()
                )));
            }
            (Fold::Argmin | Fold::Argmax, _) if length == 1 || self.size() == 0 => {
                return Self::full(Element::Int64, &shape, 0);
            }
            _ if self.size() == 0 => return Self::full(accumulator, &shape, 0),
            (_, 1) => return self.cast(accumulator).reshape(&shape),
            _ => {}
        }

        // The reduced axes go together, where the last of them lies in memory.
        let order = self.axes_in_memory_order();
        let last = order.iter().rposition(|axis| axes.has(*axis) && self.shape()[*axis] > 1).unwrap_or(0);
        let kept = |some: &[usize]| -> SmallVec<[usize; 4]> {
            some.iter().copied().filter(|axis| !axes.has(*axis)).collect()
        };
        let outer_axes = kept(&order[..last]);
        let inner_axes = kept(&order[last..]);
        let mut reduced_axes: SmallVec<[usize; 4]> =
            order.iter().copied().filter(|axis| axes.has(*axis)).collect();
        if fold.gives_places() {
            reduced_axes.sort_unstable();
        }
        let groups = [&outer_axes, &reduced_axes, &inner_axes];
        let lengths = groups.map(|group| group.iter().map(|axis| self.shape()[*axis]).product());
        let arranged = self.transpose(&groups.map(|group| &group[..]).concat());
        let result =
            arranged.cast(accumulator).reshape(&lengths)?.reduce_lines(fold.for_type(self.element()))?;

        let kept_axes = kept(&order);
        let kept_shape: Shape = kept_axes.iter().map(|axis| self.shape()[*axis]).collect();
        Ok(result.reshape(&kept_shape)?.transpose_back(&kept_axes))
    }

    /// From the longest stride to the shortest, unless an element is repeated.
    fn axes_in_memory_order(&self) -> SmallVec<[usize; 4]> {
        let layout = self.layout();
        if layout.is_contiguous() || layout.strides().contains(&0) {
            (0..self.rank()).collect()
        } else {
            layout.axes_by_stride()
        }
    }

    /// Reduces the middle of three axes to a length of 1.
    fn reduce_lines(&self, fold: Fold) -> Result<Self> {
        let rows = rows_to_reduce([0, 1, 2].map(|axis| self.shape()[axis]));
        let source = self.dense();
        let partial = source.reduce_rows(fold, rows);
        if rows.chunks() == 1 {
            return Ok(partial);
        }
        if !fold.gives_places() {
            return partial.reduce_lines(fold);
        }
        let best_chunks = source.take_along_axis(1, &partial)?.reduce_lines(fold)?;
        Ok(partial.take_along_axis(1, &best_chunks)?.bounded(Bounds::below(rows.length)))
    }

    /// The result's shape is (outer, chunks, inner).
    pub(super) fn reduce_rows(&self, fold: Fold, rows: Rows) -> Self {
        let element = if fold.gives_places() { Element::Int64 } else { self.element() };
        let shape = [rows.outer, rows.chunks(), rows.inner];
        Self::primitive(Op::Reduce(fold, rows), element, &shape, smallvec![self.to_node()])
    }
}
