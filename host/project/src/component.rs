//! Makes a component of a core module that was built for WASI preview 1.

use std::path::{Path, PathBuf};

use wasi_preview1_component_adapter_provider as adapters;
use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::project::Project;
use crate::{Code, Result, exit, files, world};

/// The project's WIT, parsed.
pub struct World {
    pub resolve: Resolve,
    pub id: WorldId,
}

impl World {
    pub fn of(project: &Project) -> Result<Self> {
        let mut resolve = Resolve::default();
        let package = resolve.push_dir(project.work("wit")).map(|(package, _)| package);
        let id = package.and_then(|package| resolve.select_world(&[package], Some(world::NAME)));
        let id = id.map_err(|error| Code::CompileFailed.because(format!("the WIT is wrong: {error:#}")))?;
        Ok(Self { resolve, id })
    }

    /// Takes `wasi:cli/run` out of the exports, and says whether it was there. The adapter then
    /// exports it, and calls the module's `main`.
    pub fn leave_run_to_main(&mut self) -> bool {
        let is_run = |key: &_| self.resolve.name_world_key(key).starts_with("wasi:cli/run@");
        let run = self.resolve.worlds[self.id].exports.keys().find(|key| is_run(key)).cloned();
        run.is_some_and(|key| self.resolve.worlds[self.id].exports.shift_remove(&key).is_some())
    }

    /// Adds to `module` the types of a world of our own, which can refer to all of this one's packages.
    pub fn embed_another(&mut self, module: &mut Vec<u8>, wit: &str) -> Result<()> {
        let resolve = &mut self.resolve;
        let package = resolve.push_str("another.wit", wit);
        package
            .and_then(|package| resolve.select_world(&[package], None))
            .and_then(|id| wit_component::embed_component_metadata(module, resolve, id, StringEncoding::UTF8))
            .map_err(|error| Code::CompileFailed.because(format!("the WIT does not fit the SDK: {error:#}")))
    }

    /// Writes the component beside the module, and returns its path.
    pub fn wrap(mut self, module: &Path, has_main: bool) -> Result<PathBuf> {
        let adapter = if has_main {
            adapters::WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER
        } else {
            adapters::WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER
        };
        let mut bytes = exit::keep_code(&files::read(module)?)?;
        self.embed_another(&mut bytes, &exit::world())?;
        let component = wit_component::embed_component_metadata(&mut bytes, &self.resolve, self.id, StringEncoding::UTF8)
            .and_then(|()| {
                let mut encoder = ComponentEncoder::default();
                encoder.validate(true).module(&bytes)?.adapter(adapters::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, adapter)?.encode()
            })
            .map_err(|error| {
                Code::CompileFailed.because(format!(
                    "the program does not fit its world: {error:#}\nIs `http` set as it should be in warpbox-guest.toml?"
                ))
            })?;
        let path = module.with_file_name("component.wasm");
        files::write(&path, component)?;
        Ok(path)
    }
}
