//! One product with its matrices on the host, and the plain reference that it is checked against.

use half::{bf16, f16};
use pollster::block_on;
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use warpbox_runtime::{Buffer, Matrix, NumberType, Product, Result, Tenant};

pub const TYPES: [NumberType; 4] = [NumberType::F16, NumberType::Bf16, NumberType::F32, NumberType::F64];

pub fn product(element: NumberType, [m, n, k, batches]: [u32; 4]) -> Product {
    Product { element, m, n, k, batches, alpha: 1.0, beta: 0.0 }
}

fn encode(element: NumberType, value: f64) -> Vec<u8> {
    match element {
        NumberType::F16 => f16::from_f64(value).to_le_bytes().into(),
        NumberType::Bf16 => bf16::from_f64(value).to_le_bytes().into(),
        NumberType::F32 => (value as f32).to_le_bytes().into(),
        NumberType::F64 => value.to_le_bytes().into(),
    }
}

fn decode(element: NumberType, bytes: &[u8]) -> Vec<f64> {
    let one = |bytes: &[u8]| match element {
        NumberType::F16 => bytemuck::pod_read_unaligned::<f16>(bytes).into(),
        NumberType::Bf16 => bytemuck::pod_read_unaligned::<bf16>(bytes).into(),
        NumberType::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
        NumberType::F64 => bytemuck::pod_read_unaligned::<f64>(bytes),
    };
    bytes.chunks(element.size() as usize).map(one).collect()
}

/// Whatever is no element of the matrix is NaN, so that using it shows.
#[derive(Debug)]
pub struct Stored {
    /// The rows, columns and batches of the matrix.
    sides: [u64; 3],
    start: u64,
    pub transposed: bool,
    pub row_stride: u64,
    pub batch_stride: u64,
}

impl Stored {
    fn dense(sides @ [rows, columns, _]: [u64; 3]) -> Self {
        Self { sides, start: 0, transposed: false, row_stride: columns, batch_stride: rows * columns }
    }

    fn random(random: &mut SmallRng, sides @ [rows, columns, batches]: [u64; 3], is_input: bool) -> Self {
        let transposed = random.random();
        let (rows, length) = if transposed { (columns, rows) } else { (rows, columns) };
        let mut gap = || *[0, 0, 1, 3, 8].choose(random).unwrap();
        let start = gap();
        let width = length + gap();
        let more = gap();
        let (row_stride, batch_stride) = match random.random_range(0..4) {
            0 => (batches.max(1) * width + more, width),
            1 if is_input => (width, more),
            _ => (width, rows * width + more),
        };
        Self { sides, start, transposed, row_stride, batch_stride }
    }

    fn at(&self, row: u64, column: u64, batch: u64) -> usize {
        let (row, column) = if self.transposed { (column, row) } else { (row, column) };
        (self.start + batch * self.batch_stride + row * self.row_stride + column) as usize
    }

    fn indices(&self) -> impl Iterator<Item = [u64; 3]> {
        let [rows, columns, batches] = self.sides;
        (0..rows * columns * batches).map(move |i| [i / columns % rows, i % columns, i / columns / rows])
    }

    /// It ends with its last element.
    fn fill(&self, mut value: impl FnMut() -> f64) -> Vec<f64> {
        let places = || self.indices().map(|[row, column, batch]| self.at(row, column, batch));
        let mut values = vec![f64::NAN; places().max().map_or(self.start as usize, |last| last + 1)];
        for place in places() {
            values[place] = value();
        }
        values
    }
}

#[derive(Debug)]
pub struct Case {
    pub product: Product,
    pub matrices: [Stored; 3],
}

fn sides(Product { m, n, k, batches, .. }: Product) -> [[u64; 3]; 3] {
    [[m, k, batches], [k, n, batches], [m, n, batches]].map(|sides| sides.map(u64::from))
}

impl Case {
    pub fn dense(product: Product) -> Self {
        Self { product, matrices: sides(product).map(Stored::dense) }
    }

    pub fn random(random: &mut SmallRng, element: NumberType, sizes: [u32; 4]) -> Self {
        let alpha = *[1.0, 1.0, -0.5, 3.0, 0.75, 0.0].choose(random).unwrap();
        let beta = *[0.0, 0.0, 1.0, -1.5].choose(random).unwrap();
        let product = Product { alpha, beta, ..product(element, sizes) };
        Self { product, matrices: [0, 1, 2].map(|i| Stored::random(random, sides(product)[i], i < 2)) }
    }

    /// `roundings` is how often a result may be rounded to its type.
    #[track_caller]
    pub fn check(&self, tenant: &Tenant, random: &mut SmallRng, roundings: f64) {
        let Product { element, k, alpha, beta, .. } = self.product;
        let [a, b, c] = &self.matrices;
        // What must not be read is NaN too.
        let bytes = [(a, alpha), (b, alpha), (c, beta)].map(|(matrix, factor)| {
            let values =
                matrix.fill(|| if factor == 0.0 { f64::NAN } else { random.random_range(-1.0..1.0) });
            values.into_iter().flat_map(|value| encode(element, value)).collect::<Vec<u8>>()
        });
        let found =
            decode(element, &self.run(tenant, &bytes).unwrap_or_else(|error| panic!("{self:?}: {error}")));
        let [left, right, before] = bytes.map(|bytes| decode(element, &bytes));
        let (stored, summed) = match element {
            NumberType::F16 => (f16::EPSILON.into(), f32::EPSILON.into()),
            NumberType::Bf16 => (bf16::EPSILON.into(), f32::EPSILON.into()),
            NumberType::F32 => (f32::EPSILON.into(), f32::EPSILON.into()),
            NumberType::F64 => (f64::EPSILON, f64::EPSILON),
        };
        let mut is_element = vec![false; found.len()];
        for [row, column, batch] in c.indices() {
            let place = c.at(row, column, batch);
            let term = |i| alpha * left[a.at(row, i, batch)] * right[b.at(i, column, batch)];
            let mut terms: Vec<f64> = (0..if alpha == 0.0 { 0 } else { k.into() }).map(term).collect();
            if beta != 0.0 {
                terms.push(beta * before[place]);
            }
            // The sum, the sum of the terms' sizes, and the largest that the sum is along the way.
            let mut wanted = 0.0f64;
            let mut bulk = 0.0;
            let mut peak = 0.0f64;
            for term in terms {
                wanted += term;
                bulk += term.abs();
                peak = peak.max(wanted.abs());
            }
            // TF32, or a sum in a short type, would be many times further off.
            let rounded = if roundings > 1.0 { peak.max(1.0) } else { wanted.abs().max(1e-3) };
            let tolerance = 0.51 * stored * roundings * rounded + 8.0 * summed * bulk;
            let value = found[place];
            assert!((value - wanted).abs() <= tolerance, "{self:?}: {value} at {place}, not {wanted}");
            is_element[place] = true;
        }
        assert!(found.iter().zip(is_element).all(|(value, is)| is || value.is_nan()), "{self:?} wrote a gap");
    }

    fn run(&self, tenant: &Tenant, bytes: &[Vec<u8>; 3]) -> Result<Vec<u8>> {
        let buffers = bytes.each_ref().map(|bytes| block_on(tenant.buffer_from_bytes(bytes)).unwrap());
        let views: [Buffer; 3] = std::array::from_fn(|i| {
            let start = self.matrices[i].start * self.product.element.size();
            let view = buffers[i].slice(start, buffers[i].size() - start).unwrap();
            if i < 2 { view.read_only() } else { view }
        });
        let [a, b, c] = std::array::from_fn(|i| {
            let Stored { transposed, row_stride, batch_stride, .. } = self.matrices[i];
            Matrix { data: &views[i], transposed, row_stride, batch_stride }
        });
        block_on(tenant.gemm(self.product, a, b, c))?;
        block_on(buffers[2].read(0, buffers[2].size()))
    }
}
