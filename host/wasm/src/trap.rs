//! The wording of wasmtime's failures.

use std::collections::HashSet;

use warpbox_runtime::{Code, Error};
use wasmtime::{Trap, WasmBacktrace};

pub(crate) fn internal(error: impl std::fmt::Display) -> Error {
    Code::Other.because(format!("cannot set up wasmtime: {error:#}"))
}

/// Why a guest stopped, and where.
pub(crate) fn describe(error: &wasmtime::Error) -> String {
    let cause = error.root_cause().to_string();
    let backtrace = error.downcast_ref::<WasmBacktrace>();
    // Compilers keep a second stack in the guest's own memory, and that one usually overflows first.
    let is_overflow =
        error.downcast_ref() == Some(&Trap::MemoryOutOfBounds) && backtrace.is_some_and(is_recursive);
    let hint = if is_overflow { ", deep in recursion, so its stack has probably overflowed" } else { "" };
    let trace = backtrace.map(|trace| format!("\n{trace}")).unwrap_or_default();
    // The backtrace holds the guest's names for its functions.
    format!("{cause}{hint}{trace}").replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Whether most of the innermost frames repeat a function that another of them is in.
fn is_recursive(backtrace: &WasmBacktrace) -> bool {
    let functions: HashSet<u32> = backtrace.frames().iter().map(|frame| frame.func_index()).collect();
    2 * functions.len() < backtrace.frames().len()
}
