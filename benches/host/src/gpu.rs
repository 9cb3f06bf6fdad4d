//! A guest under `warpbox run`, against a native program that does the same.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::guest::Guest;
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
        let mut guest = Guest::start(&["--device", "cuda:0"], self.guest, &[name, &size.to_string()])?;
        let samples = interleave([&mut || guest.round(), &mut native]);
        guest.finish()?;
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
        let bump = self.native.function("bump")?;
        let counter = self.native.words(32)?;
        let stream = self.stream;
        let samples = self.race(name, COUNT, || {
            stream.fill(counter, 32, 0)?;
            let time = seconds(|| {
                for _ in 0..COUNT {
                    stream.launch(bump, 1, 32, [counter])?;
                }
                stream.synchronize()
            })?;
            self.holds(counter, 32, COUNT)?;
            Ok(time)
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
        let bump = self.native.function("bump")?;
        let counter = self.native.words(32)?;
        let stream = self.stream;
        let word = self.native.pinned_word()?;
        let samples = self.race(name, COUNT, || {
            stream.fill(counter, 32, 0)?;
            seconds(|| {
                for number in 1..=COUNT {
                    stream.launch(bump, 1, 32, [counter])?;
                    ensure!(stream.fetch(word, counter)? == number, "the native result is wrong");
                }
                Ok(())
            })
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
        let device = self.native.words(WORDS)?;
        let mut back = vec![0; data.len()];
        let samples = self.race(name, WORDS, || {
            back.fill(1);
            let up = seconds(|| self.native.upload(device, &data))?;
            let down = seconds(|| self.native.download(&mut back, device))?;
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
        let saxpy = self.native.function("saxpy")?;
        let x = self.native.words(N)?;
        let y = self.native.words(N)?;
        let stream = self.stream;
        stream.fill(x, N, 1.25f32.to_bits())?;
        let launch = || stream.launch(saxpy, N / 256, 256, [N.into(), 2f32.to_bits().into(), x, y]);
        let samples = self.race(name, N, || {
            stream.fill(y, N, 0.5f32.to_bits())?;
            launch()?;
            let time = stream.time(launch)?;
            for part in [y, y + 4 * u64::from(N - 1024)] {
                self.holds(part, 1024, 5.5f32.to_bits())?;
            }
            Ok(time)
        })?;
        report(name, "ms", samples.map(|sample| sample.map(|time| time * 1e3)), "unguarded");
        Ok(())
    }

    fn overlap(&self, name: &str) -> Result<()> {
        const STEPS: u32 = 250_000;
        const THREADS: u32 = 16 * 128;
        let churn = self.native.function("churn")?;
        let states = self.native.words(8 * THREADS)?;
        let wanted = (0..STEPS).fold(1u32, |x, _| (x ^ x >> 15).wrapping_mul(0x2c1b_3c6d).wrapping_add(1));
        let eight = (0..8).map(|_| self.native.stream()).collect::<Result<Vec<_>>>()?;
        for (streams, against) in
            [(&[self.stream; 8][..], "one native stream"), (&eight, "eight native streams")]
        {
            let samples = self.race(name, STEPS, || {
                self.stream.fill(states, 8 * THREADS, 1)?;
                self.stream.synchronize()?;
                let time = seconds(|| {
                    for (stream, index) in streams.iter().zip(0u64..) {
                        let state = states + 4 * index * u64::from(THREADS);
                        stream.launch(churn, 16, 128, [STEPS.into(), state])?;
                    }
                    for stream in streams {
                        stream.synchronize()?;
                    }
                    Ok(())
                })?;
                self.holds(states, 8 * THREADS, wanted)?;
                Ok(time)
            })?;
            report(name, "kernels a ms", samples.map(|sample| sample.map(|time| 8e-3 / time)), against);
        }
        Ok(())
    }
}
