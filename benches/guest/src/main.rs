//! Runs one benchmark, a round for each line of its input, and prints each round's seconds. Its
//! arguments are the benchmark's name and size. Results are checked outside the timed part.

mod product;

use std::time::Instant;

use warpbox::blas::{self, Matrix, Number};
use warpbox::{Buffer, Kernel, Module, Result, Shape};

fn kernel(name: &str) -> Result<Kernel> {
    Module::from_ptx(include_str!("kernels.ptx"))?.kernel(name)
}

/// The seconds that `work` takes once the device is idle, and its result.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    warpbox::synchronize()?;
    let start = Instant::now();
    let value = work()?;
    Ok((start.elapsed().as_secs_f64(), value))
}

fn rounds(mut round: impl FnMut() -> Result<f64>) -> Result<()> {
    for _ in std::io::stdin().lines() {
        println!("{}", round()?);
    }
    Ok(())
}

/// `count` launches, in turn on each of `width` buffers.
fn launches(count: u32, width: u32) -> Result<()> {
    let bump = kernel("bump")?;
    let counters = (0..width).map(|_| Buffer::<u32>::zeroed(32)).collect::<Result<Vec<_>>>()?;
    rounds(|| {
        for counter in &counters {
            counter.fill(0)?;
        }
        let (seconds, ()) = timed(|| {
            for counter in counters.iter().cycle().take(count as usize) {
                bump.launch(Shape::new(1, 32), (counter,))?;
            }
            warpbox::synchronize()
        })?;
        assert_eq!(counters.iter().map(|counter| counter.get(31)).sum::<Result<u32>>()?, count);
        Ok(seconds)
    })
}

fn round_trips(count: u32) -> Result<()> {
    let bump = kernel("bump")?;
    let counter = Buffer::<u32>::zeroed(32)?;
    rounds(|| {
        counter.fill(0)?;
        let (seconds, ()) = timed(|| {
            for number in 1..=count {
                bump.launch(Shape::new(1, 32), (&counter,))?;
                assert_eq!(counter.get(0)?, number);
            }
            Ok(())
        })?;
        Ok(seconds)
    })
}

fn transfers(words: u32, is_up: bool) -> Result<()> {
    let mut data: Vec<u32> = (0..words).map(|n| n.wrapping_mul(0x9e37_79b9)).collect();
    let buffer = Buffer::zeroed(words.into())?;
    rounds(|| {
        data.rotate_left(1);
        let (up, ()) = timed(|| buffer.write(0, &data).and_then(|()| buffer.wait()))?;
        let (down, back) = timed(|| buffer.read(..))?;
        assert!(back[..] == data[..]);
        Ok(if is_up { up } else { down })
    })
}

/// The time is the device's own.
fn saxpy(n: u32) -> Result<()> {
    let saxpy = kernel("saxpy")?;
    let x = Buffer::<f32>::zeroed(n.into())?;
    let y = Buffer::<f32>::zeroed(n.into())?;
    x.fill(1.25)?;
    rounds(|| {
        y.fill(0.5)?;
        saxpy.launch(Shape::covering(n), (n, 2.0f32, &x, &y))?;
        let time = saxpy.launch_timed(Shape::covering(n), (n, 2.0f32, &x, &y))?.elapsed()?;
        assert!(y.read(..1024)?.iter().chain(&y.read(u64::from(n) - 1024..)?[..]).all(|&value| value == 5.5));
        Ok(time.as_secs_f64())
    })
}

/// Eight launches, each on its own buffer.
fn overlap(steps: u32) -> Result<()> {
    let churn = kernel("churn")?;
    let states = (0..8).map(|_| Buffer::<u32>::zeroed(16 * 128)).collect::<Result<Vec<_>>>()?;
    let wanted = (0..steps).fold(1u32, |x, _| (x ^ x >> 15).wrapping_mul(0x2c1b_3c6d).wrapping_add(1));
    rounds(|| {
        for state in &states {
            state.fill(1)?;
        }
        let (seconds, ()) = timed(|| {
            for state in &states {
                churn.launch(Shape::new(16, 128), (steps, state))?;
            }
            warpbox::synchronize()
        })?;
        for state in &states {
            assert!(state.to_vec()?.iter().all(|&x| x == wanted));
        }
        Ok(seconds)
    })
}

/// A round is `repeats` products, and gives the seconds of one. Checking takes long enough for the GPU to
/// cool, so only the first round's result is checked.
fn gemm<T: Number + product::Real>(side: u32, repeats: &str) -> Result<()> {
    let inputs = product::inputs::<T>(side);
    let repeats = repeats.parse::<u32>().expect("a count");
    let a = Buffer::from_slice(&inputs[0])?;
    let b = Buffer::from_slice(&inputs[1])?;
    let out = Buffer::zeroed(a.len())?;
    let mut is_checked = false;
    let [a, b, c] = [&a, &b, &out].map(|data| Matrix::new(data, side, side));
    rounds(|| {
        let (seconds, ()) = timed(|| {
            for _ in 0..repeats {
                blas::multiply(a, b, c)?;
            }
            out.wait()
        })?;
        if !is_checked {
            assert!(product::is_right(side, &inputs, &out.read(..)?));
            is_checked = true;
        }
        Ok(seconds / f64::from(repeats))
    })
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let size = args[2].parse().expect("a size");
    match args[1].as_str() {
        "chain" => launches(size, 1),
        "scatter" => launches(size, 64),
        "round-trip" => round_trips(size),
        "upload" => transfers(size, true),
        "download" => transfers(size, false),
        "saxpy" => saxpy(size),
        "overlap" => overlap(size),
        "gemm-f16" => gemm::<half::f16>(size, &args[3]),
        "gemm-bf16" => gemm::<half::bf16>(size, &args[3]),
        "gemm-f32" => gemm::<f32>(size, &args[3]),
        "gemm-f64" => gemm::<f64>(size, &args[3]),
        other => panic!("there is no benchmark `{other}`"),
    }
}
