//! A guest's private temporary folder: a small file system in the host's memory, as Linux's tmpfs is.
//!
//! It is served through `wasi:filesystem`, as one more preopened directory, so that every language's own
//! file functions work on it. Calls on other descriptors go on to wasmtime's implementation.
//!
//! Every file, folder and block is paid for from the budget that the guest's memories grow from, so
//! `guest-memory` bounds them all together. The folder is made when the guest first asks for its
//! directories, and is dropped with the guest's store. Nothing reaches a disk, so not even a crash leaves
//! anything behind.

mod interface;
mod streams;
mod tree;

use std::sync::Arc;

use wasmtime::component::{HasData, Linker, ResourceTable};
use wasmtime_wasi::WasiCtx;
use wasmtime_wasi::filesystem::WasiFilesystemCtxView;
use wasmtime_wasi::p2::bindings::filesystem::{preopens, types};

use self::tree::Node;
use crate::memory_limit::{Budget, MemoryLimit};

pub(crate) struct TemporaryFolder {
    budget: Budget,
    root: Option<Arc<Node>>,
}

impl TemporaryFolder {
    pub fn new(memory: &MemoryLimit) -> Self {
        Self { budget: memory.budget.clone(), root: None }
    }

    pub fn beside<'a>(&'a mut self, wasi: &'a mut WasiCtx, table: &'a mut ResourceTable) -> Files<'a> {
        Files { granted: WasiFilesystemCtxView { ctx: wasi.filesystem(), table }, temporary: self }
    }
}

/// All of a guest's files.
pub(crate) struct Files<'a> {
    granted: WasiFilesystemCtxView<'a>,
    temporary: &'a mut TemporaryFolder,
}

struct HasFiles;

impl HasData for HasFiles {
    type Data<'a> = Files<'a>;
}

/// Replaces `wasi:filesystem`, so call it after adding WASI.
pub(crate) fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    files: fn(&mut T) -> Files<'_>,
) -> wasmtime::Result<()> {
    linker.allow_shadowing(true);
    types::add_to_linker::<T, HasFiles>(linker, files)?;
    preopens::add_to_linker::<T, HasFiles>(linker, files)?;
    linker.allow_shadowing(false);
    Ok(())
}
