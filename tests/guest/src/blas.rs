//! Matrix products through the SDK.

use std::fmt::Debug;

use warpbox::blas::{self, Matrix, Number};
use warpbox::half::{bf16, f16};
use warpbox::{Buffer, ErrorCode, Result};

use crate::{fails, many_rounds, module, threads};

pub fn run() -> Result<()> {
    products(f16::from_f32)?;
    products(bf16::from_f32)?;
    products(f32::from)?;
    products(f64::from)
}

/// With a time limit of a second. A load on a GPU waits for running kernels, so if a launch, a fill or a
/// product had to load its code, the slow kernel would hold it up, and could not be cancelled.
pub fn beside_slow() -> Result<()> {
    let module = module()?;
    let side = if warpbox::limits().accelerated { 1024 } else { 16 };
    let spin = module.kernel("spin")?;
    let set = module.kernel("set")?;
    let input = Buffer::from_slice(&[2, 2])?;
    let slow = Buffer::<i32>::zeroed(1)?;
    let ones = Buffer::zeroed(1 << 20)?;
    let out = Buffer::zeroed(1 << 20)?;
    ones.fill(f16::ONE)?;
    let multiply = |[m, n, k]: [u32; 3]| -> Result<()> {
        blas::multiply(Matrix::new(&ones, m, k), Matrix::new(&ones, k, n), Matrix::new(&out, m, n))?;
        assert_eq!(f32::from(out.get(0)?), k as f32);
        Ok(())
    };
    // With nothing to sum, this loads only the host's own kernels.
    multiply([1, 1, 0])?;
    multiply([side, side, 0])?;
    let shapes = [[side; 3], [8, 8, 16 * side], [1, 33, 65]];

    spin.launch(threads(32), (many_rounds(), &input, &slow))?;
    let pending = slow.pending()?;
    let bytes = Buffer::<u8>::zeroed(5 << 20)?;
    set.launch(threads(1), (7, &bytes))?;
    for (start, length) in [(1, 3), (4, 64), (3, 70_001), (256, 1 << 21), (6, 1 << 21)] {
        let view = bytes.slice(start..start + length)?;
        let far = bytes.slice((5 << 20) - length..)?;
        view.fill(9)?;
        far.copy_from(&view)?;
        assert_eq!(far.get(length - 1)?, 9);
    }
    assert!(!pending.is_over());
    for shape in shapes {
        multiply(shape)?;
    }
    fails(slow.wait(), ErrorCode::TimedOut, "spin");

    slow.fill(0)?;
    spin.launch(threads(32), (many_rounds(), &input, &slow))?;
    let pending = slow.pending()?;
    for shape in shapes {
        multiply(shape)?;
    }
    assert!(!pending.is_over());
    fails(slow.wait(), ErrorCode::TimedOut, "spin");
    Ok(())
}

fn products<T: Number + PartialEq + Debug>(number: fn(f32) -> T) -> Result<()> {
    let values = Buffer::from_slice(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(number))?;
    let out = Buffer::zeroed(4)?;
    let a = Matrix::new(&values, 2, 3);
    let c = Matrix::new(&out, 2, 2);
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
