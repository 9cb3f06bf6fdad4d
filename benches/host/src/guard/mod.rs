//! What the guard costs on a GPU: each kernel's lean and checked variants against the same PTX unguarded.

mod chart;
mod compiled;
pub mod stop;
mod workloads;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pollster::block_on;
use warpbox_runtime::{Arg, Buffer, Kernel, Limits, Runtime, Shape, Stats, Tenant, Variant};

use self::workloads::{Input, Recipe, Workload};
use crate::native::{Function, Native, Stream};
use crate::sample::{Sample, interleave};

/// One kernel's seconds in each form, and how many of its checks the lean variant keeps.
pub struct Row {
    name: &'static str,
    unguarded: Sample,
    lean: Sample,
    checked: Sample,
    checks_kept: u64,
    checks: u64,
}

impl Row {
    /// The time that a variant adds, in percent.
    fn overhead(&self, variant: Variant) -> f64 {
        let guarded = if variant == Variant::Lean { self.lean } else { self.checked };
        100.0 * (guarded.median() / self.unguarded.median() - 1.0)
    }
}

fn runtime(variant: Variant) -> Result<Runtime> {
    let mut config = crate::config("cuda:0")?;
    config.variant = variant;
    Ok(Runtime::new(&config)?)
}

fn contents(input: &Input) -> Option<&[u8]> {
    match input {
        Input::Buffer(bytes) => Some(bytes),
        Input::Sum => Some(&[0; 4]),
        _ => None,
    }
}

struct Guarded<'a> {
    workload: &'a Workload,
    kernel: Kernel,
    buffers: Vec<Option<Buffer>>,
    _tenant: Tenant,
}

impl<'a> Guarded<'a> {
    fn new(runtime: &Runtime, workload: &'a Workload) -> Result<Self> {
        let tenant = runtime.tenant(Limits::default());
        let kernel =
            block_on(block_on(tenant.module_from_ptx("kernel.ptx", workload.ptx))?.kernel(workload.entry))?;
        let upload =
            |input| contents(input).map(|bytes| block_on(tenant.buffer_from_bytes(bytes))).transpose();
        let buffers = workload.inputs.iter().map(upload).collect::<Result<_, _>>()?;
        Ok(Self { workload, kernel, buffers, _tenant: tenant })
    }

    /// The time of the second of two launches, so that the GPU is not waiting for the host.
    fn run(&self) -> Result<f64> {
        let arg = |(input, buffer): (&'a Input, _)| match (input, buffer) {
            (_, Some(buffer)) => Arg::from(buffer),
            (Input::Int(value), _) => Arg::I32(*value),
            (Input::Long(value), _) => Arg::I64(*value),
            (Input::Float(value), _) => Arg::F32(*value),
            (Input::Bytes(bytes), _) => Arg::Packed(bytes, Vec::new()),
            _ => Arg::Null,
        };
        let args: Vec<Arg> =
            self.workload.inputs.iter().zip(self.buffers.iter().map(Option::as_ref)).map(arg).collect();
        block_on(self.kernel.launch(self.workload.shape, &args))?;
        Ok(block_on(block_on(self.kernel.launch_timed(self.workload.shape, &args))?.elapsed())?.as_secs_f64())
    }
}

struct Unguarded {
    function: Function,
    shape: Shape,
    args: Vec<u64>,
}

impl Unguarded {
    fn new(native: &Native, workload: &Workload) -> Result<Self> {
        let arg = |input: &Input| match input {
            _ if let Some(bytes) = contents(input) => native.copy_of(bytes),
            Input::Int(value) => Ok(*value as u64),
            Input::Long(value) => Ok(*value as u64),
            Input::Float(value) => Ok(value.to_bits().into()),
            _ => Ok(0),
        };
        let function = native.function(workload.entry)?.with_shared_bytes(workload.shape.shared_bytes)?;
        Ok(Self {
            function,
            shape: workload.shape,
            args: workload.inputs.iter().map(arg).collect::<Result<_>>()?,
        })
    }

    fn run(&self, stream: Stream) -> Result<f64> {
        let launch = || stream.launch_shaped(self.function, self.shape, &mut self.args.clone());
        launch()?;
        stream.time(launch)
    }
}

fn measure(name: &'static str, workload: &Workload, runtimes: &[Runtime; 2]) -> Result<Row> {
    let before = runtimes[0].stats();
    let lean = Guarded::new(&runtimes[0], workload)?;
    let checked = Guarded::new(&runtimes[1], workload)?;
    let native = Native::open(workload.ptx)?;
    let unguarded = Unguarded::new(&native, workload)?;
    let stream = native.stream()?;
    let times = interleave([&mut || unguarded.run(stream), &mut || lean.run(), &mut || checked.run()])?;

    // Each has now run equally often, so all must hold the same.
    for (index, input) in workload.inputs.iter().enumerate() {
        let Some(size) = contents(input).map(<[u8]>::len) else { continue };
        let wanted = native.take(unguarded.args[index], size)?;
        for buffer in [&lean, &checked].into_iter().filter_map(|guarded| guarded.buffers[index].as_ref()) {
            let got = block_on(buffer.read(0, buffer.size()))?;
            let sum = |bytes: &[u8]| bytemuck::pod_read_unaligned::<f32>(bytes);
            let is_near = matches!(input, Input::Sum) && (sum(&got) / sum(&wanted) - 1.0).abs() < 1e-3;
            ensure!(got == wanted || is_near, "argument {index} differs from the unguarded kernel's");
        }
    }
    let after = runtimes[0].stats();
    let kept = |stats: &Stats| stats.global_checks_kept + stats.private_checks_kept;
    let removed = |stats: &Stats| stats.global_checks_removed + stats.private_checks_removed;
    let launches = after.launches - before.launches;
    let checks_kept = (kept(&after) - kept(&before)) / launches;
    let checks_removed = (removed(&after) - removed(&before)) / launches;
    let [unguarded, lean, checked] = times;
    Ok(Row { name, unguarded, lean, checked, checks_kept, checks: checks_kept + checks_removed })
}

fn geometric_mean(rows: &[Row], variant: Variant) -> f64 {
    let logarithms = rows.iter().map(|row| (1.0 + row.overhead(variant) / 100.0).ln());
    100.0 * ((logarithms.sum::<f64>() / rows.len() as f64).exp() - 1.0)
}

/// Prints the table, and draws it in `chart`. Only kernels whose names hold `filter` are run.
pub fn run(filter: &str, chart: &Path) -> Result<()> {
    let rows = print_table(workloads::all(), filter)?;
    std::fs::write(chart, chart::draw(&rows)?).with_context(|| format!("cannot write {}", chart.display()))
}

/// The same table for the tensor compiler's kernels.
pub fn run_compiled(filter: &str) -> Result<()> {
    print_table(compiled::all(), filter).map(drop)
}

fn print_table(recipes: Vec<(&'static str, Recipe)>, filter: &str) -> Result<Vec<Row>> {
    let runtimes = [runtime(Variant::Lean)?, runtime(Variant::Checked)?];
    let mut rows = Vec::new();
    println!(
        "| Kernel | Unguarded, ms | Lean, ms | Lean | Checks kept | Checked |\n|---|---|---|---|---|---|"
    );
    for (name, make) in recipes.into_iter().filter(|(name, _)| name.contains(filter)) {
        let row = measure(name, &make(), &runtimes).context(name)?;
        println!(
            "| {name} | {} | {} | {:+.1}% | {} of {} | {:+.0}% |",
            row.unguarded.map(|seconds| seconds * 1e3),
            row.lean.map(|seconds| seconds * 1e3),
            row.overhead(Variant::Lean),
            row.checks_kept,
            row.checks,
            row.overhead(Variant::Checked)
        );
        rows.push(row);
    }
    println!(
        "| Geometric mean | | | {:+.1}% | | {:+.0}% |",
        geometric_mean(&rows, Variant::Lean),
        geometric_mean(&rows, Variant::Checked)
    );
    Ok(rows)
}
