//! Where things are, and how to run the binary.

pub mod case;
#[allow(dead_code, reason = "it serves the other test targets")]
pub mod daemon;
pub mod long_sums;
#[allow(dead_code, reason = "each test target uses some of it")]
pub mod onnx;
pub mod rig;
pub mod script;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// The unpacked archive of `cargo xtask gpu-bundle`, if the tests run from one.
fn bundle() -> Option<PathBuf> {
    std::env::var_os("WARPBOX_TEST_BUNDLE").map(PathBuf::from)
}

/// A bundle has no repository, so its `run.sh` skips the tests that call this.
pub fn repository() -> PathBuf {
    assert!(bundle().is_none(), "this test needs the repository, and cannot run from a bundle");
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn binary() -> PathBuf {
    bundle().map_or(env!("CARGO_BIN_EXE_warpbox").into(), |bundle| bundle.join("warpbox"))
}

pub fn data() -> PathBuf {
    bundle().map_or_else(|| repository().join("tests/data"), |bundle| bundle.join("data"))
}

pub fn cache() -> PathBuf {
    bundle().unwrap_or(env!("CARGO_TARGET_TMPDIR").into()).join("cache")
}

pub fn device() -> String {
    std::env::var("WARPBOX_TEST_DEVICE").unwrap_or("cpu".into())
}

pub fn on_gpu() -> bool {
    device() != "cpu"
}

/// The device under test, for a test that is ignored because it needs a GPU.
#[track_caller]
pub fn gpu() -> String {
    assert!(on_gpu(), "this test needs a GPU; name one in WARPBOX_TEST_DEVICE, such as `cuda:0`");
    device()
}

/// Processes take turns on a GPU, which would upset the tests of what overlaps. They run alone.
static DEVICE: LazyLock<RwLock<()>> = LazyLock::new(RwLock::default);

pub fn alone() -> RwLockWriteGuard<'static, ()> {
    DEVICE.write().unwrap_or_else(|poisoned| poisoned.into_inner())
}

pub fn among_others() -> RwLockReadGuard<'static, ()> {
    DEVICE.read().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// The path of a guest. Outside a bundle, the first call builds them all.
pub fn guest(name: &str) -> PathBuf {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let args = "build --locked --release --target wasm32-wasip2 -p test-guest -p nn-guest -p test-function -p saxpy -p overrun -p image-pipeline -p workloads -p distances -p bench-offload -p composition";
        let mut cargo = Command::new(env!("CARGO"));
        let output = cargo.args(args.split(' ')).arg("--target-dir").arg(target).output().unwrap();
        assert!(
            output.status.success(),
            "use `cargo xtask test`\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        target.join("wasm32-wasip2/release")
    };
    BUILT
        .get_or_init(|| bundle().map_or_else(build, |bundle| bundle.join("guests")))
        .join(format!("{name}.wasm"))
}

/// A command line of the `warpbox` binary that has not run yet.
pub struct Warpbox(pub Command);

/// The binary, with some arguments that hold no spaces.
pub fn warpbox(args: &str) -> Warpbox {
    let mut command = Command::new(binary());
    command.env("WARPBOX_CACHE_DIR", cache()).env_remove("WARPBOX_LOG").args(args.split_whitespace());
    Warpbox(command)
}

/// The same on the device under test.
pub fn on_device(args: &str) -> Warpbox {
    warpbox(args).arg("--device").arg(device())
}

impl Warpbox {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.0.arg(arg);
        self
    }

    pub fn args(mut self, args: &str) -> Self {
        self.0.args(args.split_whitespace());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn run(self) -> Ran {
        let _turn = among_others();
        self.run_now()
    }

    pub fn run_alone(self) -> Ran {
        let _turn = alone();
        self.run_now()
    }

    fn run_now(mut self) -> Ran {
        let output = self.0.output().unwrap();
        Ran {
            status: output.status.code(),
            out: String::from_utf8_lossy(&output.stdout).into_owned(),
            err: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// `ok`, or the code of a failure that was reported as one should be.
    pub fn outcome(&self) -> &str {
        let code = self.err.lines().find_map(|line| Some(line.strip_prefix("error[")?.split_once("]: ")?.0));
        match (self.status, code) {
            (Some(0), None) => "ok",
            (Some(1), Some(code)) => code,
            _ => "crashed",
        }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.outcome(), "ok", "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn fails(self, code: &str, words: &str) -> Self {
        assert!(
            self.outcome() == code && self.err.contains(words),
            "expected {code} and `{words}`: {self:#?}"
        );
        self
    }
}

pub fn json(path: impl AsRef<Path>) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Runs `check` on a few threads, and returns its complaints.
pub fn complaints<T: Sync>(items: &[T], check: impl Fn(&T) -> Result<(), String> + Sync) -> Vec<String> {
    let next = std::sync::atomic::AtomicUsize::new(0);
    let threads = std::thread::available_parallelism().unwrap().get().min(6);
    let work = || {
        let mine = std::iter::from_fn(|| items.get(next.fetch_add(1, std::sync::atomic::Ordering::Relaxed)));
        mine.filter_map(|item| check(item).err()).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}
