//! The kernels of `gemm.cu`. Each is prepared when a product first needs it, and counts for no tenant.

use std::sync::Arc;

use warpbox_device::{Error, Gemm, NumberType, Product, Result};
use warpbox_ptx::{Module, Source, Valid};

use crate::engine::Engine;
use crate::launch::product_shape;
use crate::prepared::Prepared;
use crate::product_kernels::{Name, SMALL_TILE};

const PTX: &str = include_str!("gemm.ptx");

/// A large tile makes better use of what it loads, if there are enough of them to go round.
pub(super) fn tile(gemm: &Gemm, engine: &Engine) -> u32 {
    let Product { element, m, n, .. } = gemm.product;
    let large = if element == NumberType::F64 { 64 } else { 128 };
    let blocks = product_shape(&Gemm { tile: large, ..*gemm }).whole().len();
    let processors = engine.devices.iter().map(|device| device.info().multiprocessors).max();
    if m.min(n) >= large && 2 * blocks >= processors.unwrap_or_default().into() { large } else { SMALL_TILE }
}

pub(super) async fn get(engine: &Arc<Engine>, name: Name) -> Result<&Arc<Prepared>> {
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
            Prepared::new(&engine.devices, Arc::new(validate()?)).map(Arc::new)
        };
        let ticket = warpbox_compile::submit(warpbox_compile::host_owner(), work);
        Box::pin(async move { ticket.wait().await? })
    };
    engine.product_kernels.cell(name).get_or_try_init(prepare).await
}
