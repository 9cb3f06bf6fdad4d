//! Work that moves few bytes, and so shows what the round trips cost.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pollster::block_on;
use warpbox_runtime::{Compression, Limits, Runtime, Shape};

use super::proxy::Proxy;
use super::{Arguments, LINKS, Lender, config, side_by_side};
use crate::daemon::Daemon;
use crate::sample::{Sample, interleave, seconds};

const LAUNCHES: u32 = 1000;

#[derive(Clone, Copy)]
pub struct Chat {
    seconds: f64,
    wire_bytes: u64,
    round_trips: u64,
}

/// Each launch adds 1 to 256 integers.
fn chat(runtime: &Runtime, launches: u32, reads_each: bool) -> Result<Chat> {
    block_on(async {
        let tenant = runtime.tenant(Limits::default());
        let bump = tenant.module_from_ptx("kernels.ptx", crate::KERNELS).await?.kernel("bump").await?;
        let (counts, shape) =
            (tenant.zeroed(1024).await?, Shape { grid: [1; 3], block: [256, 1, 1], shared_bytes: 0 });
        let (before, start) = (runtime.stats(), Instant::now());
        for done in 1..=launches {
            bump.launch(shape, &[(&counts).into()]).await?;
            if reads_each || done == launches {
                ensure!(counts.read(0, 1024).await? == done.to_le_bytes().repeat(256), "the count is wrong");
            }
        }
        let (seconds, after) = (start.elapsed().as_secs_f64(), runtime.stats());
        let [before, after] =
            [before, after].map(|own| (own.wire_bytes_sent + own.wire_bytes_received, own.round_trips));
        Ok(Chat { seconds, wire_bytes: after.0 - before.0, round_trips: after.1 - before.1 })
    })
}

/// One round on each link.
pub fn read_after_each(lender: &Lender) -> Result<Vec<Chat>> {
    side_by_side(&LINKS, |link| {
        let (runtime, _proxy) = lender.borrow(*link, Compression::Auto)?;
        chat(&runtime, 1, true).and_then(|_| chat(&runtime, LAUNCHES, true))
    })
}

pub fn chatty(lender: &Lender, device: &str, waits: &[Chat]) -> Result<()> {
    println!(
        "\n| 1,000 launches | Mbit/s | Round trip | Local | Remote | Wire bytes | Round trips | Local + 100 + their bytes |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let (local, milliseconds) = (Runtime::new(&config(device)?)?, |seconds: f64| seconds * 1e3);
    for link in LINKS {
        let ((remote, _proxy), mut last) = (lender.borrow(link, Compression::Auto)?, None);
        let [here, there] = interleave([&mut || Ok(chat(&local, LAUNCHES, false)?.seconds), &mut || {
            Ok(last.insert(chat(&remote, LAUNCHES, false)?).seconds)
        }])?
        .map(|sample| sample.map(milliseconds));
        let Chat { wire_bytes, round_trips, .. } = last.expect("there were rounds");
        let target = here.median() + 100.0 + milliseconds(wire_bytes as f64 / link.bytes_per_second());
        let (rate, trip) = (link.megabits, link.round_trip.as_millis());
        println!(
            "| One read | {rate} | {trip} | {here:.1} | {there:.1} | {wire_bytes} | {round_trips} | {target:.1} |"
        );
    }
    let here = milliseconds(chat(&local, LAUNCHES, true)?.seconds);
    for (link, &Chat { seconds, wire_bytes, round_trips }) in LINKS.iter().zip(waits) {
        let (rate, trip, there) = (link.megabits, link.round_trip.as_millis(), milliseconds(seconds));
        println!(
            "| A read after each, once | {rate} | {trip} | {here:.1} | {there:.1} | {wire_bytes} | {round_trips} | |"
        );
    }
    Ok(())
}

/// An earlier server has sent the model over a fast link, so the one that is measured finds it kept.
pub fn embedding(lender: &Lender, Arguments { guests, device, .. }: &Arguments) -> Result<()> {
    let (model, link) = (lender.folder.path().join("model"), LINKS[0]);
    crate::seeded_model::write(&model)?;
    let (text, agent) =
        (std::fs::read(model.join("text.txt"))?, ureq::Agent::config_builder().proxy(None).build());
    let agent = ureq::Agent::from(agent);
    let serve = |device: &str| {
        Daemon::start("serve", |command| {
            command.arg(guests.join("embeddings.wasm")).args(["--device", device, "--limit", "spares=0"]);
            command
                .arg("--dir")
                .arg(format!("{}::.", model.display()))
                .arg("--key-file")
                .arg(&lender.key_file)
        })
    };
    let ask = |server: &Daemon| -> Result<Vec<f64>> {
        let answer = agent.post(&server.address).send(&text)?.body_mut().read_to_string()?;
        Ok(serde_json::from_value(
            serde_json::from_str::<serde_json::Value>(&answer)?["embeddings"][0].take(),
        )?)
    };
    let (local, proxy) = (serve(device)?, Proxy::start(lender.address, link));
    let wanted = ask(&local)?;
    let check = |server: &Daemon| {
        let cosine: f64 = ask(server)?.iter().zip(&wanted).map(|(a, b)| a * b).sum();
        ensure!(cosine >= 0.9999, "the answer changed");
        Ok(())
    };
    check(&serve(&format!("remote:{}", lender.address))?)?;
    let remote = serve(&format!("remote:{}", proxy.address))?;
    let carried = || proxy.directions.iter().map(|direction| direction.given.load(SeqCst)).sum::<u64>();
    let (first, first_bytes) = (seconds(|| check(&remote))? * 1e3, carried());
    // Lean variants are compiled meanwhile.
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(3) {
        check(&local).and_then(|()| check(&remote))?;
    }
    let (before, mut requests) = (carried(), 0);
    let samples = interleave([&mut || seconds(|| check(&local)), &mut || {
        requests += 1;
        seconds(|| check(&remote))
    }])?;
    let [here, there]: [Sample; 2] = samples.map(|sample| sample.map(|seconds| seconds * 1e3));
    let (bytes, target) =
        ((carried() - before) / requests, here.median() + 2e3 * link.round_trip.as_secs_f64());
    println!(
        "\n| Embedding of 32 tokens, seeded weights, 10 Mbit/s | Local | Remote | Wire bytes | Local + 2 round trips |"
    );
    println!("|---|---|---|---|---|\n| Warm | {here:.1} | {there:.1} | {bytes} | {target:.1} |");
    println!("| A new server's first, with the model kept | | {first:.0} | {first_bytes} | |");
    Ok(())
}
