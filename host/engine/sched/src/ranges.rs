//! Disjoint ranges of bytes, with a value for each or without.

use std::collections::BTreeMap;
use std::ops::Range;

/// From each range's start to its end and value.
pub(crate) struct RangeMap<V>(BTreeMap<u64, (u64, V)>);

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V: Clone> RangeMap<V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        self.0.retain(|_, (_, value)| keep(value));
    }

    /// The segments that overlap `range`, cut to it, in order.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &V)> {
        let before = self.0.range(..range.start).next_back();
        let segments = before.into_iter().chain(self.0.range(range.clone()));
        let cut =
            segments.map(move |(start, (end, value))| (range.start.max(*start)..range.end.min(*end), value));
        cut.filter(|(segment, _)| !segment.is_empty())
    }

    /// The value of the segment that is exactly `range`.
    pub fn exactly(&mut self, range: &Range<u64>) -> Option<&mut V> {
        self.0.get_mut(&range.start).filter(|(end, _)| *end == range.end).map(|(_, value)| value)
    }

    /// Cuts the segment that spans `at` in two, and returns the value that it copied.
    pub fn split(&mut self, at: u64) -> Option<&V> {
        let (_, (end, value)) = self.0.range_mut(..at).next_back().filter(|(_, (end, _))| *end > at)?;
        let upper = (std::mem::replace(end, at), value.clone());
        Some(&self.0.entry(at).or_insert(upper).1)
    }

    /// Removes `range`, and returns the segments that it held, in order.
    pub fn take(&mut self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, V)> {
        self.split(range.start);
        self.split(range.end);
        self.0.extract_if(range, |_, _| true).map(|(start, (end, value))| (start..end, value))
    }

    pub fn clear(&mut self, range: Range<u64>) {
        for _removed in self.take(range) {}
    }

    /// `range` must hold no segment.
    pub fn insert(&mut self, range: Range<u64>, value: V) {
        if !range.is_empty() {
            self.0.insert(range.start, (range.end, value));
        }
    }
}

/// Some bytes. Ranges that touch are one.
#[derive(Clone, Default)]
pub(crate) struct RangeSet(BTreeMap<u64, u64>);

impl From<Range<u64>> for RangeSet {
    fn from(range: Range<u64>) -> Self {
        let mut set = Self::default();
        set.insert(range);
        set
    }
}

impl RangeSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn holds(&self, range: &Range<u64>) -> bool {
        self.0.range(..=range.start).next_back().is_some_and(|(_, end)| range.end <= *end)
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(start, end)| *start..*end)
    }

    /// Its segments that overlap `range`, cut to it, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<'_> {
        let segments = self.0.range(..range.start).next_back().into_iter().chain(self.0.range(range.clone()));
        segments
            .map(move |(start, end)| range.start.max(*start)..range.end.min(*end))
            .filter(|segment| !segment.is_empty())
    }

    pub fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end || self.holds(&(start..end)) {
            return;
        }
        while let Some((&first, &last)) = self.0.range(..=end).next_back().filter(|(_, last)| **last >= start)
        {
            self.0.remove(&first);
            start = start.min(first);
            end = end.max(last);
        }
        self.0.insert(start, end);
    }

    pub fn remove(&mut self, Range { start, end }: Range<u64>) {
        while let Some((&first, &last)) =
            self.0.range(..end).next_back().filter(|(_, last)| **last > start && start < end)
        {
            self.0.remove(&first);
            if first < start {
                self.0.insert(first, start);
            }
            if end < last {
                self.0.insert(end, last);
            }
        }
    }
}
