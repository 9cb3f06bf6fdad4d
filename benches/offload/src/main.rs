//! `resident [BITS]` times array expressions against one hand-written kernel each, on 2^BITS elements that are on
//! the device. `choice [BITS]` times offloaded functions on each side and as the host chooses, up to that size.

mod formulas;

use std::hint::black_box;
use std::time::Instant;

use warpbox::array::{AnyArray, evaluate};
use warpbox::offload::{Mode, set_mode};
use warpbox::{Argument, Array, Buffer, Module, Result, Shape};

use self::formulas::Formula;

const ROUNDS: usize = 11;
const IN_A_ROW: u32 = 20;
/// The least that a round takes, in seconds.
const ROUND: f64 = 0.01;
/// A side that is this many times slower, and this slow, has only two rounds.
const HOPELESS: (f64, f64) = (3.0, 0.03);

/// The seconds that a call took in each round.
#[derive(Default)]
struct Sample(Vec<f64>);

impl Sample {
    fn add(&mut self, mut call: impl FnMut() -> Result<()>) -> Result<()> {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed().as_secs_f64() < ROUND {
            // Reading the clock takes as long as a small call does.
            for _ in 0..=calls / 8 {
                call()?;
                calls += 1;
            }
        }
        self.0.push(start.elapsed().as_secs_f64() / f64::from(calls));
        self.0.sort_by(f64::total_cmp);
        Ok(())
    }

    fn quartile(&self, which: usize) -> f64 {
        self.0[self.0.len() * which / 4]
    }

    fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }
}

impl std::fmt::Display for Sample {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [low, median, high] = [1, 2, 3].map(|which| self.quartile(which) * 1e6);
        let places = usize::from(median < 100.0);
        write!(f, "{median:.places$} ({low:.places$}–{high:.places$})")
    }
}

fn resident(formula: Formula, len: usize) -> Result<()> {
    let inputs: Vec<Array<f64>> =
        formula.inputs(len).iter().map(|column| Array::from_slice(column)).collect();
    let fused = || {
        let results = formula.twin(&inputs)?;
        evaluate(&results.iter().map(|result| result as &dyn AnyArray).collect::<Vec<_>>())?;
        Result::Ok(results)
    };
    let wanted = fused()?;
    let kernel = Module::from_ptx(include_str!("../../python/by_hand.ptx"))?.kernel(formula.name())?;
    let sources = inputs.iter().map(Array::to_buffer).collect::<Result<Vec<_>>>()?;
    let targets =
        wanted.iter().map(|result| Buffer::<f64>::zeroed(result.size()?)).collect::<Result<Vec<_>>>()?;
    let (count, is_sum) = (len as u32, matches!(formula, Formula::CrimeIndex));
    let mut args: Vec<&dyn Argument> = vec![&count];
    args.extend(sources.iter().chain(&targets).map(|buffer| buffer as &dyn Argument));
    let threads = if is_sum { count.min(warpbox::limits().multiprocessors * 2048) } else { count };
    let by_hand = || {
        if is_sum {
            targets[0].fill(0.0)?;
        }
        kernel.launch(Shape::covering(threads), &args[..])
    };
    by_hand()?;
    for (wanted, got) in wanted.iter().zip(&targets) {
        let is_near = (Array::from_buffer(got) - wanted).abs().le((wanted.abs() + 1.0) * 1e-9);
        assert!(is_near.all(..).item()?, "the expression and the kernel of {} disagree", formula.name());
    }
    for calls in [1, IN_A_ROW] {
        let [mut ours, mut theirs] = <[Sample; 2]>::default();
        for _ in 0..ROUNDS {
            ours.add(|| (1..calls).try_for_each(|_| fused().map(drop)).and_then(|()| fused()?[0].wait()))?;
            theirs.add(|| (0..calls).try_for_each(|_| by_hand()).and_then(|()| targets[0].wait()))?;
        }
        ours.0.iter_mut().chain(&mut theirs.0).for_each(|time| *time /= f64::from(calls));
        let ratio = theirs.quartile(2) / ours.quartile(2);
        println!("| `{}` | {calls} | {ours} | {theirs} | {ratio:.2} |", formula.name());
    }
    Ok(())
}

fn choice(formula: Formula, bits: u32) -> Result<()> {
    let inputs = formula.inputs(1 << bits);
    for bits in 10..=bits {
        let columns: Vec<&[f64]> = inputs.iter().map(|column| &column[..1 << bits]).collect();
        set_mode(Mode::Check);
        let wanted = formula.call(&columns);
        let round = |mode: Mode, sample: &mut Sample| {
            set_mode(mode);
            sample.add(|| {
                assert!((formula.call(black_box(&columns)) - wanted).abs() <= 1e-9 * (1.0 + wanted.abs()));
                Ok(())
            })
        };
        let [mut cpu, mut gpu, mut auto] = <[Sample; 3]>::default();
        let is_hopeless = |own: &Sample, other: &Sample| {
            own.0.len() >= 2 && own.0[0] > (HOPELESS.0 * other.0[0]).max(HOPELESS.1)
        };
        for _ in 0..ROUNDS {
            if !is_hopeless(&cpu, &gpu) {
                round(Mode::Cpu, &mut cpu)?;
            }
            if !is_hopeless(&gpu, &cpu) {
                round(Mode::Gpu, &mut gpu)?;
            }
            round(Mode::Auto, &mut auto)?;
        }
        let (median, mean) = (cpu.quartile(2).min(gpu.quartile(2)), cpu.mean().min(gpu.mean()));
        let ratios = format!("{:.2} | {:.2}", auto.quartile(2) / median, auto.mean() / mean);
        println!("| `{}` | 2^{bits} | {cpu} | {gpu} | {auto} | {ratios} |", formula.name());
    }
    Ok(())
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let usual = if warpbox::limits().accelerated { 24 } else { 12 };
    let bits = args.get(1).map_or(usual, |bits| bits.parse().expect("BITS is a number"));
    if args.first().is_some_and(|what| what == "resident") {
        println!(
            "| 2^{bits} elements on the device | Calls for each wait | Arrays, µs | One kernel, µs | Speed ratio |\n|---|---|---|---|---|"
        );
        return Formula::ALL.into_iter().try_for_each(|formula| resident(formula, 1 << bits));
    }
    println!(
        "| Function | Elements | CPU, µs | GPU, µs | Automatic, µs | Over the better | The same in means, with learning |"
    );
    println!("|---|---|---|---|---|---|---|");
    Formula::ALL.into_iter().try_for_each(|formula| choice(formula, bits))
}
