//! Matrix products. Each becomes launches of our own kernels, and so is ordered, placed, shared and limited
//! as any launch is. A device with a library for products runs those launches by that.

mod check;
mod cutting;
mod kernels;

use std::sync::Arc;

use warpbox_device::{Product, Result};

use self::check::check;
use self::cutting::Cutting;
pub(crate) use self::kernels::{Kernels, arguments, shape};
use crate::Buffer;
use crate::context::Context;

/// A matrix, or a batch of them, stored row by row from the first byte of a view. Strides count elements.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub data: &'a Buffer,
    /// Whether `data` holds the transpose of the matrix.
    pub transposed: bool,
    /// From one stored row to the next, and at least a stored row's length.
    pub row_stride: u64,
    /// From one matrix of the batch to the next. An input with 0 serves the whole batch.
    pub batch_stride: u64,
}

pub(crate) async fn gemm(context: &Context, product: Product, matrices: [Matrix<'_>; 3]) -> Result<()> {
    let Some((mut whole, buffers)) = check(context, product, matrices)? else { return Ok(()) };
    let engine = &context.engine;
    let capacity = engine.devices.iter().map(|device| device.info().memory_bytes).max();
    let cutting = Cutting::new(&whole, capacity.unwrap_or_default())?;
    whole.tile = kernels::tile(&cutting.get(&whole, 0).0, engine);
    let kernel = engine.library.products.get(engine, &whole).await?;
    let team = (cutting.count() > 1).then(Arc::default);
    for index in 0..cutting.count() {
        let (gemm, offsets) = cutting.get(&whole, index);
        let spans = gemm.spans();
        // Where `k` is 0, the inputs need not have any bytes.
        let views = [0, 1, 2].map(|own| buffers[own].part(offsets[own].min(buffers[own].size()), spans[own]));
        kernel.multiply(context, &gemm, &views, team.clone(), index == 0).await?;
    }
    Ok(())
}
