//! Runs the tensor compiler's programs for a tenant. Internal to Warpbox: this API may change in any release.
//!
//! A [`Runner`] computes tensors once. A [`Recipe`] is an expression that is run many times, as one plan. Arrays and models
//! use both.

mod kernels;
mod pace;
mod programs;
mod recipe;
mod runner;
mod spares;
mod steps;
mod stored;

pub use self::pace::Pace;
pub use self::programs::Programs;
pub use self::recipe::Recipe;
pub use self::runner::Runner;
pub use self::stored::{BankPart, Placeholder, Stored};
