//! One launch of a matrix product. It is proved, divided and queued as our own kernel would be, whether
//! that or a device's library then runs it: both touch the same elements.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{Gemm, Result, Variant};

use super::call::Call;
use super::{Packed, Prepared, Queued};
use crate::context::{Context, called_back};
use crate::job::Team;
use crate::{Buffer, blas};

impl Prepared {
    /// This must be the kernel for the product's type and tile, and each view must be its matrix's span.
    pub(crate) async fn multiply(
        &self,
        context @ Context { engine, .. }: &Context,
        gemm: &Gemm,
        views: &[Buffer; 3],
        team: Option<Arc<Team>>,
        is_first: bool,
    ) -> Result<()> {
        let most_shared = engine.devices.iter().map(|device| device.info().max_shared_bytes).min();
        let (shape, args) = (blas::shape(gemm), blas::arguments(gemm, views));
        let packed = Packed::new(&self.valid, shape, &args, most_shared.unwrap_or_default())?;
        let call = Call { kernel: self, shape, packed, data: None };
        context.room(0).await;
        let pieces = call.divide(engine, call.piece(shape.whole()))?;
        let (offsets, mut queued) = (views.each_ref().map(Buffer::offset), SmallVec::<[Queued; 1]>::new());
        for piece in &pieces {
            let (device, mut native) = (&engine.devices[piece.device], None);
            // To ask for a variant is to ask for a kernel.
            if engine.config.variant == Variant::Auto && gemm.product.k > 0 {
                native = called_back(|done| device.prepare_product(gemm, offsets, piece.part, done)).await?;
            }
            queued.push(match native {
                Some(native) => Queued::native(&call, piece, native, context),
                None => Queued::new(&call, piece, self.program(engine, piece).await?, context),
            });
        }
        if is_first {
            let stats = &mut engine.state().stats;
            stats.products += 1;
            stats.library_products += u64::from(queued[0].library.is_some());
        }
        self.enqueue(context, &pieces, queued, false, team);
        Ok(())
    }
}
