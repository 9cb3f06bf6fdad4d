//! A queue of log lines that never makes a writer wait, and in which no source costs another its lines.
//!
//! Lines come out in the order in which they went in. Each source may always have its *allowance* waiting,
//! and more while the whole queue is short. Past that its new lines are dropped, and a [`Taken::Gap`] in
//! their place says how many. So the queue holds at most [`SLACK`], and an allowance for each source.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// The bytes that any sources may fill beyond their allowances. It holds all that one request may print
/// by default, in its shortest lines, so that a reader which is only slow to start loses none.
const SLACK: usize = 8 << 20;
/// About what a line takes in memory beside its text.
const OVERHEAD: usize = 256;

/// A queue of lines of the type `T`. An `S` names the source of each.
pub struct Backlog<S, T> {
    entries: VecDeque<Entry<S, T>>,
    /// Only of the sources that have entries.
    accounts: HashMap<S, Account>,
    bytes: usize,
    allowance: usize,
}

struct Entry<S, T> {
    source: S,
    line: T,
    /// None if the line was dropped, and only marks the gap.
    bytes: Option<usize>,
}

#[derive(Default)]
struct Account {
    bytes: usize,
    /// While this is not zero, the queue has a gap of the source's.
    dropped: u64,
}

pub enum Taken<S, T> {
    Line(T),
    Gap { source: S, first_dropped: T, count: u64 },
}

impl<S: Clone + Eq + Hash, T> Backlog<S, T> {
    /// `allowance` is in bytes.
    pub fn new(allowance: usize) -> Self {
        Self { entries: VecDeque::new(), accounts: HashMap::new(), bytes: 0, allowance }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// `length` is that of the line's text.
    pub fn push(&mut self, source: S, line: T, length: usize) {
        let bytes = length + OVERHEAD;
        let account = self.accounts.entry(source.clone()).or_default();
        if account.bytes + bytes <= self.allowance || self.bytes + bytes <= SLACK {
            account.bytes += bytes;
            self.bytes += bytes;
            self.entries.push_back(Entry { source, line, bytes: Some(bytes) });
            return;
        }
        account.dropped += 1;
        if account.dropped == 1 {
            self.entries.push_back(Entry { source, line, bytes: None });
        }
    }

    pub fn pop(&mut self) -> Option<Taken<S, T>> {
        let Entry { source, line, bytes } = self.entries.pop_front()?;
        let account = self.accounts.get_mut(&source)?;
        let taken = match bytes {
            Some(bytes) => {
                account.bytes -= bytes;
                self.bytes -= bytes;
                Taken::Line(line)
            }
            None => {
                let count = std::mem::take(&mut account.dropped);
                Taken::Gap { source: source.clone(), first_dropped: line, count }
            }
        };
        if account.bytes == 0 && account.dropped == 0 {
            self.accounts.remove(&source);
        }
        Some(taken)
    }

    /// Discards all of one source's lines.
    pub fn remove(&mut self, source: &S) {
        if let Some(account) = self.accounts.remove(source) {
            self.bytes -= account.bytes;
            self.entries.retain(|entry| entry.source != *source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_loses_only_its_own_lines_and_all_are_counted() {
        let mut backlog = Backlog::new(10 * (1000 + OVERHEAD));
        for number in 0..20_000 {
            backlog.push("loud", ("loud", number), 1000);
            if number % 2000 == 1999 {
                backlog.push("quiet", ("quiet", number), 1000);
            }
        }
        assert!(backlog.bytes <= SLACK + backlog.allowance);
        let mut counts = HashMap::<&str, u64>::new();
        while let Some(taken) = backlog.pop() {
            match taken {
                Taken::Line((source, _)) => *counts.entry(source).or_default() += 1,
                Taken::Gap { source, first_dropped: (_, number), count } => {
                    assert_eq!((source, number), ("loud", counts["loud"]));
                    *counts.entry(source).or_default() += count;
                }
            }
        }
        assert_eq!([counts["loud"], counts["quiet"]], [20_000, 10]);
        assert!(backlog.bytes == 0 && backlog.accounts.is_empty());
    }
}
