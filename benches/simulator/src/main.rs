//! Drives the real scheduler with modelled GPUs and links, and prints the simulated times as Markdown.

mod driver;
mod engine;
mod machine;
mod predict;
mod program;
mod report;
mod workloads;

use clap::{Parser, value_parser};

/// Drives Warpbox's real scheduler with modelled GPUs and links.
#[derive(Parser)]
enum Mode {
    /// Times each placement policy on each scheduling workload
    Policies {
        #[arg(long, default_value_t = 8, value_parser = value_parser!(u8).range(1..=64))]
        gpus: u8,
    },
    /// Times the default policy on 1 to 64 GPUs
    Scaling,
    /// Predicts a kernel's time when split over partitions of one GPU
    Predict {
        kernel: predict::Kernel,
        /// Its measured time on one such partition, with data resident
        #[arg(long, value_parser = milliseconds)]
        unsplit_ms: f64,
        #[arg(long, default_value = "2,4", value_delimiter = ',', value_parser = value_parser!(u8).range(2..=64))]
        partitions: Vec<u8>,
    },
}

fn milliseconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|ms| (0.5..=1e6).contains(ms))
        .ok_or("expected milliseconds, from 0.5 to 1000000")
}

fn main() {
    match Mode::parse() {
        Mode::Policies { gpus } => report::policies(gpus.into()),
        Mode::Scaling => report::scaling(),
        Mode::Predict { kernel, unsplit_ms, partitions } => {
            predict::print(kernel, unsplit_ms / 1e3, &partitions)
        }
    }
}
