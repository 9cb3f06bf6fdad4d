//! Lists the SDKs, the WIT and the templates, so that the binary carries them.

use std::fmt::Write;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

/// The name that each folder has in the list, and where it is.
const FOLDERS: [(&str, &str); 4] =
    [("sdk", "../../guest-sdk"), ("wit", "../../wit"), ("wasi", "wasi"), ("templates", "templates")];
const LEFT_OUT: [&str; 7] = ["node_modules", "__pycache__", "target", "build", "dist", "tests", "test"];

fn is_wanted(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    !(name.starts_with('.') || name.ends_with(".egg-info") || LEFT_OUT.contains(&&*name))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut list = String::from("&[\n");
    for (name, folder) in FOLDERS {
        println!("cargo::rerun-if-changed={folder}");
        let folder = Path::new(folder).canonicalize()?;
        for entry in WalkDir::new(&folder).sort_by_file_name().into_iter().filter_entry(is_wanted) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let inner = entry.path().strip_prefix(&folder)?.to_string_lossy().replace('\\', "/");
                writeln!(list, "({:?}, include_bytes!({:?})),", format!("{name}/{inner}"), entry.path())?;
            }
        }
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("embedded.rs"), list + "]")?)
}
