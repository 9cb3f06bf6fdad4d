//! A `warpbox` that listens, and waiting for what it does in its own time.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Warpbox;

/// Polls until `holds` does, and fails the test after a minute, which is far more than anything should take.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A running server or lender. It is killed when it is dropped, and shows the end of its log if the test has failed.
pub struct Daemon {
    pub child: Child,
    /// Where it says that it listens.
    pub address: String,
    log: Arc<Mutex<String>>,
}

impl Daemon {
    pub fn start(Warpbox(mut command): Warpbox) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let out = child.stdout.take().unwrap();
        let err = child.stderr.take().unwrap();
        let mut daemon = Self { child, address: String::new(), log: Arc::default() };
        let log = daemon.log.clone();
        let lines = BufReader::new(err).lines().map_while(Result::ok);
        let reader = std::thread::spawn(move || {
            for line in lines {
                *log.lock().unwrap() += &(line + "\n");
            }
        });
        let line = BufReader::new(out).lines().next().and_then(Result::ok).unwrap_or_default();
        let Some(address) = line.strip_prefix("Listening on ") else {
            reader.join().unwrap();
            panic!("{command:?} did not start");
        };
        daemon.address = address.into();
        daemon
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The first line of its log that holds all of `words`, once there is one.
    #[track_caller]
    pub fn logged(&self, words: &[&str]) -> Value {
        let find =
            || self.log().lines().find(|line| words.iter().all(|word| line.contains(word))).map(String::from);
        eventually(&format!("it logged {words:?}"), || find().is_some());
        serde_json::from_str(&find().unwrap()).unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let notable: Vec<_> = log.lines().filter(|line| !line.contains("\"status\":20")).collect();
            eprintln!("The end of its log:\n{}", notable[notable.len().saturating_sub(15)..].join("\n"));
        }
    }
}
