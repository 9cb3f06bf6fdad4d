//! Tests of `warpbox serve --cluster`: the real binary and real NATS servers, all on loopback.
#![cfg(target_os = "linux")]

mod admin;
mod calls;
mod failures;
mod fleet;
mod history;
mod import;
mod login;
mod nats;
mod outage;
#[allow(dead_code, unused_imports)]
#[path = "../serve/rig/mod.rs"]
mod rig;
mod secrets;
mod sharing;
#[path = "../serve/stored.rs"]
mod stored;
#[allow(dead_code)]
#[path = "../e2e/support/mod.rs"]
mod support;
mod traffic;
