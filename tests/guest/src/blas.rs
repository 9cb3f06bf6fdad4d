//! Matrix products through the SDK.

use std::fmt::Debug;

use warpbox::blas::{self, Matrix, Number};
use warpbox::half::{bf16, f16};
use warpbox::{Buffer, ErrorCode, Result};

use crate::fails;

pub fn run() -> Result<()> {
    products(f16::from_f32)?;
    products(bf16::from_f32)?;
    products(f32::from)?;
    products(f64::from)
}

fn products<T: Number + PartialEq + Debug>(number: fn(f32) -> T) -> Result<()> {
    let (values, out) =
        (Buffer::from_slice(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(number))?, Buffer::zeroed(4)?);
    let (a, c) = (Matrix::new(&values, 2, 3), Matrix::new(&out, 2, 2));
    blas::multiply(a, a.transposed(), c)?;
    assert_eq!(out.to_vec()?, [14.0, 32.0, 32.0, 77.0].map(number));

    // The same matrix times each of its rows, into the columns of `out`.
    let rows = Matrix::new(&values, 3, 1).batch(2, 3);
    let columns = Matrix::new(&out, 2, 1).row_stride(2).batch(2, 1);
    blas::gemm(2.0, a, rows, -0.5, columns)?;
    assert_eq!(out.to_vec()?, [21.0, 48.0, 48.0, 115.5].map(number));

    fails(blas::multiply(a, a, c), ErrorCode::InvalidArgument, "2 x 3 by 2 x 3");
    fails(blas::multiply(a.batch(3, 0), rows, columns), ErrorCode::InvalidArgument, "a batch of 3");
    let error =
        fails(blas::multiply(a, a.transposed(), c.row_stride(3)), ErrorCode::InvalidArgument, "takes");
    assert_eq!(error.detail("matrix"), Some("c"));
    Ok(())
}
