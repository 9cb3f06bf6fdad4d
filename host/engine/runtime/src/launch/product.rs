//! One launch of a matrix product. It is proved, divided and queued as our own kernel would be, whether
//! that or a device's library then runs it: both touch the same elements.

use std::sync::Arc;

use warpbox_device::{Gemm, NumberType, Product, Result, Shape};

use super::{Arg, Packed, Runner, Submission};
use crate::buffer::Buffer;
use crate::context::Context;
use crate::prepared::Prepared;

/// In a block of any kernel of `gemm.cu`.
const THREADS: u32 = 256;

impl<'a> Submission<'a> {
    /// A launch of a kernel of the host's own.
    pub fn of_own_kernel(
        context: &'a Context,
        kernel: &'a Arc<Prepared>,
        shape: Shape,
        args: &[Arg<'a>],
    ) -> Result<Box<Self>> {
        let packed = Packed::new(&kernel.valid, shape, args, context.engine.devices.max_shared_bytes())?;
        Self::new(context, kernel, shape, packed, None)
    }

    /// `kernel` must be the one for the product's type and tile, and each view must be its matrix's span.
    pub fn of_product(
        context: &'a Context,
        kernel: &'a Arc<Prepared>,
        gemm: &'a Gemm,
        views: &'a [Buffer; 3],
    ) -> Result<Box<Self>> {
        let mut submission =
            Self::of_own_kernel(context, kernel, product_shape(gemm), &arguments(gemm, views))?;
        submission.runner = Runner::Product(gemm, views.each_ref().map(Buffer::offset));
        Ok(submission)
    }
}

pub(crate) fn product_shape(gemm: &Gemm) -> Shape {
    Shape { grid: gemm.grid(), block: [THREADS, 1, 1], shared_bytes: 0 }
}

fn arguments<'a>(gemm: &Gemm, [a, b, c]: &'a [Buffer; 3]) -> [Arg<'a>; 17] {
    let Product { element, m, n, k, alpha, beta, .. } = gemm.product;
    let [[_, a_row, a_batch, a_depth], [b_column, _, b_batch, b_depth], [_, c_row, c_batch, _]] =
        gemm.strides().map(|strides| strides.map(Arg::U64));
    let real = |value: f64| if element == NumberType::F64 { Arg::F64(value) } else { Arg::F32(value as f32) };
    [
        a.into(),
        b.into(),
        c.into(),
        Arg::U32(m),
        Arg::U32(n),
        Arg::U32(k),
        a_row,
        a_depth,
        a_batch,
        b_column,
        b_depth,
        b_batch,
        c_row,
        c_batch,
        Arg::U32((beta != 0.0).into()),
        real(alpha),
        real(beta),
    ]
}
