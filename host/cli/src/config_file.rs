//! Reading a server's configuration, for `serve` and `cluster import`.

use std::path::Path;

use warpbox_runtime::{Code, Result};
use warpbox_server::Config;

use crate::files;

/// Far more than any configuration, so a larger file was named by mistake.
const CONFIG_SIZE: u64 = 1 << 20;

/// No file is the same as an empty one in this directory.
pub fn read_config(path: Option<&Path>) -> Result<Config> {
    match path {
        Some(path) => Config::from_toml(&files::read_text(path, |size| check_config_size(path, size))?, path),
        None => Config::from_toml("", Path::new("")),
    }
}

fn check_config_size(path: &Path, size: u64) -> Result<()> {
    match size {
        ..=CONFIG_SIZE => Ok(()),
        _ => Err(Code::InvalidArgument
            .because(format!("{path:?} is too large to be a configuration; name the TOML file"))),
    }
}
