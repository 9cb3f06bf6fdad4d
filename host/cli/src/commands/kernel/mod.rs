//! `warpbox kernel check` and `warpbox kernel run`, and the files that they read.

mod case;
pub mod check;
mod report;
pub mod run;
mod source;
