//! A server to test, and ways to talk to it.

mod admin;
mod bystander;
mod client;
pub mod process;
mod server;

use std::time::{Duration, Instant};

pub use admin::{component, hash};
pub use bystander::Bystander;
pub use client::{Client, Raw, Reply};
pub use server::{Server, function};

/// Far more than anything should take, on the busiest machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE / 2, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
