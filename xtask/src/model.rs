//! Fetches the model of `examples/embeddings` from the Hugging Face hub.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::{run, target_directory};

const REPOSITORY: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// Each file, with its SHA-256.
const FILES: [(&str, &str); 2] = [
    ("vocab.txt", "07eced375cec144d27c900241f3e339478dec958f92fddbc551f295c992038a3"),
    ("model.safetensors", "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
];

/// Returns the directory that the files are in.
pub fn fetch() -> Result<PathBuf> {
    let folder = target_directory()?.join("model");
    fs::create_dir_all(&folder)?;
    for (name, checksum) in FILES {
        let path = folder.join(name);
        if has_checksum(&path, checksum) {
            continue;
        }
        let partial = path.with_extension("partial");
        match in_hub_cache(name, checksum) {
            Some(cached) => drop(fs::copy(cached, &partial)?),
            None => download(name, &partial)
                .with_context(|| format!("cannot fetch {name} of {REPOSITORY} into {}", folder.display()))?,
        }
        ensure!(
            has_checksum(&partial, checksum),
            "{} does not have the SHA-256 {checksum}; check HF_ENDPOINT, and try again",
            partial.display()
        );
        fs::rename(partial, path)?;
    }
    Ok(folder)
}

fn has_checksum(path: &Path, checksum: &str) -> bool {
    fs::read(path).is_ok_and(|bytes| hex::encode(Sha256::digest(bytes)) == checksum)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A copy that one of the hub's own clients has downloaded.
fn in_hub_cache(name: &str, checksum: &str) -> Option<PathBuf> {
    let cache = variable("HF_HUB_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(&variable("HF_HOME")?).join("hub")))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/huggingface/hub")))?;
    let snapshots = cache.join(format!("models--{}/snapshots", REPOSITORY.replace('/', "--")));
    let mut copies = fs::read_dir(snapshots).ok()?.flatten().map(|snapshot| snapshot.path().join(name));
    copies.find(|copy| has_checksum(copy, checksum))
}

fn download(name: &str, path: &Path) -> Result<()> {
    let is_offline = variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
    ensure!(!is_offline, "HF_HUB_OFFLINE is set; unset it, or put the file there yourself");
    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let url = format!("{}/{REPOSITORY}/resolve/main/{name}", endpoint.trim_end_matches('/'));
    // As in the hub's clients, this limits a silence, and not the whole download.
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or("10".into());
    eprintln!("Downloading {url}");
    run(Command::new("curl")
        .args("--fail --location --silent --show-error --retry 3".split(' '))
        .args(["--connect-timeout", &seconds, "--speed-time", &seconds, "--url", &url, "--output"])
        .arg(path))
}
