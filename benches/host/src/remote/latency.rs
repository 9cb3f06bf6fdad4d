//! Work that moves few bytes, and so shows what the round trips cost.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pollster::block_on;
use warpbox_runtime::{Compression, Limits, Runtime, Shape};

use super::proxy::Proxy;
use super::{Arguments, LINKS, Lender, Round, side_by_side};
use crate::config;
use crate::daemon::{Daemon, Log};
use crate::minilm::{Client, MiniLm};
use crate::sample::{Sample, interleave, seconds};

const LAUNCHES: u32 = 1000;

/// Each launch adds 1 to 256 integers.
fn chat(runtime: &Runtime, launches: u32, reads_each: bool) -> Result<Round> {
    block_on(async {
        let tenant = runtime.tenant(Limits::default());
        let bump = tenant.module_from_ptx("kernels.ptx", crate::KERNELS).await?.kernel("bump").await?;
        let counts = tenant.zeroed(1024).await?;
        let shape = Shape { grid: [1; 3], block: [256, 1, 1], shared_bytes: 0 };
        let before = runtime.stats();
        let start = Instant::now();
        for done in 1..=launches {
            bump.launch(shape, &[(&counts).into()]).await?;
            if reads_each || done == launches {
                ensure!(counts.read(0, 1024).await? == done.to_le_bytes().repeat(256), "the count is wrong");
            }
        }
        let seconds = start.elapsed().as_secs_f64();
        Ok(Round::new(seconds, &before, &runtime.stats()))
    })
}

/// One round on each link.
pub(super) fn read_after_each(lender: &Lender) -> Result<Vec<Round>> {
    side_by_side(&LINKS, |link| {
        let (runtime, _proxy) = lender.borrow(*link, Compression::Auto)?;
        chat(&runtime, 1, true).and_then(|_| chat(&runtime, LAUNCHES, true))
    })
}

pub(super) fn chatty(lender: &Lender, device: &str, waits: &[Round]) -> Result<()> {
    println!(
        "\n| 1,000 launches | Mbit/s | Round trip | Local | Remote | Wire bytes | Round trips | Local + 100 + their bytes |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let local = Runtime::new(&config(device)?)?;
    let milliseconds = |seconds: f64| seconds * 1e3;
    for link in LINKS {
        let (remote, _proxy) = lender.borrow(link, Compression::Auto)?;
        let mut last = None;
        let [here, there] = interleave([&mut || Ok(chat(&local, LAUNCHES, false)?.seconds), &mut || {
            Ok(last.insert(chat(&remote, LAUNCHES, false)?).seconds)
        }])?
        .map(|sample| sample.map(milliseconds));
        let Round { wire_bytes, round_trips, .. } = last.expect("there were rounds");
        let target = here.median() + 100.0 + milliseconds(wire_bytes as f64 / link.bytes_per_second());
        let rate = link.megabits;
        let trip = link.round_trip.as_millis();
        println!(
            "| One read | {rate} | {trip} | {here:.1} | {there:.1} | {wire_bytes} | {round_trips} | {target:.1} |"
        );
    }
    let here = milliseconds(chat(&local, LAUNCHES, true)?.seconds);
    for (link, &Round { seconds, wire_bytes, round_trips }) in LINKS.iter().zip(waits) {
        let rate = link.megabits;
        let trip = link.round_trip.as_millis();
        let there = milliseconds(seconds);
        println!(
            "| A read after each, once | {rate} | {trip} | {here:.1} | {there:.1} | {wire_bytes} | {round_trips} | |"
        );
    }
    Ok(())
}

/// An earlier server has sent the model over a fast link, so the one that is measured finds it kept.
pub fn embedding(lender: &Lender, Arguments { model, device, .. }: &Arguments) -> Result<()> {
    let model = MiniLm::open(model)?;
    let link = LINKS[0];
    let serve = |device: &str| {
        Daemon::start("serve", Log::Kept, |command| {
            command.arg(&model.path).args(["--device", device, "--limit", "spares=0"]);
            command.arg("--key-file").arg(&lender.key_file)
        })
    };
    let check = |server: &Daemon| Client::connect(&model, &server.address)?.call("", 0, 0);
    let local = serve(device)?;
    let proxy = Proxy::start(lender.address, link);
    check(&serve(&format!("remote:{}", lender.address))?)?;
    let start = Instant::now();
    let remote = serve(&format!("remote:{}", proxy.address))?;
    check(&remote)?;
    let first = start.elapsed().as_secs_f64() * 1e3;
    let carried = || proxy.directions.iter().map(|direction| direction.given.load(SeqCst)).sum::<u64>();
    let first_bytes = carried();
    // Lean variants are compiled meanwhile.
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(3) {
        check(&local)?;
        check(&remote)?;
    }
    let before = carried();
    let mut requests = 0;
    let samples = interleave([&mut || seconds(|| check(&local)), &mut || {
        requests += 1;
        seconds(|| check(&remote))
    }])?;
    let [here, there]: [Sample; 2] = samples.map(|sample| sample.map(|seconds| seconds * 1e3));
    let bytes = (carried() - before) / requests;
    let target =
        here.median() + 1e3 * (2.0 * link.round_trip.as_secs_f64() + bytes as f64 / link.bytes_per_second());
    println!(
        "\n| Embedding of 32 tokens, seeded weights, 10 Mbit/s | Local | Remote | Wire bytes | Local + 2 round trips + the bytes |"
    );
    println!("|---|---|---|---|---|\n| Warm | {here:.1} | {there:.1} | {bytes} | {target:.1} |");
    println!(
        "| A new server's start and first answer, with the model kept | | {first:.0} | {first_bytes} | |"
    );
    Ok(())
}
