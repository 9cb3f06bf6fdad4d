//! Scenarios whose outcome shows from outside the guest.

use std::hint::black_box;

use warpbox::{Buffer, Result};

use crate::{many_rounds, module, threads};

fn descend(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(descend(depth + 1)) + 1 }
}

pub fn run(scenario: &str, args: &[String]) -> Result<()> {
    let slow_kernel = || {
        module()?
            .kernel("spin")?
            .launch(threads(1), (many_rounds(), &Buffer::<i32>::zeroed(2)?, &Buffer::<i32>::zeroed(1)?))
    };
    match scenario {
        "unseen" => module()?.kernel("set")?.launch(threads(2), (1, &Buffer::<i32>::zeroed(1)?))?,
        "fail" => std::process::exit(1),
        "leave-work" => slow_kernel()?,
        "loop" => {
            slow_kernel()?;
            while black_box(true) {}
        }
        "sleep" => std::thread::sleep(std::time::Duration::from_secs(1000)),
        "recurse" => {
            slow_kernel()?;
            descend(0);
        }
        "grow" => drop(black_box(vec![1u8; 64 << 20])),
        "echo" => println!("{args:?} {:?}", std::env::vars().collect::<Vec<_>>()),
        "load" => drop(warpbox::store::load_file::<u8>(&args[0], ..)?.to_vec()?),
        "cat" => {
            for path in args {
                println!("{:?}", std::fs::read_to_string(path).ok());
            }
        }
        _ => panic!("there is no scenario `{scenario}`"),
    }
    Ok(())
}
