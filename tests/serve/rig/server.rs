//! The server's process.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Client, eventually, process};
use crate::support::daemon::Daemon;
use crate::support::{Warpbox, guest, on_device, warpbox};

/// The test function. It is compiled into the cache once, so that no test's limits have to allow for that.
pub fn function() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let path = guest("test_function");
        Server::launch(warpbox("serve --device cpu --limit spares=0").arg(&path), folder());
        path
    })
}

fn folder() -> Arc<TempDir> {
    Arc::new(tempfile::tempdir().unwrap())
}

/// A running `warpbox serve`. It is killed when it is dropped.
pub struct Server {
    daemon: Daemon,
    pub url: String,
    /// Its working directory, with `warpbox.toml`, `operator.key` and `state`.
    pub folder: Arc<TempDir>,
}

impl Server {
    /// Serves the test function alone, with no tenants or keys.
    pub fn app(flags: &str) -> Self {
        Self::launch(on_device("serve").arg(function()).args(flags), folder())
    }

    /// Serves many tenants, with these lines of `[limits]` in its configuration.
    pub fn with_limits(limits: &str) -> Self {
        function();
        let folder = folder();
        std::fs::write(folder.path().join("warpbox.toml"), format!("[limits]\n{limits}")).unwrap();
        Self::launch(Self::command(), folder)
    }

    pub fn command() -> Warpbox {
        on_device("serve --config warpbox.toml")
    }

    pub fn launch(command: Warpbox, folder: Arc<TempDir>) -> Self {
        let mut command = command.args("--listen 0").env("TMPDIR", folder.path());
        command.0.current_dir(folder.path());
        let daemon = Daemon::start(command);
        Self { url: daemon.address.clone(), daemon, folder }
    }

    /// Kills it if it is running, and starts another on the same state.
    pub fn restart(self) -> Self {
        let folder = self.folder.clone();
        drop(self);
        Self::launch(Self::command(), folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn pid(&self) -> u32 {
        self.daemon.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        process::signal(self.pid(), signal);
    }

    /// Waits for it to exit by itself.
    pub fn exit(&mut self) -> ExitStatus {
        eventually("the server has exited", || self.daemon.child.try_wait().unwrap().is_some());
        self.daemon.child.wait().unwrap()
    }

    pub fn log(&self) -> String {
        self.daemon.log()
    }

    #[track_caller]
    pub fn logged(&self, words: &[&str]) -> Value {
        self.daemon.logged(words)
    }

    pub fn anonymous(&self) -> Client {
        Client::new(&self.url)
    }

    pub fn operator(&self) -> Client {
        let key = std::fs::read_to_string(self.path("operator.key")).ok();
        self.anonymous().with_key(key.as_deref().map(str::trim))
    }

    /// A command that manages it, run in its folder with the client's key.
    pub fn cli(&self, client: &Client, args: &str) -> Warpbox {
        let mut command = warpbox(args).env("WARPBOX_SERVER", &self.url).env("WARPBOX_KEY", client.key());
        command.0.current_dir(self.folder.path()).env_remove("WARPBOX_KEY_FILE").env_remove("WARPBOX_TENANT");
        command
    }

    /// What it and its cells have resident, in MiB.
    pub fn memory(&self) -> f64 {
        let cells = self.operator().cells().into_iter().filter_map(|cell| cell["pid"].as_u64());
        cells.map(|pid| pid as u32).chain([self.pid()]).map(process::memory).sum()
    }
}
