//! A module for each command.

pub mod admin;
pub mod doctor;
pub mod kernel_check;
mod kernel_report;
pub mod kernel_run;
pub mod run;
pub mod serve;
