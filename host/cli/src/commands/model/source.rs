//! A model on this machine's disk. Its user is trusted, and the model is not.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use warpbox_model::{BoxFuture, Files, Reader};
use warpbox_onnx::{Model, excerpt};
use warpbox_runtime::{Code, Key, Result};

use crate::files::io_error;

/// How a file starts that Git LFS has left in place of a large one.
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// Of a plain file only, since opening a pipe could wait for ever.
fn open(path: &Path) -> Result<File> {
    let failed = |error| io_error("read", path, &error);
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(Code::InvalidArgument
            .because(format!("{path:?} is not a plain file; name the model's .onnx file")));
    }
    File::open(path).map_err(failed)
}

/// It gives even a model that needs what we lack.
pub(super) fn describe(path: &Path) -> Result<Model> {
    let failed = |error| io_error("read", path, &error);
    let mut file = open(path)?;
    let mut start = Vec::new();
    (&file)
        .take(LFS_POINTER.len() as u64)
        .read_to_end(&mut start)
        .and_then(|_| file.rewind())
        .map_err(failed)?;
    if start == LFS_POINTER {
        return Err(Code::InvalidArgument
            .because(format!("{path:?} only points to a model; fetch that with `git lfs pull`")));
    }
    Model::read(&file, file.metadata().map_err(failed)?.len(), |_| Ok(()))
}

/// Reads a model without a device, and refuses one that cannot run.
pub fn read_model(path: &Path) -> Result<Model> {
    let model = describe(path)?;
    model.check_supported()?;
    for name in model.external_files() {
        external_path(path, name)?;
    }
    Ok(model)
}

/// Where one of a model's [external files](Model::external_files) is. A link may lead only into the model's folder, or into
/// the one that the model itself is linked to, as in a hub's cache.
pub fn external_path(model: &Path, name: &str) -> Result<PathBuf> {
    let real = |path: &Path| path.canonicalize().map_err(|error| io_error("read", path, &error));
    let named = model.with_file_name(name);
    let path = real(&named)?;
    if path.is_file()
        && (path.starts_with(real(&model.with_file_name("."))?) || path.parent() == real(model)?.parent())
    {
        return Ok(path);
    }
    let name = excerpt(name);
    Err(Code::AccessDenied.because(format!(
        "this model's external data `{name}` is not a plain file, or is a link out of its folder; copy the data there"
    )))
}

/// For a process that opens one model, once.
pub(super) struct OnDisk(pub PathBuf);

impl Files for OnDisk {
    fn identify<'a>(&'a self, external: Option<&'a str>) -> BoxFuture<'a, Result<Key>> {
        Box::pin(async move { Ok(Key::new(&[external.unwrap_or_default().as_bytes()])) })
    }

    fn open(&self, external: Option<&str>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(match external {
            Some(name) => open(&external_path(&self.0, name)?)?,
            None => open(&self.0)?,
        }))
    }
}
