//! The `warpbox:gpu` interface for wasmtime: [`add_to_linker`] for any host, and [`Command`] to run
//! a `wasi:cli` guest with it.
//!
//! A guest's mistake is a value, the WIT's `error`. Only a broken handle or a bug of ours traps.

mod bindings;
mod command;
mod component;
mod context;
mod executor;
#[doc(hidden)]
pub mod function;
mod handle;
mod interface;
mod memory_limit;
mod store;
mod temporary;
mod trap;

pub use command::{Command, Exit, GuestLimits};
pub use context::{GpuContext, GpuContextView, GpuView};
pub use interface::{add_to_linker, instantiate_pre};
pub use store::Directories;
