//! The modules and stored files that borrowers have sent, kept so that they need not send them again.
//!
//! Each borrower has a shelf of its own. Nothing is ever looked up by its contents, so neither an answer
//! nor its timing tells one borrower what another has sent.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use parking_lot::Mutex;
use warpbox_remote::message::MAX_KEPT;

/// What the smallest item counts as.
const LEAST_BYTES: u64 = 16 << 10;
const ALL_SHELVES: u64 = 4;

/// A shelf, or the fingerprint of an item.
type Label = [u8; 16];

/// It counts until neither a shelf nor a session has it.
struct Item {
    bytes: Bytes,
    last_use: AtomicU64,
    total: Arc<AtomicU64>,
}

fn charge(size: usize) -> u64 {
    LEAST_BYTES.max(size as u64)
}

impl Drop for Item {
    fn drop(&mut self) {
        self.total.fetch_sub(charge(self.bytes.len()), SeqCst);
    }
}

type Items = HashMap<Label, Arc<Item>>;

fn weigh(items: &Items) -> u64 {
    items.values().map(|item| charge(item.bytes.len())).sum()
}

pub struct Shelves {
    shelves: Mutex<HashMap<Label, Items>>,
    each: u64,
    total: Arc<AtomicU64>,
    clock: AtomicU64,
}

/// What a session has been promised. It stays, even if it leaves the shelf.
pub struct Promised {
    shelves: Arc<Shelves>,
    shelf: Label,
    items: Items,
}

impl Shelves {
    pub fn new(each: u64) -> Arc<Self> {
        Arc::new(Self { shelves: Mutex::default(), each, total: Arc::default(), clock: AtomicU64::new(0) })
    }

    pub fn promise(self: &Arc<Self>, shelf: Label) -> Promised {
        let items = self.shelves.lock().get(&shelf).cloned().unwrap_or_default();
        Promised { shelves: self.clone(), shelf, items }
    }

    fn add(&self, shelf: Label, label: Label, bytes: Bytes) -> Option<Arc<Item>> {
        let (mut shelves, size) = (self.shelves.lock(), charge(bytes.len()));
        let age = |item: &Item| item.last_use.load(SeqCst);
        if let Some(items) = shelves.get_mut(&shelf) {
            while items.len() >= MAX_KEPT || weigh(items) + size > self.each {
                let oldest = *items.iter().min_by_key(|(_, item)| age(item))?.0;
                items.remove(&oldest);
            }
        }
        // Among the others, the shelf that has gone unused for longest goes as a whole.
        while self.total.load(SeqCst) + size > self.each.saturating_mul(ALL_SHELVES) {
            let idle =
                shelves.iter().filter(|(_, items)| items.values().all(|own| Arc::strong_count(own) == 1));
            let oldest = *idle.min_by_key(|(_, items)| items.values().map(|item| age(item)).max())?.0;
            shelves.remove(&oldest);
        }
        self.total.fetch_add(size, SeqCst);
        let last_use = self.clock.fetch_add(1, SeqCst).into();
        let item = Arc::new(Item { bytes, last_use, total: self.total.clone() });
        shelves.entry(shelf).or_default().insert(label, item.clone());
        Some(item)
    }
}

impl Promised {
    pub fn labels(&self) -> Vec<Label> {
        self.items.keys().copied().collect()
    }

    pub fn get(&self, label: &Label) -> Option<Bytes> {
        let item = self.items.get(label)?;
        item.last_use.store(self.shelves.clock.fetch_add(1, SeqCst), SeqCst);
        Some(item.bytes.clone())
    }

    pub fn may_keep(&self, size: usize) -> bool {
        charge(size) <= self.shelves.each
            && self.items.len() < 2 * MAX_KEPT
            && weigh(&self.items) + charge(size) <= self.shelves.each.saturating_mul(2)
    }

    /// Returns whether there was room.
    pub fn keep(&mut self, label: Label, bytes: Bytes) -> bool {
        let item = self.may_keep(bytes.len()).then(|| self.shelves.add(self.shelf, label, bytes)).flatten();
        item.map(|item| self.items.insert(label, item)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shelves_are_apart_bounded_and_keep_their_promises() {
        let (shelves, item) = (Shelves::new(2 << 20), || Bytes::from(vec![7; 1 << 20]));
        let mut first = shelves.promise([0; 16]);
        let kept = [1, 2, 3, 4, 5].map(|label| first.keep([label; 16], item()));
        assert_eq!(kept, [true, true, true, true, false]);
        assert!(first.get(&[1; 16]).is_some() && shelves.promise([1; 16]).get(&[4; 16]).is_none());
        let mut later = shelves.promise([0; 16]).labels();
        later.sort();
        assert_eq!(later, [[3; 16], [4; 16]]);

        for shelf in 1..100 {
            assert!(shelves.promise([shelf; 16]).keep([1; 16], item()));
            assert!(shelves.total.load(SeqCst) <= 8 << 20);
        }
        assert_eq!([0, 1, 99].map(|shelf| shelves.promise([shelf; 16]).labels().len()), [2, 0, 1]);
        drop(first);
        assert_eq!(shelves.total.load(SeqCst), 6 << 20);
    }
}
