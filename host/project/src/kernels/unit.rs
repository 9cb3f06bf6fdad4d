//! A `.cu` file with the headers that it includes. The compiler is given these and can open no other
//! file of the user's, so nothing else can bear on the PTX.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::{Result, files};

pub struct Unit {
    pub source: String,
    /// Each is named by its path from the root, and every `#include` is rewritten to say that name.
    pub headers: Vec<(String, String)>,
}

impl Unit {
    /// `root` has no links in it.
    pub fn read(root: &Path, source: &Path) -> Result<Self> {
        let mut waiting = Vec::new();
        let source = resolve_includes(root, source, &mut waiting)?;
        let mut headers = BTreeMap::new();
        while let Some((name, path)) = waiting.pop() {
            if let std::collections::btree_map::Entry::Vacant(entry) = headers.entry(name) {
                entry.insert(resolve_includes(root, &path, &mut waiting)?);
            }
        }
        Ok(Self { source, headers: headers.into_iter().collect() })
    }
}

/// A header is looked for beside the file, in the root, and in `include`. Those that are not found are
/// left to the compiler, which has CUDA's own.
fn resolve_includes(root: &Path, file: &Path, found: &mut Vec<(String, PathBuf)>) -> Result<String> {
    let folders = [file.parent().unwrap_or(root), root, &root.join("include")];
    let find = |name: &str| {
        folders.iter().filter_map(|folder| folder.join(name).canonicalize().ok()).find(|path| path.is_file())
    };
    let saved = files::read_text(file)?;
    let mut text = String::new();
    // Spaces at a line's end, which editors add and remove, matter only in a raw string.
    let has_raw_string = saved.contains("R\"");
    for line in saved.lines().map(|line| if has_raw_string { line } else { line.trim_end() }) {
        match included(line).and_then(|span| Some((find(&line[span.clone()])?, span))) {
            Some((path, span)) => {
                let name = name_from(root, &path);
                text.extend([&line[..span.start], &name, &line[span.end..]]);
                found.push((name, path));
            }
            None => text.push_str(line),
        }
        text.push('\n');
    }
    Ok(text)
}

/// The same wherever the checkout is, even for a header outside the project.
fn name_from(root: &Path, path: &Path) -> String {
    let common = root.ancestors().enumerate().find(|(_, folder)| path.starts_with(folder));
    let (steps, folder) = common.unwrap_or((0, root));
    "../".repeat(steps) + &files::relative(folder, path)
}

/// Where the name is, if the line is an `#include`.
fn included(line: &str) -> Option<Range<usize>> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start();
    let (rest, close) =
        rest.strip_prefix('"').map(|rest| (rest, '"')).or(rest.strip_prefix('<').map(|rest| (rest, '>')))?;
    let start = line.len() - rest.len();
    Some(start..start + rest.find(close)?)
}
