//! Chooses how to compress a chunk, from a trial on a sample of it.

use std::time::Instant;

use super::codec::{Codec, Compressor, Method};
use crate::Compression;

/// In bytes a second. On a faster link, a little is sent sooner than it is compressed.
pub const FAST_LINK: f64 = 40e6;
/// Less than this is not worth compressing, and less than a sample is not worth a trial.
const LEAST_COMPRESSED: usize = 160;
const SAMPLE_BYTES: usize = 16 << 10;
const SAMPLE_PIECES: usize = 4;
/// Compressing must be able to go this much faster than it has to, since the threads have other work.
const HEADROOM: f64 = 1.5;
const LEVELS: [Level; 3] = [
    Level { level: 1, speed: 1.0, ratio: 1.0 },
    Level { level: 3, speed: 0.5, ratio: 1.01 },
    Level { level: 7, speed: 0.1, ratio: 1.02 },
];
/// A smaller gain is not worth the threads, nor the time that the last chunk takes to expand.
const LEAST_GAIN: f64 = 1.03;

/// A level of zstd, with its usual speed and ratio against those of level 1.
struct Level {
    level: i32,
    speed: f64,
    ratio: f64,
}

/// How a method did on a sample.
struct Trial {
    ratio: f64,
    /// In bytes a second.
    speed: f64,
}

/// What one thread needs to compress chunks.
#[derive(Default)]
pub struct Encoder {
    pub(super) compressor: Compressor,
    /// From its recent trials, in bytes a second.
    zstd_speed: f64,
    lz4_speed: f64,
}

impl Encoder {
    /// For a link of `rate` bytes a second, which `threads` of these feed.
    pub fn choose(&mut self, compression: Compression, plain: &[u8], rate: f64, threads: usize) -> Method {
        match compression {
            _ if plain.len() < LEAST_COMPRESSED => Method::NONE,
            Compression::Off => Method::NONE,
            Compression::Lz4 => Method::of(Codec::Lz4),
            Compression::Zstd => Method::of(Codec::Zstd(3)),
            Compression::Auto if plain.len() >= SAMPLE_BYTES => self.weigh(&sample(plain), rate, threads),
            Compression::Auto if rate < FAST_LINK => Method::of(Codec::Zstd(1)),
            Compression::Auto => Method::NONE,
        }
    }

    /// A method is as fast as the slower of the link with its ratio, and the threads.
    fn weigh(&mut self, sample: &[u8], rate: f64, threads: usize) -> Method {
        let pace = |ratio: f64, speed: f64| (rate * ratio).min(speed * threads as f64 / HEADROOM);
        let mut planes = 1;
        let mut zstd = self.try_out(Method::of(Codec::Zstd(1)), sample);
        if let Some(width) = number_width(sample) {
            let regrouped = self.try_out(Method { codec: Codec::Zstd(1), planes: width }, sample);
            if regrouped.ratio > 1.02 * zstd.ratio {
                planes = width;
                zstd = regrouped;
            }
        }
        // Where the threads are idle anyway, the whole chunk may have repeats that its sample lacks.
        let mut best_pace = if rate < FAST_LINK { rate } else { rate * LEAST_GAIN };
        let mut best = Method::NONE;
        let mut consider = |pace: f64, codec| {
            if pace > best_pace {
                best_pace = pace;
                best = Method { codec, planes };
            }
        };
        self.zstd_speed = smooth(self.zstd_speed, zstd.speed);
        for Level { level, speed, ratio } in LEVELS {
            consider(pace(zstd.ratio * ratio, self.zstd_speed * speed), Codec::Zstd(level));
        }
        if zstd.ratio > LEAST_GAIN && pace(zstd.ratio, self.zstd_speed) < rate * zstd.ratio {
            let lz4 = self.try_out(Method { codec: Codec::Lz4, planes }, sample);
            self.lz4_speed = smooth(self.lz4_speed, lz4.speed);
            consider(pace(lz4.ratio, self.lz4_speed), Codec::Lz4);
        }
        best
    }

    fn try_out(&mut self, method: Method, sample: &[u8]) -> Trial {
        let start = Instant::now();
        let size = sample.len() as f64;
        let packed = self.compressor.compress(method, sample, 0);
        Trial {
            ratio: packed.map_or(1.0, |packed| size / packed.len() as f64),
            speed: size / start.elapsed().as_secs_f64().max(1e-6),
        }
    }
}

/// A speed falls only by steps, since one slow trial may just have been interrupted.
fn smooth(earlier: f64, measured: f64) -> f64 {
    measured.max(0.6 * earlier)
}

/// Pieces from all over the chunk, in step with its numbers.
fn sample(plain: &[u8]) -> Vec<u8> {
    let step = plain.len() / SAMPLE_PIECES / 8 * 8;
    let pieces = plain.rchunks_exact(step).take(SAMPLE_PIECES);
    pieces.map(|piece| &piece[step - SAMPLE_BYTES / SAMPLE_PIECES..]).collect::<Vec<_>>().concat()
}

/// The size of number at which the bytes in each place are most alike, if there is such a size.
fn number_width(sample: &[u8]) -> Option<u8> {
    let mut counts = [[0u32; 256]; 8];
    for number in sample.as_chunks::<8>().0 {
        for (counts, byte) in counts.iter_mut().zip(number) {
            counts[usize::from(*byte)] += 1;
        }
    }
    let bits_per_byte = |width: usize| {
        let total = (sample.len() / width) as f32;
        let count =
            |cell: usize| counts[cell / 256..].iter().step_by(width).map(|column| column[cell % 256]).sum();
        let shares = (0..256 * width).map(count).filter(|count: &u32| *count > 0).map(|n| n as f32 / total);
        shares.map(|share| -share * share.log2()).sum::<f32>() / width as f32
    };
    // A sample that is cut finer seems a little more orderly than it is.
    let merit = |width: usize| (bits_per_byte(width) + 0.1 * width.ilog2() as f32, width as u8);
    let (_, best) = [1, 2, 4, 8].into_iter().map(merit).min_by(|a, b| a.0.total_cmp(&b.0))?;
    (best > 1).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        bytes
    }

    #[test]
    fn floats_are_regrouped_by_their_size_and_noise_is_left_alone() {
        let noise = noise(1 << 18);
        let bell = |bytes: &[u8; 4]| bytes.iter().map(|byte| f64::from(*byte) - 127.5).sum::<f64>() / 7001.0;
        let values = || noise.as_chunks().0.iter().map(bell);
        let doubles: Vec<u8> = values().flat_map(f64::to_le_bytes).collect();
        let floats: Vec<u8> = values().flat_map(|value| (value as f32).to_le_bytes()).collect();
        let halves: Vec<u8> = floats.chunks(4).flat_map(|float| [float[2], float[3]]).collect();
        let widths = [&halves, &floats, &doubles, &noise].map(|bytes| number_width(&sample(bytes)));
        assert_eq!(widths, [Some(2), Some(4), Some(8), None]);

        let choose = |bytes, rate| Encoder::default().choose(Compression::Auto, bytes, rate, 4);
        assert_eq!(choose(&halves, 1.0), Method { codec: Codec::Zstd(7), planes: 2 });
        assert_eq!(choose(&halves, 1e12), Method::NONE);
        assert_eq!(choose(&noise, 125e6), Method::NONE);
    }
}
