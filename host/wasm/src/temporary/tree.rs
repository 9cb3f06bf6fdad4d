//! The files and folders themselves. As in Unix, a file that is removed lasts while it is open.
//!
//! There are no links, so the folders form a tree. One guest makes one call at a time: the locks only let
//! its descriptors and streams share nodes.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorStat, DescriptorType, DirectoryEntry, ErrorCode, NewTimestamp, OpenFlags,
};

use crate::memory_limit::Budget;

type Result<T> = std::result::Result<T, ErrorCode>;

const BLOCK_BYTES: usize = 4096;
/// A block, with its share of its file's map and the allocator's header.
const BLOCK_COST: u64 = BLOCK_BYTES as u64 + 64;
/// A node, with the longest name and the first leaf of its map.
const NODE_COST: u64 = 1024;
/// Linux's `NAME_MAX` and `PATH_MAX`.
const MAX_NAME: usize = 255;
const MAX_PATH: usize = 4096;
const MAX_FILE_BYTES: u64 = i64::MAX as u64;
/// One read or write moves no more than this, so that no call keeps the thread for long.
pub(super) const MAX_TRANSFER: usize = 1 << 20;

pub(super) struct Node {
    /// Unlike the node's address, this may be shown to the guest.
    pub id: u64,
    budget: Budget,
    /// The last `id` that was given out in this tree.
    last_id: Arc<Mutex<u64>>,
    state: Mutex<State>,
}

struct State {
    content: Content,
    accessed: Datetime,
    modified: Datetime,
    /// The folder that holds it. The root has none.
    parent: Weak<Node>,
    is_removed: bool,
}

enum Content {
    File(File),
    Folder(BTreeMap<String, Arc<Node>>),
}

/// Blocks that were never written are absent. They read as zeros, and so does all past `size`.
#[derive(Default)]
struct File {
    size: u64,
    blocks: BTreeMap<u64, Box<[u8; BLOCK_BYTES]>>,
}

impl State {
    fn file(&mut self) -> Result<&mut File> {
        match &mut self.content {
            Content::File(file) => Ok(file),
            Content::Folder(_) => Err(ErrorCode::IsDirectory),
        }
    }

    fn entries(&mut self) -> Result<&mut BTreeMap<String, Arc<Node>>> {
        match &mut self.content {
            Content::File(_) => Err(ErrorCode::NotDirectory),
            Content::Folder(entries) => Ok(entries),
        }
    }

    fn take_children(&mut self) -> Vec<Arc<Node>> {
        self.entries().map(std::mem::take).unwrap_or_default().into_values().collect()
    }
}

fn now() -> Datetime {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO);
    Datetime { seconds: time.as_secs(), nanoseconds: time.subsec_nanos() }
}

impl Node {
    pub fn root(budget: &Budget) -> Arc<Self> {
        Self::with(0, budget.clone(), Arc::default(), Content::Folder(BTreeMap::new()))
    }

    fn with(id: u64, budget: Budget, last_id: Arc<Mutex<u64>>, content: Content) -> Arc<Self> {
        let time = now();
        let state = State { content, accessed: time, modified: time, parent: Weak::new(), is_removed: false };
        Arc::new(Self { id, budget, last_id, state: Mutex::new(state) })
    }

    pub fn kind(&self) -> DescriptorType {
        match self.state.lock().content {
            Content::File(_) => DescriptorType::RegularFile,
            Content::Folder(_) => DescriptorType::Directory,
        }
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == DescriptorType::Directory
    }

    pub fn stat(&self) -> DescriptorStat {
        let type_ = self.kind();
        let mut state = self.state.lock();
        DescriptorStat {
            type_,
            link_count: u64::from(!state.is_removed),
            size: state.file().map_or(0, |file| file.size),
            data_access_timestamp: Some(state.accessed),
            data_modification_timestamp: Some(state.modified),
            status_change_timestamp: Some(state.modified),
        }
    }

    pub fn set_times(&self, accessed: NewTimestamp, modified: NewTimestamp) {
        let resolve = |new, old| match new {
            NewTimestamp::NoChange => old,
            NewTimestamp::Now => now(),
            NewTimestamp::Timestamp(time) => time,
        };
        let mut state = self.state.lock();
        state.accessed = resolve(accessed, state.accessed);
        state.modified = resolve(modified, state.modified);
    }
}

/// The contents of files.
impl Node {
    /// Gives no bytes at the end of the file, and perhaps fewer than `most` before it.
    pub fn read(&self, offset: u64, most: u64) -> Result<Vec<u8>> {
        let mut state = self.state.lock();
        let file = state.file()?;
        let length = file.size.saturating_sub(offset).min(most).min(MAX_TRANSFER as u64);
        let mut bytes = vec![0; length as usize];
        for span in spans(offset, bytes.len()) {
            if let Some(block) = file.blocks.get(&span.block) {
                bytes[span.in_transfer].copy_from_slice(&block[span.in_block]);
            }
        }
        Ok(bytes)
    }

    /// Writes all of `bytes`, or none if the budget lacks the room.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut state = self.state.lock();
        let file = state.file()?;
        if bytes.is_empty() {
            return Ok(());
        }
        let end = offset.checked_add(bytes.len() as u64).filter(|end| *end <= MAX_FILE_BYTES);
        let end = end.ok_or(ErrorCode::FileTooLarge)?;
        let absent = spans(offset, bytes.len()).filter(|span| !file.blocks.contains_key(&span.block));
        if !self.budget.take(absent.count() as u64 * BLOCK_COST) {
            return Err(ErrorCode::InsufficientSpace);
        }
        for span in spans(offset, bytes.len()) {
            let block = file.blocks.entry(span.block).or_insert_with(|| Box::new([0; BLOCK_BYTES]));
            block[span.in_block].copy_from_slice(&bytes[span.in_transfer]);
        }
        file.size = file.size.max(end);
        state.modified = now();
        Ok(())
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        if size > MAX_FILE_BYTES {
            return Err(ErrorCode::FileTooLarge);
        }
        let mut state = self.state.lock();
        let file = state.file()?;
        let cut = file.blocks.split_off(&size.div_ceil(BLOCK_BYTES as u64));
        self.budget.give_back(cut.len() as u64 * BLOCK_COST);
        if let Some(last) = file.blocks.get_mut(&(size / BLOCK_BYTES as u64)) {
            last[(size % BLOCK_BYTES as u64) as usize..].fill(0);
        }
        file.size = size;
        state.modified = now();
        Ok(())
    }
}

/// The part of a read or a write that lies in one block.
struct Span {
    block: u64,
    in_block: std::ops::Range<usize>,
    in_transfer: std::ops::Range<usize>,
}

/// `offset + length` must not overflow.
fn spans(offset: u64, length: usize) -> impl Iterator<Item = Span> {
    let mut done = 0;
    std::iter::from_fn(move || {
        if done == length {
            return None;
        }
        let position = offset + done as u64;
        let start = (position % BLOCK_BYTES as u64) as usize;
        let size = (BLOCK_BYTES - start).min(length - done);
        done += size;
        Some(Span {
            block: position / BLOCK_BYTES as u64,
            in_block: start..start + size,
            in_transfer: done - size..done,
        })
    })
}

/// A name in a folder, which may have nothing under it yet.
struct EntryName<'a> {
    folder: Arc<Node>,
    name: &'a str,
}

/// The entries of folders. Each path starts from `self`, and cannot leave it.
impl Node {
    pub fn find(self: &Arc<Self>, path: &str) -> Result<Arc<Self>> {
        check_path(path)?;
        let mut above = Vec::new();
        let mut node = self.clone();
        for name in path.split('/') {
            if !node.is_folder() {
                return Err(ErrorCode::NotDirectory);
            }
            match name {
                "" | "." => {}
                ".." => node = above.pop().ok_or(ErrorCode::NotPermitted)?,
                _ => {
                    let child = node.child(name)?.ok_or(ErrorCode::NoEntry)?;
                    above.push(std::mem::replace(&mut node, child));
                }
            }
        }
        Ok(node)
    }

    fn child(&self, name: &str) -> Result<Option<Arc<Self>>> {
        Ok(self.state.lock().entries()?.get(name).cloned())
    }

    fn entry_name<'a>(self: &Arc<Self>, path: &'a str) -> Result<EntryName<'a>> {
        check_path(path)?;
        let path = path.trim_end_matches('/');
        let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
        match name {
            "." | ".." => Err(ErrorCode::Invalid),
            _ if name.len() > MAX_NAME => Err(ErrorCode::NameTooLong),
            _ => Ok(EntryName { folder: self.find(folder)?, name }),
        }
    }

    /// The entry that follows `name` in the order of names. Every entry follows the empty name.
    pub fn entry_after(&self, name: &str) -> Result<Option<DirectoryEntry>> {
        let later = (Bound::Excluded(name), Bound::Unbounded);
        let mut state = self.state.lock();
        let next = state.entries()?.range::<str, _>(later).next();
        let next = next.map(|(name, node)| (name.clone(), node.clone()));
        drop(state);
        Ok(next.map(|(name, node)| DirectoryEntry { type_: node.kind(), name }))
    }

    pub fn open(self: &Arc<Self>, path: &str, flags: OpenFlags) -> Result<Arc<Self>> {
        let may_create = flags.contains(OpenFlags::CREATE);
        let wants_folder = flags.contains(OpenFlags::DIRECTORY) || path.ends_with('/');
        let node = match self.find(path) {
            Ok(_) if may_create && flags.contains(OpenFlags::EXCLUSIVE) => return Err(ErrorCode::Exist),
            Err(ErrorCode::NoEntry) if may_create && !wants_folder => {
                self.entry_name(path)?.create(Content::File(File::default()))?
            }
            found => found?,
        };
        if wants_folder && !node.is_folder() {
            return Err(ErrorCode::NotDirectory);
        }
        if flags.contains(OpenFlags::TRUNCATE) {
            node.set_size(0)?;
        }
        Ok(node)
    }

    pub fn create_folder(self: &Arc<Self>, path: &str) -> Result<()> {
        if self.find(path).is_ok() {
            return Err(ErrorCode::Exist);
        }
        self.entry_name(path)?.create(Content::Folder(BTreeMap::new())).map(drop)
    }

    pub fn remove_file(self: &Arc<Self>, path: &str) -> Result<()> {
        self.remove(path, false)
    }

    pub fn remove_folder(self: &Arc<Self>, path: &str) -> Result<()> {
        self.remove(path, true)
    }

    fn remove(self: &Arc<Self>, path: &str, as_folder: bool) -> Result<()> {
        let node = self.find(path)?;
        node.check_removable(as_folder)?;
        self.entry_name(path)?.detach()?;
        node.state.lock().is_removed = true;
        Ok(())
    }

    fn check_removable(&self, as_folder: bool) -> Result<()> {
        let mut state = self.state.lock();
        if !as_folder {
            return state.file().map(drop);
        }
        if state.entries()?.is_empty() { Ok(()) } else { Err(ErrorCode::NotEmpty) }
    }

    pub fn rename(self: &Arc<Self>, path: &str, new_base: &Arc<Self>, new_path: &str) -> Result<()> {
        let node = self.find(path)?;
        let from = self.entry_name(path)?;
        let to = new_base.entry_name(new_path)?;
        if to.folder.state.lock().is_removed {
            return Err(ErrorCode::NoEntry);
        }
        let mut ancestors =
            std::iter::successors(Some(to.folder.clone()), |folder| folder.state.lock().parent.upgrade());
        if node.is_folder() && ancestors.any(|folder| folder.id == node.id) {
            return Err(ErrorCode::Invalid);
        }
        if let Some(replaced) = to.folder.child(to.name)? {
            if replaced.id == node.id {
                return Ok(());
            }
            replaced.check_removable(node.is_folder())?;
            replaced.state.lock().is_removed = true;
        }
        from.detach()?;
        to.attach(node)
    }
}

fn check_path(path: &str) -> Result<()> {
    match path {
        "" => Err(ErrorCode::NoEntry),
        _ if path.len() > MAX_PATH => Err(ErrorCode::NameTooLong),
        _ if path.starts_with('/') => Err(ErrorCode::NotPermitted),
        _ if path.contains('\0') => Err(ErrorCode::Invalid),
        _ => Ok(()),
    }
}

impl EntryName<'_> {
    fn create(&self, content: Content) -> Result<Arc<Node>> {
        let folder = &self.folder;
        if folder.state.lock().is_removed {
            return Err(ErrorCode::NoEntry);
        }
        if !folder.budget.take(NODE_COST) {
            return Err(ErrorCode::InsufficientSpace);
        }
        let id = {
            let mut last_id = folder.last_id.lock();
            *last_id += 1;
            *last_id
        };
        let node = Node::with(id, folder.budget.clone(), folder.last_id.clone(), content);
        self.attach(node.clone())?;
        Ok(node)
    }

    fn attach(&self, node: Arc<Node>) -> Result<()> {
        node.state.lock().parent = Arc::downgrade(&self.folder);
        let mut state = self.folder.state.lock();
        state.entries()?.insert(self.name.into(), node);
        state.modified = now();
        Ok(())
    }

    fn detach(&self) -> Result<()> {
        let mut state = self.folder.state.lock();
        state.entries()?.remove(self.name);
        state.modified = now();
        Ok(())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        let blocks = state.file().map_or(0, |file| file.blocks.len() as u64);
        // The root is free, so that a guest at its limit can still ask for its directories.
        let own_cost = if self.id == 0 { 0 } else { NODE_COST };
        self.budget.give_back(own_cost + blocks * BLOCK_COST);

        // A guest can nest folders deeper than the host's stack could follow, so this is a loop.
        let mut orphans = state.take_children();
        while let Some(orphan) = orphans.pop() {
            if let Some(mut orphan) = Arc::into_inner(orphan) {
                orphans.append(&mut orphan.state.get_mut().take_children());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_agrees_with_a_vector_and_gives_its_memory_back() {
        let room = 1 << 20;
        let budget = Budget::new(room);
        let root = Node::root(&budget);
        let file = root.open("file", OpenFlags::CREATE).unwrap();
        let mut model: Vec<u8> = Vec::new();
        let mut seed = 1u64;
        let mut random = |below: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % below
        };
        for step in 0..400 {
            let offset = random(5 * BLOCK_BYTES);
            if step % 3 == 0 {
                file.set_size(offset as u64).unwrap();
                model.resize(offset, 0);
            } else {
                let bytes = vec![step as u8; 1 + random(2 * BLOCK_BYTES)];
                file.write(offset as u64, &bytes).unwrap();
                model.resize(model.len().max(offset + bytes.len()), 0);
                model[offset..][..bytes.len()].copy_from_slice(&bytes);
            }
            let start = random(model.len() + 1);
            assert!(file.read(start as u64, u64::MAX).unwrap() == model[start..], "step {step}");
        }
        assert_eq!(file.write(0, &vec![1; room as usize]), Err(ErrorCode::InsufficientSpace));
        assert_eq!(file.write(u64::MAX, &[1]), Err(ErrorCode::FileTooLarge));
        root.remove_file("file").unwrap();
        assert!(!budget.take(room), "an open file is still paid for");
        drop(file);
        assert!(budget.take(room) && !budget.take(1));
    }

    #[test]
    fn the_folders_stay_one_closed_tree() {
        let root = Node::root(&Budget::new(1 << 20));
        root.create_folder("a").unwrap();
        root.create_folder("a/b/").unwrap();
        assert_eq!(root.rename("a", &root, "a/b/c"), Err(ErrorCode::Invalid));
        assert_eq!(root.rename("a/b", &root, "a"), Err(ErrorCode::NotEmpty));
        assert_eq!(root.remove_folder("a"), Err(ErrorCode::NotEmpty));
        assert_eq!(root.remove_file("a"), Err(ErrorCode::IsDirectory));
        assert_eq!(root.find("a/../..").err(), Some(ErrorCode::NotPermitted));
        assert_eq!(root.find("/a").err(), Some(ErrorCode::NotPermitted));
        let removed = root.find("a/b").unwrap();
        root.remove_folder("a/b").unwrap();
        assert_eq!(removed.create_folder("c"), Err(ErrorCode::NoEntry));
        assert_eq!(root.rename("a", &removed, "c"), Err(ErrorCode::NoEntry));
    }

    #[test]
    fn folders_nest_until_the_budget_ends_and_are_all_freed() {
        let room = 100_000 * NODE_COST;
        let budget = Budget::new(room);
        let root = Node::root(&budget);
        let mut deepest = root.clone();
        for _ in 0..100_000 {
            deepest.create_folder("a").unwrap();
            deepest = deepest.find("a").unwrap();
        }
        assert_eq!(deepest.create_folder("a"), Err(ErrorCode::InsufficientSpace));
        drop(deepest);
        drop(root);
        assert!(budget.take(room));
    }
}
