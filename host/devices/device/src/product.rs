//! Matrix products. Each is a launch of the runtime's own kernel, in which a block makes one tile of the
//! result. A device that has a library for them may run any box of those blocks by that instead.

use crate::{Part, Parts, Program};

/// The type of a product's matrices. Sums are kept in `f64` for that type, and in `f32` for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumberType {
    F16,
    Bf16,
    F32,
    F64,
}

impl NumberType {
    /// In bytes.
    pub fn size(self) -> u64 {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

/// `c = alpha * a * b + beta * c`, where `a` is `m` by `k` and `b` is `k` by `n`, for each of a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Product {
    pub element: NumberType,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub batches: u32,
    pub alpha: f64,
    pub beta: f64,
}

/// How a matrix is stored, row by row. Strides count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub transposed: bool,
    pub row_stride: u64,
    pub batch_stride: u64,
}

/// A product that has been checked against its buffers, so none of this arithmetic overflows.
///
/// Lists of three are for `a`, `b` and `c`. Lists of four go along the columns, rows and batches of `c`,
/// as the grid does, and then along `k`.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    /// Only `k` may be zero.
    pub product: Product,
    /// The type of `c`: that of the other two, or `f32` where it holds the sums of a short type.
    pub result: NumberType,
    /// That of `c` is not transposed.
    pub layouts: [Layout; 3],
    /// The side of the square that one block makes.
    pub tile: u32,
}

/// A library's way to run some blocks of a product.
#[derive(Clone)]
pub struct Native {
    /// It takes the addresses of the matrices from a launch's three bindings.
    pub program: Program,
    /// The launch runs in just these parts.
    pub parts: Parts,
    pub library: &'static str,
}

impl Gemm {
    pub fn sizes(&self) -> [u32; 4] {
        let Product { m, n, k, batches, .. } = self.product;
        [n, m, batches, k]
    }

    pub fn grid(&self) -> [u32; 3] {
        let Product { m, n, batches, .. } = self.product;
        [n.div_ceil(self.tile), m.div_ceil(self.tile), batches]
    }

    /// For each matrix, the elements from one index to the next along each axis.
    pub fn strides(&self) -> [[u64; 4]; 3] {
        let [(a_row, a_column), (b_row, b_column), (c_row, c_column)] = self
            .layouts
            .map(|layout| if layout.transposed { (1, layout.row_stride) } else { (layout.row_stride, 1) });
        let [a_batch, b_batch, c_batch] = self.layouts.map(|layout| layout.batch_stride);
        [[0, a_row, a_batch, a_column], [b_column, 0, b_batch, b_row], [c_column, c_row, c_batch, 0]]
    }

    /// For each matrix, the bytes of an element.
    pub fn element_sizes(&self) -> [u64; 3] {
        [self.product.element, self.product.element, self.result].map(NumberType::size)
    }

    /// The offsets, in bytes, of the elements at an index.
    fn offsets(&self, index: [u32; 4]) -> [u64; 3] {
        let along = |(stride, index): (u64, u32)| stride * u64::from(index);
        let elements = self.strides().map(|strides| strides.into_iter().zip(index).map(along).sum::<u64>());
        std::array::from_fn(|matrix| elements[matrix] * self.element_sizes()[matrix])
    }

    /// The bytes from each matrix's first element to the end of its last.
    pub fn spans(&self) -> [u64; 3] {
        let last = self.offsets(self.sizes().map(|size| size.saturating_sub(1)));
        let [a, b, c] = std::array::from_fn(|matrix| last[matrix] + self.element_sizes()[matrix]);
        if self.product.k == 0 { [0, 0, c] } else { [a, b, c] }
    }

    /// The product of at most `most` indices from `first` on, and where its matrices start. One that
    /// starts further along `k` adds to what those before it have made.
    pub fn cut(&self, first: [u32; 4], most: [u32; 4]) -> (Self, [u64; 3]) {
        let [n, m, batches, k] = std::array::from_fn(|axis| most[axis].min(self.sizes()[axis] - first[axis]));
        let beta = if first[3] == 0 { self.product.beta } else { 1.0 };
        (Self { product: Product { m, n, k, batches, beta, ..self.product }, ..*self }, self.offsets(first))
    }

    /// The product that these blocks make, and the addresses of its matrices, given those of the whole.
    pub fn part(&self, Part { first, blocks }: Part, addresses: [u64; 3]) -> (Self, [u64; 3]) {
        let scaled = |[x, y, z]: [u32; 3], k| [x * self.tile, y * self.tile, z, k];
        let (part, offsets) = self.cut(scaled(first, 0), scaled(blocks, self.product.k));
        (part, std::array::from_fn(|index| addresses[index].wrapping_add(offsets[index])))
    }

    /// Parts of about `work` multiplications and additions each, but of `least` blocks if that is more.
    pub fn parts(&self, whole: Part, work: u64, least: u32) -> Parts {
        // Writing a tile takes about as long as this many steps along `k`.
        const WRITING: u64 = 64;
        let block_work = 2 * u64::from(self.tile).pow(2) * u64::from(self.product.k).max(WRITING);
        Parts::new(whole, (work / block_work).max(least.into()))
    }
}

#[test]
fn a_part_is_a_product_of_its_own() {
    let layout = |transposed, row_stride, batch_stride| Layout { transposed, row_stride, batch_stride };
    let gemm = Gemm {
        product: Product { element: NumberType::F32, m: 70, n: 40, k: 5, batches: 3, alpha: 2.0, beta: 0.0 },
        layouts: [layout(true, 72, 0), layout(false, 41, 300), layout(false, 50, 4000)],
        result: NumberType::F32,
        tile: 32,
    };
    assert_eq!((gemm.grid(), gemm.spans()), ([2, 3, 3], [358 * 4, 804 * 4, 11490 * 4]));
    let (part, addresses) = gemm.part(Part { first: [1, 2, 1], blocks: [1, 1, 2] }, [1, 2, 3]);
    assert_eq!((part.sizes(), addresses), ([8, 6, 2, 5], [1 + 64 * 4, 2 + 332 * 4, 3 + 7232 * 4]));
    assert_eq!([0, 3].map(|k| gemm.cut([0, 0, 0, k], [9; 4]).0.product.beta), [0.0, 1.0]);
}
