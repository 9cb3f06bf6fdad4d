//! The linker: turns an entry point and the functions that it calls into one flat kernel.
//!
//! Its passes [`inline`] every call, lower [`params`] and [`printf`], and [`simplify`] around them. The invariant
//! afterwards is that a kernel has no call, no stack and no cell, so the guard sees every access and every cycle.

mod assertion;
mod inline;
mod params;
mod printf;
mod simplify;

use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Kernel, Layout};
use crate::meter::{Meter, Unmetered};
use crate::module::Module;

pub(crate) fn link(module: &Module, entry: usize, name: &str, meter: &dyn Meter) -> Result<Kernel> {
    let (mut kernel, cells) = inline::inline(module, entry, name, meter)?;
    // Once for addresses of parameters, and again for the constants that calls passed.
    simplify::propagate(&mut kernel);
    params::lower(&mut kernel, &cells, meter)?;
    printf::lower(&mut kernel, meter)?;
    simplify::propagate(&mut kernel);
    kernel.body.shrink_to_fit();
    Ok(kernel)
}

/// A kernel with no calls, with nothing in it changed.
pub(crate) fn flatten(module: &Module, entry: usize, name: &str) -> Result<Kernel> {
    inline::inline(module, entry, name, &Unmetered).map(|(kernel, _)| kernel)
}

/// No device has this much shared or local memory, and every offset below it fits an `i32`.
const MAX_MEMORY_BYTES: u32 = 1 << 24;

/// Places `layout` at or after `end`, moves `end` past it, and returns where it starts.
fn place(end: &mut u32, layout: Layout, offset: u32) -> Result<u32> {
    let start = end.next_multiple_of(layout.align);
    *end = start + layout.size;
    if *end > MAX_MEMORY_BYTES {
        let message = "declares more than 16 MiB of shared or local memory";
        return Err(Diagnostic::rejected(offset, message, "keep large arrays in buffers"));
    }
    Ok(start)
}
