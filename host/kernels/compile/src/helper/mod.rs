//! The helper process, in which NVIDIA's compilers see a guest's text. A crash or a runaway there costs only that
//! process, and NVRTC is confined so that a source cannot read the host's files.
//!
//! A helper lives for one request, which it reads as JSON. It writes one reply: a zero byte and the result, or else
//! an [`Error`] as JSON. Or it turns into `ptxas`, which writes to a file.

mod headers;
mod link;
mod nvrtc;

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::{Command, ExitCode};

use serde::{Deserialize, Serialize};

pub use self::nvrtc::Compiled;
use crate::process::MAX_LOG_BYTES;
use crate::{Architecture, CudaOptions, Error, Gpu, Nvrtc, Result, confine};

/// The only argument that the helper program is given.
pub const HELPER_ARGUMENT: &str = "compile-helper";

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Compile {
        nvrtc: Nvrtc,
        name: String,
        source: String,
        options: CudaOptions,
        architecture: Architecture,
    },
    Assemble {
        ptx: String,
        gpu: Gpu,
    },
    /// Turns the helper into another program, which still ends with its parent.
    Execute {
        program: OsString,
        arguments: Vec<OsString>,
    },
}

/// Serves one request. Call it before starting any thread, and then exit: the process is confined.
pub fn run_helper() -> ExitCode {
    confine::end_with_parent();
    let reply = match serve() {
        Ok(result) => [&[0], &result[..]].concat(),
        Err(error) => serde_json::to_vec(&error).unwrap_or_default(),
    };
    let mut out = std::io::stdout();
    if out.write_all(&reply).and_then(|()| out.flush()).is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

pub(crate) fn decode(mut reply: Vec<u8>) -> Result<Vec<u8>> {
    if reply.first() == Some(&0) {
        reply.remove(0);
        return Ok(reply);
    }
    Err(serde_json::from_slice(&reply)
        .unwrap_or_else(|_| Error::Unavailable("the compile helper gave no reply".into())))
}

fn serve() -> Result<Vec<u8>> {
    let garbled =
        |error: &dyn std::fmt::Display| Error::Invalid(format!("the helper's request is garbled: {error}"));
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input).map_err(|error| garbled(&error))?;
    match serde_json::from_slice(&input).map_err(|error| garbled(&error))? {
        Request::Compile { nvrtc, name, source, options, architecture } => {
            // All that the compiler may see is read first. After that, no file can be opened.
            let library = nvrtc::Library::open(&nvrtc.library)?;
            let headers = headers::gather(&nvrtc.includes, &source, &options);
            confine::forbid_files()?;
            let compiled = library.compile(&name, &source, &headers, &options, architecture)?;
            serde_json::to_vec(&compiled).map_err(|error| garbled(&error))
        }
        Request::Assemble { ptx, gpu } => link::assemble(&ptx, gpu),
        Request::Execute { program, arguments } => {
            let error = execute(Command::new(&program).args(arguments));
            Err(Error::Unavailable(format!("cannot start {}: {error}", program.display())))
        }
    }
}

/// Returns only if it fails.
#[cfg(unix)]
fn execute(command: &mut Command) -> std::io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

#[cfg(not(unix))]
fn execute(_: &mut Command) -> std::io::Error {
    std::io::ErrorKind::Unsupported.into()
}

/// A compiler's log as an error. It quotes the guest's source, so control characters are replaced.
fn failure(log: &[u8]) -> Error {
    let log = String::from_utf8_lossy(&log[..log.len().min(MAX_LOG_BYTES)]).replace(['\0', '\r'], "");
    Error::Failed(log.trim().replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}"))
}
