//! A product in a short type whose sums along the way are too large, or too fine, for that type.

use half::{bf16, f16};
use pollster::block_on;
use warpbox_runtime::{Matrix, NumberType, Product, Tenant};

/// Each sum climbs to `k`, takes one small step, and comes down again. `k` is even.
#[track_caller]
pub fn check(tenant: &Tenant, element: NumberType, k: u32, batches: u32) {
    let encode = |value: f32| match element {
        NumberType::F16 => f16::from_f32(value).to_le_bytes(),
        _ => bf16::from_f32(value).to_le_bytes(),
    };
    let buffer = |values: &[f32]| {
        let bytes: Vec<u8> = values.iter().copied().flat_map(encode).collect();
        block_on(tenant.buffer_from_bytes(&bytes)).unwrap()
    };
    let mut signs = [vec![1.0; k as usize / 2], vec![-1.0; k as usize / 2]].concat();
    signs[0] = 1.5;
    let a = buffer(&vec![2.0; k as usize]);
    let b = buffer(&signs);
    let c = buffer(&vec![4.0; batches as usize]);
    let matrix =
        |data, row_stride, batch_stride| Matrix { data, transposed: false, row_stride, batch_stride };
    let product = Product { element, m: 1, n: 1, k, batches, alpha: 3.0, beta: 0.5 };
    block_on(tenant.gemm(product, matrix(&a, k.into(), 0), matrix(&b, 1, 0), matrix(&c, 1, 1))).unwrap();
    let wanted = encode(3.0 * 1.0 + 0.5 * 4.0).repeat(batches as usize);
    assert_eq!(block_on(c.read(0, c.size())).unwrap(), wanted, "{element:?}");
}
