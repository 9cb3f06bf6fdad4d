//! NVIDIA's Multi-Process Service (MPS), which runs the kernels of several processes on a GPU at once.
//!
//! The daemon listens in a scratch folder, so it serves only the processes that [`Mps::admit`] points there, and no
//! setting of the GPU changes. It is told to quit when the [`Mps`] is dropped, or when this process dies.

use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::TempDir;

const CONTROL: &str = "nvidia-cuda-mps-control";
/// What goes before [`CONTROL`], so that no use of it can hang.
const TIME_LIMIT: &str = "timeout --kill-after 2 15";
/// The shell's exit status for a program that is not installed.
const NOT_FOUND: i32 = 127;

pub struct Mps {
    /// A shell that sends `quit` once its input closes. That happens however this process ends.
    keeper: Child,
    folder: TempDir,
}

impl Mps {
    /// `None` if MPS is not installed.
    pub fn start() -> Result<Option<Self>> {
        let folder = tempfile::tempdir()?;
        let keeper = shell(folder.path(), &format!("read -r _; echo quit | {TIME_LIMIT} {CONTROL}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // In a group of its own, it outlives an interrupt from the terminal.
            .process_group(0)
            .spawn()?;
        let mps = Self { keeper, folder };
        let answer = mps.control("-d", "")?;
        if answer.status == Some(NOT_FOUND) {
            return Ok(None);
        }
        ensure!(answer.status == Some(0), "`{CONTROL} -d` failed: {answer:?}");
        Ok(Some(mps))
    }

    /// Makes a command's process a client of this daemon.
    pub fn admit(&self, command: &mut Command) {
        set_environment(command, self.folder.path());
    }

    /// How many processes it serves. One that cannot reach the daemon silently runs without it.
    pub fn clients(&self) -> Result<usize> {
        let mut count = 0;
        for server in self.control("", "get_server_list\n")?.process_ids() {
            count += self.control("", &format!("get_client_list {server}\n"))?.process_ids().len();
        }
        Ok(count)
    }

    /// What the daemon and its server have logged.
    pub fn logs(&self) -> String {
        let read = |name| std::fs::read_to_string(self.folder.path().join(name)).unwrap_or_default();
        ["control.log", "server.log"].map(read).concat()
    }

    fn control(&self, flags: &str, input: &str) -> Result<Answer> {
        // Files stand in for pipes, which the daemon would inherit and hold open.
        let mut commands = tempfile::tempfile()?;
        commands.write_all(input.as_bytes())?;
        commands.rewind()?;
        let mut output = tempfile::tempfile()?;
        let status = shell(self.folder.path(), &format!("{TIME_LIMIT} {CONTROL} {flags}"))
            .stdin(commands)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .status()?;
        let mut text = String::new();
        output.rewind()?;
        output.read_to_string(&mut text)?;
        Ok(Answer { status: status.code(), text })
    }
}

impl Drop for Mps {
    fn drop(&mut self) {
        // Waiting closes the keeper's input first.
        let _ = self.keeper.wait();
    }
}

/// How a use of [`CONTROL`] ended, and what it printed.
#[derive(Debug)]
struct Answer {
    status: Option<i32>,
    text: String,
}

impl Answer {
    fn process_ids(&self) -> Vec<u32> {
        self.text.lines().filter_map(|line| line.trim().parse().ok()).collect()
    }
}

fn shell(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    set_environment(&mut command, folder);
    command
}

fn set_environment(command: &mut Command, folder: &Path) {
    command.env("CUDA_MPS_PIPE_DIRECTORY", folder).env("CUDA_MPS_LOG_DIRECTORY", folder);
    // MPS runs with its own defaults. Warpbox's many connections for each process would leave room for few clients.
    for (name, _) in warpbox_runtime::CUDA_ENVIRONMENT {
        command.env_remove(name);
    }
}
