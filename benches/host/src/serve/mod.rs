//! `warpbox serve` with many tenants, measured from a client on loopback.

mod crowd;
mod misbehaviour;
mod models;
mod mps;
mod neighbours;
mod processes;
mod requests;
mod server;
mod throughput;

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use self::server::Server;
pub use self::throughput::lone_process;

const NAMES: [&str; 12] = [
    "tenants",
    "requests",
    "components",
    "throughput",
    "grids",
    "weights",
    "model-start",
    "model-clients",
    "model-crowd",
    "blocks",
    "killed",
    "misbehaviour",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder with the guests of a GPU bundle. The `warpbox` beside this program serves them
    #[arg(long)]
    guests: PathBuf,
    /// The native baselines run only on cuda:0
    #[arg(long, default_value = "cuda:0")]
    device: String,
    /// The folder that benches/models/served.py wrote, for the benchmarks of models
    #[arg(long, default_value = "seeded")]
    model: PathBuf,
    /// Which to run [default: all]
    #[arg(value_parser = NAMES)]
    names: Vec<String>,
}

/// Sorted seconds.
pub struct Latencies(Vec<f64>);

impl Latencies {
    pub fn new(mut seconds: Vec<f64>) -> Self {
        seconds.sort_by(f64::total_cmp);
        Self(seconds)
    }

    pub fn median(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2]
    }
}

impl std::fmt::Display for Latencies {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let at = |percent: usize| {
            self.0.get((self.0.len().max(1) - 1) * percent / 100).map_or(f64::NAN, |time| time * 1e3)
        };
        let [low, median, high, rare, most] = [25, 50, 75, 99, 100].map(at);
        write!(
            f,
            "median {median:.2} ms ({low:.2}-{high:.2}), p99 {rare:.2}, longest {most:.2}, of {}",
            self.0.len()
        )
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let server = Server::start(&arguments.device, &arguments.guests.join("test_function.wasm"))?;
    server.add("first", 1)?;
    println!("the first request ever: {:.1} ms", server.check("first")? * 1e3);
    let mut failures = 0;
    for name in NAMES.into_iter().filter(|name| crate::is_among(&arguments.names, name)) {
        let outcome = match name {
            "tenants" => crowd::thousand_tenants(&server),
            "requests" => requests::run(&server, &arguments.guests),
            "components" => crowd::own_components(&server),
            "throughput" => throughput::run(&server, arguments.device == "cuda:0"),
            "grids" => neighbours::long_grids(&server),
            "weights" => neighbours::weights(&server),
            "model-start" => models::first_answer(arguments),
            "model-clients" => models::clients(arguments),
            "model-crowd" => models::crowd(arguments),
            "blocks" => neighbours::long_blocks(&server),
            "misbehaviour" => misbehaviour::run(arguments),
            _ => crowd::killed_cell(&server),
        };
        if let Err(error) = outcome {
            println!("{name} failed: {error:#}");
            failures += 1;
        }
    }
    ensure!(failures == 0, "{failures} benchmarks failed");
    Ok(())
}
