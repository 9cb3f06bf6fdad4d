//! What cells tell their supervisor.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub enum Event {
    Log(LogLine),
    /// A cell has opened its devices. It may be a spare.
    CellStarted {
        cell: u64,
        pid: u32,
        device: String,
    },
    /// A cell crashed, hung, lost its device or could not start.
    CellLost {
        cell: u64,
        device: String,
        reason: String,
        culprit: Option<String>,
    },
    /// A tenant's next requests go to a cell of its own, or back to the shared one.
    TenantMoved {
        tenant: String,
        is_alone: bool,
        reason: String,
    },
}

/// One line of a request's log.
#[derive(Clone, Debug)]
pub struct LogLine {
    pub tenant: String,
    pub function: String,
    pub version: u64,
    pub request: String,
    pub stream: Stream,
    /// With no control character but tabs, and with the values of secrets masked.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
    /// A kernel's `printf`.
    Kernel,
    /// What the host has to say: a trap, a failure that the guest never looked at, or a cut.
    Host,
}

/// One tenant's totals in all cells, those that are gone included. All but `gpu_memory` only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub gpu_time: Duration,
    pub cpu_time: Duration,
    /// The bytes that count towards its quota now.
    pub gpu_memory: u64,
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    pub launches: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CellKind {
    Shared,
    /// For one tenant whose isolation is dedicated.
    Dedicated,
    /// For one tenant that harmed the shared cell. The guard is on.
    Suspect,
    Spare,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellStatus {
    pub id: u64,
    /// None until its process has started.
    pub pid: Option<u32>,
    pub kind: CellKind,
    pub device: String,
    /// Whose it is, if it is one tenant's.
    pub tenant: Option<String>,
    /// Whether it has opened its devices.
    pub is_ready: bool,
    /// How many it is running now.
    pub requests: usize,
}
