//! The headers that a compilation may include, all held in memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::CudaOptions;
use crate::toolkit::children;

/// How the names of CUDA's device headers start. They may share a folder with any others.
const PREFIXES: &str = "cuda cub thrust nv/ crt/ cooperative_groups cuComplex.h curand mma.h builtin_types.h \
    channel_descriptor.h common_functions.h device_ driver_ host_config.h host_defines.h library_types.h \
    math_constants.h math_functions.h sm_ surface_ texture_ vector_";

/// NVRTC has no C library. These stand in for the headers that kernels include out of habit; it
/// declares their functions itself.
const STAND_INS: [(&str, &str); 7] = [
    ("stdint.h cstdint", include_str!("stand_ins/stdint.h")),
    ("limits.h climits", include_str!("stand_ins/limits.h")),
    ("math.h cmath float.h cfloat", include_str!("stand_ins/math.h")),
    ("stddef.h cstddef", include_str!("stand_ins/stddef.h")),
    ("stdlib.h cstdlib sys/types.h", include_str!("stand_ins/types.h")),
    ("algorithm", include_str!("stand_ins/algorithm.h")),
    ("assert.h cassert stdbool.h stdio.h cstdio string.h cstring", ""),
];

/// NVRTC has no C++ library either. Each of these headers is libcu++'s, with its names brought into `std`.
const FROM_LIBCUDACXX: &str = "array bit bitset complex concepts functional initializer_list iterator limits \
    numbers numeric optional ratio span tuple type_traits utility variant";

/// The header that comes before every source.
pub(super) const IMPLIED: &str = "warpbox/implied.h";

/// By include name. The guest's own come last, and so win.
pub(super) fn gather(folders: &[PathBuf], source: &str, options: &CudaOptions) -> BTreeMap<String, Vec<u8>> {
    let mut headers = BTreeMap::from([(IMPLIED.to_string(), include_bytes!("stand_ins/implied.h").to_vec())]);
    if options.texts().chain([source]).any(|text| text.contains("include")) {
        for (names, text) in STAND_INS {
            headers.extend(names.split(' ').map(|name| (name.to_string(), text.into())));
        }
        for name in FROM_LIBCUDACXX.split(' ') {
            let text =
                format!("#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n");
            headers.insert(name.into(), text.into());
        }
        headers.extend(folders.iter().flat_map(|folder| read_folder(folder)));
        // Kernels include the driver's header for its types, but NVRTC refuses to see a host's functions.
        if let Some(text) = headers.get_mut("cuda.h") {
            let mended =
                String::from_utf8_lossy(text).replace("#define CUDAAPI\n", "#define CUDAAPI __device__\n");
            *text = mended.into();
        }
        // Under nvcc, this one brings the C library's types.
        if let Some(text) = headers.get_mut("cuda_runtime.h") {
            text.extend_from_slice(b"\n#include <sys/types.h>\n");
        }
    }
    let of_guest =
        options.headers.iter().map(|(name, text)| (name.clone(), text.trim_start_matches('\u{feff}').into()));
    headers.extend(of_guest);
    headers.iter().map(|(name, text)| (name.clone(), with_whole_names(name, text, &headers))).collect()
}

/// NVRTC does not look beside a header that it has from memory. So each `#include "near.h"` that
/// means a neighbour is given that header's whole name.
fn with_whole_names(name: &str, text: &[u8], headers: &BTreeMap<String, Vec<u8>>) -> Vec<u8> {
    let rewrite = |line: &[u8]| {
        let directive =
            line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start().strip_prefix(b"include")?;
        let (near, rest) = str::from_utf8(directive).ok()?.trim_start().strip_prefix('"')?.split_once('"')?;
        let mut path: Vec<&str> = name.split('/').collect();
        path.pop();
        for step in near.split('/').filter(|step| *step != ".") {
            if step == ".." {
                path.pop()?;
            } else {
                path.push(step);
            }
        }
        let whole = path.join("/");
        headers.contains_key(&whole).then(|| format!("#include \"{whole}\"{rest}"))
    };
    let mut out = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        out.extend_from_slice(rewrite(line).as_ref().map_or(line, String::as_bytes));
    }
    out
}

fn read_folder(folder: &Path) -> impl Iterator<Item = (String, Vec<u8>)> {
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy() + "/";
        PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
    };
    let entries = children(folder, "")
        .into_iter()
        .filter(is_wanted)
        .flat_map(|top| WalkDir::new(top).follow_links(true));
    entries.flatten().filter(|entry| entry.file_type().is_file()).filter_map(move |entry| {
        Some((entry.path().strip_prefix(folder).ok()?.to_str()?.into(), std::fs::read(entry.path()).ok()?))
    })
}
