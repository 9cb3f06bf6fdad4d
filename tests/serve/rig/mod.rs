//! A server to test, and ways to talk to it.

mod admin;
mod bystander;
mod client;
pub mod process;
mod server;

use std::time::Duration;

pub use admin::{component, hash};
pub use bystander::Bystander;
pub use client::{Client, Raw, Reply};
pub use server::{Server, function};

pub use crate::support::daemon::eventually;

/// Far more than anything should take, on the busiest machine.
pub const PATIENCE: Duration = Duration::from_secs(120);
