//! What every instance of one version of a function is given.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wasmtime_wasi::{FsPerms, WasiCtx};

use super::log::{Log, Masker, Stream};
use crate::store::{Directories, FileHashes};

/// A directory of the host's that a function may read and write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub host: PathBuf,
    /// The path that the function opens it by.
    pub guest: String,
}

pub struct Environment {
    variables: Vec<(String, String)>,
    pub(super) masker: Masker,
    files: Option<PathBuf>,
    granted: Vec<Grant>,
    pub(super) directories: Directories,
}

impl Environment {
    /// `files` is a directory that never changes, which becomes the guest's root, with the hash of each file in it.
    pub fn new(
        variables: &BTreeMap<String, String>,
        secrets: &BTreeMap<String, String>,
        files: Option<(PathBuf, FileHashes)>,
    ) -> io::Result<Self> {
        let all: BTreeMap<_, _> = variables.clone().into_iter().chain(secrets.clone()).collect();
        let (files, directories) = match files {
            Some((path, hashes)) => (Some(path.clone()), Directories::fixed(&path, hashes)?),
            None => (None, Directories::default()),
        };
        Ok(Self {
            variables: all.into_iter().collect(),
            masker: Masker::new(secrets.values())?,
            files,
            granted: Vec::new(),
            directories,
        })
    }

    pub fn granting(mut self, granted: &[Grant]) -> io::Result<Self> {
        for Grant { host, guest } in granted {
            self.directories.grant(host, guest)?;
        }
        Ok(Self { granted: granted.into(), ..self })
    }

    /// No input, no sockets, and nothing of the host's that can be written but what was granted.
    pub(super) fn wasi(&self, log: &Log) -> wasmtime::Result<WasiCtx> {
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).envs(&self.variables);
        wasi.stdout(log.writer(Stream::Stdout)).stderr(log.writer(Stream::Stderr));
        // Deployed files are on a local disk, so reading them on the guest's own thread is brief, and is charged
        // to its tenant. A granted directory may hold a pipe, or be on the network.
        wasi.allow_blocking_current_thread(self.granted.is_empty());
        if let Some(files) = &self.files {
            wasi.preopened_dir(files, "/", FsPerms::ReadOnly)?;
        }
        for Grant { host, guest } in &self.granted {
            wasi.preopened_dir(host, guest, FsPerms::ReadWrite)?;
        }
        Ok(wasi.build())
    }
}
