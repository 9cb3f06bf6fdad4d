//! The kernels of `gemm.cu`. Each is prepared when a product first needs it, and counts for no tenant.

use std::sync::Arc;

use tokio::sync::OnceCell;
use warpbox_device::{Error, Gemm, NumberType, Product, Result, Shape};
use warpbox_ptx::{Module, Source, Valid};

use crate::engine::Engine;
use crate::launch::Prepared;
use crate::{Arg, Buffer};

const PTX: &str = include_str!("gemm.ptx");
const THREADS: u32 = 256;
pub(super) const SMALL_TILE: u32 = 32;

/// One of the kernels.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Product {
        element: NumberType,
        tile: u32,
    },
    /// A product in a short type, with a result in `f32`.
    Sums {
        element: NumberType,
        tile: u32,
    },
    /// Turns such sums into the short type.
    Rounding {
        element: NumberType,
    },
}

impl Name {
    pub fn of(gemm: &Gemm) -> Self {
        let &Gemm { product: Product { element, .. }, result, tile, .. } = gemm;
        if result == element { Self::Product { element, tile } } else { Self::Sums { element, tile } }
    }

    fn symbol(self) -> String {
        let symbol = match self {
            Self::Product { element, tile } => format!("gemm_{element:?}_{tile}"),
            Self::Sums { element, tile } => format!("gemm_sums_{element:?}_{tile}"),
            Self::Rounding { element } => format!("gemm_round_{element:?}"),
        };
        symbol.to_lowercase()
    }
}

type Cell = OnceCell<Arc<Prepared>>;

/// The kernels for one type. Pairs have the small tile, and then the large.
#[derive(Default)]
struct Family {
    products: [Cell; 2],
    sums: [Cell; 2],
    rounding: Cell,
}

/// By type.
#[derive(Default)]
pub(crate) struct Kernels([Family; 4]);

/// A large tile makes better use of what it loads, if there are enough of them to go round.
pub(super) fn tile(gemm: &Gemm, engine: &Engine) -> u32 {
    let Product { element, m, n, .. } = gemm.product;
    let large = if element == NumberType::F64 { 64 } else { 128 };
    let blocks = shape(&Gemm { tile: large, ..*gemm }).whole().len();
    let processors = engine.devices.iter().map(|device| device.info().multiprocessors).max();
    if m.min(n) >= large && 2 * blocks >= processors.unwrap_or_default().into() { large } else { SMALL_TILE }
}

impl Kernels {
    fn cell(&self, name: Name) -> &Cell {
        match name {
            Name::Product { element, tile } => {
                &self.0[element as usize].products[usize::from(tile != SMALL_TILE)]
            }
            Name::Sums { element, tile } => &self.0[element as usize].sums[usize::from(tile != SMALL_TILE)],
            Name::Rounding { element } => &self.0[element as usize].rounding,
        }
    }

    pub(super) async fn get(&self, engine: &Arc<Engine>, name: Name) -> Result<&Prepared> {
        let validate = move || {
            let source = Source::new("gemm.ptx", PTX);
            let kernel = Module::parse(&source).and_then(|module| module.link(&name.symbol()));
            let valid = kernel.and_then(|kernel| Valid::new(kernel, 0));
            valid.map_err(|error| Error::from_diagnostic(&error, &source))
        };
        // It is boxed so that the future of every later product is small.
        let prepare = || {
            let engine = engine.clone();
            let work = move || -> Result<Arc<Prepared>> {
                Prepared::new(&engine, Arc::new(validate()?)).map(Arc::new)
            };
            let ticket = warpbox_compile::submit(warpbox_compile::host_owner(), work);
            Box::pin(async move { ticket.wait().await? })
        };
        let prepared: Result<&Arc<Prepared>> = self.cell(name).get_or_try_init(prepare).await;
        prepared.map(Arc::as_ref)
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
    [
        a.into(),
        b.into(),
        c.into(),
        Arg::U32(m),
        Arg::U32(n),
        Arg::U32(k),
        a_row,
        a_depth,
        a_batch,
        b_column,
        b_depth,
        b_batch,
        c_row,
        c_batch,
        Arg::U32((beta != 0.0).into()),
        real(alpha),
        real(beta),
    ]
}
