//! Tests of `warpbox serve` and its commands, against the real binary on loopback. They use the CPU
//! device unless `WARPBOX_TEST_DEVICE` names another, and they watch processes through `/proc`.
#![cfg(target_os = "linux")]

mod access;
mod app;
mod deployments;
mod door;
mod embeddings;
mod isolation;
mod recovery;
mod rig;
mod soak;
mod state;
#[allow(dead_code)]
#[path = "../e2e/support/mod.rs"]
mod support;
mod trials;
mod watching;
