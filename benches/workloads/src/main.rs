//! The guest: runs a workload as a sequential program, which names no device and no stream.

mod instance;
mod recorded;

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use instance::{Instance, Program};
use workloads::{Round, Size};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: workloads.wasm NAME MODE

  test [INSTANCES]  run at test size, check every element, and print `ok` and a digest of the results;
                    several instances run in turn, and are read only when all have been launched
  bench [test]      print `ready`, then run a round at full or test size for each line of input (`whole`,
                    `resident` or `scrubbed`), check a sample, and print the round's seconds
  recorded BUFFERS  the same for `tiny` as a recorded plan, whose runs take so many buffers in turn";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [name, "test"] => test(name, 1),
        [name, "test", count] => match count.parse() {
            Ok(count @ 1..) => test(name, count),
            _ => Err(USAGE.into()),
        },
        [name, "bench"] => bench(name, Size::Full),
        [name, "bench", "test"] => bench(name, Size::Test),
        ["tiny", "recorded", count] => match count.parse() {
            Ok(count @ 1..) => recorded::bench(count),
            _ => Err(USAGE.into()),
        },
        _ => Err(USAGE.into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn test(name: &str, count: usize) -> Result<()> {
    let program = Program::load(workloads::plan(name, Size::Test)?)?;
    let mut instances = (0..count).map(|_| Instance::new(&program)).collect::<Result<Vec<_>>>()?;
    let (first, others) = instances.split_first_mut().ok_or(USAGE)?;
    if others.is_empty() {
        first.run_whole()?;
    } else {
        first.run_without_downloads()?;
        for other in others.iter_mut() {
            other.run_without_downloads()?;
        }
    }
    let digest = first.check_and_digest()?;
    for other in others.iter() {
        other.check_and_digest()?;
    }
    warpbox::synchronize()?;
    println!("ok {digest:016x}");
    Ok(())
}

fn bench(name: &str, size: Size) -> Result<()> {
    let program = Program::load(workloads::plan(name, size)?)?;
    let mut latest = None;
    println!("ready");
    for line in std::io::stdin().lines() {
        let round = Round::parse(line?.trim())?;
        if round == Round::Whole {
            // The old arrays go first, so that two sets never compete for memory.
            drop(latest.take());
            latest = Some(Instance::new(&program)?);
        }
        let instance = latest.as_mut().ok_or("the first round must be `whole`")?;
        if round == Round::Scrubbed {
            instance.scrub()?;
        }
        warpbox::synchronize()?;
        let start = Instant::now();
        if round == Round::Whole {
            instance.run_whole()?;
        } else {
            instance.run_resident()?;
        }
        warpbox::synchronize()?;
        let seconds = start.elapsed().as_secs_f64();
        instance.check_sample()?;
        println!("{seconds}");
    }
    Ok(())
}
