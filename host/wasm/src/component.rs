//! Compiles components, through the cache.

use std::hash::{DefaultHasher, Hash, Hasher};

use warpbox_compile::{Cache, Key};
use warpbox_runtime::{Code, Error, Result};
use wasmtime::Engine;
use wasmtime::component::Component;

const MAGIC: &[u8] = b"\0asm";
const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

pub(crate) fn compile(engine: &Engine, cache: &Cache, wasm: &[u8]) -> Result<Component> {
    let key = key(engine, "component", wasm);
    load(engine, &cache.get_or_build(key, || precompile(engine, wasm))?)
}

/// For what `engine` makes of the component that `identity` stands for.
pub(crate) fn key(engine: &Engine, purpose: &str, identity: &[u8]) -> Key {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    Key::new(&[purpose.as_bytes(), &settings.finish().to_le_bytes(), identity])
}

/// Refuses a file whose first eight bytes show that it is no component.
pub fn check_preamble(wasm: &[u8]) -> Result<()> {
    if !wasm.starts_with(MAGIC) {
        return Err(invalid(
            "it does not start like one. Make one with `warpbox build`, or `cargo build --target wasm32-wasip2`",
        ));
    }
    if wasm.starts_with(CORE_MODULE) {
        return Err(invalid(
            "it is a core module. Build for `wasm32-wasip2`, or wrap it with `wasm-tools component new`",
        ));
    }
    Ok(())
}

pub(crate) fn precompile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>> {
    check_preamble(wasm)?;
    let damaged = |error| invalid(&format!("{error:#}. It may be cut short or damaged; build it again"));
    engine.precompile_component(wasm).map_err(damaged)
}

/// `compiled` must come from [`precompile`], in this program, and perhaps by way of the cache.
#[allow(unsafe_code)]
pub(crate) fn load(engine: &Engine, compiled: &[u8]) -> Result<Component> {
    // SAFETY: wasmtime made these bytes, just now or earlier. The cache is private to this user, and
    // has checked them against the hash that it stored with them.
    unsafe { Component::deserialize(engine, compiled) }
        .map_err(|error| Code::Other.because(format!("cannot load the compiled component: {error:#}")))
}

fn invalid(why: &str) -> Error {
    Code::InvalidArgument.because(format!("this is not a WebAssembly component: {why}"))
}
