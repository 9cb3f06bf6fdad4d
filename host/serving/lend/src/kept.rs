//! The modules and stored files that borrowers have sent, kept so that they need not send them again.
//!
//! Each borrower has a least-recently-used cache of its own, its *shelf*. Nothing is ever looked up by its contents, so
//! neither an answer nor its timing tells one borrower what another has sent.
//!
//! A session takes a [`Lease`] on what its shelf holds, and adds to both. What is leased stays until the session
//! ends, since the borrower relies on that without asking.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use warpbox_remote::message::MAX_KEPT;

/// What the smallest item counts as.
const LEAST_BYTES: u64 = 16 << 10;
/// All shelves together may hold as much as so many full ones.
const ALL_SHELVES: u64 = 4;

/// A shelf, or the fingerprint of an item.
type Label = [u8; 16];

/// It counts until neither a shelf nor a session has it.
struct Item {
    bytes: Bytes,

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

type Shelf = LruCache<Label, Arc<Item>>;

fn leased_bytes(items: &HashMap<Label, Arc<Item>>) -> u64 {
    items.values().map(|item| charge(item.bytes.len())).sum()
}

fn shelf_bytes(shelf: &Shelf) -> u64 {
    shelf.iter().map(|(_, item)| charge(item.bytes.len())).sum()
}

fn is_leased(shelf: &Shelf) -> bool {
    shelf.iter().any(|(_, item)| Arc::strong_count(item) > 1)
}

pub struct KeptFiles {
    shelves: Mutex<LruCache<Label, Shelf>>,
    max_shelf_bytes: u64,
    total: Arc<AtomicU64>,
}

/// What a session may count on. It stays, even if it leaves the shelf.
pub struct Lease {
    files: Arc<KeptFiles>,
    shelf: Label,
    items: HashMap<Label, Arc<Item>>,
}

impl KeptFiles {
    pub fn new(max_shelf_bytes: u64) -> Arc<Self> {
        Arc::new(Self { shelves: Mutex::new(LruCache::unbounded()), max_shelf_bytes, total: Arc::default() })
    }

    pub fn lease(self: &Arc<Self>, shelf: Label) -> Lease {
        let mut items = HashMap::new();
        if let Some(kept) = self.shelves.lock().peek(&shelf) {
            items.extend(kept.iter().map(|(label, item)| (*label, item.clone())));
        }
        Lease { files: self.clone(), shelf, items }
    }

    /// `None` if no room can be made.
    fn add(&self, shelf: Label, label: Label, bytes: Bytes) -> Option<Arc<Item>> {
        let mut shelves = self.shelves.lock();
        let size = charge(bytes.len());
        if let Some(items) = shelves.peek_mut(&shelf) {
            while items.len() >= MAX_KEPT || shelf_bytes(items) + size > self.max_shelf_bytes {
                items.pop_lru()?;
            }
        }
        // Among the others, the shelf that has gone unused for longest goes as a whole.
        while self.total.load(SeqCst) + size > self.max_shelf_bytes.saturating_mul(ALL_SHELVES) {
            let (&oldest, _) = shelves.iter().rev().find(|(_, items)| !is_leased(items))?;
            shelves.pop(&oldest);
        }
        self.total.fetch_add(size, SeqCst);
        let item = Arc::new(Item { bytes, total: self.total.clone() });
        shelves.get_or_insert_mut(shelf, LruCache::unbounded).put(label, item.clone());
        Some(item)
    }
}

impl Lease {
    pub fn labels(&self) -> Vec<Label> {
        self.items.keys().copied().collect()
    }

    pub fn get(&self, label: &Label) -> Option<Bytes> {
        let item = self.items.get(label)?;
        if let Some(shelf) = self.files.shelves.lock().get_mut(&self.shelf) {
            shelf.promote(label);
        }
        Some(item.bytes.clone())
    }

    /// A lease may hold two shelves' worth: what it started with, and what has replaced that.
    pub fn may_keep(&self, size: usize) -> bool {
        charge(size) <= self.files.max_shelf_bytes
            && self.items.len() < 2 * MAX_KEPT
            && leased_bytes(&self.items) + charge(size) <= self.files.max_shelf_bytes.saturating_mul(2)
    }

    /// Returns whether there was room.
    pub fn keep(&mut self, label: Label, bytes: Bytes) -> bool {
        if !self.may_keep(bytes.len()) {
            return false;
        }
        let Some(item) = self.files.add(self.shelf, label, bytes) else { return false };
        self.items.insert(label, item);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shelves_are_apart_bounded_and_keep_their_promises() {
        let shelves = KeptFiles::new(2 << 20);
        let item = || Bytes::from(vec![7; 1 << 20]);
        let mut first = shelves.lease([0; 16]);
        let kept = [1, 2, 3, 4, 5].map(|label| first.keep([label; 16], item()));
        assert_eq!(kept, [true, true, true, true, false]);
        assert!(first.get(&[1; 16]).is_some() && shelves.lease([1; 16]).get(&[4; 16]).is_none());
        let mut later = shelves.lease([0; 16]).labels();
        later.sort();
        assert_eq!(later, [[3; 16], [4; 16]]);

        for shelf in 1..100 {
            assert!(shelves.lease([shelf; 16]).keep([1; 16], item()));
            assert!(shelves.total.load(SeqCst) <= 8 << 20);
        }
        assert_eq!([0, 1, 99].map(|shelf| shelves.lease([shelf; 16]).labels().len()), [2, 0, 1]);
        drop(first);
        assert_eq!(shelves.total.load(SeqCst), 6 << 20);
    }
}
