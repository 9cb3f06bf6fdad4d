//! Synthetic payloads. The benchmarks use them too.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub const KINDS: [&str; 4] = ["photo", "weights", "activations", "random"];

pub fn make(kind: &str, size: usize) -> Vec<u8> {
    let mut random = SmallRng::seed_from_u64(1);
    let mut normal = || (0..12).map(|_| random.random::<f32>()).sum::<f32>() - 6.0;
    match kind {
        "photo" => {
            let value = |index: usize| {
                let channel = (index % 3) as f32;
                let x = (index / 3 % 1024) as f32;
                let y = (index / 3072) as f32;
                (128.0 + 60.0 * (x / 37.0 + channel).sin() + 50.0 * (y / 23.0).cos() + 2.0 * normal()).round()
                    as u8
            };
            (0..size).map(value).collect()
        }
        "weights" => (0..size / 4).flat_map(|_| (0.02 * normal()).to_le_bytes()).collect(),
        "activations" => (0..size / 4).flat_map(|_| (normal() - 1.28).max(0.0).to_le_bytes()).collect(),
        _ => (0..size).map(|_| random.random()).collect(),
    }
}
