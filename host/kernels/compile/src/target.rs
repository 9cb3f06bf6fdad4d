//! What code is compiled or assembled for.

use serde::{Deserialize, Serialize};

/// What to compile for. A number stands for that capability, and not a specific one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Architecture {
    /// Such as 90 for `sm_90`.
    pub capability: u32,
    /// Whether it may use instructions that later GPUs lack, such as `wgmma`.
    pub is_specific: bool,
}

impl From<u32> for Architecture {
    fn from(capability: u32) -> Self {
        Self { capability, is_specific: false }
    }
}

/// As NVIDIA's tools spell it after `sm_` or `compute_`.
impl std::fmt::Display for Architecture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.capability, if self.is_specific { "a" } else { "" })
    }
}

/// A GPU to assemble for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gpu {
    pub ordinal: i32,
    pub capability: u32,
    /// Such as 13000 for CUDA 13.0.
    pub driver_version: u32,
}
