//! Matrix products from a guest, by the device's library and by our own kernels, against cuBLAS called directly.
#![allow(unsafe_code)]

#[path = "../../guest/src/product.rs"]
mod product;

use std::ffi::{c_int, c_void};

use std::path::PathBuf;

use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use half::{bf16, f16};
use libloading::Library;

use self::product::{Real, inputs, is_right};
use crate::guest::Guest;
use crate::native::Native;
use crate::sample::{ROUNDS, interleave, seconds};

type Handle = *mut c_void;
type Factor = *const c_void;
#[rustfmt::skip]
type GemmEx = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, Factor, u64, c_int, c_int, u64, c_int, c_int, Factor, u64, c_int, c_int, c_int, c_int,
) -> c_int;

#[derive(clap::Args)]
pub struct Arguments {
    /// bench-guest.wasm. It is run by the `warpbox` beside this program
    #[arg(long)]
    guest: PathBuf,
    /// The baseline runs only on cuda:0
    #[arg(long, default_value = "cuda:0")]
    device: String,
    /// Which types to run [default: all]
    #[arg(value_parser = ["f16", "bf16", "f32", "f64"])]
    types: Vec<String>,
}

/// cuBLAS as it comes, on the default stream, with its own workspace.
struct Direct {
    native: Native,
    handle: Handle,
    gemm: GemmEx,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let direct = if arguments.device == "cuda:0" { Some(Direct::open()?) } else { None };
    let bench = Bench { arguments, direct };
    println!(
        "TFLOP/s of dependent products in a row, with the wait for the last: medians of {ROUNDS} interleaved rounds.\n"
    );
    println!("| Product | cuBLAS called directly | From a guest | Share | By our own kernels | Share |");
    println!("|---|---|---|---|---|---|");
    let [large, small] = if arguments.device.starts_with("cpu") { [192, 64] } else { [4096, 512] };
    let repeats = |count: u32| if bench.direct.is_some() { count } else { 1 };
    bench.row::<f16>("f16", 2, large, repeats(40))?;
    bench.row::<f16>("f16", 2, small, repeats(400))?;
    bench.row::<bf16>("bf16", 14, large, repeats(40))?;
    bench.row::<f32>("f32", 0, large, repeats(5))?;
    bench.row::<f64>("f64", 1, large, repeats(5))
}

struct Bench<'a> {
    arguments: &'a Arguments,
    direct: Option<Direct>,
}

impl Bench<'_> {
    /// `code` is the type's `cudaDataType`.
    fn row<T: Real + Pod>(&self, name: &str, code: c_int, side: u32, repeats: u32) -> Result<()> {
        if !crate::is_among(&self.arguments.types, name) {
            return Ok(());
        }
        // The lean variant is one of our own kernels, whatever libraries there are.
        let mut library = self.guest("auto", name, side, repeats)?;
        let mut ours = self.guest("lean", name, side, repeats.div_ceil(8))?;
        let mut direct =
            self.direct.as_ref().map(|direct| direct.contender::<T>(code, side, repeats)).transpose()?;
        let mut direct = || direct.as_mut().map_or(Ok(f64::NAN), |round| round());
        let rate = |seconds: f64| 2e-12 * f64::from(side).powi(3) / seconds;
        // Our own kernels go apart, so that neither of the others finds the GPU warmer.
        let beside_direct = interleave([&mut direct, &mut || library.round()])?;
        let [apart] = interleave([&mut || ours.round()])?;
        library.finish()?;
        ours.finish()?;
        let [direct, library] = beside_direct.map(|sample| sample.map(rate));
        let ours = apart.map(rate);
        let [library_share, our_share] =
            [library, ours].map(|sample| 100.0 * sample.median() / direct.median());
        match self.direct {
            Some(_) => println!(
                "| {name}, {side}³ | {direct} | {library} | {library_share:.1}% | {ours} | {our_share:.1}% |"
            ),
            None => println!("| {name}, {side}³ | | {library} | | {ours} | |"),
        }
        Ok(())
    }

    /// Each of its rounds gives the seconds of one product.
    fn guest(&self, variant: &str, name: &str, side: u32, repeats: u32) -> Result<Guest> {
        let flags = ["--device", &self.arguments.device, "--variant", variant];
        let name = format!("gemm-{name}");
        Guest::start(&flags, &self.arguments.guest, &[&name, &side.to_string(), &repeats.to_string()])
    }
}

impl Direct {
    fn open() -> Result<Self> {
        let driver = warpbox_cuda::Driver::load()?;
        let native = Native::open(crate::KERNELS)?;
        let compiler = warpbox_runtime::Config::default().compiler();
        let path = compiler.toolkit.cublas(driver.version).context("no cuBLAS; see `warpbox doctor`")?;
        // This loads what it needs, for good.
        warpbox_cuda::Cublas::load(path)?;
        let mut handle = null_mut();
        // SAFETY: the types are those of `cublas_api.h`, and the library stays loaded.
        unsafe {
            let library = Library::new(path)?;
            let create = library.get::<unsafe extern "C" fn(*mut Handle) -> c_int>("cublasCreate_v2")?;
            ensure!(create(&mut handle) == 0, "cuBLAS did not start");
            Ok(Self { native, handle, gemm: *library.get("cublasGemmEx")? })
        }
    }

    fn contender<T: Real + Pod>(
        &self,
        code: c_int,
        side: u32,
        repeats: u32,
    ) -> Result<impl FnMut() -> Result<f64>> {
        let Self { native, handle, gemm } = self;
        let matrices = inputs::<T>(side);
        let a = native.copy_of(bytemuck::cast_slice(&matrices[0]))?;
        let b = native.copy_of(bytemuck::cast_slice(&matrices[1]))?;
        let mut words = vec![0; size_of_val(&matrices[0][..]) / 4];
        let c = native.words(words.len() as u32)?;
        let n = side as c_int;
        // Zero has the same bits in both widths. The sums are `CUBLAS_COMPUTE_64F` or `32F`.
        let (one, sums) =
            if size_of::<T>() == 8 { (1f64.to_bits(), 70) } else { (1f32.to_bits().into(), 68) };
        let mut is_checked = false;
        Ok(move || {
            let [alpha, beta]: [Factor; 2] = [&one, &0u64].map(|bits| std::ptr::from_ref(bits).cast());
            let time = seconds(|| {
                for _ in 0..repeats {
                    // SAFETY: each buffer holds a whole matrix.
                    let status = unsafe {
                        gemm(
                            *handle, 0, 0, n, n, n, alpha, b, code, n, a, code, n, beta, c, code, n, sums, -1,
                        )
                    };
                    ensure!(status == 0, "cuBLAS failed with status {status}");
                }
                Ok(cudarc::driver::result::ctx::synchronize()?)
            })?;
            if !std::mem::replace(&mut is_checked, true) {
                native.download(&mut words, c)?;
                ensure!(
                    is_right(side, &matrices, &bytemuck::pod_collect_to_vec(&words)),
                    "cuBLAS's result is wrong"
                );
            }
            Ok(time / f64::from(repeats))
        })
    }
}
