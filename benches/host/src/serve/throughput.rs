//! Tenants that each launch a small kernel and wait, against native threads, processes, and processes under MPS.

use std::sync::Barrier;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::Server;
use super::mps::Mps;
use super::processes::Processes;
use super::server::Work;
use crate::native::Native;

const KERNELS: &str = include_str!("../../../../tests/function/src/kernels.ptx");
/// The numbers of tenants that are compared with processes.
const FEW: usize = 8;
const MANY: usize = 16;
/// Those that are too many for MPS.
const CROWDS: [usize; 2] = [64, 256];
const ROUNDS: usize = 5;
const MILLISECONDS: u64 = 300;
const BLOCKS: u32 = 16;
const THREADS: u32 = 128;
const KERNEL_SECONDS: f64 = 50e-6;

/// Each call of the result launches and waits for a while, and gives the launches in a second.
fn native(rounds: u64) -> Result<impl Fn() -> Result<f64>> {
    let native = Native::open(KERNELS)?;
    let kernel = native.function("_Z4workyPj")?;
    let stream = native.stream()?;
    let out = native.words(1)?;
    Ok(move || {
        let start = Instant::now();
        let mut launches = 0.0;
        while start.elapsed() < Duration::from_millis(MILLISECONDS) {
            stream.launch(kernel, BLOCKS, THREADS, [rounds, out])?;
            stream.synchronize()?;
            launches += 1.0;
        }
        Ok(launches / start.elapsed().as_secs_f64())
    })
}

/// The same for one thread that serves a stream for each tenant, and does nothing but call the driver as we do. It is
/// the most that our way of sharing a context can give.
fn bare_worker(rounds: u64, tenants: usize) -> Result<impl FnMut() -> Result<f64>> {
    let native = Native::open(KERNELS)?;
    let kernel = native.function("_Z4workyPj")?;
    let out = native.words(1)?;
    let mut lanes = Vec::new();
    for _ in 0..tenants {
        lanes.push((native.stream()?, native.signal_word()?, 0));
    }
    Ok(move || {
        let start = Instant::now();
        let mut launches = 0.0;
        while start.elapsed() < Duration::from_millis(MILLISECONDS) {
            for (stream, progress, sent) in &mut lanes {
                if progress.load(Acquire) == *sent {
                    *sent += 1;
                    stream.launch(kernel, BLOCKS, THREADS, [rounds, out])?;
                    stream.signal(progress, *sent)?;
                    launches += 1.0;
                }
            }
        }
        Ok(launches / start.elapsed().as_secs_f64())
    })
}

/// One tenant with a process of its own. It does a round for each line of input.
pub fn lone_process(rounds: u64) -> Result<()> {
    warpbox_cuda::Driver::load()?;
    let round = native(rounds)?;
    for _ in std::io::stdin().lines() {
        println!("{}", round()?);
    }
    Ok(())
}

/// Runs `each` on so many threads at once, and sums their launches in a second.
fn in_threads(count: usize, each: impl Fn(usize) -> Result<f64> + Sync) -> Result<f64> {
    std::thread::scope(|scope| {
        let each = &each;
        let mut threads = Vec::new();
        for index in 0..count {
            threads.push(scope.spawn(move || each(index)));
        }
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).sum()
    })
}

/// One round of so many tenants of the server.
fn served(server: &Server, work: Work, tenants: usize) -> Result<f64> {
    in_threads(tenants, |index| server.work(&format!("busy{index}"), work, MILLISECONDS))
}

/// The same, over all the time that the round takes. So tenants that the server ran in turn do not count twice.
fn served_by_the_clock(server: &Server, work: Work, tenants: usize) -> Result<f64> {
    let each = Duration::from_millis(4 * MILLISECONDS);
    let start = Instant::now();
    let sum =
        in_threads(tenants, |index| server.work(&format!("busy{index}"), work, each.as_millis() as u64))?;
    Ok(sum * each.div_duration_f64(start.elapsed()))
}

/// Launches in a second, over the rounds.
struct Rates {
    median: f64,
    least: f64,
    most: f64,
}

impl std::fmt::Display for Rates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{:.0}, {:.0}, {:.0}]", self.median, self.least, self.most)
    }
}

/// The contenders do a round each, in turn. The first round of each is a warm-up.
fn interleave<const N: usize>(mut contenders: [&mut dyn FnMut() -> Result<f64>; N]) -> Result<[Rates; N]> {
    let mut rates = [const { Vec::new() }; N];
    for _ in 0..=ROUNDS {
        for (contender, rates) in contenders.iter_mut().zip(&mut rates) {
            rates.push(contender()?);
        }
    }
    Ok(rates.map(|mut rates| {
        let counted = &mut rates[1..];
        counted.sort_by(f64::total_cmp);
        Rates { median: counted[ROUNDS / 2], least: counted[0], most: counted[ROUNDS - 1] }
    }))
}

fn against_threads_and_processes(server: &Server, work: Work) -> Result<()> {
    warpbox_cuda::Driver::load()?;
    let mut children = Processes::start(FEW, work.rounds, None)?;
    let ready = Barrier::new(FEW);
    let native_thread = |_| {
        // Even one that failed must reach the barrier.
        let round = native(work.rounds);
        ready.wait();
        round?()
    };
    let [processes, ours, threads] =
        interleave([&mut || children.round(), &mut || served(server, work, FEW), &mut || {
            in_threads(FEW, native_thread)
        }])?;
    println!(
        "eight tenants, launches a second (median, least, most): {ours}; native threads {threads}; processes {processes}"
    );
    println!(
        "that is {:.0}% of the threads, and {:.1} times the processes",
        100.0 * ours.median / threads.median,
        ours.median / processes.median
    );
    Ok(())
}

fn against_mps(server: &Server, work: Work, tenants: usize, mps: &Mps) -> Result<()> {
    let mut children = Processes::start(tenants, work.rounds, Some(mps))?;
    let mut bare = bare_worker(work.rounds, tenants)?;
    let [theirs, ours, bare] =
        interleave([&mut || children.round(), &mut || served(server, work, tenants), &mut bare])?;
    println!(
        "{tenants} tenants, launches a second (median, least, most): {ours}; one bare thread {bare}; processes under MPS {theirs}; that is {:.0}% of MPS",
        100.0 * ours.median / theirs.median
    );
    let clients = mps.clients()?;
    if clients != tenants {
        println!(
            "WARNING: MPS lists {clients} clients and not {tenants}, so that figure may not be MPS's\n{}",
            mps.logs()
        );
    }
    Ok(())
}

/// Returns whether MPS is installed.
fn compare_with_mps(server: &Server, work: Work) -> Result<bool> {
    let Some(mps) = Mps::start()? else { return Ok(false) };
    for tenants in [FEW, MANY] {
        if let Err(error) = against_mps(server, work, tenants, &mps) {
            bail!("{error:#}\n{}", mps.logs());
        }
    }
    Ok(true)
}

pub fn run(server: &Server, has_gpu: bool) -> Result<()> {
    for index in 0..CROWDS[1] {
        server.add(&format!("busy{index}"), 1)?;
    }
    let work = server.lasting(BLOCKS, THREADS, KERNEL_SECONDS)?;
    if !has_gpu {
        println!("eight tenants: {:.0} launches a second", served(server, work, FEW)?);
        return Ok(());
    }
    against_threads_and_processes(server, work)?;
    // MPS is optional, so its failure is not the benchmark's.
    match compare_with_mps(server, work) {
        Ok(true) => {}
        Ok(false) => println!("there is no nvidia-cuda-mps-control, so MPS is left out"),
        Err(error) => println!("the comparison with MPS failed: {error:#}"),
    }
    for tenants in [MANY].into_iter().chain(CROWDS) {
        let [ours] = interleave([&mut || served_by_the_clock(server, work, tenants)])?;
        println!("{tenants} tenants, launches a second by the client's clock (median, least, most): {ours}");
    }
    Ok(())
}
