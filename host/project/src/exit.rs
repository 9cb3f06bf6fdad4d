//! The adapter for WASI preview 1 turns every exit code but 0 into 1. WASI 0.2 has a function that keeps
//! the code, and its core type is that of `proc_exit`, so a module can import it instead.

use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW_1;
use wasm_encoder::reencode::Error;
use wasm_encoder::{EntityType, ImportSection, Module, RawSection};
use wasmparser::{Parser, Payload};

use crate::world::WASI;
use crate::{Code, Result};

/// What a module imports after [`keep_code`].
pub fn world() -> String {
    format!("package warpbox:exit; world exiting {{ import wasi:cli/exit@{WASI}; }}")
}

pub fn keep_code(module: &[u8]) -> Result<Vec<u8>> {
    redirect(module)
        .map_err(|error| Code::CompileFailed.because(format!("the compiler made no valid module: {error}")))
}

fn redirect(bytes: &[u8]) -> std::result::Result<Vec<u8>, Error> {
    let mut module = Module::new();
    let interface = format!("wasi:cli/exit@{WASI}");
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::ImportSection(old) => {
                let mut imports = ImportSection::new();
                for import in old.into_imports() {
                    let import = import?;
                    let (from, name) = match (import.module, import.name) {
                        (PREVIEW_1, "proc_exit") => (interface.as_str(), "exit-with-code"),
                        other => other,
                    };
                    imports.import(from, name, EntityType::try_from(import.ty)?);
                }
                module.section(&imports);
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    module
                        .section(&RawSection { id, data: &bytes[range.start as usize..range.end as usize] });
                }
            }
        }
    }
    Ok(module.finish())
}
