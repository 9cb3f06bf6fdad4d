//! A module for each command.

pub mod admin;
pub mod build;
pub mod cluster;
pub mod doctor;
pub mod kernel;
pub mod lend;
pub mod manual;
pub mod model;
pub mod new;
pub mod run;
pub mod serve;
