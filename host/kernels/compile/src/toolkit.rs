//! Finds NVRTC, `ptxas` and cuBLAS, in a CUDA installation or in NVIDIA's Python wheels.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

const NVRTC_WHEELS: &str = "nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nvrtc {
    pub library: PathBuf,
    /// The folders of the CUDA headers, which may be missing.
    pub includes: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Ptxas {
    pub path: PathBuf,
    /// Of its release of CUDA, such as 13 and 0.
    pub major: u32,
    pub minor: u32,
}

impl Ptxas {
    /// Whether a driver can load what it makes. The driver's version is such as 13000.
    pub fn suits(&self, driver_version: u32) -> bool {
        self.major <= driver_version / 1000
    }
}

/// Each tool is looked for when it is first needed.
#[derive(Debug)]
pub struct Toolkit {
    /// The only installation to look in, if there is one.
    root: Option<PathBuf>,
    nvrtc: OnceLock<Option<Nvrtc>>,
    ptxas: OnceLock<Option<Ptxas>>,
    cublas: OnceLock<Option<PathBuf>>,
}

impl Toolkit {
    /// Looks in `$WARPBOX_CUDA` alone if that is set, and else in all the usual places.
    pub fn from_environment() -> Self {
        Self {
            root: variable("WARPBOX_CUDA").map(PathBuf::from),
            nvrtc: OnceLock::new(),
            ptxas: OnceLock::new(),
            cublas: OnceLock::new(),
        }
    }

    pub fn at(root: PathBuf) -> Self {
        Self { root: Some(root), ..Self::from_environment() }
    }

    pub fn nvrtc(&self) -> Option<&Nvrtc> {
        self.nvrtc.get_or_init(|| search(self.root.as_deref(), nvrtc_in)).as_ref()
    }

    /// What to tell someone who lacks NVRTC or its headers.
    pub fn how_to_get_nvrtc(&self) -> String {
        let place = match &self.root {
            Some(root) => {
                format!("Only {root:?} was searched, since WARPBOX_CUDA names it; change or unset that.")
            }
            None => "If it is installed elsewhere, set WARPBOX_CUDA to its folder.".into(),
        };
        format!(
            "install the CUDA toolkit, or run\n    pip install {NVRTC_WHEELS}\n{place} PTX needs no compiler."
        )
    }

    pub fn ptxas(&self) -> Option<&Ptxas> {
        self.ptxas.get_or_init(|| search(self.root.as_deref(), ptxas_in)).as_ref()
    }

    /// The path of one that is not too new for the driver, whose version is such as 13000.
    pub fn cublas(&self, driver_version: u32) -> Option<&Path> {
        let names = ["libcublas.so.13", "libcublas.so.12"];
        let find = |root: &Path| library_in(root, &names[usize::from(driver_version < 13000)..]);
        self.cublas.get_or_init(|| search(self.root.as_deref(), find)).as_deref()
    }
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Tries each installation in turn.
fn search<T>(only: Option<&Path>, find: impl Fn(&Path) -> Option<T>) -> Option<T> {
    let within = |root: PathBuf| with_wheels(root).iter().find_map(|root| find(root));
    if let Some(root) = only {
        return within(root.into());
    }
    let named = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(variable)
        .map(PathBuf::from);
    let listed = ["LD_LIBRARY_PATH", "PATH"]
        .into_iter()
        .filter_map(variable)
        .flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    let above_listed = listed
        .filter(|folder| folder.is_absolute())
        .filter_map(|folder| folder.parent().map(Path::to_path_buf));
    let usual = ["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from);
    named
        .chain(above_listed)
        .chain(usual)
        .find_map(within)
        .or_else(|| python_path().into_iter().find_map(within))
}

/// A folder, and the places under it where wheels would be if it is a Python environment.
fn with_wheels(root: PathBuf) -> Vec<PathBuf> {
    let packages =
        children(&root.join("lib"), "python").into_iter().map(|python| python.join("site-packages"));
    let wheels: Vec<PathBuf> = packages.chain([root.clone()]).map(|folder| folder.join("nvidia")).collect();
    let layouts = ["cu13", "cuda_nvrtc", "cuda_nvcc", "cublas"];
    [root].into_iter().chain(wheels.iter().flat_map(|nvidia| layouts.map(|name| nvidia.join(name)))).collect()
}

/// Where the user's Python finds packages. Asking is slow, so it comes last.
fn python_path() -> Vec<PathBuf> {
    let script = "import sys; print(*sys.path, sep='\\n')";
    let output = Command::new("python3").args(["-c", script]).stdin(Stdio::null()).output();
    let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    text.lines().map(PathBuf::from).filter(|folder| folder.is_absolute()).collect()
}

/// The entries of a folder whose names start with `prefix`, in order.
pub(crate) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

fn library_in(root: &Path, names: &[&str]) -> Option<PathBuf> {
    let arch = env::consts::ARCH;
    let folders =
        ["lib64".into(), "lib".into(), format!("lib/{arch}-linux-gnu")].map(|folder| root.join(folder));
    let mut paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    std::path::absolute(paths.find(|path| path.is_file())?).ok()
}

fn nvrtc_in(root: &Path) -> Option<Nvrtc> {
    let arch = env::consts::ARCH;
    let library = library_in(root, &["libnvrtc.so.13", "libnvrtc.so.12"])?;
    // CUDA 12 has a wheel for each component, side by side.
    let siblings = ["../cuda_runtime", "../cuda_nvcc", "../cuda_cccl"].map(String::from);
    let homes = [".".into(), format!("targets/{arch}-linux")].into_iter().chain(siblings);
    let includes =
        homes.flat_map(|home| ["include", "include/cccl"].map(|folder| root.join(&home).join(folder)));
    let mut includes: Vec<PathBuf> = includes.filter_map(|folder| folder.canonicalize().ok()).collect();
    includes.sort();
    includes.dedup();
    Some(Nvrtc { library, includes })
}

fn ptxas_in(root: &Path) -> Option<Ptxas> {
    let path = Some(root.join("bin/ptxas")).filter(|path| path.is_file())?;
    let output = Command::new(&path).arg("--version").stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let (major, minor) = text.split_once("release ")?.1.split_once(',')?.0.split_once('.')?;
    Some(Ptxas { path, major: major.parse().ok()?, minor: minor.parse().ok()? })
}
