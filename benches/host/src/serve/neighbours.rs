//! What tenants that fill the GPU do to others.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{ScopedJoinHandle, scope, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::server::Work;
use super::{Latencies, Server};

/// Blocks of 256 threads that an H100 runs at once.
const WAVE: u32 = 1056;
const MILLISECONDS: u64 = 2000;

fn joined<T>(thread: ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread.join().expect("it does not panic")
}

/// Calls a small function about every millisecond.
fn probe(server: &Server, mut goes_on: impl FnMut() -> Result<bool>) -> Result<Latencies> {
    let mut times = Vec::new();
    while goes_on()? {
        times.push(server.check("first")?);
        sleep(Duration::from_millis(1));
    }
    Ok(Latencies::new(times))
}

/// A grid of so many waves, each of 0.1 ms.
fn waves(server: &Server, count: u32) -> Result<Work> {
    Ok(Work { blocks: count * WAVE, ..server.lasting(10 * WAVE, 256, 1e-3)? })
}

pub fn long_grids(server: &Server) -> Result<()> {
    server.add("grids", 1)?;
    let grid = waves(server, 1000)?;
    server.work("grids", grid, 300)?;
    let alone = server.work("grids", grid, MILLISECONDS / 2)?;
    let (small, beside) = scope(|scope| {
        let busy = scope.spawn(|| server.work("grids", grid, MILLISECONDS));
        (probe(server, || Ok(!busy.is_finished())), joined(busy))
    });
    println!("a small function beside grids of {:.0} ms: {}", 1e3 / alone, small?);
    println!("their tenant keeps {:.1}% of its speed", 100.0 * beside? / alone);
    Ok(())
}

pub fn weights(server: &Server) -> Result<()> {
    server.add("light", 1)?;
    server.add("heavy", 3)?;
    for counts in [[50, 50], [200, 5]] {
        let grids = [waves(server, counts[0])?, waves(server, counts[1])?];
        let run = |index: usize, time| server.work(["light", "heavy"][index], grids[index], time);
        let alone = [run(0, 300)?, run(1, 300)?];
        let rates =
            scope(|scope| [0, 1].map(|index| scope.spawn(move || run(index, MILLISECONDS))).map(joined));
        let [light, heavy] = rates;
        let light = light? / alone[0];
        let heavy = heavy? / alone[1];
        println!(
            "weights 1 and 3, grids of {:.1} and {:.1} ms: {:.1}% and {:.1}% of the work, which is {:.1}% of their speed alone",
            1e3 / alone[0],
            1e3 / alone[1],
            100.0 * light / (light + heavy),
            100.0 * heavy / (light + heavy),
            100.0 * (light + heavy)
        );
    }
    Ok(())
}

pub fn long_blocks(server: &Server) -> Result<()> {
    server.add("blocks", 1)?;
    server.add("loader", 1)?;
    let grid = server.lasting(WAVE, 256, 0.1)?;
    let is_over = AtomicBool::new(false);
    let repeat = |call: &dyn Fn(u32) -> Result<()>| -> Result<()> {
        for round in (0..).take_while(|_| !is_over.load(Relaxed)) {
            call(round)?;
        }
        Ok(())
    };
    let load = |salt| server.send("GET", &format!("/loader/f/modules?salt={salt}"), &[]).map(drop);
    let during = |milliseconds| {
        let end = Instant::now() + Duration::from_millis(milliseconds);
        probe(server, || Ok(Instant::now() < end))
    };
    scope(|scope| {
        let busy = scope.spawn(|| repeat(&|_| server.work("blocks", grid, 0).map(drop)));
        let loader = scope.spawn(|| repeat(&load));
        let phases =
            during(MILLISECONDS).and_then(|first| Ok((first, during(MILLISECONDS)?, server.cells()?)));
        is_over.store(true, Relaxed);
        let (first, later, cells) = phases?;
        let was_moved = cells.iter().any(|cell| cell["tenant"] == "blocks");
        println!(
            "a small function beside blocks of 100 ms and a tenant that loads modules, at first: {first}"
        );
        println!("and later, with that tenant {}: {later}", if was_moved { "moved" } else { "NOT moved" });
        joined(busy).and(joined(loader))
    })
}
