//! The values of limits, as flags, the configuration file and the admin API spell them.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;

/// With these bounds, a server can add to a count or to the present time without overflow.
const MAX_COUNT: usize = 1 << 24;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

pub fn size(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>() {
        Ok(size) => Ok(size.as_u64()),
        Err(_) => Err("expected a size such as 512MiB or 4GiB".into()),
    }
}

pub fn size_within(text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    let size = size(text)?;
    if !range.contains(&size) {
        return Err(format!(
            "expected a size from {} to {}",
            ByteSize(*range.start()),
            ByteSize(*range.end())
        ));
    }
    Ok(size)
}

pub fn time(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(time) if !time.is_zero() && time <= YEAR => Ok(time),
        _ => Err("expected a time such as 500ms, 2s or 5m, above zero and of at most a year".into()),
    }
}

pub fn count(text: &str, least: usize) -> Result<usize, String> {
    match text.parse() {
        Ok(count) if (least..=MAX_COUNT).contains(&count) => Ok(count),
        _ => Err(format!("expected a whole number from {least} to {MAX_COUNT}")),
    }
}

/// A count with no upper bound, as `run` and `lend` take it.
pub fn positive_count(text: &str) -> Result<usize, String> {
    match text.parse() {
        Ok(count) if count > 0 => Ok(count),
        _ => Err("expected a whole number above zero".into()),
    }
}
