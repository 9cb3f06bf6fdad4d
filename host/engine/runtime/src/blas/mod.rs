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
use crate::checked::Label;
use crate::context::Context;
use crate::enqueue::Belonging;
use crate::launch::Submission;
use crate::product_kernels::Name;
use crate::step::Step;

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

/// A product that has something to do, cut into launches.
struct CutProduct<'a> {
    whole: Gemm,
    cutting: Cutting,
    buffers: [&'a Buffer; 3],
}

impl<'a> CutProduct<'a> {
    fn new(context: &Context, product: Product, matrices: [Matrix<'a>; 3]) -> Result<Option<Self>> {
        let Some((mut whole, buffers)) = check(context, product, matrices)? else { return Ok(None) };
        let engine = &context.engine;
        let capacity = engine.devices.iter().map(|device| device.info().memory_bytes).max();
        let cutting = Cutting::new(&whole, capacity.unwrap_or_default())?;
        whole.tile = kernels::tile(&cutting.get(&whole, 0).0, engine);
        Ok(Some(Self { whole, cutting, buffers }))
    }
}

/// Checks a product, whose matrices may be placeholders.
pub(crate) fn check_gemm(context: &Context, product: Product, matrices: [Matrix<'_>; 3]) -> Result<()> {
    CutProduct::new(context, product, matrices).map(drop)
}

pub(crate) async fn gemm(
    context: &Context,
    product: Product,
    matrices: [Matrix<'_>; 3],
    label: Label,
) -> Result<()> {
    let Some(cut) = CutProduct::new(context, product, matrices)? else { return Ok(()) };
    let CutProduct { whole, cutting, buffers } = &cut;
    for buffer in buffers {
        buffer.use_in(context)?;
    }
    if sums::is_short(whole) && cutting.count_along_k() > 1 {
        // It is boxed so that the future of every other product is small.
        return Box::pin(sums::multiply(context, &cut, label)).await;
    }
    let kernel = kernels::get(&context.engine, Name::of(whole)).await?;
    let group = if cutting.count() > 1 { Some(Arc::default()) } else { None };
    for index in 0..cutting.count() {
        let (gemm, offsets) = cutting.get(whole, index);
        let views = views(&gemm, offsets, *buffers);
        let belonging = Belonging { group: group.clone(), starts_product: index == 0 };
        submit(Submission::of_product(context, kernel, &gemm, &views)?, belonging, label).await?;
    }
    Ok(())
}

/// Checks a product, and gives it as a step of a plan if it is one short launch.
pub(crate) async fn gemm_step(
    context: &Context,
    product: Product,
    matrices: [Matrix<'_>; 3],
    label: Label,
) -> Result<Option<Step>> {
    let cut = CutProduct::new(context, product, matrices)?.filter(|cut| cut.cutting.count() == 1);
    let Some(CutProduct { whole, cutting, buffers }) = cut else { return Ok(None) };
    let kernel = kernels::get(&context.engine, Name::of(&whole)).await?;
    let (gemm, offsets) = cutting.get(&whole, 0);
    let views = views(&gemm, offsets, buffers);
    let mut submission = Submission::of_product(context, kernel, &gemm, &views)?;
    submission.checked.label = label;
    submission.into_step().await
}

async fn submit(mut submission: Box<Submission<'_>>, belonging: Belonging, label: Label) -> Result<()> {
    submission.belonging = belonging;
    submission.checked.label = label;
    submission.submit().await.map(drop)
}

/// The span of each matrix of a piece, which starts at these offsets.
fn views(piece: &Gemm, offsets: [u64; 3], buffers: [&Buffer; 3]) -> [Buffer; 3] {
    let spans = piece.spans();
    // Where `k` is 0, the inputs need not have any bytes.
    [0, 1, 2].map(|matrix| buffers[matrix].part(offsets[matrix].min(buffers[matrix].size()), spans[matrix]))
}
