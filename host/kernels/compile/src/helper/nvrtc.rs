//! Calls NVRTC, which is loaded by its full path.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use serde::{Deserialize, Serialize};

use super::failure;
use super::headers::IMPLIED;
use crate::toolkit::children;
use crate::{Architecture, CudaOptions, Error, Result};

type Program = *mut c_void;
type Strings = *const *const c_char;

/// What NVRTC made of a source.
#[derive(Debug, Serialize, Deserialize)]
pub struct Compiled {
    pub ptx: String,
    /// The symbol of each instantiation that was asked for, in order.
    pub symbols: Vec<String>,
}

/// Words of a log, and what to do about them. They come of sources that were written for `nvcc`.
const ADVICE: [(&str, &str); 3] = [
    (
        "open source file \"curand",
        "cuRAND's headers come apart from NVRTC's: `pip install nvidia-curand` beside it",
    ),
    (
        "open source file",
        "a source sees CUDA's device headers, the usual ones of C and C++, and those that are passed with it. `warpbox build` \
         passes a project's own, and the `kernel` commands the headers under the source's folder and under each \
         `-I`; no other file is opened",
    ),
    (
        "host functions are not allowed",
        "a source holds only device code: mark helpers `__device__`, and put the host's code inside \
         `#ifndef __CUDACC_RTC__`",
    ),
];

fn with_advice(error: Error) -> Error {
    let log = error.to_string();
    let advice = ADVICE.iter().find(|(words, _)| log.contains(words));
    advice.map_or(error, |(_, advice)| Error::Failed(format!("{log}\n   = help: {advice}")))
}

/// Everything here lasts until the helper exits, so nothing is freed.
pub(super) struct Library(libloading::Library);

/// Strings for C, and the array of pointers to them.
fn c_strings<T: Into<Vec<u8>>>(texts: impl IntoIterator<Item = T>) -> (Vec<CString>, Vec<*const c_char>) {
    let owned: Vec<CString> = texts.into_iter().map(|text| CString::new(text).unwrap_or_default()).collect();
    let pointers = owned.iter().map(|text| text.as_ptr()).collect();
    (owned, pointers)
}

impl Library {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: these are NVIDIA's libraries, from where the operator installed them.
        let load = |path: &Path| unsafe { libloading::Library::new(path) };
        // NVRTC opens its built-ins by name later, which works without the disk once they are loaded.
        let folder = path.parent().unwrap_or(path);
        for builtins in children(folder, "libnvrtc-builtins.so.") {
            std::mem::forget(load(&builtins));
        }
        load(path)
            .map(Self)
            .map_err(|error| Error::Unavailable(format!("cannot load {}: {error}", path.display())))
    }

    /// # Safety
    /// `F` must be the function's type in `nvrtc.h`.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type.
        let symbol = unsafe { self.0.get::<F>(name) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|error| Error::Unavailable(format!("NVRTC lacks `{name}`: {error}")))
    }

    pub fn compile(
        &self,
        name: &str,
        source: &str,
        headers: &BTreeMap<String, Vec<u8>>,
        options: &CudaOptions,
        architecture: Architecture,
    ) -> Result<Compiled> {
        let (_texts, texts) = c_strings([source.trim_start_matches('\u{feff}'), name]);
        let (_bodies, bodies) = c_strings(headers.values().map(|text| &text[..]));
        let (_names, names) = c_strings(headers.keys().map(String::as_str));
        let (_wanted, wanted) = c_strings(options.instantiations.iter().map(String::as_str));
        let is_debug = options.compiler_flags.iter().any(|flag| flag == "-G" || flag == "--device-debug");
        // Line information costs nothing at run time, and lets a fault name its source line. `nvcc` has
        // `__int128` without being asked.
        let mut our_flags = vec![
            format!("--gpu-architecture=compute_{architecture}"),
            "--device-int128".into(),
            format!("--pre-include={IMPLIED}"),
        ];
        if !is_debug {
            our_flags.push("-lineinfo".into());
        }
        let implied = ["--device-int128", "-device-int128", "--generate-line-info", "-lineinfo"];
        let asked = options.compiler_flags.iter().filter(|flag| !implied.contains(&flag.as_str()));
        let (_flags, flags) = c_strings(our_flags.into_iter().chain(asked.cloned()));

        // SAFETY: the types are those of `nvrtc.h`. Each pointer is to a string or array above, which
        // outlives the calls, and each count is that array's length.
        unsafe {
            type Create = unsafe extern "C" fn(
                *mut Program,
                *const c_char,
                *const c_char,
                c_int,
                Strings,
                Strings,
            ) -> c_int;
            let mut program = null_mut();
            let create: Create = self.function("nvrtcCreateProgram")?;
            let status = create(
                &mut program,
                texts[0],
                texts[1],
                names.len() as c_int,
                bodies.as_ptr(),
                names.as_ptr(),
            );
            if status != 0 {
                return Err(Error::Invalid(format!(
                    "NVRTC refused the source or its headers (status {status})"
                )));
            }
            let add: unsafe extern "C" fn(Program, *const c_char) -> c_int =
                self.function("nvrtcAddNameExpression")?;
            for expression in &wanted {
                add(program, *expression);
            }
            let compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int =
                self.function("nvrtcCompileProgram")?;
            if compile(program, flags.len() as c_int, flags.as_ptr()) != 0 {
                return Err(with_advice(failure(&self.output(program, "nvrtcGetProgramLog")?)));
            }
            let lower: unsafe extern "C" fn(Program, *const c_char, *mut *const c_char) -> c_int =
                self.function("nvrtcGetLoweredName")?;
            let symbols = wanted.iter().map(|expression| {
                let mut symbol = null();
                let is_found = lower(program, *expression, &mut symbol) == 0 && !symbol.is_null();
                if is_found { CStr::from_ptr(symbol).to_string_lossy().into_owned() } else { String::new() }
            });
            let ptx =
                String::from_utf8_lossy(&self.output(program, "nvrtcGetPTX")?).trim_end_matches('\0').into();
            Ok(Compiled { ptx, symbols: symbols.collect() })
        }
    }

    /// # Safety
    /// `program` must be live, and `getter` must fill a buffer whose size `{getter}Size` gives.
    unsafe fn output(&self, program: Program, getter: &str) -> Result<Vec<u8>> {
        // SAFETY: both pairs that this is used for have these types, and the buffer has the size asked for.
        unsafe {
            let get_size: unsafe extern "C" fn(Program, *mut usize) -> c_int =
                self.function(&format!("{getter}Size"))?;
            let get: unsafe extern "C" fn(Program, *mut u8) -> c_int = self.function(getter)?;
            let mut size = 0;
            if get_size(program, &mut size) != 0 {
                return Ok(Vec::new());
            }
            let mut bytes = vec![0; size];
            get(program, bytes.as_mut_ptr());
            Ok(bytes)
        }
    }
}
