//! The wording of wasmtime's failures.

use warpbox_runtime::{Code, Error};

pub(crate) fn internal(error: impl std::fmt::Display) -> Error {
    Code::Other.because(format!("cannot set up wasmtime: {error:#}"))
}

/// Why a guest stopped, and where.
pub(crate) fn account(error: &wasmtime::Error) -> String {
    let cause = error.root_cause().to_string();
    let trace =
        error.downcast_ref::<wasmtime::WasmBacktrace>().map(|trace| format!("\n{trace}")).unwrap_or_default();
    // The backtrace holds the guest's names for its functions.
    format!("{cause}{trace}").replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
