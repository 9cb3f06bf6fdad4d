//! How long dropped memory takes to be back with the driver, and what that costs a bystander.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pollster::block_on;
use warpbox_runtime::{Buffer, Config, Limits, Runtime, Tenant};

use crate::native::Native;

const MIB: u64 = 1 << 20;
const MOST_BYTES: u64 = 40 << 30;
/// What the driver may keep of it, and the host of the staging.
const TOLERANCE: u64 = 128 * MIB;
const PATIENCE: Duration = Duration::from_secs(30);

fn driver_free_bytes() -> Result<u64> {
    Ok(cudarc::driver::result::mem_get_info()?.0 as u64)
}

/// Pinned memory counts here too.
fn resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    Ok(kibibytes.unwrap_or_default().parse::<u64>()? << 10)
}

fn filled(tenant: &Tenant, size: u64) -> Result<Buffer> {
    let buffer = block_on(tenant.zeroed(size))?;
    block_on(buffer.fill(&[7]))?;
    ensure!(block_on(buffer.read(size - 1, 1))? == [7], "the fill went wrong");
    Ok(buffer)
}

/// The times of a bystander's requests, in order of length.
fn requests(tenant: &Tenant, mut is_over: impl FnMut() -> Result<bool>) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    while !is_over()? {
        for _ in 0..100 {
            let start = Instant::now();
            filled(tenant, MIB)?;
            times.push(start.elapsed());
        }
    }
    times.sort();
    Ok(times)
}

fn summary(times: &[Duration]) -> String {
    let at = |share: f64| times[((times.len() - 1) as f64 * share) as usize];
    format!("median {:.0?}, 99th percentile {:.0?}, longest {:.1?}", at(0.5), at(0.99), at(1.0))
}

fn has_passed(start: Instant, is_back: bool) -> Result<bool> {
    ensure!(start.elapsed() < PATIENCE, "the memory was not back after {PATIENCE:?}");
    Ok(is_back)
}

pub fn run() -> Result<()> {
    warpbox_cuda::Driver::load()?;
    let _context = Native::open(crate::KERNELS)?;
    let mut config = Config::default();
    config.devices = vec!["cuda:0".parse().map_err(anyhow::Error::msg)?];
    config.fair = true;
    let runtime = Runtime::new(&config)?;
    let [tenant, bystander] = [(); 2].map(|()| runtime.tenant(Limits::default()));
    let size = MOST_BYTES.min(tenant.device_limits().memory_quota_bytes / 2);
    filled(&bystander, MIB)?;
    let free = driver_free_bytes()?;
    let is_back = || Ok::<_, anyhow::Error>(driver_free_bytes()? + TOLERANCE >= free);
    println!("\nGiving back {} MiB of GPU memory", size / MIB);

    for name in ["The first request", "The next, at once"] {
        let start = Instant::now();
        filled(&tenant, size)?;
        println!("  {name}: {:.1?}", start.elapsed());
    }
    let start = Instant::now();
    while !has_passed(start, is_back()?)? {
        std::thread::sleep(Duration::from_millis(10));
    }
    println!("  Back with the driver, with no other work: {:.2?}", start.elapsed());

    let held = filled(&tenant, size)?;
    let start = Instant::now();
    let before = requests(&bystander, || Ok(start.elapsed() > Duration::from_secs(1)))?;
    drop(held);
    let start = Instant::now();
    let during = requests(&bystander, || has_passed(start, is_back()?))?;
    println!("  Back with the driver, beside a bystander: {:.2?}", start.elapsed());
    println!("  The bystander before: {}", summary(&before));
    println!("  The bystander meanwhile: {}", summary(&during));

    // Writes that wait for a long chain of fills keep their staging, so the pinned pool grows.
    let data = vec![1; (240 * MIB) as usize];
    let resident = resident_bytes()?;
    let buffer = filled(&tenant, size)?;
    for _ in 0..100 {
        block_on(buffer.fill(&[3]))?;
    }
    block_on(buffer.write(0, &data))?;
    block_on(tenant.synchronize())?;
    let grown = resident_bytes()?.saturating_sub(resident);
    let start = Instant::now();
    while !has_passed(start, resident_bytes()? <= resident + grown.min(TOLERANCE) / 2)? {
        std::thread::sleep(Duration::from_millis(10));
    }
    println!("  {} MiB of pinned memory, back with the system: {:.2?}", grown / MIB, start.elapsed());
    Ok(())
}

/// The benchmark fails if any of the memory does not come back.
#[test]
#[ignore = "it needs a GPU to itself"]
fn dropped_memory_goes_back_to_the_driver() {
    run().unwrap();
}
