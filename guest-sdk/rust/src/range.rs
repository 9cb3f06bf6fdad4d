//! Rust's ranges, as the start and the length that the host takes.

use std::ops::{Bound, RangeBounds};

use crate::{Error, Result};

pub(crate) fn start_of(range: &impl RangeBounds<u64>) -> u64 {
    match range.start_bound() {
        Bound::Included(start) => *start,
        Bound::Excluded(start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    }
}

pub(crate) fn end_of(range: &impl RangeBounds<u64>) -> Option<u64> {
    match range.end_bound() {
        Bound::Included(last) => Some(last.saturating_add(1)),
        Bound::Excluded(end) => Some(*end),
        Bound::Unbounded => None,
    }
}

pub(crate) fn length_between(start: u64, end: u64) -> Result<u64> {
    let backwards = || Error::invalid(format!("the range {start}..{end} ends before it starts"));
    end.checked_sub(start).ok_or_else(backwards)
}
