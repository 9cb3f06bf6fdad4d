//! Writes the PTX of each kernel, and says how to launch it.
//!
//! A thread's addresses are sums of multiples of its number, of quotients of that, of loops' counters and of clamped
//! loads. So the proof of each launch removes the guard's checks, and finds the bytes that each part of the grid needs.

// Instructions and registers.
mod code;

// Operations on single elements.
mod elements;
mod functions;
mod integers;
mod maths;
mod philox;

// What every kernel needs: parameters, indices, memory and fused values.
mod memory;
mod shared;
mod tiles;
mod values;
mod writer;

// The kinds of kernel.
mod attention;
mod elementwise;
mod product;
mod reduce;
mod rows;
mod scan;
mod scatter;
mod sort;

use self::code::Code;
pub(crate) use self::writer::Emitted;
use self::writer::{Grid, Writer};
use crate::fuse::{Anchor, Fusion, Kernel};
use crate::graph::Graph;
use crate::op::Op;

/// The launches that do a kernel's work. Their slots are the ids of nodes.
pub(crate) fn emit(graph: &Graph, fusion: &Fusion, kernel: &Kernel) -> Vec<Emitted> {
    let write = |body: &dyn Fn(&mut Writer) -> Grid| {
        let code = Code::default();
        let mut writer = Writer::new(&code, graph, fusion, kernel);
        let grid = body(&mut writer);
        writer.finish(grid)
    };
    let root = kernel.roots[0];
    let is_uniform = kernel.roots.iter().all(|root| graph[*root].size == kernel.size);
    let anchor = kernel.anchor.filter(|_| !(kernel.anchored.is_empty() && is_uniform));
    let launch = match (&graph[root].op, anchor) {
        (_, Some(Anchor::Rows(rows))) => write(&|writer| writer.reduce_rows(rows)),
        (_, Some(Anchor::Tiles(id))) => {
            let Op::TiledProduct(tiling) = &graph[id].op else { unreachable!("only a product has tiles") };
            write(&|writer| writer.tiled_product(id, **tiling))
        }
        (Op::Attention(attention), _) => write(&|writer| writer.attention(**attention)),
        (&Op::Scan { fold, rows, is_exclusive }, _) => write(&|writer| writer.scan(fold, rows, is_exclusive)),
        (&Op::Scatter(combine), _) => write(&|writer| writer.scatter(combine)),
        (&Op::SortRows { length }, _) => write(&|writer| writer.sort_rows(length)),
        (&Op::CountDigits(pass), _) => write(&|writer| writer.count_digits(pass)),
        (&Op::Distribute(pass), _) => write(&|writer| writer.distribute(pass)),
        _ => {
            let spans = elementwise::spans(kernel);
            return spans.map(|span| write(&|writer| writer.elementwise(span))).collect();
        }
    };
    vec![launch]
}
