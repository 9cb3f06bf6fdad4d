//! Matrix products, by cuBLAS where the host has it. They are queued like launches.
//!
//! ```no_run
//! use warpbox::Buffer;
//! use warpbox::blas::{self, Matrix};
//!
//! let a = Buffer::from_slice(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let a = Matrix::new(&a, 2, 3);
//! let c = Buffer::zeroed(4)?;
//! blas::multiply(a, a.transposed(), Matrix::new(&c, 2, 2))?;
//! assert_eq!(c.to_vec()?, [14.0, 32.0, 32.0, 77.0]);
//! # Ok::<(), warpbox::Error>(())
//! ```

use bytemuck::Pod;

use crate::sys::blas as sys;
pub use crate::sys::blas::NumberType;
use crate::{Buffer, Error, Result};

/// `f32` and `f64`; with the feature `half`, that crate's `f16` and `bf16` too.
pub trait Number: Pod {
    const TYPE: NumberType;
}

impl Number for f32 {
    const TYPE: NumberType = NumberType::Real32;
}

impl Number for f64 {
    const TYPE: NumberType = NumberType::Real64;
}

#[cfg(feature = "half")]
impl Number for half::f16 {
    const TYPE: NumberType = NumberType::Real16;
}

#[cfg(feature = "half")]
impl Number for half::bf16 {
    const TYPE: NumberType = NumberType::Bfloat16;
}

/// A buffer's elements, from its first on, seen as a matrix or a batch of them. Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    data: &'a Buffer<T>,
    /// After any transposing, as `columns` is.
    rows: u32,
    columns: u32,
    transposed: bool,
    row_stride: u64,
    batches: u32,
    batch_stride: u64,
}

impl<'a, T: Number> Matrix<'a, T> {
    /// One matrix, stored row by row with no gaps.
    pub fn new(data: &'a Buffer<T>, rows: u32, columns: u32) -> Self {
        Self {
            data,
            rows,
            columns,
            transposed: false,
            row_stride: columns.into(),
            batches: 1,
            batch_stride: 0,
        }
    }

    /// The same with this distance from one stored row to the next: the leading dimension.
    pub fn row_stride(self, row_stride: u64) -> Self {
        Self { row_stride, ..self }
    }

    /// A batch of such matrices, each `stride` after the last.
    pub fn batch(self, count: u32, stride: u64) -> Self {
        Self { batches: count, batch_stride: stride, ..self }
    }

    /// Its transpose. Nothing moves.
    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, transposed: !self.transposed, ..self }
    }

    fn raw(&self) -> sys::Matrix<'a> {
        let Self { data, transposed, row_stride, batches, batch_stride, .. } = *self;
        let batch_stride = if batches == 1 { 0 } else { batch_stride };
        sys::Matrix { data: data.raw(), transposed, row_stride, batch_stride }
    }
}

/// Queues `c = a * b`.
pub fn multiply<T: Number>(a: Matrix<T>, b: Matrix<T>, c: Matrix<T>) -> Result<()> {
    gemm(1.0, a, b, 0.0, c)
}

/// Queues `c = alpha * a * b + beta * c`, for each matrix of `c`. An input that is one matrix serves the
/// whole batch. `c` must not overlap the others.
pub fn gemm<T: Number>(alpha: f64, a: Matrix<T>, b: Matrix<T>, beta: f64, c: Matrix<T>) -> Result<()> {
    let Matrix { rows: m, columns: k, .. } = a;
    let Matrix { rows: depth, columns: n, .. } = b;
    let Matrix { rows, columns, batches, .. } = c;
    if depth != k || rows != m || columns != n {
        return Err(Error::invalid(format!(
            "cannot multiply {m} x {k} by {depth} x {n} to make {rows} x {columns}; is one to be transposed?"
        )));
    }
    for count in [a.batches, b.batches] {
        if count != 1 && count != batches {
            return Err(Error::invalid(format!("cannot make {batches} products from a batch of {count}")));
        }
    }
    let product = sys::Product { element: T::TYPE, m, n, k, batches, alpha, beta };
    Ok(sys::gemm(product, &a.raw(), &b.raw(), &c.raw())?)
}
