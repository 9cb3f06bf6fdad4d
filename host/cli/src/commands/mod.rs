//! A module for each command.

pub mod doctor;
pub mod kernel_check;
pub mod kernel_run;
pub mod run;
