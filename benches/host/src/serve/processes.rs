//! Native tenants with a process each. They are this program, as `lone-process`, and do a round for each line of input.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::mps::Mps;

/// The most that a round may take. The first includes each process's start of CUDA.
const ROUND_LIMIT: Duration = Duration::from_secs(20);
/// How long the processes have to exit by themselves, before they are killed.
const EXIT_LIMIT: Duration = Duration::from_secs(5);

/// They end when it is dropped.
pub struct Processes(Vec<Process>);

struct Process {
    child: Child,
    /// What it prints. A thread reads that, so that a wait for it can have a time limit.
    lines: Receiver<String>,
}

impl Processes {
    /// Their kernel loops `kernel_rounds` times. Without `mps`, they take turns on the GPU.
    pub fn start(count: usize, kernel_rounds: u64, mps: Option<&Mps>) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["lone-process", &kernel_rounds.to_string()]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        if let Some(mps) = mps {
            mps.admit(&mut command);
        }
        let mut processes = Self(Vec::new());
        for _ in 0..count {
            let mut child = command.spawn()?;
            let output = BufReader::new(child.stdout.take().context("no pipe")?);
            let (sender, lines) = mpsc::channel();
            std::thread::spawn(move || {
                for line in output.lines().map_while(Result::ok) {
                    let _ = sender.send(line);
                }
            });
            processes.0.push(Process { child, lines });
        }
        Ok(processes)
    }

    /// All do a round at once. Returns the sum of their launches in a second.
    pub fn round(&mut self) -> Result<f64> {
        for process in &mut self.0 {
            writeln!(process.child.stdin.as_mut().context("no pipe")?)?;
        }
        let deadline = Instant::now() + ROUND_LIMIT;
        let mut sum = 0.0;
        for process in &self.0 {
            let line = process.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            sum += line.context("a process stopped or hung")?.parse::<f64>()?;
        }
        Ok(sum)
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        for process in &mut self.0 {
            drop(process.child.stdin.take());
        }
        let deadline = Instant::now() + EXIT_LIMIT;
        for process in &mut self.0 {
            while matches!(process.child.try_wait(), Ok(None)) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
            // One that is stuck in the driver may never end, so nothing waits after this.
            let _ = process.child.kill();
        }
    }
}
