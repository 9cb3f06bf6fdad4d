//! Disjoint ranges of bytes, with a value for each or without.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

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

/// Some bytes, as ranges in order. Those that touch are one.
///
/// Placing a launch looks into several sets for each device. Most have one range, and the fleet keeps all to a few
/// hundred, so a flat list is faster than a tree.
#[derive(Clone, Default)]
pub(crate) struct RangeSet(SmallVec<[Range<u64>; 2]>);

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
        let started = self.0.partition_point(|segment| segment.start <= range.start);
        self.0[..started].last().is_some_and(|segment| range.end <= segment.end)
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// Its segments that overlap `range`, cut to it, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<'_> {
        let segments = self.0[self.overlapping(&range)].iter();
        segments.map(move |segment| range.start.max(segment.start)..range.end.min(segment.end))
    }

    pub fn insert(&mut self, mut range: Range<u64>) {
        if range.is_empty() || self.holds(&range) {
            return;
        }
        let touching = self.overlapping(&(range.start.saturating_sub(1)..range.end.saturating_add(1)));
        let place = touching.start;
        for segment in self.0.drain(touching) {
            range = range.start.min(segment.start)..range.end.max(segment.end);
        }
        self.0.insert(place, range);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        let places = self.overlapping(&range);
        if places.is_empty() {
            return;
        }
        let before = self.0[places.start].start..range.start;
        let after = range.end..self.0[places.end - 1].end;
        self.0.drain(places.clone());
        self.0.insert_many(places.start, [before, after].into_iter().filter(|rest| !rest.is_empty()));
    }

    /// The places in the list of the segments that share a byte with `range`.
    fn overlapping(&self, range: &Range<u64>) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        let first = self.0.partition_point(|segment| segment.end <= range.start);
        let end = self.0.partition_point(|segment| segment.start < range.end);
        first..end
    }
}

#[test]
fn a_set_has_the_bytes_that_were_put_in_and_not_taken_out() {
    let ranges = || (0..6).flat_map(|start| (start..=6).map(move |end| start..end));
    for bits in 0..64 {
        let had = |byte: &u64| bits >> byte & 1 == 1;
        let mut set = RangeSet::default();
        for byte in (0..6).filter(had) {
            set.insert(byte..byte + 1);
        }
        for range in ranges() {
            assert!(set.within(range.clone()).flatten().eq(range.clone().filter(had)));
            let mut more = set.clone();
            more.insert(range.clone());
            assert!(more.iter().flatten().eq((0..6).filter(|byte| had(byte) || range.contains(byte))));
            assert!(range.is_empty() || more.holds(&range));
            let mut fewer = set.clone();
            fewer.remove(range.clone());
            assert!(fewer.iter().flatten().eq((0..6).filter(|byte| had(byte) && !range.contains(byte))));
        }
    }
}
