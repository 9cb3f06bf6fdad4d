//! The workloads' guest under `warpbox run`, which does a round for each line that it is sent.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use workloads::Round;

use crate::driver::CONNECTIONS;
use crate::sample::Contender;

pub struct Guest {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Guest {
    /// It makes its inputs and its reference while the caller carries on.
    pub fn start(wasm: &Path, args: &str, flags: &str) -> Result<Self> {
        let warpbox = std::env::current_exe()?.with_file_name("warpbox");
        let mut command = Command::new(&warpbox);
        command.args(["run", "--timeout", "60s"]).args(flags.split(' '));
        command.arg(wasm).args(args.split(' ')).env_remove(CONNECTIONS);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot start {}", warpbox.display()))?;
        let input = child.stdin.take().context("no pipe")?;
        let output = child.stdout.take().context("no pipe")?;
        Ok(Self { child, input, output: BufReader::new(output).lines() })
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.output.next().context("the guest stopped; its own error is above")??)
    }
}

impl Contender for Guest {
    fn prepare(&mut self) -> Result<()> {
        let line = self.line()?;
        ensure!(line == "ready", "the guest said `{line}`");
        Ok(())
    }

    fn round(&mut self, round: Round) -> Result<f64> {
        writeln!(self.input, "{}", round.word())?;
        Ok(self.line()?.parse()?)
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
