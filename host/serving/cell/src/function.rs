//! What is run, and for whom. A tenant travels with each request, so a change holds from the next one. A function goes
//! to each cell once.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpbox_wasm::function::Grant;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// With other tenants, through the guard.
    #[default]
    Shared,
    /// In a cell of its own, where kernels that the guard refuses run as written.
    Dedicated,
}

/// What one tenant may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    pub name: String,
    /// Its share of a busy GPU's time, against the others'.
    pub weight: u32,
    /// For all its buffers together, in bytes.
    pub gpu_memory: u64,
    /// For each instance, in bytes.
    pub guest_memory: u64,
    /// The most instances that it keeps in a cell: idle ones make way for those of its requests.
    pub instances: usize,
    /// For its code in one cell: components, modules and kernels, in bytes.
    pub code_memory: u64,
    pub kernel_timeout: Duration,
    /// From when a cell takes a request until the function returns.
    pub request_timeout: Duration,
    pub isolation: Isolation,
    /// Where its functions may send HTTP requests: `example.com` (ports 80 and 443), `example.com:8080`
    /// or `*.example.com`. Check each with [`Tenant::check_outbound`].
    pub outbound: Vec<String>,
}

impl Tenant {
    /// With the default limits.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            weight: 1,
            gpu_memory: 4 << 30,
            guest_memory: 1 << 30,
            instances: 64,
            code_memory: 1 << 30,
            kernel_timeout: Duration::from_secs(30),
            request_timeout: Duration::from_secs(300),
            isolation: Isolation::Shared,
            outbound: Vec::new(),
        }
    }

    /// Says what is wrong with an entry for [`Self::outbound`].
    pub fn check_outbound(entry: &str) -> Result<(), String> {
        entry.parse::<warpbox_wasm::function::Destination>().map(drop)
    }
}

/// A file that never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    pub path: PathBuf,
    /// The BLAKE3 hash of its bytes.
    pub hash: [u8; 32],
}

/// One version of a function.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub tenant: String,
    pub name: String,
    /// Unique among all tenants' functions: two with the same version are equal in every field.
    pub version: u64,
    pub component: Blob,
    /// By the path that the guest opens, such as `model/weights.bin`: relative, with no `.` or `..`.
    pub files: BTreeMap<String, Blob>,
    pub directories: Vec<Grant>,
    pub env: BTreeMap<String, String>,
    /// More environment variables, whose values are masked in the log.
    pub secrets: BTreeMap<String, String>,
    /// Whether its instances are kept between requests.
    pub warm: bool,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} (version {})", self.tenant, self.name, self.version)
    }
}
