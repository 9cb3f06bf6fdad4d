//! The setting `--compression`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How the bytes on a link to a lender are compressed, both ways. All are lossless.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compression {
    /// Whatever gets each chunk across soonest, by the measured link, processor and data.
    #[default]
    Auto,
    Off,
    Lz4,
    Zstd,
}

const NAMES: [(&str, Compression); 4] = [
    ("auto", Compression::Auto),
    ("off", Compression::Off),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];

impl FromStr for Compression {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = NAMES.into_iter().find(|(name, _)| *name == text);
        found.map(|(_, compression)| compression).ok_or("expected `auto`, `off`, `lz4` or `zstd`")
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES.into_iter().find(|(_, setting)| setting == self).map_or("", |(name, _)| name))
    }
}
