//! Matrix products. Each becomes launches of our own kernels, and so is ordered, placed, shared and limited
//! as any launch is. A device with a library for products runs those launches by that.

mod check;
mod cutting;
mod kernels;
mod sums;

use std::sync::Arc;

use warpbox_device::{Gemm, Product, Result};

use self::check::check;
use self::cutting::Cutting;
use crate::Buffer;
use crate::context::Context;
use crate::product_kernels::Name;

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
    if sums::is_short(&whole) && cutting.count_along_k() > 1 {
        // It is boxed so that the future of every other product is small.
        return Box::pin(sums::multiply(context, &whole, &cutting, buffers)).await;
    }
    let kernel = kernels::get(engine, Name::of(&whole)).await?;
    let group = if cutting.count() > 1 { Some(Arc::default()) } else { None };
    for index in 0..cutting.count() {
        let (gemm, offsets) = cutting.get(&whole, index);
        kernel.multiply(context, &gemm, &views(&gemm, offsets, buffers), group.clone(), index == 0).await?;
    }
    Ok(())
}

/// The span of each matrix of a piece, which starts at these offsets.
fn views(piece: &Gemm, offsets: [u64; 3], buffers: [&Buffer; 3]) -> [Buffer; 3] {
    let spans = piece.spans();
    // Where `k` is 0, the inputs need not have any bytes.
    [0, 1, 2].map(|matrix| buffers[matrix].part(offsets[matrix].min(buffers[matrix].size()), spans[matrix]))
}
