//! The `warpbox` beside this program, as a server or a lender.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// What becomes of its standard error.
#[derive(Clone, Copy)]
pub enum Log {
    /// It is added to `VERB.log`.
    Kept,
    /// It goes to a pipe that nobody reads.
    Stalled,
}

/// It is killed when it is dropped.
pub struct Daemon {
    child: Child,
    pub address: String,
}

impl Daemon {
    pub fn start(verb: &str, log: Log, arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        let mut command = Command::new(crate::warpbox()?);
        arguments(command.args([verb, "--listen", "0"]));
        let log = match log {
            Log::Kept => File::options().create(true).append(true).open(format!("{verb}.log"))?.into(),
            Log::Stalled => Stdio::piped(),
        };
        let child = command.stdout(Stdio::piped()).stderr(log).spawn()?;
        let mut daemon = Self { child, address: String::new() };
        let line = BufReader::new(daemon.child.stdout.take().context("no pipe")?).lines().next();
        let line = line.with_context(|| format!("`warpbox {verb}` did not start; see {verb}.log"))??;
        daemon.address = line.replace("Listening on ", "");
        Ok(daemon)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
