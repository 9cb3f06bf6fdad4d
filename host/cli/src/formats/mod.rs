//! The files that `kernel check` and `kernel run` read.

pub mod case;
pub mod npy;
pub mod source;
