//! One launch of a matrix product. It is proved, divided and queued as our own kernel would be, whether
//! that or a device's library then runs it: both touch the same elements.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{Gemm, NumberType, Product, Result, Shape, Variant};

use super::checked::CheckedLaunch;
use super::{Arg, Packed};
use crate::buffer::Buffer;
use crate::context::Context;
use crate::job::LaunchGroup;
use crate::prepared::Prepared;
use crate::queued::Queued;

/// In a block of any kernel of `gemm.cu`.
const THREADS: u32 = 256;

impl Prepared {
    fn check_product<'a>(
        &'a self,
        context: &'a Context,
        shape: Shape,
        args: &'a [Arg<'a>],
    ) -> Result<CheckedLaunch<'a>> {
        let packed = Packed::new(&self.valid, shape, args, context.engine.devices.max_shared_bytes())?;
        Ok(CheckedLaunch {
            kernel: self,
            shape,
            packed,
            data: None,
            interrupt: &context.invocation.interrupt,
        })
    }

    /// The last launch of a product whose sums were kept apart. No library stands in for it.
    pub(crate) async fn round_sums(
        &self,
        context: &Context,
        shape: Shape,
        args: &[Arg<'_>],
        group: Arc<LaunchGroup>,
    ) -> Result<()> {
        let checked = self.check_product(context, shape, args)?;
        context.room(0).await;
        let pieces = checked.divide(&context.engine, checked.piece(shape.whole()))?;
        let queued = checked.ready_pieces(&pieces, context).await?;
        self.enqueue(context, &pieces, queued, false, Some(group));
        Ok(())
    }

    /// This must be the kernel for the product's type and tile, and each view must be its matrix's span.
    pub(crate) async fn multiply(
        &self,
        context @ Context { engine, .. }: &Context,
        gemm: &Gemm,
        views: &[Buffer; 3],
        group: Option<Arc<LaunchGroup>>,
        is_first: bool,
    ) -> Result<()> {
        let shape = product_shape(gemm);
        let args = arguments(gemm, views);
        let checked = self.check_product(context, shape, &args)?;
        context.room(0).await;
        let pieces = checked.divide(engine, checked.piece(shape.whole()))?;
        let offsets = views.each_ref().map(Buffer::offset);
        let mut queued = SmallVec::<[Queued; 1]>::new();
        for piece in &pieces {
            let device = &engine.devices[piece.device];
            let mut native = None;
            // Only our own kernel has variants, so a configuration that names one does without the library.
            if engine.config.variant == Variant::Auto && gemm.product.k > 0 {
                native = device.prepare_product(gemm, offsets, piece.part).await?;
            }
            queued.push(match native {
                Some(native) => Queued::native(&checked, piece, native, context),
                None => {
                    let program = self.program(engine, piece, engine.config.variant).await?;
                    Queued::new(&checked, piece, program, context)
                }
            });
        }
        if is_first {
            let stats = &mut engine.state().stats;
            stats.products += 1;
            stats.library_products += u64::from(queued[0].library.is_some());
        }
        self.enqueue(context, &pieces, queued, false, group);
        Ok(())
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
