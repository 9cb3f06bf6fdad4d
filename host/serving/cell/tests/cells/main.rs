//! Real cells on the CPU device, running the routes of `tests/function`.

mod failures;
mod requests;
mod rig;
mod storage;
