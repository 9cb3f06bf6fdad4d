//! The rules by which a launch's device can be chosen.

use std::str::FromStr;

/// How a launch's device is chosen. The others than the default are for comparison.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Where it is predicted to finish first.
    #[default]
    EarliestFinish,
    RoundRobin,
    /// Where most of its bytes are. In turn, until some device has over a tenth of them.
    MinTransferSize,
    /// Where they take least time to come from their slowest allocations. In turn, likewise.
    MinmaxTransferTime,
}

impl Policy {
    pub const ALL: [(&str, Self); 4] = [
        ("earliest-finish", Self::EarliestFinish),
        ("round-robin", Self::RoundRobin),
        ("min-transfer-size", Self::MinTransferSize),
        ("minmax-transfer-time", Self::MinmaxTransferTime),
    ];
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|(name, _)| *name == text).map(|(_, policy)| policy);
        found.ok_or_else(|| format!("expected one of: {}", Self::ALL.map(|(name, _)| name).join(", ")))
    }
}
