//! `resident [BITS]` times array expressions, plain and compiled, against one hand-written kernel each, on 2^BITS
//! elements that are on the device. `choice [BITS]` times offloaded functions on each side and as the host chooses,
//! up to that size.

mod formulas;

use std::hint::black_box;
use std::time::{Duration, Instant};

use warpbox::array::{AnyArray, evaluate};
use warpbox::offload::{Mode, set_mode};
use warpbox::{Argument, Array, Buffer, Module, Result, Shape};

use self::formulas::Formula;

const ROUNDS: usize = 11;
const IN_A_ROW: u32 = 20;
/// The least that a round takes, in seconds.
const ROUND: f64 = 0.01;
/// A side is hopeless, and has only two rounds, if it is this many times slower than the other...
const HOPELESS_RATIO: f64 = 3.0;
/// ...and a call takes this many seconds.
const HOPELESS_SECONDS: f64 = 0.03;
/// How long [`settle`] lasts: time for a few runs of the assembler, one after another.
const SETTLING: Duration = Duration::from_secs(1);
/// Code is loaded only while no kernel runs, so [`settle`] leaves the device idle this long between calls.
const PAUSE: Duration = Duration::from_millis(50);

/// Repeats some work with pauses, while its lean variants are compiled and loaded in the background.
fn settle(mut work: impl FnMut() -> Result<()>) -> Result<()> {
    // The CPU device runs no assembler, so its variants are there within the first round.
    if !warpbox::limits().accelerated {
        return Ok(());
    }
    work()?;
    let start = Instant::now();
    while start.elapsed() < SETTLING {
        work()?;
        warpbox::synchronize()?;
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

/// The seconds that a call took in each round.
#[derive(Default)]
struct Sample(Vec<f64>);

impl Sample {
    fn add(&mut self, mut call: impl FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        let mut calls = 0;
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
    let function = warpbox::compile(|inputs: Vec<Array<f64>>| formula.twin(&inputs));
    let compiled = || function.call(&inputs);
    let wanted = fused()?;
    let kernel = Module::from_ptx(include_str!("../../python/by_hand.ptx"))?.kernel(formula.name())?;
    let sources = inputs.iter().map(Array::to_buffer).collect::<Result<Vec<_>>>()?;
    let targets =
        wanted.iter().map(|result| Buffer::<f64>::zeroed(result.size()?)).collect::<Result<Vec<_>>>()?;
    let count = len as u32;
    let is_sum = matches!(formula, Formula::CrimeIndex);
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
    let by_kernel = targets.iter().map(Array::from_buffer).collect();
    for (how, results) in [("the kernel", by_kernel), ("the compiled call", compiled()?)] {
        for (wanted, got) in wanted.iter().zip(results) {
            let is_near = (got - wanted).abs().le((wanted.abs() + 1.0) * 1e-9);
            assert!(is_near.all(..).item()?, "the expression and {how} of {} disagree", formula.name());
        }
    }
    settle(|| {
        fused()?;
        compiled()?;
        by_hand()
    })?;
    for calls in [1, IN_A_ROW] {
        let mut plain = Sample::default();
        let mut replayed = Sample::default();
        let mut theirs = Sample::default();
        for _ in 0..ROUNDS {
            plain.add(|| in_a_row(calls, fused))?;
            replayed.add(|| in_a_row(calls, compiled))?;
            theirs.add(|| {
                for _ in 0..calls {
                    by_hand()?;
                }
                targets[0].wait()
            })?;
        }
        for time in plain.0.iter_mut().chain(&mut replayed.0).chain(&mut theirs.0) {
            *time /= f64::from(calls);
        }
        let ratio = |ours: &Sample| theirs.quartile(2) / ours.quartile(2);
        let ratios = format!("{:.2} | {:.2}", ratio(&plain), ratio(&replayed));
        println!("| `{}` | {calls} | {plain} | {replayed} | {theirs} | {ratios} |", formula.name());
    }
    Ok(())
}

/// Makes so many calls, and waits for the last.
fn in_a_row(calls: u32, call: impl Fn() -> Result<Vec<Array<f64>>>) -> Result<()> {
    for _ in 1..calls {
        call()?;
    }
    call()?[0].wait()
}

fn choice(formula: Formula, bits: u32) -> Result<()> {
    let inputs = formula.inputs(1 << bits);
    // A brief launch asks for no lean variant, so the warm-up takes the largest size.
    let largest: Vec<&[f64]> = inputs.iter().map(|column| &column[..]).collect();
    set_mode(Mode::Gpu);
    settle(|| {
        black_box(formula.call(&largest));
        Ok(())
    })?;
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
        let mut cpu = Sample::default();
        let mut gpu = Sample::default();
        let mut auto = Sample::default();
        let is_hopeless = |side: &Sample, other: &Sample| {
            side.0.len() >= 2 && side.0[0] > (HOPELESS_RATIO * other.0[0]).max(HOPELESS_SECONDS)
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
        let median = cpu.quartile(2).min(gpu.quartile(2));
        let mean = cpu.mean().min(gpu.mean());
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
            "| 2^{bits} elements on the device | Calls for each wait | Arrays, µs | Compiled, µs | One kernel, µs | Speed ratio | Compiled |"
        );
        println!("|---|---|---|---|---|---|---|");
        for formula in Formula::ALL {
            resident(formula, 1 << bits)?;
        }
        return Ok(());
    }
    println!(
        "| Function | Elements | CPU, µs | GPU, µs | Automatic, µs | Over the better | The same in means, with learning |"
    );
    println!("|---|---|---|---|---|---|---|");
    for formula in Formula::ALL {
        choice(formula, bits)?;
    }
    Ok(())
}
