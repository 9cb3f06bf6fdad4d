//! Cells: the processes in which functions run, each with wasmtime and its devices.
//! Internal to Warpbox: this API may change in any release.
//!
//! A supervisor holds [`Cells`], which starts them, routes requests to them and replaces those that
//! fail. It never loads CUDA itself. Each cell is the same program, which calls [`run_cell`].

mod backlog;
mod error;
mod function;
mod helper;
mod inside;
mod layout;
mod meter;
mod options;
mod report;
mod run_limits;
mod supervisor;
pub mod values;
mod wire;

pub use backlog::{Backlog, Taken};
pub use error::{Error, ErrorKind, Result};
pub use function::{Blob, Function, Isolation, Tenant};
pub use inside::run_cell;
pub use meter::{Cost, Meter};
pub use options::{Limits, Options};
pub use report::{CellKind, CellStatus, Event, LogLine, Stream, Usage};
pub use run_limits::{Command, RunLimits, RunSettings};
pub use supervisor::Cells;
pub use warpbox_wasm::function::Grant;

/// The only argument that a cell's program is given.
pub const CELL_ARGUMENT: &str = "cell";

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The body of a request or a response. One that a function breaks off ends with a boxed [`Error`].
pub type Body = http_body_util::combinators::UnsyncBoxBody<bytes::Bytes, BoxError>;
