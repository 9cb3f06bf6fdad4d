//! A thousand tenants, and the loss of their cell.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::{Latencies, Server};

const TENANTS: usize = 1000;
const COMPONENTS: u8 = 30;
const DEPLOYERS: usize = 4;
const KILLS: usize = 3;

pub fn thousand_tenants(server: &Server) -> Result<()> {
    let before = server.memory_bytes()?;
    let start = Instant::now();
    let names: Vec<String> = (0..TENANTS).map(|index| format!("t{index}")).collect();
    std::thread::scope(|scope| {
        let deploy = |names: &[String]| -> Result<()> {
            for name in names {
                server.add(name, 1)?;
            }
            Ok(())
        };
        let deployers: Vec<_> =
            names.chunks(TENANTS / DEPLOYERS).map(|names| scope.spawn(move || deploy(names))).collect();
        for deployer in deployers {
            deployer.join().expect("it does not panic")?;
        }
        anyhow::Ok(())
    })?;
    println!("{TENANTS} tenants deployed one component in {:.1} s", start.elapsed().as_secs_f64());
    for pass in ["each one's first request", "each one's second"] {
        let times = names.iter().map(|name| server.check(name)).collect::<Result<_>>()?;
        println!("{pass}: {}", Latencies::new(times));
    }
    let each = server.memory_bytes()?.saturating_sub(before) / TENANTS as u64;
    println!("host memory for each idle tenant: {} KiB", each >> 10);
    let after_a_pause = |name: &String| {
        std::thread::sleep(Duration::from_millis(20));
        server.check(name)
    };
    let times = names[..100].iter().map(after_a_pause).collect::<Result<_>>()?;
    println!("with the whole server idle for 20 ms before each: {}", Latencies::new(times));
    Ok(())
}

/// Each tenant's component ends in a custom section of its own, so that none shares another's code.
pub fn own_components(server: &Server) -> Result<()> {
    let before = server.memory_bytes()?;
    for index in 0..COMPONENTS {
        let name = format!("own{index}");
        let section = [0, 3, 1, b'n', index];
        server.deploy(&name, 1, &[&server.function[..], &section].concat(), &[])?;
        server.check(&name)?;
    }
    let each = server.memory_bytes()?.saturating_sub(before) / u64::from(COMPONENTS);
    println!(
        "host memory for each of {COMPONENTS} idle tenants with components of their own: {} KiB",
        each >> 10
    );
    Ok(())
}

pub fn killed_cell(server: &Server) -> Result<()> {
    for _ in 0..KILLS {
        server.await_spare()?;
        server.check("first")?;
        let cells = server.cells()?;
        let shared = cells.iter().find(|cell| cell["kind"] == "shared").and_then(|cell| cell["pid"].as_i64());
        let pid = shared.and_then(|pid| Pid::from_raw(pid as i32)).context("no shared cell")?;
        let start = Instant::now();
        kill_process(pid, Signal::KILL)?;
        while server.check("first").is_err() {
            ensure!(start.elapsed().as_secs() < 10, "it never served again");
        }
        println!("from killing the cell to a right answer: {:.1} ms", start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}
