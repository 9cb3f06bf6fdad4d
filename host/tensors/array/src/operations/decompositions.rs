//! NumPy's `linalg` for one matrix, by nalgebra.

use nalgebra::DMatrix;
use warpbox_runtime::{Error, Result};
use warpbox_tensor::{ErrorKind, invalid};

type Matrix = DMatrix<f64>;

/// The iterative methods take two or three rounds for each value. This many means that they are not converging.
const MAX_ROUNDS_PER_VALUE: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Problem {
    Solve,
    Inverse,
    Determinant,
    LogDeterminant,
    Cholesky,
    /// Of a symmetric matrix, of which the lower triangle is read.
    Eigen,
    /// If full, the orthogonal factors are square.
    Qr {
        is_full: bool,
    },
    Svd {
        is_full: bool,
    },
}

fn failure(message: &str) -> Error {
    ErrorKind::Linalg.because(message)
}

fn number(value: f64) -> Matrix {
    Matrix::from_element(1, 1, value)
}

impl Problem {
    /// `sides` has the rows and columns of each operand.
    pub fn result_shapes(self, sides: &[[u64; 2]]) -> Result<Vec<Vec<u64>>> {
        let [rows, columns] = sides[0];
        let least = rows.min(columns);
        Ok(match self {
            Self::Qr { is_full } => {
                let middle = if is_full { rows } else { least };
                vec![vec![rows, middle], vec![middle, columns]]
            }
            Self::Svd { is_full: true } => vec![vec![rows, rows], vec![least], vec![columns, columns]],
            Self::Svd { is_full: false } => vec![vec![rows, least], vec![least], vec![least, columns]],
            _ if rows != columns => {
                return Err(failure(&format!("a matrix of {rows} × {columns} is not square")));
            }
            Self::Solve if sides[1][0] != rows => {
                return Err(invalid(format!(
                    "a matrix of {rows} rows has no solution for a right side of {}",
                    sides[1][0]
                )));
            }
            Self::Solve => vec![sides[1].to_vec()],
            Self::Inverse | Self::Cholesky => vec![vec![rows, rows]],
            Self::Determinant => vec![vec![]],
            Self::LogDeterminant => vec![vec![], vec![]],
            Self::Eigen => vec![vec![rows], vec![rows, rows]],
        })
    }

    /// The operands have shapes that [`Self::result_shapes`] takes. A vector or a number is given as a matrix.
    pub fn solve(self, mut operands: Vec<Matrix>) -> Result<Vec<Matrix>> {
        let a = operands.remove(0);
        let rows = a.nrows();
        Ok(match self {
            Self::Solve | Self::Inverse | Self::Cholesky | Self::Eigen if rows == 0 => Vec::new(),
            Self::Solve | Self::Inverse => {
                let right = operands.pop().unwrap_or_else(|| Matrix::identity(rows, rows));
                vec![a.lu().solve(&right).ok_or_else(|| failure("the matrix is singular"))?]
            }
            Self::Determinant => vec![number(a.lu().determinant())],
            Self::LogDeterminant => log_determinant(a).map(number).into(),
            Self::Cholesky => {
                vec![a.cholesky().ok_or_else(|| failure("the matrix is not positive definite"))?.unpack()]
            }
            Self::Eigen => eigen(a)?.into(),
            Self::Qr { is_full } => qr(a, is_full).into(),
            Self::Svd { is_full } => svd(a, is_full)?.into(),
        })
    }
}

/// The sign, and the logarithm of the size.
fn log_determinant(a: Matrix) -> [f64; 2] {
    let factors = a.lu();
    let pivots = factors.u().diagonal();
    let logarithm: f64 = pivots.iter().map(|pivot| pivot.abs().ln()).sum();
    let signs: f64 = pivots.iter().map(|pivot| pivot.signum()).product();
    [if logarithm == f64::NEG_INFINITY { 0.0 } else { signs * factors.p().determinant::<f64>() }, logarithm]
}

fn check_finite(a: &Matrix) -> Result<()> {
    if a.iter().all(|element| element.is_finite()) {
        Ok(())
    } else {
        Err(failure("the matrix has NaN or an infinity"))
    }
}

/// The values rise, and each vector is a column.
fn eigen(mut a: Matrix) -> Result<[Matrix; 2]> {
    a.fill_upper_triangle_with_lower_triangle();
    check_finite(&a)?;
    let rows = a.nrows();
    let found = a.try_symmetric_eigen(f64::EPSILON, MAX_ROUNDS_PER_VALUE * rows);
    let found = found.ok_or_else(|| failure("the eigenvalues did not converge"))?;
    let mut order: Vec<usize> = (0..rows).collect();
    order.sort_by(|a, b| found.eigenvalues[*a].total_cmp(&found.eigenvalues[*b]));
    let values = Matrix::from_iterator(rows, 1, order.iter().map(|place| found.eigenvalues[*place]));
    Ok([values, found.eigenvectors.select_columns(&order)])
}

fn qr(a: Matrix, is_full: bool) -> [Matrix; 2] {
    let (rows, columns) = a.shape();
    let middle = if is_full { rows } else { rows.min(columns) };
    if a.is_empty() {
        return [Matrix::identity(rows, middle), Matrix::zeros(middle, columns)];
    }
    let factors = a.qr();
    if !is_full {
        return [factors.q(), factors.r()];
    }
    let mut transposed_q = Matrix::identity(rows, rows);
    factors.q_tr_mul(&mut transposed_q);
    [transposed_q.transpose(), factors.r().resize(rows, columns, 0.0)]
}

/// Adds columns to orthonormal ones until they are a basis.
fn completed(columns: Matrix) -> Matrix {
    if columns.is_square() {
        return columns;
    }
    let [mut basis, _] = qr(columns.clone(), true);
    basis.columns_mut(0, columns.ncols()).copy_from(&columns);
    basis
}

/// The values fall.
fn svd(a: Matrix, is_full: bool) -> Result<[Matrix; 3]> {
    check_finite(&a)?;
    let (rows, columns) = a.shape();
    let least = rows.min(columns);
    let mut factors = [Matrix::zeros(rows, 0), Matrix::zeros(0, 1), Matrix::zeros(0, columns)];
    if least > 0 {
        let unconverged = || failure("the SVD did not converge");
        let found = a
            .try_svd(true, true, 5.0 * f64::EPSILON, MAX_ROUNDS_PER_VALUE * least)
            .ok_or_else(unconverged)?;
        let values = Matrix::from_column_slice(least, 1, found.singular_values.as_slice());
        factors = [found.u.ok_or_else(unconverged)?, values, found.v_t.ok_or_else(unconverged)?];
    }
    let [left, values, right] = factors;
    Ok(if is_full {
        [completed(left), values, completed(right.transpose()).transpose()]
    } else {
        [left, values, right]
    })
}
