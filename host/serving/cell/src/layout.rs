//! A function's files and variables: which names will do, and the directory that holds the files.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use tempfile::TempDir;
use warpbox_wasm::function::MAX_PATH;

use crate::{ErrorKind, Function, Result};

/// Every request carries the function's description, so these are bounded.
const MAX_FILES: usize = 1024;
const MAX_VARIABLE_BYTES: usize = 256 << 10;
/// The longest name that common file systems take.
const MAX_SEGMENT: usize = 255;

impl Function {
    /// Checks the paths of its files, and its variables, which needs none of the files' contents.
    pub fn check_layout<F>(
        files: &BTreeMap<String, F>,
        env: &BTreeMap<String, String>,
        secrets: &BTreeMap<String, String>,
    ) -> Result<()> {
        Self::check_file_count(files.len())?;
        check_paths(files)?;
        check_variables(env, secrets)
    }

    pub fn check_file_count(count: usize) -> Result<()> {
        if count > MAX_FILES {
            return refuse(format!("a function may have {MAX_FILES} files; pack some together"));
        }
        Ok(())
    }
}

pub(crate) fn check(function: &Function) -> Result<()> {
    Function::check_layout(&function.files, &function.env, &function.secrets)
}

fn refuse(message: String) -> Result<()> {
    Err(ErrorKind::Invalid.because(message))
}

fn check_paths<F>(files: &BTreeMap<String, F>) -> Result<()> {
    for path in files.keys() {
        let is_plain = |segment: &str| !matches!(segment, "" | "." | "..") && segment.len() <= MAX_SEGMENT;
        if path.len() > MAX_PATH || path.contains(char::is_control) || !path.split('/').all(is_plain) {
            let shown: String = path.chars().take(100).collect();
            return refuse(format!(
                "{shown:?} cannot name a file; use a short relative path such as model/weights.bin"
            ));
        }
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some(folder) = folders.find(|folder| files.contains_key(*folder)) {
            return refuse(format!("{folder:?} is both a file and the folder of {path:?}; rename one"));
        }
    }
    Ok(())
}

fn check_variables(env: &BTreeMap<String, String>, secrets: &BTreeMap<String, String>) -> Result<()> {
    if let Some(name) = secrets.keys().find(|name| env.contains_key(*name)) {
        return refuse(format!("{name:?} is both a variable and a secret; keep one of the two"));
    }
    let variables = || env.iter().chain(secrets);
    if variables().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_VARIABLE_BYTES {
        let most = MAX_VARIABLE_BYTES >> 10;
        return refuse(format!(
            "variables and secrets may have {most} KiB together; deploy more than that as a file"
        ));
    }
    // A name with `=` in it may hold a secret that was meant as its value, so none is shown.
    if variables().any(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0'))
    {
        return refuse("a variable or a secret needs a name with no `=`, and can hold no NUL".into());
    }
    Ok(())
}

/// A new directory in `parent` with the function's files under their own names, if it has any.
pub(crate) fn lay_out(function: &Function, parent: &Path) -> Result<Option<TempDir>> {
    check(function)?;
    if function.files.is_empty() {
        return Ok(None);
    }
    let make = || {
        std::fs::create_dir_all(parent)?;
        let directory = TempDir::new_in(parent)?;
        for (name, blob) in &function.files {
            let from = blob.path.canonicalize()?;
            let to = directory.path().join(name);
            if let Some(folder) = to.parent() {
                std::fs::create_dir_all(folder)?;
            }
            if std::fs::hard_link(&from, &to).is_err() {
                std::fs::copy(&from, &to)?;
            }
        }
        io::Result::Ok(directory)
    };
    make()
        .map(Some)
        .map_err(|error| ErrorKind::Internal.because(format!("cannot lay out the function's files: {error}")))
}
