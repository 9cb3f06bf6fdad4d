//! Runs the network: seven launches for each layer, and one at either end.

use warpbox::{Buffer, Kernel, Module, Result, Shape, Values};

use crate::layout::{Affine, HEADS, INNER_WIDTH, Layer, Layout, Tensor, WIDTH};

pub type Embedding = [f32; WIDTH as usize];

/// A warp makes this many rows and columns of a product.
const TILE: u32 = 8;
const WARPS: u32 = 4;
const BLOCK: (u32, u32) = (32, WARPS);

/// Embeds all the texts, given as token ids, in one pass.
pub fn encode(weights: &Buffer<f32>, layout: &Layout, texts: &[Vec<u32>]) -> Result<Values<Embedding>> {
    let batch = Batch::new(texts);
    let pass = Pass::new(weights, &batch)?;
    pass.embed(layout, &Buffer::from_slice(&batch.ids)?)?;
    for layer in &layout.layers {
        pass.attend(layer)?;
        pass.feed_forward(layer)?;
    }
    pass.pool(&batch.texts)?.read(..)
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
        // The last tile is filled up with a text that nobody asked for.
        let rows = batch.ids.len();
        batch.append(&vec![0; rows.next_multiple_of(TILE as usize) - rows]);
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
    project: Kernel,
    attend: Kernel,
    dense: Kernel,
    add_norm: Kernel,
    pool: Kernel,
}

impl Kernels {
    fn load() -> Result<Self> {
        let module = Module::from_ptx(include_str!("bert.ptx"))?;
        Ok(Self {
            embed: module.kernel("embed")?,
            project: module.kernel("project")?,
            attend: module.kernel("attend")?,
            dense: module.kernel("dense")?,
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
    /// What goes from layer to layer.
    x: Buffer<f32>,
    /// What half a layer adds to `x`.
    change: Buffer<f32>,
    /// The result of attention.
    mixed: Buffer<f32>,
    /// Queries, keys and values, or the inside of the feed-forward network.
    wide: Buffer<f32>,
}

impl<'a> Pass<'a> {
    fn new(weights: &'a Buffer<f32>, batch: &Batch) -> Result<Self> {
        let rows = batch.ids.len() as u32;
        // One allocation and one fill serve all four matrices.
        let all = Buffer::zeroed(u64::from(rows) * u64::from(3 * WIDTH + INNER_WIDTH))?;
        let size = u64::from(rows * WIDTH);
        Ok(Self {
            kernels: Kernels::load()?,
            weights,
            rows,
            spans: Buffer::from_slice(&batch.spans)?,
            x: all.slice(..size)?,
            change: all.slice(size..2 * size)?,
            mixed: all.slice(2 * size..3 * size)?,
            wide: all.slice(3 * size..)?,
        })
    }

    fn embed(&self, layout: &Layout, ids: &Buffer<u32>) -> Result<()> {
        let (words, positions, types) =
            (self.view(layout.words)?, self.view(layout.positions)?, self.view(layout.types)?);
        let (gain, bias) = (self.view(layout.norm.weight)?, self.view(layout.norm.bias)?);
        let args = (ids, &self.spans, words, positions, types, gain, bias, &self.x);
        self.kernels.embed.launch(self.for_rows(1), args)
    }

    fn attend(&self, layer: &Layer) -> Result<()> {
        let tensors: [Tensor; 6] = bytemuck::cast([layer.query, layer.key, layer.value]);
        let around = tensors.iter().fold(tensors[0], |all, one| Tensor {
            start: all.start.min(one.start),
            end: all.end.max(one.end),
        });
        let [q, q_bias, k, k_bias, v, v_bias] = tensors.map(|tensor| (tensor.start - around.start) / 4);
        let args = (&self.x, self.view(around)?, q, q_bias, k, k_bias, v, v_bias, &self.wide);
        self.kernels.project.launch(self.for_tiles(WIDTH, 3), args)?;
        self.kernels
            .attend
            .launch(self.for_rows(HEADS), (self.rows, &self.spans, &self.wide, &self.mixed))?;
        self.dense(layer.merge, false, &self.mixed, &self.change)?;
        self.add_norm(layer.attention_norm)
    }

    fn feed_forward(&self, layer: &Layer) -> Result<()> {
        self.dense(layer.expand, true, &self.x, &self.wide)?;
        self.dense(layer.contract, false, &self.wide, &self.change)?;
        self.add_norm(layer.output_norm)
    }

    fn pool(&self, texts: &[Span]) -> Result<Buffer<Embedding>> {
        let out = Buffer::zeroed(texts.len() as u64)?;
        let args = (self.rows, Buffer::from_slice(texts)?, &self.x, &out);
        self.kernels.pool.launch(Shape::new(texts.len() as u32, 32), args)?;
        Ok(out)
    }

    fn dense(&self, affine: Affine, gelu: bool, input: &Buffer<f32>, output: &Buffer<f32>) -> Result<()> {
        let (matrix, bias) = (self.view(affine.weight)?, self.view(affine.bias)?);
        let (inputs, outputs) = ((matrix.len() / bias.len()) as u32, bias.len() as u32);
        self.kernels
            .dense
            .launch(self.for_tiles(outputs, 1), (inputs, outputs, gelu, input, matrix, bias, output))
    }

    fn add_norm(&self, norm: Affine) -> Result<()> {
        let args = (&self.change, self.view(norm.weight)?, self.view(norm.bias)?, &self.x);
        self.kernels.add_norm.launch(self.for_rows(1), args)
    }

    fn view(&self, tensor: Tensor) -> Result<Buffer<f32>> {
        self.weights.slice(u64::from(tensor.start)..u64::from(tensor.end))
    }

    fn for_rows(&self, warps_each: u32) -> Shape {
        Shape::new((self.rows / WARPS, warps_each), BLOCK)
    }

    fn for_tiles(&self, columns: u32, products: u32) -> Shape {
        Shape::new((columns / (TILE * WARPS), self.rows / TILE, products), BLOCK)
    }
}
