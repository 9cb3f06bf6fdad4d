//! Tests of `warpbox serve` and its commands, against the real binary on loopback. They use the CPU
//! device unless `WARPBOX_TEST_DEVICE` names another, and they watch processes through `/proc`.
#![cfg(target_os = "linux")]

mod access;
mod app;
mod code;
mod commands;
mod deployments;
mod door;
mod examples;
mod isolation;
mod logs;
mod models;
mod origin;
mod places;
mod processors;
mod projects;
#[allow(dead_code)]
#[path = "../remote/rig/proxy.rs"]
mod proxy;
mod recovery;
mod rig;
mod secrets;
mod soak;
mod state;
mod stored;
#[allow(dead_code)]
#[path = "../e2e/support/mod.rs"]
mod support;
mod trials;
mod warm;
mod watching;
