//! Cells in a temporary directory, with tenants that each have the test function.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal};
use tempfile::TempDir;
use tokio::task::JoinHandle;
use warpbox_cell::*;

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn guest(name: &str) -> PathBuf {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let args = "build --locked --release --target wasm32-wasip2 -p test-function -p saxpy-http";
        let output = Command::new(env!("CARGO"))
            .args(args.split(' '))
            .arg("--target-dir")
            .arg(target)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "use `cargo xtask test`\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        target.join("wasm32-wasip2/release")
    };
    BUILT.get_or_init(build).join(format!("{name}.wasm"))
}

pub fn blob(path: PathBuf) -> Blob {
    Blob { hash: blake3::hash(&std::fs::read(&path).unwrap()).into(), path }
}

pub fn options(folder: &TempDir) -> Options {
    let mut options = Options::new(env!("CARGO_BIN_EXE_test-cell").into(), folder.path().join("scratch"));
    options.cache_directory = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("cell-cache"));
    options.devices = vec!["cpu".into()];
    options.spares = 0;
    options
}

pub struct Rig {
    pub cells: Cells,
    pub folder: TempDir,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(change: impl FnOnce(&mut Options)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut options = options(&folder);
        change(&mut options);
        guest("test_function");
        let (cells, mut receiver) = Cells::start(options).await.unwrap();
        let events = Arc::new(Mutex::new(Vec::new()));
        let sink = events.clone();
        tokio::spawn(async move {
            while let Some(event) = receiver.recv().await {
                sink.lock().push(event);
            }
        });
        Self { cells, folder, events }
    }

    pub fn user(&self, name: &str) -> User {
        let function = Function {
            warm: false,
            tenant: name.into(),
            name: "test".into(),
            version: fresh_version(),
            component: blob(guest("test_function")),
            files: Default::default(),
            directories: Default::default(),
            env: Default::default(),
            secrets: Default::default(),
        };
        User { cells: self.cells.clone(), tenant: Tenant::named(name), function }
    }

    pub fn file(&self, name: &str, bytes: &[u8]) -> Blob {
        let path = self.folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        blob(path)
    }

    pub fn events<T>(&self, pick: impl Fn(&Event) -> Option<T>) -> Vec<T> {
        self.events.lock().iter().filter_map(pick).collect()
    }

    pub fn log(&self) -> Vec<LogLine> {
        self.events(|event| if let Event::Log(line) = event { Some(line.clone()) } else { None })
    }

    /// Waits for a line with these words.
    pub async fn logged(&self, words: &str) -> LogLine {
        found(words, || self.log().into_iter().find(|line| line.text.contains(words))).await
    }

    pub async fn cell(&self, kind: CellKind) -> CellStatus {
        found("a ready cell", || {
            self.cells.status().into_iter().find(|cell| cell.kind == kind && cell.is_ready)
        })
        .await
    }

    pub fn kinds(&self) -> Vec<(CellKind, Option<String>)> {
        self.cells.status().into_iter().map(|cell| (cell.kind, cell.tenant)).collect()
    }

    pub async fn idle(&self) {
        until("no request is left", || self.cells.status().iter().all(|cell| cell.requests == 0)).await;
    }
}

pub fn fresh_version() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed)
}

#[derive(Clone)]
pub struct User {
    cells: Cells,
    pub tenant: Tenant,
    pub function: Function,
}

impl User {
    /// The request's id is its URI.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>> {
        let function = self.function.clone();
        let tenant = self.tenant.clone();
        let id = request.uri().to_string();
        self.cells.invoke(function.into(), tenant.into(), &id, request).await
    }

    pub async fn open(&self, route: &str) -> Result<Response<Body>> {
        self.send(Request::get(format!("/{route}")).body(body("")).unwrap()).await
    }

    pub async fn call(&self, route: &str) -> Result<String> {
        text(self.open(route).await?).await
    }

    pub async fn get(&self, route: &str) -> String {
        self.call(route).await.unwrap()
    }

    pub async fn fails(&self, route: &str) -> Error {
        self.call(route).await.unwrap_err()
    }

    pub fn begin(&self, route: &'static str) -> JoinHandle<Result<String>> {
        let user = self.clone();
        tokio::spawn(async move { user.call(route).await })
    }

    pub fn usage(&self) -> Usage {
        self.cells.usage().get(&self.tenant.name).copied().unwrap_or_default()
    }

    pub async fn holds(&self, bytes: u64) {
        until(&format!("{bytes} bytes are in use"), || self.usage().gpu_memory == bytes).await;
    }
}

pub fn body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(Into::into).boxed_unsync()
}

pub async fn text(response: Response<Body>) -> Result<String> {
    let body = response.into_body().collect().await.map_err(|error| *error.downcast::<Error>().unwrap())?;
    Ok(String::from_utf8(body.to_bytes().into()).unwrap())
}

pub fn signal(cell: &CellStatus, signal: Signal) {
    rustix::process::kill_process(pid(cell), signal).unwrap();
}

pub fn is_alive(cell: &CellStatus) -> bool {
    rustix::process::test_kill_process(pid(cell)).is_ok()
}

fn pid(cell: &CellStatus) -> Pid {
    Pid::from_raw(cell.pid.unwrap() as i32).unwrap()
}

pub async fn found<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = std::time::Instant::now();
    loop {
        if let Some(value) = look() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    found(what, || holds().then_some(())).await;
}

#[track_caller]
pub fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "expected `{words}` in: {text}");
}
