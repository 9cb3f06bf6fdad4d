//! A guest under `warpbox run`, against a native program that does the same.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::native::{Native, Stream};
use crate::sample::{Sample, interleave, report, seconds};

struct Bench<'a> {
    guest: &'a Path,
    native: Native,
    stream: Stream,
}

pub fn run(guest: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    let native = Native::open(crate::KERNELS)?;
    let bench = Bench { guest, stream: native.stream()?, native };
    for name in ["chain", "scatter", "round-trip", "upload", "download", "saxpy", "overlap"]
        .into_iter()
        .filter(|name| is_wanted(name))
    {
        match name {
            "chain" | "scatter" => bench.launches(name)?,
            "round-trip" => bench.round_trips(name)?,
            "upload" | "download" => bench.transfers(name)?,
            "saxpy" => bench.saxpy(name)?,
            _ => bench.overlap(name)?,
        }
    }
    Ok(())
}

impl Bench<'_> {
    /// The seconds of the guest's benchmark `name`, and of `native`.
    fn race(&self, name: &str, size: u32, mut native: impl FnMut() -> Result<f64>) -> Result<[Sample; 2]> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("warpbox"));
        command.args(["run", "--device", "cuda:0"]).arg(self.guest).arg(name).arg(size.to_string());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let mut lines = BufReader::new(output).lines();
        let mut guest = move || {
            writeln!(input)?;
            Ok(lines.next().context("the guest failed")??.parse()?)
        };
        let samples = interleave([&mut guest, &mut native]);
        drop(guest);
        ensure!(child.wait()?.success(), "the guest failed");
        samples
    }

    fn holds(&self, address: u64, count: u32, wanted: u32) -> Result<()> {
        let mut words = vec![0; count as usize];
        self.native.download(&mut words, address)?;
        ensure!(words.iter().all(|&word| word == wanted), "the native result is wrong");
        Ok(())
    }

    /// The baseline is one stream either way, which is the fastest for kernels this small.
    fn launches(&self, name: &str) -> Result<()> {
        const COUNT: u32 = 100_000;
        let (bump, counter, stream) = (self.native.function("bump")?, self.native.words(32)?, self.stream);
        let samples = self.race(name, COUNT, || {
            stream.fill(counter, 32, 0)?;
            let time = seconds(|| {
                (0..COUNT)
                    .try_for_each(|_| stream.launch(bump, 1, 32, [counter]))
                    .and_then(|()| stream.synchronize())
            })?;
            self.holds(counter, 32, COUNT).map(|()| time)
        })?;
        report(
            name,
            "us a launch",
            samples.map(|sample| sample.map(|time| time * 1e6 / f64::from(COUNT))),
            "one native stream",
        );
        Ok(())
    }

    fn round_trips(&self, name: &str) -> Result<()> {
        const COUNT: u32 = 5000;
        let (bump, counter, stream, word) =
            (self.native.function("bump")?, self.native.words(32)?, self.stream, self.native.pinned_word()?);
        let mut trip = |number| {
            stream.launch(bump, 1, 32, [counter])?;
            ensure!(stream.fetch(word, counter)? == number, "the native result is wrong");
            Ok(())
        };
        let samples = self.race(name, COUNT, || {
            stream.fill(counter, 32, 0).and_then(|()| seconds(|| (1..=COUNT).try_for_each(&mut trip)))
        })?;
        report(
            name,
            "us a launch and read",
            samples.map(|sample| sample.map(|time| time * 1e6 / f64::from(COUNT))),
            "native, pinned",
        );
        Ok(())
    }

    fn transfers(&self, name: &str) -> Result<()> {
        const WORDS: u32 = 64 << 20;
        let data: Vec<u32> = (0..WORDS).map(|n| n.wrapping_mul(0x9e37_79b9)).collect();
        let (device, mut back) = (self.native.words(WORDS)?, vec![0; data.len()]);
        let samples = self.race(name, WORDS, || {
            back.fill(1);
            let (up, down) = (
                seconds(|| self.native.upload(device, &data))?,
                seconds(|| self.native.download(&mut back, device))?,
            );
            ensure!(back == data, "the native result is wrong");
            Ok(if name == "upload" { up } else { down })
        })?;
        report(
            name,
            "GB/s",
            samples.map(|sample| sample.map(|time| f64::from(WORDS) * 4e-9 / time)),
            "pageable cuMemcpy",
        );
        Ok(())
    }

    fn saxpy(&self, name: &str) -> Result<()> {
        const N: u32 = 1 << 28;
        let (saxpy, x, y, stream) =
            (self.native.function("saxpy")?, self.native.words(N)?, self.native.words(N)?, self.stream);
        stream.fill(x, N, 1.25f32.to_bits())?;
        let launch = || stream.launch(saxpy, N / 256, 256, [N.into(), 2f32.to_bits().into(), x, y]);
        let samples = self.race(name, N, || {
            stream.fill(y, N, 0.5f32.to_bits())?;
            let time = launch().and_then(|()| stream.time(launch))?;
            [y, y + 4 * u64::from(N - 1024)]
                .into_iter()
                .try_for_each(|part| self.holds(part, 1024, 5.5f32.to_bits()))
                .map(|()| time)
        })?;
        report(name, "ms", samples.map(|sample| sample.map(|time| time * 1e3)), "unguarded");
        Ok(())
    }

    fn overlap(&self, name: &str) -> Result<()> {
        const STEPS: u32 = 250_000;
        const THREADS: u32 = 16 * 128;
        let (churn, states) = (self.native.function("churn")?, self.native.words(8 * THREADS)?);
        let wanted = (0..STEPS).fold(1u32, |x, _| (x ^ x >> 15).wrapping_mul(0x2c1b_3c6d).wrapping_add(1));
        let eight = (0..8).map(|_| self.native.stream()).collect::<Result<Vec<_>>>()?;
        for (streams, against) in
            [(&[self.stream; 8][..], "one native stream"), (&eight, "eight native streams")]
        {
            let launch = |(stream, index): (&Stream, u64)| {
                stream.launch(churn, 16, 128, [STEPS.into(), states + 4 * index * u64::from(THREADS)])
            };
            let samples = self.race(name, STEPS, || {
                self.stream.fill(states, 8 * THREADS, 1).and_then(|()| self.stream.synchronize())?;
                let time = seconds(|| {
                    streams
                        .iter()
                        .zip(0..)
                        .try_for_each(launch)
                        .and_then(|()| streams.iter().try_for_each(|stream| stream.synchronize()))
                })?;
                self.holds(states, 8 * THREADS, wanted).map(|()| time)
            })?;
            report(name, "kernels a ms", samples.map(|sample| sample.map(|time| 8e-3 / time)), against);
        }
        Ok(())
    }
}
