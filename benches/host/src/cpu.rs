//! The CPU device on a tiled matrix product, against the same product in plain Rust.

use std::num::NonZero;

use anyhow::{Context, Result, ensure};
use pollster::block_on;
use rand::{Rng, SeedableRng};
use warpbox_cpu::{Cpu, Options};
use warpbox_ptx::{Module, Source};
use warpbox_runtime::{Arg, Config, Limits, Runtime, Shape, Variant};

use crate::sample::{interleave, report, seconds};

const N: usize = 384;
const TILE: usize = 16;

/// What a thread of the kernel as written runs. The guard's own instructions do not count.
fn instructions_per_thread() -> Result<usize> {
    let source = Source::new("kernels.ptx", crate::KERNELS);
    let kernel = Module::parse(&source).and_then(|module| module.link("matmul")).ok().context("no kernel")?;
    let labels = kernel.label_positions();
    let back_edge = |(end, stmt): (usize, &warpbox_ptx::ir::Stmt)| {
        Some(labels[stmt.inst()?.targets().next()?.index()]..end + 1).filter(|body| body.start < end)
    };
    let loops: Vec<_> = kernel.body.iter().enumerate().filter_map(back_edge).collect();
    let [body] = &loops[..] else { anyhow::bail!("the count assumes one loop") };
    Ok(kernel.insts().count()
        + kernel.body[body.clone()].iter().filter_map(|stmt| stmt.inst()).count() * (N / TILE - 1))
}

fn product(a: &[f32], b: &[f32]) -> Vec<f32> {
    let mut c = vec![0.0; N * N];
    for (row, out) in a.chunks(N).zip(c.chunks_mut(N)) {
        for (scale, other) in row.iter().zip(b.chunks(N)) {
            for (sum, value) in out.iter_mut().zip(other) {
                *sum += scale * value;
            }
        }
    }
    c
}

pub fn run() -> Result<()> {
    let mut random = rand::rngs::SmallRng::seed_from_u64(1);
    let [a, b]: [Vec<f32>; 2] = [(); 2].map(|()| (0..N * N).map(|_| random.random()).collect());
    let wanted = product(&a, &b);
    let instructions = (instructions_per_thread()? * N * N) as f64;
    let all = Options::default().threads;
    let one = NonZero::<usize>::MIN;
    for (threads, variant) in
        [(one, None), (one, Some(Variant::Checked)), (one, Some(Variant::Lean)), (all, Some(Variant::Lean))]
    {
        let guard = variant.is_some();
        let mut config = Config::default();
        config.variant = variant.unwrap_or(Variant::Checked);
        let options = Options { threads, guard, ..Options::default() };
        let runtime =
            Runtime::with_devices(&config, |notify| Ok(vec![Box::new(Cpu::open(options, notify)?)]))?;
        let tenant = runtime.tenant(Limits::default());
        let kernel =
            block_on(block_on(tenant.module_from_ptx("kernels.ptx", crate::KERNELS))?.kernel("matmul"))?;
        let upload = |values: &[f32]| block_on(tenant.buffer_from_bytes(bytemuck::cast_slice(values)));
        let left = upload(&a)?;
        let right = upload(&b)?;
        let out = upload(&a)?;
        let side = (N / TILE) as u32;
        let shape = Shape { grid: [side, side, 1], block: [16, 16, 1], shared_bytes: 0 };
        let mut device = || {
            block_on(out.fill(&[0xff]))?;
            block_on(out.wait())?;
            let launch = block_on(kernel.launch_timed(
                shape,
                &[Arg::I32(N as i32), Arg::from(&left), Arg::from(&right), Arg::from(&out)],
            ))?;
            let got: Vec<f32> = bytemuck::pod_collect_to_vec(&block_on(out.read(0, out.size()))?);
            ensure!(
                got.iter().zip(&wanted).all(|(got, wanted)| (got - wanted).abs() <= 1e-4 * wanted),
                "the product is wrong"
            );
            Ok(block_on(launch.elapsed())?.as_secs_f64())
        };
        let mut plain = || {
            seconds(|| {
                ensure!(product(&a, &b) == wanted, "the product is wrong");
                Ok(())
            })
        };
        let samples = interleave([&mut device, &mut plain])?;
        let name = format!(
            "cpu, {}, {threads} of {all} threads",
            variant.map_or("Unguarded".into(), |variant| format!("{variant:?}"))
        );
        report(&name, "ms", samples.map(|sample| sample.map(|time| time * 1e3)), "plain Rust on one");
        println!(
            "{name}: {} G thread-instructions a second each",
            samples[0].map(|time| instructions / time / 1e9 / threads.get() as f64)
        );
    }
    Ok(())
}
