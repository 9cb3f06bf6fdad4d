//! Whether a device's context is shared by tenants who do not trust each other.

use std::fmt;
use std::str::FromStr;

/// Who else uses the devices of a runtime, and so what a kernel may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Isolation {
    /// Every kernel is guarded, and what the guard cannot contain is refused.
    #[default]
    Shared,
    /// The process has one tenant, so what the guard cannot contain runs as written.
    Dedicated,
}

impl FromStr for Isolation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "shared" => Ok(Self::Shared),
            "dedicated" => Ok(Self::Dedicated),
            _ => Err(format!("`{text}` is not an isolation: use shared or dedicated")),
        }
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shared => "shared",
            Self::Dedicated => "dedicated",
        })
    }
}
