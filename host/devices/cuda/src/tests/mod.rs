//! The whole device, with its threads, on the [fake driver](crate::driver::fake).
#![cfg(unix)]

mod code;
mod devices;
mod failures;
mod memory;
mod ordering;
mod rig;
