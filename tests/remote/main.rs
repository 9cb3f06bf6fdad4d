//! Tests of borrowing, against the real `warpbox lend` on loopback. Lenders have the CPU device unless
//! `WARPBOX_TEST_DEVICE` names another.
#![cfg(unix)]

mod code;
mod failures;
mod hostile_borrowers;
mod hostile_lenders;
#[path = "../function/src/loops.rs"]
mod loops;
mod outcomes;
mod plans;
mod proving;
mod rig;
mod sharing;
#[allow(dead_code)]
#[path = "../e2e/support/mod.rs"]
mod support;
mod wire;
