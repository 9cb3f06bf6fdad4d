//! Runs a compiler as a child process of the current [`Job`], within limits on its time and its memory. The job's
//! owner is charged for the child's processor time and its output, and the child is killed if the job must stop.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::{Error, Job, Result};

/// A backstop on what is kept of a compiler's output. Its owner's `code-memory` is charged for it as it comes.
const MAX_OUTPUT_BYTES: usize = 512 << 20;
pub(crate) const MAX_LOG_BYTES: usize = 64 << 10;
/// What a pipe holds on Linux.
const PIECE_BYTES: usize = 64 << 10;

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

/// The child must call [`end_with_parent`](crate::end_with_parent).
pub fn run(command: &mut Command, input: &[u8], limits: Limits) -> Result<Reply> {
    let job = Job::current();
    job.take_turn()?;
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| {
        Error::Unavailable(format!("cannot start {}: {error}", command.get_program().display()))
    })?;
    let stdin = child.stdin.take();
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    std::thread::scope(|scope| {
        // A child that dies early closes the pipe, and its exit status tells the rest.
        scope.spawn(move || {
            if let Some(mut pipe) = stdin {
                let _ = pipe.write_all(input);
            }
        });
        let output = scope.spawn(|| drain(stdout, MAX_OUTPUT_BYTES, |bytes| job.hold(bytes).is_ok()));
        let log = scope.spawn(|| drain(stderr, MAX_LOG_BYTES, |_| true));
        let status = supervise(&mut child, limits, &job).inspect_err(|_| {
            let _ = child.kill();
            let _ = child.wait();
        })?;
        let output = output.join().unwrap_or_default();
        let log = log.join().unwrap_or_default();
        job.check()?;
        Ok(if status.success() {
            Ok(output)
        } else {
            Err(format!("{} ({status})", String::from_utf8_lossy(&log).trim()))
        })
    })
}

/// Reads a pipe to its end. It keeps at most `most` bytes, and none from the first piece that `may_keep` refuses.
fn drain(pipe: Option<impl Read>, most: usize, may_keep: impl Fn(u64) -> bool) -> Vec<u8> {
    let mut kept = Vec::new();
    let Some(mut pipe) = pipe else { return kept };
    let mut piece = Vec::new();
    loop {
        piece.clear();
        let wanted = PIECE_BYTES.min(most - kept.len());
        let _ = pipe.by_ref().take(wanted as u64).read_to_end(&mut piece);
        if piece.is_empty() || !may_keep(piece.len() as u64) {
            break;
        }
        kept.extend_from_slice(&piece);
    }
    let _ = std::io::copy(&mut pipe, &mut std::io::sink());
    kept
}

/// Memory is watched rather than capped, since a CUDA context reserves far more addresses than it uses.
fn supervise(child: &mut Child, limits: Limits, job: &Job) -> Result<ExitStatus> {
    let started = Instant::now();
    let mut charged = Duration::ZERO;
    loop {
        // This comes first, because a child that has ended can be asked only until it has been waited for.
        let usage = usage(child.id()).unwrap_or_default();
        job.owner().charge_processor_time(usage.processor_time.saturating_sub(charged));
        charged = charged.max(usage.processor_time);
        job.check()?;
        if let Some(status) =
            child.try_wait().map_err(|error| Error::Unavailable(format!("lost the compiler: {error}")))?
        {
            return Ok(status);
        }
        let excess = if started.elapsed() > limits.time {
            format!("ran for more than {:?} (`compile-time`)", limits.time)
        } else if usage.resident_bytes > limits.memory_bytes {
            format!("used more than {} MiB (`compile-memory`)", limits.memory_bytes >> 20)
        } else {
            // A twentieth of the time so far, so that waiting adds about 5% at most to all but the shortest runs.
            std::thread::sleep(
                (started.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(10)),
            );
            continue;
        };
        return Err(Error::Failed(format!(
            "the compiler {excess} and was stopped; simplify the source, or raise the limit"
        )));
    }
}

#[derive(Default)]
struct Usage {
    processor_time: Duration,
    resident_bytes: u64,
}

#[cfg(target_os = "linux")]
fn usage(pid: u32) -> Option<Usage> {
    // The fields as proc_pid_stat(5) numbers them. The state is the first after the name, which may hold spaces.
    const STATE: usize = 3;
    const USER_TICKS: usize = 14;
    const SYSTEM_TICKS: usize = 15;
    const RESIDENT_PAGES: usize = 24;

    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_, fields) = stat.rsplit_once(')')?;
    let field = |number: usize| fields.split_whitespace().nth(number - STATE)?.parse::<u64>().ok();
    let ticks = field(USER_TICKS)? + field(SYSTEM_TICKS)?;
    Some(Usage {
        processor_time: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
        resident_bytes: field(RESIDENT_PAGES)? * rustix::param::page_size() as u64,
    })
}

#[cfg(not(target_os = "linux"))]
fn usage(_pid: u32) -> Option<Usage> {
    None
}
