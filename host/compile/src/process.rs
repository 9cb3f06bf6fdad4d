//! Runs a compiler as a child process, within limits on its time, its memory and their number.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::{Error, Result};

const MAX_CHILDREN: usize = 4;
const MAX_OUTPUT_BYTES: u64 = 512 << 20;
pub(crate) const MAX_LOG_BYTES: usize = 64 << 10;

/// For one compilation.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    pub memory_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(120), memory_bytes: 4 << 30 }
    }
}

/// What a child wrote to its output if it succeeded, and else its complaint.
pub type Reply = std::result::Result<Vec<u8>, String>;

static CHILDREN: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

/// A place among the children that may run at once.
struct Turn;

impl Turn {
    fn wait() -> Self {
        let mut running = CHILDREN.0.lock();
        CHILDREN.1.wait_while(&mut running, |running| *running == MAX_CHILDREN);
        *running += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *CHILDREN.0.lock() -= 1;
        CHILDREN.1.notify_one();
    }
}

pub fn run(command: &mut Command, input: &[u8], limits: Limits) -> Result<Reply> {
    let _turn = Turn::wait();
    crate::helper::end_with_parent(command);
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| {
        Error::Unavailable(format!("cannot start {}: {error}", command.get_program().display()))
    })?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    std::thread::scope(|scope| {
        // A child that dies early closes the pipe, and its exit status tells the rest.
        scope.spawn(|| stdin.map(|mut pipe| pipe.write_all(input)));
        let output = scope.spawn(|| drain(stdout, MAX_OUTPUT_BYTES));
        let log = scope.spawn(|| drain(stderr, MAX_LOG_BYTES as u64));
        let status = supervise(&mut child, limits);
        if status.is_err() {
            let _ = child.kill();
            let _ = child.wait();
        }
        let (status, [output, log]) =
            (status?, [output, log].map(|reader| reader.join().unwrap_or_default()));
        Ok(if status.success() {
            Ok(output)
        } else {
            Err(format!("{} ({status})", String::from_utf8_lossy(&log).trim()))
        })
    })
}

fn drain(pipe: Option<impl Read>, most: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = pipe.by_ref().take(most).read_to_end(&mut bytes);
        let _ = std::io::copy(&mut pipe, &mut std::io::sink());
    }
    bytes
}

/// Memory is watched rather than capped, since a CUDA context reserves far more addresses than it uses.
fn supervise(child: &mut Child, limits: Limits) -> Result<std::process::ExitStatus> {
    let started = Instant::now();
    loop {
        if let Some(status) =
            child.try_wait().map_err(|error| Error::Unavailable(format!("lost the compiler: {error}")))?
        {
            return Ok(status);
        }
        let excess = if started.elapsed() > limits.time {
            format!("ran for more than {:?} (`compile-time`)", limits.time)
        } else if resident_bytes(child.id()).is_some_and(|bytes| bytes > limits.memory_bytes) {
            format!("used more than {} MiB (`compile-memory`)", limits.memory_bytes >> 20)
        } else {
            std::thread::sleep(
                (started.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(10)),
            );
            continue;
        };
        return Err(Error::Failed(format!(
            "the compiler {excess} and was stopped; simplify the source, or raise that limit"
        )));
    }
}

fn resident_bytes(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: u64 = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    Some(kib << 10)
}
