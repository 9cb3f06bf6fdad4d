//! Exports `example:statistics/histogram`, which the Python program in `app` imports. The two hand each
//! other buffers, and the bytes stay on the device.

use warpbox::sys::compute;
use warpbox::{Buffer, Module, Shape};

#[allow(unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings {
    wit_bindgen::generate!({
        path: ["../../wit", "app/wit/deps/statistics.wit"],
        world: "example:statistics/library",
        // These are the SDK's own types, and not copies of them.
        with: {
            "warpbox:gpu/compute@0.1.0": warpbox::sys::compute,
            "wasi:io/poll@0.2.0": warpbox::sys::wasi::io::poll,
        },
    });

    #[cfg(target_family = "wasm")]
    use super::Library;
    #[cfg(target_family = "wasm")]
    export!(Library with_types_in self);
}

pub struct Library;

impl bindings::exports::example::statistics::histogram::Guest for Library {
    fn count(
        values: &compute::Buffer,
        low: f32,
        high: f32,
        bins: u32,
    ) -> Result<compute::Buffer, compute::Error> {
        Ok(count(&Buffer::view_of(values)?, low, high, bins)?.into_raw())
    }
}

fn count(values: &Buffer<f32>, low: f32, high: f32, bins: u32) -> warpbox::Result<Buffer<u32>> {
    let histogram = Module::from_ptx(include_str!("histogram.ptx"))?.kernel("histogram")?;
    let counts = Buffer::zeroed(bins.into())?;
    // A launch counts its threads in 32 bits.
    for start in (0..values.len()).step_by(1 << 30) {
        let part = values.slice(start..values.len().min(start + (1 << 30)))?;
        let n = part.len() as u32;
        histogram.launch(Shape::covering(n), (n, &part, low, high, bins, &counts))?;
    }
    Ok(counts)
}
