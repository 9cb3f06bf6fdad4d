//! `warpbox model`

pub mod check;
mod npy;
pub mod run;
mod source;

pub use self::source::{external_path, read_model};
