//! Matrix products of reals, by the runtime's GEMM.

use warpbox_runtime::{Buffer, Matrix, NumberType, Product};

use super::{Attempt, Obstacle, lowered};
use crate::graph::Link;
use crate::{Arrays, Element};

struct Layout {
    data: Buffer,
    transposed: bool,
    row_stride: u64,
    batch_stride: u64,
}

impl Layout {
    /// Transposes, blocks and broadcasts of stored arrays are used where they lie.
    fn of([own, broadcast]: &[Link; 2]) -> Result<Self, Obstacle> {
        let (mut lowering, step) = lowered(broadcast)?;
        let (program, rank) = (&mut lowering.program, broadcast.shape.len());
        let is_one_batch = program.regroup(&[(0..rank - 2).collect(), vec![rank - 2], vec![rank - 1]]) == 1;
        let found = program.plain(step).filter(|_| is_one_batch).and_then(|(buffer, start, strides)| {
            let by_rows = |[across, along]: [usize; 2]| {
                let length = program.lengths[along] as i64;
                let stride = if program.lengths[across] == 1 { length } else { strides[across] };
                ((length == 1 || strides[along] == 1) && stride >= length).then_some(stride as u64)
            };
            let (transposed, row_stride) =
                by_rows([1, 2]).map(|own| (false, own)).or(by_rows([2, 1]).map(|own| (true, own)))?;
            let data = buffer.slice(start, buffer.size() - start).ok()?;
            Some(Self { data, transposed, row_stride, batch_stride: strides[0].try_into().ok()? })
        });
        found.ok_or_else(|| Obstacle::Needs(vec![if own.op().is_some() { own } else { broadcast }.clone()]))
    }

    fn matrix(&self) -> Matrix<'_> {
        let Self { ref data, transposed, row_stride, batch_stride } = *self;
        Matrix { data, transposed, row_stride, batch_stride }
    }
}

impl Arrays {
    pub(super) async fn store_product(&self, node: &Link, sides: &[[Link; 2]; 2]) -> Attempt {
        let (a, b) = (Layout::of(&sides[0])?, Layout::of(&sides[1])?);
        let (left, right) = (&sides[0][1].shape, &sides[1][1].shape);
        let [m, k, n] = [left[left.len() - 2], left[left.len() - 1], right[right.len() - 1]];
        let element = if node.element == Element::Real32 { NumberType::F32 } else { NumberType::F64 };
        let [rows, inner, columns, batches] = [m, k, n, node.len() / (m * n)].map(|size| size as u32);
        let product = Product { element, m: rows, n: columns, k: inner, batches, alpha: 1.0, beta: 0.0 };
        let data = self.tenant.zeroed(node.bytes()).await?;
        let c = Layout { data, transposed: false, row_stride: n, batch_stride: m * n };
        self.tenant.gemm(product, a.matrix(), b.matrix(), c.matrix()).await?;
        node.store(c.data);
        Ok(())
    }
}
