//! Products, the parts of networks, and linear algebra.

use warpbox::array::{ConvAxis, Overlap};
use warpbox::{Array, ErrorCode, Result};

use super::{counting, is, is_near, of};
use crate::fails;

pub fn products() {
    let x = counting(&[2, 3]);
    is(Array::einsum("ij,kj->ik", &[&x, &x]), [5, 14, 14, 50]);
    let signal = of([1, 2, 3]);
    let taps = of([1, 10]);
    is(signal.convolve(&taps, Overlap::Full), [1, 12, 23, 30]);
    is(signal.convolve(&taps, Overlap::Same), [1, 12, 23]);
    is(signal.correlate(&taps, Overlap::Valid), [21, 32]);

    let image = counting(&[1, 1, 3, 3]).cast::<f32>();
    let down = ConvAxis { stride: 2, padding: (1, 0), ..ConvAxis::default() };
    let across = ConvAxis { dilation: 2, ..ConvAxis::default() };
    is(image.conv(&Array::ones(&[1, 1, 2, 2]), 1, &[down, across]), [2.0, 22.0]);

    is_near(of([0.0, 3.0f64.ln()]).softmax(0), [0.25, 0.75]);
    is_near(of([0.0, 1.0]).gelu(), [0.0, 0.841_344_746_068_542_9]);
    is_near(of([1.0, 5.0]).layer_norm(of([2.0, 3.0]), 10.0, 0.0), [8.0, 13.0]);
    let queries = Array::ones(&[2, 1]);
    let keys = of([0.0, 1.0]).reshape(&[2, 1]);
    let values = of([4.0, 8.0]).reshape(&[2, 1]);
    is_near(queries.attention(&keys, &values, 3.0f64.ln()), [7.0, 7.0]);
    is_near(queries.causal_attention(&keys, &values, 3.0f64.ln()), [4.0, 7.0]);
    is_near(queries.masked_attention(&keys, &values, 1.0, &of([false, true])), [8.0, 8.0]);
    is_near(queries.masked_attention(&keys, &values, 1.0, &of([1.0, 0.0])), [6.0, 6.0]);
}

pub fn linalg() -> Result<()> {
    let a = of([4.0, 2.0, 2.0, 2.0f64]).reshape(&[2, 2]);
    assert_eq!(a.solve(&of([8.0, 6.0])).shape()?, [2]);
    is_near(a.solve(&of([8.0, 6.0])), [1.0, 2.0]);
    is_near(a.inverse(), [0.5, -0.5, -0.5, 1.0]);
    is_near(a.determinant(), [4.0]);
    is_near(a.cholesky(), [2.0, 0.0, 1.0, 1.0]);
    let (sign, size) = a.flip(0).sign_ln_determinant();
    is_near(sign, [-1.0]);
    is_near(size, [4.0f64.ln()]);
    let eigh = a.eigh();
    is_near(eigh.values.clone(), [3.0 - 5.0f64.sqrt(), 3.0 + 5.0f64.sqrt()]);
    is_near((&eigh.vectors * eigh.values).matmul(&eigh.vectors.transpose()), [4.0, 2.0, 2.0, 2.0]);

    let tall = of([3.0, 4.0]).reshape(&[2, 1]);
    let qr = tall.qr();
    is_near(qr.q.matmul(&qr.r), [3.0, 4.0]);
    let svd = tall.svd();
    is_near((svd.u * &svd.s).matmul(&svd.vt), [3.0, 4.0]);
    is_near(svd.s, [5.0]);
    assert_eq!(tall.qr_complete().q.shape()?, [2, 2]);
    assert_eq!(tall.svd_full().u.shape()?, [2, 2]);
    let error = fails(Array::<f32>::ones(&[2, 2]).inverse().to_vec(), ErrorCode::InvalidArgument, "ingular");
    assert_eq!(error.detail("kind"), Some("linalg"));
    Ok(())
}
