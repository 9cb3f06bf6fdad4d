//! A module for each command.

pub mod doctor;
pub mod kernel_check;
mod kernel_report;
pub mod kernel_run;
pub mod run;
