//! Small dense linear algebra, of each matrix in the last two axes. It runs on the host's processor, so each call waits
//! for its operands.

use super::elements::Precise;
use super::operand::Operand;
use super::subscripts::Ellipsis;
use super::value::{Array, apply_many};

/// The eigenvalues of a symmetric matrix, rising, and its eigenvectors as columns.
#[derive(Clone, Debug)]
pub struct Eigh<T> {
    pub values: Array<T>,
    pub vectors: Array<T>,
}

/// A matrix as `q r`, where `q` has orthonormal columns and `r` is upper triangular.
#[derive(Clone, Debug)]
pub struct Qr<T> {
    pub q: Array<T>,
    pub r: Array<T>,
}

/// A matrix as `u diag(s) vt`, with the singular values `s` falling.
#[derive(Clone, Debug)]
pub struct Svd<T> {
    pub u: Array<T>,
    pub s: Array<T>,
    pub vt: Array<T>,
}

impl<T: Precise> Array<T> {
    /// The `x` for which `self.matmul(&x)` is `b`, a matrix or a vector.
    pub fn solve(&self, b: &Self) -> Self {
        if matches!(b.ndim(), Ok(1)) {
            return self.solve(&b.insert_axis(1)).slice((Ellipsis, 0));
        }
        Self::apply("linalg.solve", [self.operand(), b.operand()], &[])
    }

    pub fn inverse(&self) -> Self {
        Self::apply("linalg.inv", [self.operand()], &[])
    }

    pub fn determinant(&self) -> Self {
        Self::apply("linalg.det", [self.operand()], &[])
    }

    /// The determinant's sign, and the logarithm of its size.
    pub fn sign_ln_determinant(&self) -> (Self, Self) {
        apply_many("linalg.slogdet", self.operand(), &[]).map(Self::new).into()
    }

    /// The lower triangular factor.
    pub fn cholesky(&self) -> Self {
        Self::apply("linalg.cholesky", [self.operand()], &[])
    }

    pub fn eigh(&self) -> Eigh<T> {
        let [values, vectors] = apply_many("linalg.eigh", self.operand(), &[]).map(Self::new);
        Eigh { values, vectors }
    }

    /// `q` has no more columns than the matrix.
    pub fn qr(&self) -> Qr<T> {
        let [q, r] = apply_many("linalg.qr", self.operand(), &[0]).map(Self::new);
        Qr { q, r }
    }

    /// `q` is square.
    pub fn qr_complete(&self) -> Qr<T> {
        let [q, r] = apply_many("linalg.qr", self.operand(), &[1]).map(Self::new);
        Qr { q, r }
    }

    /// `u` and `vt` have one vector for each singular value.
    pub fn svd(&self) -> Svd<T> {
        let [u, s, vt] = apply_many("linalg.svd", self.operand(), &[0]).map(Self::new);
        Svd { u, s, vt }
    }

    /// `u` and `vt` are square.
    pub fn svd_full(&self) -> Svd<T> {
        let [u, s, vt] = apply_many("linalg.svd", self.operand(), &[1]).map(Self::new);
        Svd { u, s, vt }
    }
}
