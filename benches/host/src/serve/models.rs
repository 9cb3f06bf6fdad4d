//! A deployed MiniLM: its first answer, hundreds of them on a GPU that holds few, and one with many clients.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{Arguments, Latencies, Server};
use crate::minilm::{Client, MiniLm};
use crate::sample::seconds;

/// Runs `work` on so many threads, each of which gets its number.
fn on_threads<T: Send>(threads: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let work = &work;
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        running.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?).collect()
    })
}

fn prefix(tenant: u16) -> String {
    format!("/t{tenant}/minilm")
}

/// A server whose device has room for so many models, or else all its memory. Each tenant's model has its number as its mark.
fn server_with(arguments: &Arguments, model: &MiniLm, tenants: u16, room: Option<u64>) -> Result<Server> {
    const DEPLOYERS: usize = 12;
    let file = fs::read(&model.path)?;
    let device = match room {
        Some(models) => format!("{},memory={}", arguments.device, models * file.len() as u64),
        None => arguments.device.clone(),
    };
    let server = Server::start(&device, &arguments.guests.join("test_function.wasm"))?;
    let mark = model.marker(&file)?;
    let threads = DEPLOYERS.min(tenants.into());
    let start = Instant::now();
    on_threads(threads, |thread| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("minilm.onnx");
        let mut file = file.clone();
        for tenant in (0..tenants).skip(thread).step_by(threads) {
            mark(&mut file, tenant);
            fs::write(&path, &file)?;
            server.deploy_model(&format!("t{tenant}"), &path)?;
        }
        Ok(())
    })?;
    println!(
        "deploying {tenants} models of {} MB: {:.1} s",
        file.len() / 1_000_000,
        start.elapsed().as_secs_f64()
    );
    Ok(server)
}

/// Tenants are called in turn, and there are more of them than fit, so each call finds its model evicted.
pub fn first_answer(arguments: &Arguments) -> Result<()> {
    const TENANTS: u16 = 8;
    const ROOM: u64 = 3;
    let model = MiniLm::open(&arguments.model)?;
    let mut server = server_with(arguments, &model, TENANTS, Some(ROOM))?;
    let call_each = |server: &Server| -> Result<Vec<f64>> {
        let mut client = Client::connect(&model, server.url())?;
        let call = |tenant: u16| {
            std::thread::sleep(Duration::from_millis(20));
            seconds(|| client.call(&prefix(tenant), tenant, tenant.into()))
        };
        (0..TENANTS).map(call).collect()
    };
    let after_deploying = call_each(&server)?;
    println!("the first answer of all, after deploying: {:.1} ms", after_deploying[0] * 1e3);
    println!("each other tenant's first: {}", Latencies::new(after_deploying[1..].into()));
    let mut evicted = Vec::new();
    for _ in 0..5 {
        evicted.extend(call_each(&server)?);
    }
    println!("the answer of a model that was evicted: {}", Latencies::new(evicted));

    let mut client = Client::connect(&model, server.url())?;
    client.call(&prefix(0), 0, 0)?;
    let resident = (0..100).map(|call| seconds(|| client.call(&prefix(0), 0, call % model.texts())));
    println!(
        "the answer of a model that is on the device: {}",
        Latencies::new(resident.collect::<Result<_>>()?)
    );

    let mut firsts = Vec::new();
    let mut others = Vec::new();
    for _ in 0..3 {
        server.restart()?;
        let times = call_each(&server)?;
        firsts.push(times[0]);
        others.extend(&times[1..]);
    }
    println!("the first answer of all, after a restart: {}", Latencies::new(firsts));
    println!("each other tenant's first: {}", Latencies::new(others));
    Ok(())
}

/// Calls arrive as a Poisson process. Each is timed from when it was due, so a slow answer hides no later call's wait.
pub fn crowd(arguments: &Arguments) -> Result<()> {
    const TENANTS: u16 = 200;
    const ROOM: u64 = 40;
    const CALLS_A_SECOND: f64 = 200.0;
    const CALLS: usize = 2000;
    const CONNECTIONS: usize = 64;
    let model = MiniLm::open(&arguments.model)?;
    let server = server_with(arguments, &model, TENANTS, Some(ROOM))?;
    let mut client = Client::connect(&model, server.url())?;
    let firsts = (0..TENANTS).map(|tenant| seconds(|| client.call(&prefix(tenant), tenant, 0)));
    println!("each tenant's first call, in turn: {}", Latencies::new(firsts.collect::<Result<_>>()?));

    let mut random = SmallRng::seed_from_u64(1);
    let mut due = Instant::now() + Duration::from_millis(100);
    let mut calls = Vec::new();
    for _ in 0..CALLS {
        due += Duration::from_secs_f64(-(1.0 - random.random::<f64>()).ln() / CALLS_A_SECOND);
        calls.push((due, random.random_range(0..TENANTS), random.random_range(0..model.texts())));
    }
    let next = AtomicUsize::new(0);
    let outcomes = on_threads(CONNECTIONS, |_| {
        let mut client = Client::connect(&model, server.url())?;
        let mut outcomes = Vec::new();
        while let Some(&(due, tenant, text)) = calls.get(next.fetch_add(1, Relaxed)) {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            outcomes.push(client.call(&prefix(tenant), tenant, text).map(|()| due.elapsed().as_secs_f64()));
        }
        Ok(outcomes)
    })?;
    let (answered, failed): (Vec<_>, Vec<_>) = outcomes.into_iter().flatten().partition(Result::is_ok);
    println!(
        "{TENANTS} models with room for {ROOM}, {CALLS_A_SECOND} calls a second: {} errors; {}",
        failed.len(),
        Latencies::new(answered.into_iter().flatten().collect())
    );
    println!("the server and its cells hold {} MiB of host memory", server.memory_bytes()? >> 20);
    match failed.into_iter().next() {
        Some(Err(error)) => Err(error),
        _ => Ok(()),
    }
}

/// Each client sends one text, waits for its answer, and sends the next.
pub fn clients(arguments: &Arguments) -> Result<()> {
    const CLIENTS: usize = 64;
    let model = MiniLm::open(&arguments.model)?;
    let server = server_with(arguments, &model, 1, None)?;
    let round = |length: Duration| -> Result<(f64, Latencies)> {
        let start = Instant::now();
        let times = on_threads(CLIENTS, |first_text| {
            let mut client = Client::connect(&model, server.url())?;
            let mut times = Vec::new();
            while start.elapsed() < length {
                let text = (first_text + times.len()) % model.texts();
                times.push(seconds(|| client.call(&prefix(0), 0, text))?);
            }
            Ok(times)
        })?;
        let times = times.concat();
        ensure!(!times.is_empty(), "no call was made");
        Ok((times.len() as f64 / start.elapsed().as_secs_f64(), Latencies::new(times)))
    };
    // Each size of batch gets its plan meanwhile, and lean variants are compiled.
    let (rate, latencies) = round(Duration::from_secs(4))?;
    println!("{CLIENTS} clients, the first 4 s: {rate:.0} texts a second; {latencies}");
    let mut rounds = (0..5).map(|_| round(Duration::from_secs(1))).collect::<Result<Vec<_>>>()?;
    rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (rate, latencies) = &rounds[2];
    let baseline = model.texts() as f64 / model.baseline_seconds;
    println!(
        "{CLIENTS} clients: {rate:.0} texts a second ({:.0}-{:.0}); {latencies}",
        rounds[0].0, rounds[4].0
    );
    println!("PyTorch's graph at batch {}: {baseline:.0}, so {:.0}%", model.texts(), 100.0 * rate / baseline);
    Ok(())
}
