//! Fetches the examples' models from the Hugging Face hub, each into its example's folder `model`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::{python, run};

struct HubFile {
    example: &'static str,
    repository: &'static str,
    path: &'static str,
    sha256: &'static str,
}

const FILES: [HubFile; 7] = [
    HubFile {
        example: "embeddings",
        repository: "Xenova/all-MiniLM-L6-v2",
        path: "onnx/model.onnx",
        sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    },
    HubFile {
        example: "embeddings",
        repository: "Xenova/all-MiniLM-L6-v2",
        path: "tokenizer.json",
        sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
    HubFile {
        example: "classifier",
        repository: "timm/resnet18.a1_in1k",
        path: "model.safetensors",
        sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    },
    // For the names of ImageNet's classes, which timm's repository lacks.
    HubFile {
        example: "classifier",
        repository: "microsoft/resnet-50",
        path: "config.json",
        sha256: "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
    },
    HubFile {
        example: "chat",
        repository: "HuggingFaceTB/SmolLM2-135M-Instruct",
        path: "config.json",
        sha256: "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
    },
    HubFile {
        example: "chat",
        repository: "HuggingFaceTB/SmolLM2-135M-Instruct",
        path: "tokenizer.json",
        sha256: "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
    },
    HubFile {
        example: "chat",
        repository: "HuggingFaceTB/SmolLM2-135M-Instruct",
        path: "model.safetensors",
        sha256: "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
    },
];
const EXAMPLES: [&str; 3] = ["embeddings", "classifier", "chat"];

/// With no names, it fetches every example's.
pub fn fetch(examples: &[impl AsRef<str>]) -> Result<()> {
    if examples.is_empty() {
        return fetch(&EXAMPLES);
    }
    for example in examples.iter().map(AsRef::as_ref) {
        ensure!(EXAMPLES.contains(&example), "the examples with a model are {}", EXAMPLES.join(", "));
        let folder = Path::new("examples").join(example).join("model");
        fs::create_dir_all(&folder)?;
        for file in FILES.iter().filter(|file| file.example == example) {
            fetch_file(file, &folder).with_context(|| {
                format!("cannot fetch {} of {} into {}", file.path, file.repository, folder.display())
            })?;
        }
        if example == "classifier" {
            let mut export = Command::new("python3");
            run(export
                .arg("examples/classifier/export.py")
                .arg(&folder)
                .env("PYTHONPATH", python::numpy()?))?;
        }
        println!("The model is in {}", folder.display());
    }
    Ok(())
}

fn fetch_file(file: &HubFile, folder: &Path) -> Result<()> {
    let path = folder.join(Path::new(file.path).file_name().context("a file has a name")?);
    if has_checksum(&path, file.sha256) {
        return Ok(());
    }
    let partial = path.with_extension("partial");
    match in_hub_cache(file) {
        Some(cached) => drop(fs::copy(cached, &partial)?),
        None => download(file, &partial)?,
    }
    ensure!(
        has_checksum(&partial, file.sha256),
        "{} does not have the SHA-256 {}; check HF_ENDPOINT, and try again",
        partial.display(),
        file.sha256
    );
    Ok(fs::rename(partial, path)?)
}

fn has_checksum(path: &Path, checksum: &str) -> bool {
    fs::read(path).is_ok_and(|bytes| hex::encode(Sha256::digest(bytes)) == checksum)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A copy that one of the hub's own clients has downloaded.
fn in_hub_cache(file: &HubFile) -> Option<PathBuf> {
    let cache = variable("HF_HUB_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(&variable("HF_HOME")?).join("hub")))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/huggingface/hub")))?;
    let snapshots = cache.join(format!("models--{}/snapshots", file.repository.replace('/', "--")));
    let mut copies = fs::read_dir(snapshots).ok()?.flatten().map(|snapshot| snapshot.path().join(file.path));
    copies.find(|copy| has_checksum(copy, file.sha256))
}

fn download(file: &HubFile, path: &Path) -> Result<()> {
    let is_offline = variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
    ensure!(!is_offline, "HF_HUB_OFFLINE is set; unset it, or put the file there yourself");
    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let url = format!("{}/{}/resolve/main/{}", endpoint.trim_end_matches('/'), file.repository, file.path);
    // As in the hub's clients, this limits a silence, and not the whole download.
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or("10".into());
    eprintln!("Downloading {url}");
    run(Command::new("curl")
        .args("--fail --location --silent --show-error --retry 3".split(' '))
        .args(["--connect-timeout", &seconds, "--speed-time", &seconds, "--url", &url, "--output"])
        .arg(path))
}
