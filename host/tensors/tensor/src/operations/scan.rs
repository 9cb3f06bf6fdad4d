//! Running sums and their kin. A long line is cut into chunks, and each starts from the scan of the others' totals.

use smallvec::smallvec;

use crate::error::Result;
use crate::op::{Op, Rows, WARP};
use crate::{Element, Fold, Tensor};

/// The longest chunk of a warp, and of a single thread. A line of neighbours that is no longer than the second gets a
/// thread.
const WARP_CHUNK: u64 = 2048;
const THREAD_CHUNK: u64 = 64;
/// With this many lines, the device is full without cutting them.
const MANY_WARPS: u64 = 1 << 12;
const MANY_THREADS: u64 = 1 << 17;

fn rows_to_scan([outer, length, inner]: [u64; 3]) -> Rows {
    let (lanes, chunk, many) = if inner == 1 && length > THREAD_CHUNK {
        (WARP, WARP_CHUNK, MANY_WARPS)
    } else {
        (1, THREAD_CHUNK, MANY_THREADS)
    };
    let chunk = if outer >= many { length } else { chunk.min(length) };
    Rows { outer, length, inner, chunk, lanes }
}

impl Tensor {
    /// The fold must not be one that gives places.
    pub fn scan(&self, fold: Fold, axis: usize) -> Result<Self> {
        self.scan_axis(fold, axis, false)
    }

    /// If exclusive, no element counts towards its own result.
    pub(super) fn scan_axis(&self, fold: Fold, axis: usize, is_exclusive: bool) -> Result<Self> {
        if self.size() == 0 {
            return Ok(self.clone());
        }
        let shape = self.shape();
        let lengths = [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
        let lines = self.cast(fold.accumulator(self.element())).reshape(&lengths)?;
        lines.scan_lines(fold.for_type(self.element()), is_exclusive, self.element()).reshape(shape)
    }

    /// Along the middle of three axes. The results are cast to `element`.
    fn scan_lines(&self, fold: Fold, is_exclusive: bool, element: Element) -> Self {
        let rows = rows_to_scan([0, 1, 2].map(|axis| self.shape()[axis]));
        let source = self.dense();
        let mut operands = smallvec![source.to_node()];
        if rows.chunks() > 1 {
            operands.push(source.reduce_rows(fold, rows).scan_lines(fold, true, self.element()).to_node());
        }
        Self::primitive(Op::Scan { fold, rows, is_exclusive }, element, self.shape(), operands)
    }
}
