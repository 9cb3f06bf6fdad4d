//! Measures several contenders in turn.

use std::fmt;
use std::time::Instant;

use anyhow::Result;

pub const ROUNDS: usize = 15;
const WARM_UP: usize = 2;

/// The quartiles of some measurements.
#[derive(Clone, Copy)]
pub struct Sample([f64; 3]);

impl Sample {
    pub fn of(values: &mut [f64]) -> Self {
        values.sort_by(f64::total_cmp);
        Self([1, 2, 3].map(|quarter| values[values.len() * quarter / 4]))
    }

    pub fn median(self) -> f64 {
        self.0[1]
    }

    /// In another unit, by a function that rises or falls.
    pub fn map(self, convert: impl Fn(f64) -> f64) -> Self {
        let mut quartiles = self.0.map(convert);
        quartiles.sort_by(f64::total_cmp);
        Self(quartiles)
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, median, high] = self.0;
        let digits = f.precision().unwrap_or(3);
        write!(f, "{median:.digits$} ({low:.digits$}-{high:.digits$})")
    }
}

/// Each contender runs one round, and returns its seconds.
pub fn interleave<const N: usize>(
    mut contenders: [&mut dyn FnMut() -> Result<f64>; N],
) -> Result<[Sample; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..WARM_UP + ROUNDS {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            times.push(contender()?);
        }
    }
    Ok(times.map(|mut times| Sample::of(&mut times[WARM_UP..])))
}

pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// Prints ours, the baseline, and the first over the second.
pub fn report(name: &str, unit: &str, [ours, baseline]: [Sample; 2], against: &str) {
    println!("{name}: {ours} {unit}; {against} {baseline}; ratio {:.3}", ours.median() / baseline.median());
}
