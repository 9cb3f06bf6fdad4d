//! The kernels of `gemm.cu`. Each is prepared when a product first needs it, and counts for no tenant.

use std::sync::Arc;

use tokio::sync::OnceCell;
use warpbox_device::{Error, Gemm, NumberType, Product, Result, Shape};
use warpbox_ptx::{Module, Source, Valid};

use crate::context::in_background;
use crate::engine::Engine;
use crate::launch::Prepared;
use crate::{Arg, Buffer};

const PTX: &str = include_str!("gemm.ptx");
const THREADS: u32 = 256;
pub(super) const SMALL_TILE: u32 = 32;

/// By type, with the small tile and then the large.
#[derive(Default)]
pub(crate) struct Kernels([[OnceCell<Prepared>; 2]; 4]);

/// A large tile makes better use of what it loads, if there are enough of them to go round.
pub(super) fn tile(gemm: &Gemm, engine: &Engine) -> u32 {
    let Product { element, m, n, .. } = gemm.product;
    let large = if element == NumberType::F64 { 64 } else { 128 };
    let blocks = shape(&Gemm { tile: large, ..*gemm }).whole().len();
    let processors = engine.devices.iter().map(|device| device.info().multiprocessors).max();
    if m.min(n) >= large && 2 * blocks >= processors.unwrap_or_default().into() { large } else { SMALL_TILE }
}

impl Kernels {
    pub(super) async fn get(&self, engine: &Engine, gemm: &Gemm) -> Result<&Prepared> {
        let (element, tile) = (gemm.product.element, gemm.tile);
        let validate = move || {
            let (source, name) = (Source::new("gemm.ptx", PTX), format!("gemm_{element:?}_{tile}"));
            let kernel = Module::parse(&source).and_then(|module| module.link(&name.to_lowercase()));
            let valid = kernel.and_then(|kernel| Valid::new(kernel, 0));
            valid.map_err(|error| Error::from_diagnostic(&error, &source))
        };
        // It is boxed so that the future of every later product is small.
        let prepare =
            || Box::pin(async { Prepared::new(engine, Arc::new(in_background(validate).await?)).await });
        self.0[element as usize][usize::from(tile != SMALL_TILE)].get_or_try_init(prepare).await
    }
}

pub(crate) fn shape(gemm: &Gemm) -> Shape {
    Shape { grid: gemm.grid(), block: [THREADS, 1, 1], shared_bytes: 0 }
}

pub(crate) fn arguments<'a>(gemm: &Gemm, [a, b, c]: &'a [Buffer; 3]) -> [Arg<'a>; 17] {
    let Product { element, m, n, k, alpha, beta, .. } = gemm.product;
    let [[_, a_row, a_batch, a_depth], [b_column, _, b_batch, b_depth], [_, c_row, c_batch, _]] =
        gemm.strides().map(|strides| strides.map(Arg::U64));
    let real = |value: f64| if element == NumberType::F64 { Arg::F64(value) } else { Arg::F32(value as f32) };
    let ([a, b, c], [m, n, k, adds]) =
        ([a, b, c].map(Arg::from), [m, n, k, (beta != 0.0).into()].map(Arg::U32));
    let [alpha, beta] = [alpha, beta].map(real);
    [a, b, c, m, n, k, a_row, a_depth, a_batch, b_column, b_depth, b_batch, c_row, c_batch, adds, alpha, beta]
}
