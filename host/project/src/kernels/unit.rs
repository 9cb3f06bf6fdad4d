//! A `.cu` file with the headers that it includes. The compiler is given these and can open no other
//! file of the user's, so nothing else can bear on the PTX.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::{Code, Result, files};

/// What a header's name ends in, where that is all that tells it from a user's other files.
const HEADER_EXTENSIONS: [&str; 9] = ["h", "hh", "hpp", "hxx", "cuh", "cu", "inc", "inl", "tpp"];

/// Where a header is looked for, after the folder of the file that includes it. Those that are not found are left
/// to the compiler, which has CUDA's own.
pub struct HeaderSearch {
    /// The first is the root. None has links in it.
    folders: Vec<PathBuf>,
    /// Whether a source can include only headers that lie under the folders.
    is_confined: bool,
}

impl HeaderSearch {
    /// For a project, whose build runs its author's tools in any case. `root` has no links in it.
    pub(crate) fn of_project(root: &Path) -> Self {
        Self { folders: vec![root.into(), root.join("include")], is_confined: false }
    }

    /// For a source in `root` that may be a stranger's.
    pub fn confined(root: &Path, others: &[PathBuf]) -> Result<Self> {
        let mut folders = Vec::new();
        for folder in [root].into_iter().chain(others.iter().map(PathBuf::as_path)) {
            let real = folder.canonicalize().map_err(|error| files::io_error("open", folder, &error))?;
            if !real.is_dir() {
                return Err(Code::InvalidArgument
                    .because(format!("{folder:?} is a file; name the folder of the headers")));
            }
            folders.push(real);
        }
        Ok(Self { folders, is_confined: true })
    }

    fn find(&self, near: &Path, name: &str) -> Option<PathBuf> {
        let folders = [near].into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        let mut paths = folders.filter_map(|folder| folder.join(name).canonicalize().ok());
        paths.find(|path| path.is_file() && self.allows(path))
    }

    fn allows(&self, path: &Path) -> bool {
        let is_inside = self.folders.iter().any(|folder| path.starts_with(folder));
        let extension = path.extension().unwrap_or_default();
        let is_header = HEADER_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        !self.is_confined || (is_inside && is_header)
    }
}

pub struct Unit {
    pub source: String,
    /// Each is named by its path from the root, and every `#include` is rewritten to say that name.
    pub headers: Vec<(String, String)>,
}

impl Unit {
    pub(crate) fn read(search: &HeaderSearch, source: &Path) -> Result<Self> {
        Self::new(search, source, &files::read_text(source)?)
    }

    /// `text` is that of the file `source`.
    pub fn new(search: &HeaderSearch, source: &Path, text: &str) -> Result<Self> {
        let mut waiting = Vec::new();
        let source = resolve_includes(search, source, text, &mut waiting);
        let mut headers = BTreeMap::new();
        while let Some((name, path)) = waiting.pop() {
            if let Entry::Vacant(entry) = headers.entry(name) {
                entry.insert(resolve_includes(search, &path, &files::read_text(&path)?, &mut waiting));
            }
        }
        Ok(Self { source, headers: headers.into_iter().collect() })
    }
}

fn resolve_includes(
    search: &HeaderSearch,
    file: &Path,
    saved: &str,
    found: &mut Vec<(String, PathBuf)>,
) -> String {
    let root = &search.folders[0];
    let find = |name: &str| search.find(file.parent().unwrap_or(root), name);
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
    text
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
