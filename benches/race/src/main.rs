//! Races the workloads' guest, under the `warpbox` beside this program, against the same kernels
//! unguarded and scheduled by hand. It prints Markdown.

mod driver;
mod guest;
mod native;
mod races;
mod sample;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;

use races::Track;
use sample::{ROUNDS, reported};

const GRAPHS: &[&str] = &["vec", "bs", "ml", "cg", "mul", "img", "hits", "dl"];
const SPLITS: &[&str] = &["matmul", "convolution", "nbody"];
const GROUPS: &[&str] = &["graphs", "splits", "paging", "tiny"];

/// Races sequential guests against hand-scheduled CUDA on the first GPU
#[derive(Parser)]
struct Options {
    /// The guest, workloads.wasm
    #[arg(long, value_name = "FILE")]
    guest: PathBuf,
    /// The groups or workloads to race [default: all]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new([GROUPS, GRAPHS, SPLITS].concat()))]
    names: Vec<String>,
}

fn main() -> Result<ExitCode> {
    let Options { guest, names } = Options::parse();
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let chosen = |group, members: &[&'static str]| -> Vec<&str> {
        members.iter().copied().filter(|name| is_wanted(group) || is_wanted(name)).collect()
    };
    let track = Track { gpu: driver::Gpu::open()?, wasm: guest };
    println!(
        "{}. Times are milliseconds: the median and quartiles of {ROUNDS} interleaved rounds. \
         A share is Warpbox's speed over the baseline's, which runs the same kernels unguarded.",
        track.gpu.describe()?
    );
    track.graphs(&chosen("graphs", GRAPHS));
    track.splits(&chosen("splits", SPLITS));
    if is_wanted("paging") {
        reported("paging", track.paging());
    }
    if is_wanted("tiny") {
        reported("tiny", track.tiny());
    }
    Ok(if sample::has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
