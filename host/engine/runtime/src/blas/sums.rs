//! A product in `f16` or `bf16` that is cut along `k`.
//!
//! Its pieces cannot add to `c`, which would round the sums, or overflow where the whole does not. So for
//! each part of `c` they add up in a scratch matrix of `f32`, and a last launch rounds that into `c`, once.
//! Each is an ordinary launch, so the product stays as stoppable as any, on any device.

use std::sync::Arc;

use warpbox_device::{Gemm, Layout, NumberType, Product, Result};

use super::{CutProduct, kernels, submit, views};
use crate::checked::Label;
use crate::context::Context;
use crate::enqueue::Belonging;
use crate::launch::{Submission, product_shape};
use crate::product_kernels::{Name, SMALL_TILE};
use crate::storage::Storage;
use crate::{Arg, Buffer};

/// The largest scratch matrix: 2048 by 2048, which has a large tile for each multiprocessor of any GPU.
pub(super) const MAX_BYTES: u64 = 16 << 20;

pub(super) fn is_short(gemm: &Gemm) -> bool {
    matches!(gemm.product.element, NumberType::F16 | NumberType::Bf16)
}

/// What the sums of a product take.
pub(super) fn bytes(gemm: &Gemm) -> u64 {
    let Product { m, n, batches, .. } = gemm.product;
    NumberType::F32.size() * u64::from(m) * u64::from(n) * u64::from(batches)
}

/// The same piece with the scratch matrix for its result, and no factors.
fn into_sums(piece: &Gemm, is_first: bool) -> Gemm {
    let Product { m, n, .. } = piece.product;
    let [a, b, _] = piece.layouts;
    let dense = Layout { transposed: false, row_stride: n.into(), batch_stride: u64::from(m) * u64::from(n) };
    Gemm {
        product: Product { alpha: 1.0, beta: if is_first { 0.0 } else { 1.0 }, ..piece.product },
        result: NumberType::F32,
        layouts: [a, b, dense],
        tile: piece.tile,
    }
}

pub(super) async fn multiply(context: &Context, cut: &CutProduct<'_>, label: Label) -> Result<()> {
    let &CutProduct { ref whole, ref cutting, buffers } = cut;
    let engine = &context.engine;
    let adder = kernels::get(engine, Name::of(&into_sums(whole, true))).await?;
    let rounder = kernels::get(engine, Name::Rounding { element: whole.product.element }).await?;
    let group = Some(Arc::default());
    let belonging = |starts_product| Belonging { group: group.clone(), starts_product };
    for first in (0..cutting.count()).step_by(cutting.count_along_k() as usize) {
        // The first piece along `k` has the product's own `beta`.
        let (part, offsets) = cutting.get(whole, first);
        let [_, _, c] = views(&part, offsets, buffers);
        let sums = Buffer::whole(context, Storage::scratch(context, bytes(&part)).await?);
        for index in first..first + cutting.count_along_k() {
            let (piece, offsets) = cutting.get(whole, index);
            let [a, b, _] = views(&piece, offsets, buffers);
            let piece = into_sums(&piece, index == first);
            let views = [a, b, sums.clone()];
            submit(Submission::of_product(context, adder, &piece, &views)?, belonging(index == 0), label)
                .await?;
        }
        let shape = product_shape(&Gemm { tile: SMALL_TILE, ..part });
        let rounding =
            Submission::of_own_kernel(context, rounder, shape, &rounding_arguments(&part, &sums, &c))?;
        submit(rounding, belonging(false), label).await?;
    }
    Ok(())
}

fn rounding_arguments<'a>(part: &Gemm, sums: &'a Buffer, c: &'a Buffer) -> [Arg<'a>; 10] {
    let Product { m, n, alpha, beta, .. } = part.product;
    let [_, _, Layout { row_stride, batch_stride, .. }] = part.layouts;
    [
        sums.into(),
        c.into(),
        Arg::U32(m),
        Arg::U32(n),
        Arg::U64(u64::from(m) * u64::from(n)),
        Arg::U64(row_stride),
        Arg::U64(batch_stride),
        Arg::U32((beta != 0.0).into()),
        Arg::F32(alpha as f32),
        Arg::F32(beta as f32),
    ]
}
