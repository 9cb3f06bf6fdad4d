//! A module for each command.

pub mod admin;
pub mod build;
pub mod cluster;
pub mod doctor;
pub mod kernel_check;
mod kernel_report;
pub mod kernel_run;
pub mod lend;
pub mod manual;
pub mod new;
pub mod run;
pub mod serve;
