//! One launch of a matrix product. It is proved, divided and queued as our own kernel would be, whether
//! that or a device's library then runs it: both touch the same elements.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{Gemm, Result, Shape, Variant};

use super::checked::CheckedLaunch;
use super::{Packed, Prepared, Queued};
use crate::context::Context;
use crate::job::LaunchGroup;
use crate::{Arg, Buffer, blas};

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
        let shape = blas::shape(gemm);
        let args = blas::arguments(gemm, views);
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
                None => Queued::new(&checked, piece, self.program(engine, piece).await?, context),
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
