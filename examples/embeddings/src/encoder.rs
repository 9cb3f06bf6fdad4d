//! Runs the network: four matrix products and four kernels for each layer, and a kernel at either end.

use warpbox::blas::{self, Matrix};
use warpbox::{Buffer, Kernel, Module, Result, Shape};

use crate::layout::{Affine, HEADS, INNER_WIDTH, Layer, Layout, Tensor, WIDTH};

pub type Embedding = [f32; WIDTH as usize];

/// Rows come in multiples of this, so that the host meets few shapes of product.
const ROW_STEP: usize = 8;
const WARPS: u32 = 4;
const BLOCK: (u32, u32) = (32, WARPS);

/// Queues the embedding of all the texts, given as token ids, in one pass.
pub fn encode(weights: &Buffer<f32>, layout: &Layout, texts: &[Vec<u32>]) -> Result<Buffer<Embedding>> {
    let pass = Pass::new(weights, &Batch::new(texts))?;
    pass.embed(layout)?;
    for layer in &layout.layers {
        pass.attend(layer)?;
        pass.feed_forward(layer)?;
    }
    pass.pool()
}

/// The first row of a text, and the one after its last.
type Span = [u32; 2];

/// The texts one after another, with a row for each token.
#[derive(Default)]
struct Batch {
    ids: Vec<u32>,
    /// For each row, the rows that it attends to.
    spans: Vec<Span>,
    texts: Vec<Span>,
}

impl Batch {
    fn new(texts: &[Vec<u32>]) -> Self {
        let mut batch = Self::default();
        for text in texts {
            let span = batch.append(text);
            batch.texts.push(span);
        }
        // A dummy text pads the rows to a multiple of `ROW_STEP`.
        let rows = batch.ids.len();
        batch.append(&vec![0; rows.next_multiple_of(ROW_STEP) - rows]);
        batch
    }

    fn append(&mut self, ids: &[u32]) -> Span {
        let span = [self.ids.len(), self.ids.len() + ids.len()].map(|row| row as u32);
        self.ids.extend(ids);
        self.spans.resize(self.ids.len(), span);
        span
    }
}

struct Kernels {
    embed: Kernel,
    attend: Kernel,
    activate: Kernel,
    add_norm: Kernel,
    pool: Kernel,
}

impl Kernels {
    fn load() -> Result<Self> {
        let module = Module::from_ptx(include_str!("bert.ptx"))?;
        Ok(Self {
            embed: module.kernel("embed")?,
            attend: module.kernel("attend")?,
            activate: module.kernel("activate")?,
            add_norm: module.kernel("add_norm")?,
            pool: module.kernel("pool")?,
        })
    }
}

struct Pass<'a> {
    kernels: Kernels,
    weights: &'a Buffer<f32>,
    rows: u32,
    spans: Buffer<Span>,
    texts: Buffer<Span>,
    ids: Buffer<u32>,
    /// What goes from layer to layer.
    x: Buffer<f32>,
    /// What half a layer adds to `x`.
    change: Buffer<f32>,
    /// The result of attention.
    mixed: Buffer<f32>,
    /// Keys, queries and values, or the inside of the feed-forward network.
    wide: Buffer<f32>,
}

impl<'a> Pass<'a> {
    fn new(weights: &'a Buffer<f32>, Batch { ids, spans, texts }: &Batch) -> Result<Self> {
        let rows = ids.len() as u32;
        // One upload serves the three lists, and one allocation all four matrices.
        let lists = Buffer::from_slice(&[spans.as_flattened(), texts.as_flattened(), ids].concat())?;
        let texts_at = 2 * u64::from(rows);
        let ids_at = lists.len() - u64::from(rows);
        let all = Buffer::zeroed(u64::from(rows) * u64::from(3 * WIDTH + INNER_WIDTH))?;
        let size = u64::from(rows * WIDTH);
        Ok(Self {
            kernels: Kernels::load()?,
            weights,
            rows,
            spans: lists.slice(..texts_at)?.cast()?,
            texts: lists.slice(texts_at..ids_at)?.cast()?,
            ids: lists.slice(ids_at..)?,
            x: all.slice(..size)?,
            change: all.slice(size..2 * size)?,
            mixed: all.slice(2 * size..3 * size)?,
            wide: all.slice(3 * size..)?,
        })
    }

    fn embed(&self, layout: &Layout) -> Result<()> {
        let words = self.view(layout.words)?;
        let positions = self.view(layout.positions)?;
        let types = self.view(layout.types)?;
        let gain = self.view(layout.norm.weight)?;
        let bias = self.view(layout.norm.bias)?;
        let args = (&self.ids, &self.spans, words, positions, types, gain, bias, &self.x);
        self.kernels.embed.launch(self.for_rows(1), args)
    }

    fn attend(&self, layer: &Layer) -> Result<()> {
        let Layer { key, query, value, .. } = layer;
        // One batch of three products makes the keys, queries and values, side by side.
        let three = self.view(Tensor { start: key.weight.start, end: value.weight.end })?;
        blas::multiply(
            Matrix::new(&self.x, self.rows, WIDTH),
            Matrix::new(&three, WIDTH, WIDTH)
                .transposed()
                .batch(3, (query.weight.start - key.weight.start).into()),
            Matrix::new(&self.wide, self.rows, WIDTH).row_stride(3 * u64::from(WIDTH)).batch(3, WIDTH.into()),
        )?;
        let query_bias = self.view(query.bias)?;
        let value_bias = self.view(value.bias)?;
        let args = (self.rows, &self.spans, &self.wide, query_bias, value_bias, &self.mixed);
        self.kernels.attend.launch(self.for_rows(HEADS), args)?;
        self.add_norm(&self.mixed, layer.merge, layer.attention_norm)
    }

    fn feed_forward(&self, layer: &Layer) -> Result<()> {
        let bias = self.dense(&self.x, layer.expand, &self.wide)?;
        self.kernels.activate.launch(self.for_rows(INNER_WIDTH / 128), (bias, &self.wide))?;
        self.add_norm(&self.wide, layer.contract, layer.output_norm)
    }

    /// The results take the place of the first rows of `change`.
    fn pool(&self) -> Result<Buffer<Embedding>> {
        let out = self.change.cast()?.slice(..self.texts.len())?;
        let shape = Shape::new(self.texts.len() as u32, 32);
        self.kernels.pool.launch(shape, (self.rows, &self.texts, &self.x, &out))?;
        Ok(out)
    }

    /// Multiplies by a layer's matrix, and returns its bias for the next kernel to add.
    fn dense(&self, input: &Buffer<f32>, affine: Affine, output: &Buffer<f32>) -> Result<Buffer<f32>> {
        let matrix = self.view(affine.weight)?;
        let bias = self.view(affine.bias)?;
        let inputs = (matrix.len() / bias.len()) as u32;
        let outputs = bias.len() as u32;
        blas::multiply(
            Matrix::new(input, self.rows, inputs),
            Matrix::new(&matrix, outputs, inputs).transposed(),
            Matrix::new(output, self.rows, outputs),
        )?;
        Ok(bias)
    }

    /// `x = norm(x + dense(input))`.
    fn add_norm(&self, input: &Buffer<f32>, dense: Affine, norm: Affine) -> Result<()> {
        let offset = self.dense(input, dense, &self.change)?;
        let args = (&self.change, offset, self.view(norm.weight)?, self.view(norm.bias)?, &self.x);
        self.kernels.add_norm.launch(self.for_rows(1), args)
    }

    fn view(&self, tensor: Tensor) -> Result<Buffer<f32>> {
        self.weights.slice(u64::from(tensor.start)..u64::from(tensor.end))
    }

    fn for_rows(&self, warps_each: u32) -> Shape {
        Shape::new((self.rows / WARPS, warps_each), BLOCK)
    }
}
