//! Keeps the cache on disk within its size, at the cost of whoever has the most in it.
//!
//! Entries are shared by content. Each use by a named owner leaves a *mark*: an empty file called `ENTRY.OWNER`,
//! in a folder beside the entries. Entries with no mark belong to one nameless owner. To make room, the owner with
//! the most bytes gives up the entry that it used longest ago, and an entry goes when nobody has it any more. So
//! no owner loses an entry while another has more.

use std::collections::{BinaryHeap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Of the hash of an owner's name, in hexadecimal.
const OWNER_DIGITS: usize = 16;

struct Listed {
    bytes: u64,
    last_use: SystemTime,
}

/// One owner's use of one entry.
struct Use {
    time: SystemTime,
    entry: String,
    mark: Option<PathBuf>,
}

pub(crate) fn marks_beside(entries: &Path) -> PathBuf {
    entries.with_file_name("used-by")
}

/// Notes that `owner` has used an entry now.
pub(crate) fn mark(entries: &Path, entry: &str, owner: &str) -> io::Result<()> {
    let owner = blake3::hash(owner.as_bytes()).to_hex();
    let path = marks_beside(entries).join(format!("{entry}.{}", &owner[..OWNER_DIGITS]));
    File::create(path)?.set_modified(SystemTime::now())
}

fn list(folder: &Path) -> io::Result<HashMap<String, Listed>> {
    let describe = |file: io::Result<fs::DirEntry>| {
        let file = file.ok()?;
        let metadata = file.metadata().ok()?;
        let listed = Listed { bytes: metadata.len(), last_use: metadata.modified().ok()? };
        Some((file.file_name().into_string().ok()?, listed))
    };
    Ok(fs::read_dir(folder)?.filter_map(describe).collect())
}

/// Another process may be trimming too, so a file that cannot be removed is no error.
pub(crate) fn trim(folder: &Path, max_bytes: u64) -> io::Result<()> {
    let entries = list(folder)?;
    let mut total: u64 = entries.values().map(|entry| entry.bytes).sum();
    if total <= max_bytes {
        return Ok(());
    }
    let mut owners = uses_by_owner(folder, &entries)?;
    let mut users = HashMap::<String, usize>::new();
    let mut largest = BinaryHeap::new();
    for (index, uses) in owners.iter_mut().enumerate() {
        uses.sort_unstable_by_key(|used| std::cmp::Reverse(used.time));
        let mut bytes = 0;
        for used in uses.iter() {
            *users.entry(used.entry.clone()).or_default() += 1;
            bytes += entries[&used.entry].bytes;
        }
        largest.push((bytes, index));
    }
    while total > max_bytes
        && let Some((bytes, index)) = largest.pop()
    {
        let Some(Use { entry, mark, .. }) = owners[index].pop() else { continue };
        if let Some(mark) = mark {
            let _ = fs::remove_file(mark);
        }
        let size = entries[&entry].bytes;
        largest.push((bytes - size, index));
        let remaining = users.get_mut(&entry).expect("each use was counted");
        *remaining -= 1;
        if *remaining == 0 {
            let _ = fs::remove_file(folder.join(entry));
            total -= size;
        }
    }
    Ok(())
}

/// It also removes the marks of entries that are gone.
fn uses_by_owner(folder: &Path, entries: &HashMap<String, Listed>) -> io::Result<Vec<Vec<Use>>> {
    let marks = marks_beside(folder);
    let mut by_owner = HashMap::<String, Vec<Use>>::new();
    let mut unmarked: HashMap<&str, &Listed> =
        entries.iter().map(|(name, entry)| (name.as_str(), entry)).collect();
    for (name, listed) in list(&marks)? {
        let path = marks.join(&name);
        match name.split_once('.').filter(|(entry, _)| entries.contains_key(*entry)) {
            Some((entry, owner)) => {
                unmarked.remove(entry);
                let used = Use { time: listed.last_use, entry: entry.into(), mark: Some(path) };
                by_owner.entry(owner.into()).or_default().push(used);
            }
            None => {
                let _ = fs::remove_file(path);
            }
        }
    }
    let nameless: Vec<Use> = unmarked
        .into_iter()
        .map(|(entry, listed)| Use { time: listed.last_use, entry: entry.into(), mark: None })
        .collect();
    Ok(by_owner.into_values().chain([nameless]).collect())
}

#[test]
fn an_owner_that_fills_the_cache_loses_its_own_entries_but_not_those_that_it_shares() {
    let home = tempfile::tempdir().unwrap();
    let folder = crate::Cache::open(Some(home.path())).directory().unwrap().to_owned();
    let add = |entry: &str, bytes: usize, owners: &[&str]| {
        fs::write(folder.join(entry), vec![0; bytes]).unwrap();
        for owner in owners {
            mark(&folder, entry, owner).unwrap();
        }
    };
    add("local", 10, &[]);
    add("small", 10, &["good"]);
    add("common", 10, &["good", "bad"]);
    for index in 0..10 {
        add(&format!("large{index}"), 100, &["bad"]);
    }
    trim(&folder, 250).unwrap();
    let kept = list(&folder).unwrap();
    assert!(["local", "small", "common"].iter().all(|entry| kept.contains_key(*entry)));
    assert_eq!(kept.len(), 3 + 2);
}
