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

const TEMPLATE_ANSWER: &str = "3x + 2 = 5 8 11\n";

/// Times requests for a path, whose answer must start with `wanted`.
fn measure(server: &Server, label: &str, path: &str, wanted: &str) -> Result<()> {
    let call = || {
        let start = Instant::now();
        let answer = server.send("GET", path, &[])?;
        ensure!(answer.starts_with(wanted), "{path} answered {answer}");
        Ok(start.elapsed().as_secs_f64())
    };
    for _ in 0..50 {
        call()?;
    }
    let back_to_back = (0..300).map(|_| call()).collect::<Result<_>>()?;
    let mut after_pause = Vec::new();
    for _ in 0..30 {
        std::thread::sleep(PAUSE);
        after_pause.push(call()?);
    }
    println!("{label}, back to back: {}", Latencies::new(back_to_back));
    println!("{label}, after {PAUSE:?}: {}", Latencies::new(after_pause));
    Ok(())
}

fn measure_template(server: &Server, tenant: &str) -> Result<()> {
    measure(server, tenant, &format!("/{tenant}/f"), TEMPLATE_ANSWER)
}

pub fn run(server: &Server, guests: &Path) -> Result<()> {
    measure(server, "the server alone", "/_warpbox/health", "")?;
    measure(server, "a function that launches nothing", "/first/f/hello", "hello")?;
    let template = |language: &str| fs::read(guests.join(format!("http-{language}.wasm")));
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("file");
    fs::write(&file, "some bytes")?;
    let names: Vec<String> = (0..MANY_FILES).map(|index| format!("file{index}")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), file.clone())).collect();
    let tenant = format!("rust-{MANY_FILES}-files");
    server.deploy(&tenant, 1, &template("rust")?, &files)?;
    measure_template(server, &tenant)?;
    for language in LANGUAGES {
        let component = template(language)?;
        let tenant = format!("{language}-fresh");
        server.deploy(&tenant, 1, &component, &[])?;
        measure_template(server, &tenant)?;
        let tenant = format!("{language}-warm");
        server.deploy_warm(&tenant, &component)?;
        measure_template(server, &tenant)?;
    }
    Ok(())
}
