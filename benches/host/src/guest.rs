//! `benches/guest` under the `warpbox` beside this program. It does a round for each line that it is sent.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

pub struct Guest {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Guest {
    /// `flags` go to `warpbox run`, and `args` to the guest.
    pub fn start(flags: &[&str], wasm: &Path, args: &[&str]) -> Result<Self> {
        let mut command = Command::new(crate::warpbox()?);
        command.arg("run").args(flags).arg(wasm).args(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        Ok(Self { child, output })
    }

    /// Runs a round, and returns its seconds.
    pub fn round(&mut self) -> Result<f64> {
        writeln!(self.child.stdin.as_mut().context("no pipe")?)?;
        Ok(self.output.next().context("the guest failed")??.parse()?)
    }

    /// Closes its input, and waits for it to exit.
    pub fn finish(mut self) -> Result<()> {
        ensure!(self.child.wait()?.success(), "the guest failed");
        Ok(())
    }
}
