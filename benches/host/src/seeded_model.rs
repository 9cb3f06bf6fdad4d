//! A stand-in for the model of `examples/embeddings`, for a machine that cannot download it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use embeddings::layout::{VOCABULARY, tensors};
use embeddings::tokenizer::SPECIAL;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use safetensors::tensor::{Dtype, TensorView};

/// With `[CLS]` and `[SEP]`, they make 32 tokens.
const WORDS_IN_TEXT: usize = 30;

/// Writes `model.safetensors`, `vocab.txt`, and `text.txt` with a text of 32 tokens.
pub fn write(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let mut random = SmallRng::seed_from_u64(0);
    fs::write(folder.join("model.safetensors"), weights(&mut random)?)?;

    let mut words = words(&mut random);
    for (name, id) in SPECIAL {
        words[id as usize] = name.into();
    }
    fs::write(folder.join("vocab.txt"), words.join("\n") + "\n")?;
    let text: Vec<_> = words.choose_multiple(&mut random, WORDS_IN_TEXT).cloned().collect();
    Ok(fs::write(folder.join("text.txt"), text.join(" "))?)
}

fn weights(random: &mut SmallRng) -> Result<Vec<u8>> {
    let tensors = tensors();
    let fill = |(name, shape): &(String, Vec<usize>)| {
        let mean = if name.ends_with("LayerNorm.weight") { 1.0 } else { 0.0 };
        (0..shape.iter().product()).map(|_| mean + random.random_range(-0.08..0.08)).collect()
    };
    let values: Vec<Vec<f32>> = tensors.iter().map(fill).collect();
    let mut views = Vec::new();
    for ((name, shape), values) in tensors.into_iter().zip(&values) {
        views.push((name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values))?));
    }
    Ok(safetensors::serialize(views, None)?)
}

/// They are about as long as the real ones.
fn words(random: &mut SmallRng) -> Vec<String> {
    let mut words = BTreeSet::new();
    while words.len() < VOCABULARY as usize {
        let length = random.random_range(3..10);
        words.insert((0..length).map(|_| random.random_range('a'..='z')).collect());
    }
    words.into_iter().collect()
}
