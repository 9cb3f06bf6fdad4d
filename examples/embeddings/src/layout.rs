//! The model's tensors, and where a safetensors file has them.

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};
use safetensors::tensor::{Dtype, Metadata};

pub const WIDTH: u32 = 384;
pub const INNER_WIDTH: u32 = 1536;
pub const HEADS: u32 = 12;
pub const VOCABULARY: u32 = 30522;
const POSITIONS: u32 = 512;
const LAYERS: usize = 6;

/// Counted in floats, from the end of the file's header.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Tensor {
    pub start: u32,
    pub end: u32,
}

/// The parameters of a dense layer or of a normalisation.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Affine {
    pub weight: Tensor,
    pub bias: Tensor,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Layer {
    pub query: Affine,
    pub key: Affine,
    pub value: Affine,
    pub merge: Affine,
    pub attention_norm: Affine,
    pub expand: Affine,
    pub contract: Affine,
    pub output_norm: Affine,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub words: Tensor,
    pub positions: Tensor,
    pub types: Tensor,
    pub norm: Affine,
    pub layers: [Layer; LAYERS],
}

/// The name and shape of each tensor, in the order of [`Layout`]'s fields.
pub fn tensors() -> Vec<(String, Vec<usize>)> {
    let affine = |name: String, shape: &[u32]| {
        [(format!("{name}.weight"), shape.to_vec()), (format!("{name}.bias"), vec![shape[0]])]
    };
    let tables = [("word", VOCABULARY), ("position", POSITIONS), ("token_type", 2)];
    let mut all = Vec::from(
        tables.map(|(name, rows)| (format!("embeddings.{name}_embeddings.weight"), vec![rows, WIDTH])),
    );
    all.extend(affine("embeddings.LayerNorm".into(), &[WIDTH]));
    for layer in 0..LAYERS {
        for (name, shape) in [
            ("attention.self.query", &[WIDTH, WIDTH][..]),
            ("attention.self.key", &[WIDTH, WIDTH]),
            ("attention.self.value", &[WIDTH, WIDTH]),
            ("attention.output.dense", &[WIDTH, WIDTH]),
            ("attention.output.LayerNorm", &[WIDTH]),
            ("intermediate.dense", &[INNER_WIDTH, WIDTH]),
            ("output.dense", &[WIDTH, INNER_WIDTH]),
            ("output.LayerNorm", &[WIDTH]),
        ] {
            all.extend(affine(format!("encoder.layer.{layer}.{name}"), shape));
        }
    }
    all.into_iter().map(|(name, shape)| (name, shape.iter().map(|&size| size as usize).collect())).collect()
}

impl Layout {
    /// From the JSON at the start of a safetensors file.
    pub fn from_header(header: &[u8]) -> Result<Self> {
        let header: Metadata = serde_json::from_slice(header)?;
        let find = |(name, shape): (String, Vec<usize>)| {
            let info = header.info(&name).with_context(|| format!("it has no tensor `{name}`"))?;
            ensure!(
                info.dtype == Dtype::F32 && info.shape == shape,
                "`{name}` is not F32 of shape {shape:?}"
            );
            let (start, end) = info.data_offsets;
            ensure!(start.is_multiple_of(16), "`{name}` is not aligned to 16 bytes");
            Ok(Tensor { start: (start / 4).try_into()?, end: (end / 4).try_into()? })
        };
        let found = tensors().into_iter().map(find).collect::<Result<Vec<_>>>()?;
        let layout: Self = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&found));
        for Layer { key, query, value, .. } in layout.layers {
            // The encoder multiplies by the three as one batch, so they must be evenly spaced.
            let key = u64::from(key.weight.start);
            let query = u64::from(query.weight.start);
            let value = u64::from(value.weight.start);
            ensure!(
                key < query && key + value == 2 * query,
                "its tensors are not in the order of their names"
            );
        }
        Ok(layout)
    }

    /// Where the last tensor ends.
    pub fn end(&self) -> u32 {
        let tensors: &[Tensor] = bytemuck::cast_slice(std::slice::from_ref(self));
        tensors.iter().fold(0, |end, tensor| end.max(tensor.end))
    }
}
