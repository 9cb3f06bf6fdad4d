//! Takes small matrices to the host for [`decompositions`](super::decompositions), and brings the results back.

use nalgebra::DMatrix;
use warpbox_runtime::{Code, Result};
use warpbox_tensor::{Element, ErrorKind, Shape, ShapeText, Tensor, broadcast_shapes, invalid};

use super::Arguments;
use super::decompositions::Problem;
use crate::Arrays;
use crate::operand::quotient_type;

/// Of one call's operands and results together.
const MAX_ELEMENTS: u64 = 1 << 24;
/// The sum of rows × columns × the lesser of those. An SVD of that much takes some seconds, and cannot be stopped.
const MAX_WORK: u64 = 1 << 30;
/// What a matrix costs besides, however small it is.
const WORK_OF_ANY_MATRIX: u64 = 1 << 10;
/// An element is held as bytes, in a matrix, and in what the algorithm makes of that.
const HOST_BYTES_PER_ELEMENT: u64 = 32;

/// The last two lengths.
fn sides(tensor: &Tensor) -> Result<[u64; 2]> {
    tensor.shape().last_chunk().copied().ok_or_else(|| {
        ErrorKind::Linalg.because(format!("an array of shape {} is not a matrix", ShapeText(tensor.shape())))
    })
}

impl Arrays {
    pub(super) async fn linalg(&self, arguments: &mut Arguments<'_>) -> Result<Option<Vec<Tensor>>> {
        let problem = match arguments.name {
            "linalg.solve" => Problem::Solve,
            "linalg.inv" => Problem::Inverse,
            "linalg.det" => Problem::Determinant,
            "linalg.slogdet" => Problem::LogDeterminant,
            "linalg.cholesky" => Problem::Cholesky,
            "linalg.eigh" => Problem::Eigen,
            "linalg.qr" => Problem::Qr { is_full: arguments.flag()? },
            "linalg.svd" => Problem::Svd { is_full: arguments.flag()? },
            _ => return Ok(None),
        };
        let mut operands = vec![arguments.tensor()?];
        if problem == Problem::Solve {
            operands.push(arguments.tensor()?);
        }
        let elements = operands.iter().map(|operand| quotient_type(operand.element()));
        let element = elements.fold(Element::Float32, Element::promoted);
        let results = self.solve_on_host(problem, &operands).await?;
        Ok(Some(results.iter().map(|result| result.cast(element)).collect()))
    }

    async fn solve_on_host(&self, problem: Problem, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut batch = Shape::new();
        let mut all_sides = Vec::new();
        for operand in operands {
            all_sides.push(sides(operand)?);
            batch = broadcast_shapes(&batch, &operand.shape()[..operand.rank() - 2])?;
        }
        let count: u64 = batch.iter().product();
        let shapes = problem.result_shapes(&all_sides)?;
        let host_bytes = HOST_BYTES_PER_ELEMENT * check_limits(count, &all_sides, &shapes)?;
        let charge = self.runner.tenant.charge_host_memory(host_bytes)?;

        let mut inputs = Vec::new();
        for (operand, sides) in operands.iter().zip(&all_sides) {
            let matrices = operand.cast(Element::Float64).broadcast_to(&[&batch[..], sides].concat())?;
            inputs.push(self.runner.read(&matrices).await?);
        }
        let result_count = shapes.len();
        let work = move || {
            let _charge = charge;
            solve_each(problem, count as usize, &inputs, &all_sides, result_count)
        };
        let mut results = Vec::new();
        for (bytes, shape) in self.runner.tenant.work_on_host(work).await??.iter().zip(shapes) {
            results.push(self.runner.upload(Element::Float64, &[&batch[..], &shape].concat(), bytes).await?);
        }
        Ok(results)
    }
}

/// Gives the elements of the operands and the results.
fn check_limits(count: u64, sides: &[[u64; 2]], result_shapes: &[Vec<u64>]) -> Result<u64> {
    let shapes = sides.iter().map(|sides| &sides[..]).chain(result_shapes.iter().map(|shape| &shape[..]));
    let size = |shape: &[u64]| shape.iter().fold(1u64, |size, length| size.saturating_mul(*length.max(&1)));
    let each = shapes.map(size);
    let elements = each.clone().fold(0, u64::saturating_add).saturating_mul(count);
    let [rows, columns] = sides[0];
    let work = each.max().unwrap_or(0).saturating_mul(rows.min(columns)).saturating_add(WORK_OF_ANY_MATRIX);
    if elements <= MAX_ELEMENTS && work.saturating_mul(count) <= MAX_WORK {
        return Ok(elements);
    }
    let message = format!(
        "{count} matrices of {rows} × {columns} are too much for linalg, which runs on the host and takes about one of \
         1,024 × 1,024; make them smaller first, as `a.T @ a` does, or ask for thin factors"
    );
    Err(Code::QuotaExceeded.because(message).with("limit", "linalg"))
}

/// Each operand and each result is a row-major run of `count` matrices, as little-endian bytes.
fn solve_each(
    problem: Problem,
    count: usize,
    inputs: &[Vec<u8>],
    sides: &[[u64; 2]],
    result_count: usize,
) -> Result<Vec<Vec<u8>>> {
    let mut outputs = vec![Vec::new(); result_count];
    for number in 0..count {
        let matrix = |(bytes, sides): (&Vec<u8>, &[u64; 2])| {
            let [rows, columns] = sides.map(|side| side as usize);
            let (elements, _) = bytes.as_chunks();
            let own =
                elements.get(number * rows * columns..).ok_or_else(|| invalid("a matrix was cut short"))?;
            Ok(DMatrix::from_row_iterator(rows, columns, own.iter().copied().map(f64::from_le_bytes)))
        };
        let matrices = inputs.iter().zip(sides).map(matrix).collect::<Result<_>>()?;
        for (output, result) in outputs.iter_mut().zip(problem.solve(matrices)?) {
            output.extend(result.transpose().iter().flat_map(|element| element.to_le_bytes()));
        }
    }
    Ok(outputs)
}
