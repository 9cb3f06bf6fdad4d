//! An ONNX model as a function: the model server that the binary carries, with the model's files.

use std::path::Path;

use warpbox_runtime::Result;
use warpbox_server::api::Name;

use super::App;
use super::file_list::{FileList, Source};
use crate::commands::model::{external_path, read_model};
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
        for name in read_model(path)?.external_files() {
            let source = Source { host: external_path(path, name)?, guest: name.into() };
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
