//! Finding and running the languages' tools.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Code, Error, Result};

/// Where a project's own tools are.
const LOCAL_FOLDERS: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];

pub struct Tool {
    pub program: &'static str,
    /// The command that installs it.
    pub install: &'static str,
}

impl Tool {
    /// Looks in the project's own environment, and then on `PATH`.
    pub fn find(&self, root: &Path) -> Result<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders =
            LOCAL_FOLDERS.map(|folder| root.join(folder)).into_iter().chain(env::split_paths(&path));
        let found = folders
            .filter(|folder| folder.is_absolute())
            .find_map(|folder| which::which(folder.join(self.program)).ok());
        found.ok_or_else(|| self.missing())
    }

    /// A command that runs it in `root`.
    pub fn command(&self, root: &Path) -> Result<Command> {
        let mut command = Command::new(self.find(root)?);
        command.current_dir(root);
        Ok(command)
    }

    pub fn missing(&self) -> Error {
        Code::Unsupported
            .because(format!("{} was not found. To install it:\n    {}", self.program, self.install))
    }

    /// The first line of what it says to `argument`, such as `--version`.
    pub fn version(&self, root: &Path, argument: &str) -> Result<String> {
        let answer = ask(self.command(root)?.arg(argument)).ok_or_else(|| {
            Code::Unsupported
                .because(format!("{} does not run. To install it again:\n    {}", self.program, self.install))
        })?;
        Ok(answer.lines().next().unwrap_or_default().into())
    }
}

/// What a command prints, if it succeeds.
pub fn ask(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Runs a step of a build. All that it prints goes to standard error.
pub fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(io::stderr())).map(drop)
}

/// The same, but returns its standard output.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output =
        output.map_err(|error| Code::Unsupported.because(format!("cannot start {program}: {error}")))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(Code::CompileFailed
            .because(format!("{program} failed ({}); its messages are above", output.status)))
    }
}
