//! The files that the binary carries, in the folders `sdk`, `wit`, `wasi` and `templates`.

use std::collections::BTreeMap;

static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// Files by their paths, with `/` between the parts.
pub type Tree = BTreeMap<String, Vec<u8>>;

/// Everything under a folder such as `sdk/c`, by its path from there.
pub fn tree(folder: &str) -> Tree {
    let inner = |path: &'static str| path.strip_prefix(folder)?.strip_prefix('/');
    FILES.iter().filter_map(|(path, bytes)| Some((inner(path)?.to_owned(), bytes.to_vec()))).collect()
}

/// The same files, moved into a folder.
pub fn under(folder: &str, tree: Tree) -> Tree {
    tree.into_iter().map(|(path, bytes)| (format!("{folder}/{path}"), bytes)).collect()
}
