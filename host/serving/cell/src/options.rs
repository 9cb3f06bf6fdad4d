//! How cells are set up.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpbox_runtime::Compression;

use crate::RunLimits;

/// Start from [`Options::new`], and change what you need.
#[derive(Clone, Debug)]
pub struct Options {
    /// A program that calls [`run_cell`](crate::run_cell) when its argument is
    /// [`CELL_ARGUMENT`](crate::CELL_ARGUMENT), and is the runtime's compile helper too.
    pub program: PathBuf,
    /// One shared cell for each, as `--device` spells them. `auto` stands for one on each GPU, and
    /// `cuda:0+cuda:1` gives one cell both. None is the same as `auto`.
    pub devices: Vec<String>,
    /// For `remote:` devices.
    pub key_file: Option<PathBuf>,
    pub compression: Compression,
    /// Where compiled code is kept. With none, each cell compiles each function again.
    pub cache_directory: Option<PathBuf>,
    /// Where functions' files are laid out under their own names. It is made, emptied and removed, so
    /// nothing else may use it. On the blobs' file system it holds links, and elsewhere copies.
    pub scratch_directory: PathBuf,
    pub limits: Limits,
    /// Cells kept ready on each device, to replace one that fails.
    pub spares: usize,
    /// The most cells on each device that hold a single tenant, by its isolation or as a suspect.
    pub dedicated_cells: usize,
    /// How long a suspect stays in a cell of its own.
    pub suspect_stay: Duration,
    /// A cell that is silent for this long is replaced.
    pub cell_silence: Duration,
}

impl Options {
    pub fn new(program: PathBuf, scratch_directory: PathBuf) -> Self {
        Self {
            program,
            devices: Vec::new(),
            key_file: None,
            compression: Compression::default(),
            cache_directory: warpbox_compile::Cache::default_directory(),
            scratch_directory,
            limits: Limits::default(),
            spares: 1,
            dedicated_cells: 8,
            suspect_stay: Duration::from_secs(600),
            cell_silence: Duration::from_secs(10),
        }
    }
}

/// What holds for every tenant. Errors name a limit by its field, with hyphens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Requests at once in one cell. Past it, [`ErrorKind::Unavailable`](crate::ErrorKind::Unavailable).
    pub cell_requests: usize,
    /// A function that is not called for this long loses what it stored, and a cell with one such
    /// tenant is ended.
    pub idle_time: Duration,
    /// Unless they are set here, `pinned-memory` and `evicted-memory` follow from a cell's share of the host.
    pub run: RunLimits,
}

impl Default for Limits {
    fn default() -> Self {
        Self { cell_requests: 1000, idle_time: Duration::from_secs(1800), run: RunLimits::default() }
    }
}
