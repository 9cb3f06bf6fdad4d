//! Matrix products, and the choice of how to make each.

use std::sync::Arc;

use smallvec::smallvec;

use crate::error::{Result, invalid};
use crate::op::{Matrix, Op, Product, TILE_CAPABILITY, Tiling};
use crate::shape::{Axes, Shape, ShapeText, broadcast_shapes, check_shape};
use crate::{Binary, Element, Fold, Node, Tensor};

/// GEMM takes no larger size.
const MAX_SIDE: u64 = i32::MAX as u64;

/// A larger tile loads less for each sum. So each is taken if there are enough of them to go round, and a block can have
/// the shared memory that its steps need.
const TILE_CHOICES: [TileChoice; 2] = [
    TileChoice { tile: [128, 256], depth: 64, shared_bytes: 162 << 10 },
    TileChoice { tile: [128, 128], depth: 32, shared_bytes: 60 << 10 },
];
const SMALLEST_TILE: TileChoice = TileChoice { tile: [64, 64], depth: 64, shared_bytes: 54 << 10 };

#[derive(Clone, Copy)]
struct TileChoice {
    tile: [u64; 2],
    depth: u64,
    shared_bytes: u32,
}

/// What holds for every device that the program may run on.
#[derive(Clone, Copy)]
pub struct Target {
    /// Such as 80, for sm_80.
    pub capability: u32,
    /// Whether GEMM goes to the GPU maker's library.
    pub has_library: bool,
    pub multiprocessors: u32,
    /// The most for one block.
    pub shared_bytes: u32,
    pub memory_bytes: u64,
}

impl Target {
    pub(super) fn has_tensor_cores_for(self, element: Element) -> bool {
        element.is_half() && self.capability >= TILE_CAPABILITY
    }

    /// Whether something that every block of a kernel may read leaves room on a device for the rest to be paged.
    pub(super) fn holds_easily(self, bytes: u64) -> bool {
        bytes <= self.memory_bytes / 4
    }
}

impl Tensor {
    /// NumPy's `matmul`: a vector counts as one row or column, and leading axes are broadcast as a batch.
    pub fn matmul(&self, other: &Self, target: Target) -> Result<Self> {
        let unsuited = |reason: &str| {
            let shapes = [self, other].map(|tensor| ShapeText(tensor.shape()));
            invalid(format!("shapes {} and {} have no matrix product: {reason}", shapes[0], shapes[1]))
        };
        if self.rank() == 0 || other.rank() == 0 {
            return Err(unsuited("one has no axis; use multiply"));
        }
        let a = if self.rank() == 1 { self.with_axis(0, 1)? } else { self.clone() };
        let b = if other.rank() == 1 { other.with_axis(1, 1)? } else { other.clone() };
        let (a_batch, [m, k]) = a.batch_and_sides();
        let (b_batch, [b_rows, n]) = b.batch_and_sides();
        if k != b_rows {
            return Err(unsuited(&format!("the first has {k} columns, and the second {b_rows} rows")));
        }
        let batch =
            broadcast_shapes(a_batch, b_batch).map_err(|_| unsuited("their batches cannot be broadcast"))?;
        let sides = [(self.rank() > 1).then_some(m), (other.rank() > 1).then_some(n)];
        let shape: Shape = batch.iter().copied().chain(sides.into_iter().flatten()).collect();
        let element = self.element().promoted(other.element());
        if check_shape(&shape)? == 0 || k == 0 {
            return Self::full(element, &shape, 0);
        }

        let batches = batch.iter().product();
        let batched = |matrices: &Self, sides: [u64; 2]| {
            matrices
                .cast(element)
                .broadcast_to(&[&batch[..], &sides].concat())?
                .reshape(&[batches, sides[0], sides[1]])
        };
        // A batch of matrices that are all multiplied by one is one tall matrix.
        if b.size() == k * n {
            let tall = a.cast(element).reshape(&[1, batches * m, k])?;
            return multiply(&tall, &b.cast(element).reshape(&[1, k, n])?, target)?.reshape(&shape);
        }
        multiply(&batched(&a, [m, k])?, &batched(&b, [k, n])?, target)?.reshape(&shape)
    }

    fn batch_and_sides(&self) -> (&[u64], [u64; 2]) {
        let (batch, sides) = self.shape().split_at(self.rank() - 2);
        (batch, [sides[0], sides[1]])
    }

    /// For a shape of (batches, rows, columns). `None` unless GEMM can take it where it lies.
    fn as_matrix(&self) -> Option<Matrix> {
        let lengths = self.shape();
        let strides = self.layout().strides();
        let stored_by = |across: usize, along: usize| {
            let least = lengths[along] as i64;
            let stride = if lengths[across] == 1 { least } else { strides[across] };
            ((least == 1 || strides[along] == 1) && stride >= least).then_some(stride as u64)
        };
        let by_rows = stored_by(1, 2);
        Some(Matrix {
            offset: self.layout().offset(),
            transposed: by_rows.is_none(),
            row_stride: by_rows.or_else(|| stored_by(2, 1))?,
            batch_stride: if lengths[0] == 1 { 0 } else { strides[0].try_into().ok()? },
        })
    }

    /// The same, with the node that has it, which is a copy if need be.
    fn stored_matrix(&self) -> (Arc<Node>, Matrix) {
        if let Some(matrix) = self.as_matrix() {
            return (self.viewed().clone(), matrix);
        }
        let [rows, columns] = [1, 2].map(|axis| self.shape()[axis]);
        let is_shared = self.layout().strides()[0] == 0;
        let copy = if is_shared { self.narrow(0, 0, 1) } else { self.clone() };
        let batch_stride = if is_shared { 0 } else { rows * columns };
        (copy.to_node(), Matrix { offset: 0, transposed: false, row_stride: columns, batch_stride })
    }
}

/// Of shapes (batches, m, k) and (batches, k, n), which have elements, and one type.
fn multiply(a: &Tensor, b: &Tensor, target: Target) -> Result<Tensor> {
    let [batches, m, k] = [0, 1, 2].map(|axis| a.shape()[axis]);
    let n = b.shape()[2];
    let element = a.element();
    let fits_gemm = element.is_real() && [batches, m, n, k].iter().all(|side| *side <= MAX_SIDE);
    // With a vector on one side, copying the other for GEMM would cost more than the whole product.
    let is_thin = (m == 1 && (n == 1 || b.as_matrix().is_none())) || (n == 1 && a.as_matrix().is_none());
    if !fits_gemm || is_thin {
        let wide = if element.is_real() { element.widened() } else { element };
        let terms = a.cast(wide).with_axis(3, 1)?.binary(Binary::Multiply, &b.cast(wide).with_axis(1, 1)?)?;
        return Ok(terms.reduce(Fold::Sum, Axes::only(2))?.cast(element));
    }
    // The library's kernels are faster than ours, but not by as much as a copy of an operand costs.
    let suits_library = target.has_library && a.as_matrix().is_some() && b.as_matrix().is_some();
    if target.has_tensor_cores_for(element) && !suits_library && target.holds_easily(k * n * element.bytes())
    {
        return Ok(multiply_in_tiles(a, b, target));
    }
    let (a_node, a_matrix) = a.stored_matrix();
    let (b_node, b_matrix) = b.stored_matrix();
    let product = Product { batches, m, n, k, operands: [a_matrix, b_matrix] };
    Ok(Tensor::primitive(
        Op::Product(Box::new(product)),
        element,
        &[batches, m, n],
        smallvec![a_node, b_node],
    ))
}

fn multiply_in_tiles(a: &Tensor, b: &Tensor, target: Target) -> Tensor {
    let [batches, m, k] = [0, 1, 2].map(|axis| a.shape()[axis]);
    let n = b.shape()[2];
    // Each operand is given with the axis last along which its elements are nearer.
    let is_column_major = |matrices: &Tensor| {
        let strides = matrices.layout().strides();
        matrices.shape()[1] > 1 && (matrices.shape()[2] == 1 || strides[1].abs() < strides[2].abs())
    };
    let node = |matrices: &Tensor| {
        if is_column_major(matrices) { matrices.move_axis(1, 2).to_node() } else { matrices.to_node() }
    };
    let suits = |choice: &TileChoice| {
        let [rows, columns] = choice.tile;
        let count = batches * m.div_ceil(rows) * n.div_ceil(columns);
        m > rows / 2
            && n > columns / 2
            && count >= target.multiprocessors.into()
            && choice.shared_bytes <= target.shared_bytes
    };
    let TileChoice { tile, depth, .. } = TILE_CHOICES.into_iter().find(suits).unwrap_or(SMALLEST_TILE);
    let are_along_depth = [!is_column_major(a), is_column_major(b)];
    let tiling = Tiling { batches, m, n, k, are_along_depth, tile, depth };
    Tensor::primitive(
        Op::TiledProduct(Box::new(tiling)),
        a.element(),
        &[batches, m, n],
        smallvec![node(a), node(b)],
    )
}
