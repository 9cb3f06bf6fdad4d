//! The kernel in which each thread computes and stores a few neighbouring elements by itself.

use super::memory::VECTOR_BYTES;
use super::writer::{BLOCK, Grid, Writer};
use crate::fuse::Kernel;
use crate::index::Index;
use crate::op::Op;

/// Fewer elements do not fill a GPU even with a thread for each.
const LEAST_VECTOR_SIZE: u64 = 1 << 16;
/// From this size on, vectors are worth a second launch for the elements that are left over.
const LEAST_SIZE_WITH_TAIL: u64 = 1 << 21;
/// The most that a thread's elements may weigh together. A heavier kernel does not wait for memory.
const MAX_VECTOR_WEIGHT: u64 = 1200;

/// The elements of one launch.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: u64,
    pub threads: u64,
    /// The elements of each thread.
    pub width: u64,
}

/// How many neighbouring elements each thread should take, of so many.
pub(super) fn vector_width(kernel: &Kernel, size: u64) -> u64 {
    let mut width = kernel.grain.min(VECTOR_BYTES / kernel.widest);
    while width > 1 && width * kernel.weight > MAX_VECTOR_WEIGHT {
        width /= 2;
    }
    if size >= LEAST_VECTOR_SIZE { width } else { 1 }
}

pub(super) fn spans(kernel: &Kernel) -> impl Iterator<Item = Span> {
    let size = kernel.size;
    let widest = vector_width(kernel, size);
    let width = if size.is_multiple_of(widest) || size >= LEAST_SIZE_WITH_TAIL { widest } else { 1 };
    let body = Span { start: 0, threads: size / width, width };
    let tail = Span { start: size - size % width, threads: size % width, width: 1 };
    [body, tail].into_iter().filter(|span| span.threads > 0)
}

impl Writer<'_> {
    /// Runs `body` in each thread of the span, on the indices of its elements.
    pub fn each_thread(&mut self, span: Span, body: impl FnOnce(&mut Self, Vec<Index>)) -> Grid {
        self.width = span.width;
        let thread = self.block_number().fma(BLOCK as i64, self.code.special("tid.x").to(self.index_type));
        let has_work = thread.lt(self.size(span.threads as i64));
        self.when(has_work, |writer| {
            let first = writer.bind(thread, span.threads) * span.width + span.start;
            body(writer, (0..span.width).map(|place| first.clone() + place).collect());
        });
        Grid::of_blocks(span.threads.div_ceil(BLOCK))
    }

    pub fn elementwise(&mut self, span: Span) -> Grid {
        let kernel = self.kernel;
        let root = &self.graph[kernel.roots[0]];
        self.each_thread(span, |writer, indices| {
            if let Op::Assemble { has_base, windows } = &root.op {
                let values = writer.values(root.operands[usize::from(*has_base) + kernel.part], &indices);
                let window = &windows[kernel.part];
                let places: Vec<Index> =
                    indices.iter().map(|index| writer.atoms.locate(window, index)).collect();
                return writer.store(kernel.roots[0], &places, &values, None);
            }
            writer.load_early(&kernel.roots, &indices);
            for id in kernel.roots.iter().rev() {
                let values = writer.values(*id, &indices);
                writer.store(*id, &indices, &values, None);
            }
        })
    }
}
