//! What `--device` takes.

use std::str::FromStr;

const FORMS: &str = "expected `auto`, `cpu`, `cpu/COUNT`, `cuda:N`, `cuda:N/COUNT` or `remote:HOST:PORT`, then perhaps `,memory=64MiB`";
const MAX_COUNT: u32 = 64;

/// Devices as `--device` spells them: `auto`, `cpu` or `cuda:N`; then, after the last two, perhaps
/// `/COUNT` to divide it; or `remote:HOST:PORT`; then perhaps `,memory=SIZE` for each.
#[derive(Clone, Debug, Default)]
pub struct DeviceChoice {
    pub(crate) kind: Kind,
    pub(crate) count: Option<u32>,
    pub(crate) memory: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Auto,
    Cpu,
    Cuda(u32),
    Remote(String),
}

impl DeviceChoice {
    /// The number of the GPU that it names, if it names one.
    pub fn gpu_ordinal(&self) -> Option<u32> {
        if let Kind::Cuda(ordinal) = self.kind { Some(ordinal) } else { None }
    }

    /// Whether it names a lender.
    pub fn is_remote(&self) -> bool {
        matches!(self.kind, Kind::Remote(_))
    }
}

fn lender(address: &str) -> Option<Kind> {
    let (host, port) = address.rsplit_once(':')?;
    (!host.is_empty() && port.parse::<u16>().ok()? > 0).then(|| Kind::Remote(address.into()))
}

fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text.trim(), None), |(head, tail)| (head.trim(), Some(tail.trim())))
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, option) = cut(text, ',');
        let (name, count) = cut(name, '/');
        let kind = match name {
            "auto" if count.is_none() => Kind::Auto,
            "cpu" => Kind::Cpu,
            "cuda" => Kind::Cuda(0),
            name if name.starts_with("remote:") => {
                name.strip_prefix("remote:").filter(|_| count.is_none()).and_then(lender).ok_or(FORMS)?
            }
            name => {
                Kind::Cuda(name.strip_prefix("cuda:").and_then(|number| number.parse().ok()).ok_or(FORMS)?)
            }
        };
        let count = count.map(|count| {
            let count = count.parse().ok().filter(|count| (1..=MAX_COUNT).contains(count));
            count.ok_or(format!("expected a count from 1 to {MAX_COUNT} after the `/`"))
        });
        let size = |option: &str| -> Result<u64, String> {
            Ok(option.strip_prefix("memory=").ok_or(FORMS)?.parse::<bytesize::ByteSize>()?.as_u64())
        };
        Ok(Self { kind, count: count.transpose()?, memory: option.map(size).transpose()? })
    }
}
