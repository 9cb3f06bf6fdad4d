//! Matrix products in native code, which is many times faster than running their kernel.
//!
//! The algorithm is the usual blocked product, as in BLIS: the inputs are packed into strips, and a micro-kernel keeps
//! a small block of sums in registers.

use std::ops::{Add, Mul};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};

use half::{bf16, f16};
use warpbox_device::{Code, Gemm, Launch, Native, NumberType, Part, Parts, Program, Result};
use warpbox_ptx::Touched;

use crate::machine::memory::Cell;
use crate::machine::simd::widely;
use crate::machine::spaces::Region;

/// What a thread does of one part: some milliseconds, in a few tiles at least.
const THREAD_WORK: u64 = 1 << 28;
const THREAD_TILES: u32 = 4;
/// The inputs are copied this far along `k` at a time.
const DEPTH: usize = 128;
/// The rows and columns whose sums stay in registers.
const ROWS: usize = 4;
const COLUMNS: usize = 16;

pub(crate) fn prepare(gemm: &Gemm, whole: Part, threads: u32) -> Native {
    let parts = gemm.parts(whole, THREAD_WORK * u64::from(threads), THREAD_TILES * threads);
    Native { program: Program::Product(Arc::new(*gemm)), parts, library: "native" }
}

/// One part of a product, whose tiles several threads take in turn.
pub(crate) struct Tiles {
    pub id: u64,
    gemm: Gemm,
    addresses: [u64; 3],
    regions: [Region; 3],
    pub tiles: Parts,
    next: AtomicU64,
    pub is_cancelled: AtomicBool,
}

impl Tiles {
    pub fn is_for(launch: &Launch) -> bool {
        launch.program.product::<Gemm>().is_some()
    }

    /// `find` gives the region for a range of device addresses.
    pub fn new(
        id: u64,
        launch: &Launch,
        part: Part,
        find: impl Fn(u64, u64) -> Result<Region>,
    ) -> Result<Self> {
        let gemm: Gemm = *launch.program.product().expect("it is a product");
        let addresses = std::array::from_fn(|index| launch.bindings[index].address);
        let (part_gemm, starts) = gemm.part(part, addresses);
        // A GPU's library relies on the kernel's proof to name all that it touches, so that is tested here.
        let region = |index: usize| {
            let start = starts[index];
            let size = part_gemm.spans()[index];
            let covers = |Touched { target, reads, writes }: &Touched| {
                let range = if index == 2 { writes } else { reads };
                let first = start - addresses[index];
                target.resolve(&launch.bindings, 0).is_some_and(|buffer| buffer.address == addresses[index])
                    && (range.start <= first && first + size <= range.end)
            };
            if !launch.proof.touched.iter().any(covers) {
                return Err(Code::DeviceLost.because("a product would touch bytes that its proof leaves out"));
            }
            find(start, size)
        };
        let regions = [region(0)?, region(1)?, region(2)?];
        let tiles = Parts::new(part, 1);
        Ok(Self { id, gemm, addresses, regions, tiles, next: 0.into(), is_cancelled: false.into() })
    }

    /// Makes the next tile. Returns whether there was one.
    pub fn step(&self) -> bool {
        let index = self.next.fetch_add(1, Relaxed);
        if index >= self.tiles.count() || self.is_cancelled.load(Relaxed) {
            return false;
        }
        let (tile, addresses) = self.gemm.part(self.tiles.get(index), self.addresses);
        match (tile.product.element, tile.result) {
            (NumberType::F16, NumberType::F32) => self.make::<f16, f32>(&tile, addresses),
            (NumberType::Bf16, NumberType::F32) => self.make::<bf16, f32>(&tile, addresses),
            (NumberType::F16, _) => self.make::<f16, f16>(&tile, addresses),
            (NumberType::Bf16, _) => self.make::<bf16, bf16>(&tile, addresses),
            (NumberType::F32, _) => self.make::<f32, f32>(&tile, addresses),
            (NumberType::F64, _) => self.make::<f64, f64>(&tile, addresses),
        }
        true
    }

    /// The elements of one of the three matrices, from an address on.
    fn cells<N: Number>(&self, matrix: usize, from: u64) -> &[N::Cell] {
        let Region { memory, start, address, .. } = &self.regions[matrix];
        &memory.cells::<N::Cell>()[(start + (from - address) as usize) / N::Cell::BYTES..]
    }

    /// `N` is the type of the inputs, and `C` that of the result.
    fn make<N: Number, C: Number<Sum = N::Sum>>(&self, tile: &Gemm, addresses: [u64; 3]) {
        let a = self.cells::<N>(0, addresses[0]);
        let b = self.cells::<N>(1, addresses[1]);
        let c = self.cells::<C>(2, addresses[2]);
        let [n, m, _, k] = tile.sizes().map(|size| size as usize);
        let [[_, a_row, _, a_depth], [b_column, _, _, b_depth], [_, c_row, ..]] =
            tile.strides().map(|strides| strides.map(|stride| stride as usize));
        let mut lefts = Vec::new();
        let mut rights = Vec::new();
        let across = n.div_ceil(COLUMNS);
        let mut sums = vec![[[N::Sum::default(); COLUMNS]; ROWS]; m.div_ceil(ROWS) * across];
        for start in (0..k).step_by(DEPTH).take_while(|_| !self.is_cancelled.load(Relaxed)) {
            let depth = DEPTH.min(k - start);
            pack::<N, ROWS>(&mut lefts, &a[start * a_depth..], [m, a_row], [depth, a_depth]);
            pack::<N, COLUMNS>(&mut rights, &b[start * b_depth..], [n, b_column], [depth, b_depth]);
            for (left, sums) in lefts.chunks(depth).zip(sums.chunks_mut(across)) {
                for (right, sums) in rights.chunks(depth).zip(sums) {
                    widely(
                        #[inline(always)]
                        || accumulate(sums, left, right),
                    );
                }
            }
        }
        let alpha = N::factor(tile.product.alpha);
        let beta = N::factor(tile.product.beta);
        for (row, column) in (0..m).flat_map(|row| (0..n).map(move |column| (row, column))) {
            let sum = alpha * sums[row / ROWS * across + column / COLUMNS][row % ROWS][column % COLUMNS];
            let cell = &c[row * c_row + column];
            cell.set(C::narrow(if tile.product.beta == 0.0 {
                sum
            } else {
                sum + beta * C::widen(cell.get())
            }));
        }
    }
}

/// Copies `lines` rows or columns, in strips of `WIDTH` that lie side by side for each step along `k`.
fn pack<N: Number, const WIDTH: usize>(
    strips: &mut Vec<[N::Sum; WIDTH]>,
    cells: &[N::Cell],
    [lines, line_stride]: [usize; 2],
    [depth, depth_stride]: [usize; 2],
) {
    strips.resize(lines.div_ceil(WIDTH) * depth, [N::Sum::default(); WIDTH]);
    for (strip, first) in strips.chunks_mut(depth).zip((0..lines).step_by(WIDTH)) {
        for (along, values) in strip.iter_mut().enumerate() {
            for (value, line) in values.iter_mut().zip(first..lines) {
                *value = N::widen(cells[line * line_stride + along * depth_stride].get());
            }
        }
    }
}

#[inline(always)]
fn accumulate<S: Sum>(sums: &mut [[S; COLUMNS]; ROWS], left: &[[S; ROWS]], right: &[[S; COLUMNS]]) {
    let mut in_registers = *sums;
    for (left, right) in left.iter().zip(right) {
        for (row, factor) in in_registers.iter_mut().zip(left) {
            *row = std::array::from_fn(|column| row[column] + *factor * right[column]);
        }
    }
    *sums = in_registers;
}

trait Sum: Copy + Default + Add<Output = Self> + Mul<Output = Self> {}

impl Sum for f32 {}
impl Sum for f64 {}

trait Number {
    type Cell: Cell;
    type Sum: Sum;
    fn factor(value: f64) -> Self::Sum;
    fn widen(bits: u64) -> Self::Sum;
    fn narrow(sum: Self::Sum) -> u64;
}

macro_rules! numbers {
    ($($number:ty, $cell:ty, $sum:ty, $narrow:expr;)*) => {$(
        impl Number for $number {
            type Cell = $cell;
            type Sum = $sum;

            fn factor(value: f64) -> $sum {
                value as $sum
            }

            fn widen(bits: u64) -> $sum {
                Self::from_bits(bits as _).into()
            }

            fn narrow(sum: $sum) -> u64 {
                $narrow(sum).to_bits().into()
            }
        }
    )*};
}

numbers! {
    f16, AtomicU16, f32, f16::from_f32;
    bf16, AtomicU16, f32, bf16::from_f32;
    f32, AtomicU32, f32, f32::from;
    f64, AtomicU64, f64, f64::from;
}
