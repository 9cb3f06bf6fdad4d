//! An ONNX model as a function: the model server that the binary carries, with the model's files.

use std::path::{Component, Path, PathBuf};

use warpbox_runtime::{Code, Result};
use warpbox_server::api::Name;

use super::App;
use super::file_list::{FileList, Source};
use crate::files;

pub(super) const SERVER: &[u8] = include_bytes!("../../../serving/model-server/model-server.wasm");

/// The model server loads and compiles its model when it is asked this.
const READY_PATH: &str = "/v2/health/ready";

impl App {
    /// It has the flags' files and variables already, which override the model's.
    pub(super) fn add_model(&mut self, path: &Path, name: Option<&Name>) -> Result<()> {
        let file_name = path.file_name().unwrap_or_default();
        let mut own = FileList::new();
        Source { host: path.into(), guest: file_name.into() }.add_to(&mut own)?;
        for location in Vec::<String>::new() {
            let source = external_data(path, Path::new(&location))?;
            files::complain(&format!("The model has external data in {:?}", source.host));
            source.add_to(&mut own)?;
        }
        own.append(&mut self.files);
        self.files = own;

        let name = name.map_or(self.default_name.as_str(), Name::as_str);
        for (variable, value) in [("MODEL_FILE", &*file_name.to_string_lossy()), ("MODEL_NAME", name)] {
            self.env.entry(variable.into()).or_insert_with(|| value.into());
        }
        self.warm = true;
        if self.ready.is_none() {
            self.ready = READY_PATH.parse().ok();
        }
        Ok(())
    }
}

/// The model chose this path, so it must not lead to the user's other files, by itself or through a link.
fn external_data(model: &Path, location: &Path) -> Result<Source> {
    let outside = || {
        Code::AccessDenied.because(format!(
            "the model's external data {location:?} is not a file in the model's folder; copy it there, and \
             have the model name it by a relative path"
        ))
    };
    if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let guest: PathBuf = location.components().filter(|part| *part != Component::CurDir).collect();
    let host = model.with_file_name(&guest);
    let resolve = |path: &Path| path.canonicalize().map_err(|error| files::io_error("read", path, &error));
    let file = resolve(&host)?;
    let is_in_folder = file.starts_with(resolve(&model.with_file_name("."))?);
    // In a cache such as Hugging Face's, the model and its data are both links into one other folder.
    let is_beside_model = file.parent() == resolve(model)?.parent();
    if !(file.is_file() && (is_in_folder || is_beside_model)) {
        return Err(outside());
    }
    Ok(Source { host, guest })
}
