//! The `warpbox` beside this program, as a server or a lender.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// It is killed when it is dropped.
pub struct Daemon {
    child: Child,
    pub address: String,
}

impl Daemon {
    /// Its log is added to `VERB.log`.
    pub fn start(verb: &str, arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("warpbox"));
        arguments(command.args([verb, "--listen", "0"]));
        let log = File::options().create(true).append(true).open(format!("{verb}.log"))?;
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
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
