//! Lints the Python scripts. The corpus's kernels are test data, and stay as they were recorded.

use std::process::Command;

use anyhow::Result;

use crate::{run, target_directory, tools};

const LINTERS: &str = "ruff==0.17.8 mypy==2.5.0";
const SCRIPTS: [&str; 3] = ["benches/draw_trace.py", "benches/embeddings.py", "tests/data/embeddings/reference.py"];

pub fn lint() -> Result<()> {
    let folder = tools::wheels("python-linters", LINTERS, &[])?;
    let caches = target_directory()?.join("python-caches");
    for args in [
        "ruff format --check --line-length 110",
        "ruff check --line-length 110",
        "mypy --strict --ignore-missing-imports",
    ] {
        run(Command::new("python3")
            .arg("-m")
            .args(args.split(' '))
            .args(SCRIPTS)
            .env("PYTHONPATH", &folder)
            .env("RUFF_CACHE_DIR", caches.join("ruff"))
            .env("MYPY_CACHE_DIR", caches.join("mypy")))?;
    }
    Ok(())
}
