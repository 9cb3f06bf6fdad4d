//! What a request that launches one kernel costs: by language, by its kind of instance, and by its function's files.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Latencies, Server};

/// The HTTP template of each is in the folder of guests.
const LANGUAGES: [&str; 3] = ["rust", "python", "js"];
const MANY_FILES: usize = 1000;
const PAUSE: Duration = Duration::from_millis(20);

/// The seconds that a template takes to answer.
fn call(server: &Server, tenant: &str) -> Result<f64> {
    let path = format!("/{tenant}/f");
    let start = Instant::now();
    let answer = server.send("GET", &path, &[])?;
    ensure!(answer == "3x + 2 = 5 8 11\n", "{tenant} answered {answer}");
    Ok(start.elapsed().as_secs_f64())
}

fn measure(server: &Server, tenant: &str) -> Result<()> {
    for _ in 0..50 {
        call(server, tenant)?;
    }
    let back_to_back = (0..300).map(|_| call(server, tenant)).collect::<Result<_>>()?;
    let mut after_pause = Vec::new();
    for _ in 0..30 {
        std::thread::sleep(PAUSE);
        after_pause.push(call(server, tenant)?);
    }
    println!("{tenant}, back to back: {}", Latencies::new(back_to_back));
    println!("{tenant}, after {PAUSE:?}: {}", Latencies::new(after_pause));
    Ok(())
}

pub fn run(server: &Server, guests: &Path) -> Result<()> {
    let template = |language: &str| fs::read(guests.join(format!("http-{language}.wasm")));
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("file");
    fs::write(&file, "some bytes")?;
    let names: Vec<String> = (0..MANY_FILES).map(|index| format!("file{index}")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), file.clone())).collect();
    let tenant = format!("rust-{MANY_FILES}-files");
    server.deploy(&tenant, 1, &template("rust")?, &files)?;
    measure(server, &tenant)?;
    for language in LANGUAGES {
        let component = template(language)?;
        let tenant = format!("{language}-fresh");
        server.deploy(&tenant, 1, &component, &[])?;
        measure(server, &tenant)?;
        let tenant = format!("{language}-warm");
        server.deploy_warm(&tenant, &component)?;
        measure(server, &tenant)?;
    }
    Ok(())
}
