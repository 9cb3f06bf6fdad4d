//! Eight tenants that each launch a small kernel and wait, against native threads and processes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Server;
use super::server::Work;
use crate::native::Native;

const KERNELS: &str = include_str!("../../../../tests/function/src/kernels.ptx");
const TENANTS: usize = 8;
const ROUNDS: usize = 5;
const MILLISECONDS: u64 = 300;
const BLOCKS: u32 = 16;
const THREADS: u32 = 128;

/// Each call of the result launches and waits for a while, and gives the launches in a second.
fn native(rounds: u64) -> Result<impl Fn() -> Result<f64>> {
    let native = Native::open(KERNELS)?;
    let (kernel, stream, out) = (native.function("_Z4workyPj")?, native.stream()?, native.words(1)?);
    Ok(move || {
        let (start, mut launches) = (Instant::now(), 0.0);
        while start.elapsed() < Duration::from_millis(MILLISECONDS) {
            stream.launch(kernel, BLOCKS, THREADS, [rounds, out])?;
            stream.synchronize()?;
            launches += 1.0;
        }
        Ok(launches / start.elapsed().as_secs_f64())
    })
}

/// One tenant with a process of its own. It does a round for each line of input.
pub fn lone_process(rounds: u64) -> Result<()> {
    warpbox_cuda::Driver::load()?;
    let round = native(rounds)?;
    std::io::stdin().lines().try_for_each(|_| round().map(|rate| println!("{rate}")))
}

fn in_threads(each: impl Fn(usize) -> Result<f64> + Sync) -> Result<f64> {
    std::thread::scope(|scope| {
        let (each, mut threads) = (&each, Vec::new());
        threads.extend((0..TENANTS).map(|index| scope.spawn(move || each(index))));
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).sum()
    })
}

fn in_processes(children: &mut [Child]) -> Result<f64> {
    for child in children.iter_mut() {
        writeln!(child.stdin.as_mut().context("no pipe")?)?;
    }
    let rate = |child: &mut Child| -> Result<f64> {
        let line = BufReader::new(child.stdout.as_mut().context("no pipe")?).lines().next();
        Ok(line.context("a process stopped")??.parse()?)
    };
    children.iter_mut().map(rate).sum()
}

pub fn eight_tenants(server: &Server, has_gpu: bool) -> Result<()> {
    (0..TENANTS).try_for_each(|index| server.add(&format!("busy{index}"), 1))?;
    let work @ Work { rounds, .. } = server.lasting(BLOCKS, THREADS, 50e-6)?;
    let served = || in_threads(|index| server.work(&format!("busy{index}"), work, MILLISECONDS));
    if !has_gpu {
        return served().map(|rate| println!("eight tenants: {rate:.0} launches a second"));
    }
    warpbox_cuda::Driver::load()?;
    let start = |_| {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["lone-process", &rounds.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
    };
    let mut children = (0..TENANTS).map(start).collect::<Result<Vec<_>, _>>()?;
    let (ready, mut rates) = (std::sync::Barrier::new(TENANTS), [const { Vec::new() }; 3]);
    for _ in 0..=ROUNDS {
        rates[2].push(in_processes(&mut children)?);
        rates[0].push(served()?);
        rates[1].push(in_threads(|_| (native(rounds), ready.wait()).0?())?);
    }
    children.into_iter().try_for_each(|child| child.wait_with_output().map(drop))?;
    let [ours, threads, processes] = rates.map(|mut rates| {
        rates.remove(0);
        rates.sort_by(f64::total_cmp);
        [rates[ROUNDS / 2], rates[0], rates[ROUNDS - 1]].map(f64::round)
    });
    println!(
        "eight tenants, launches a second (median, least, most): {ours:?}; native threads {threads:?}; processes {processes:?}"
    );
    println!(
        "that is {:.0}% of the threads, and {:.1} times the processes",
        100.0 * ours[0] / threads[0],
        ours[0] / processes[0]
    );
    Ok(())
}
