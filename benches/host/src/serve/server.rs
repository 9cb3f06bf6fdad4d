//! A real server, and calls of its admin API and of the test function.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::daemon::{Daemon, Log};

pub struct Server {
    daemon: Daemon,
    authorization: String,
    agent: ureq::Agent,
    pub function: Vec<u8>,
    device: String,
    flags: Vec<String>,
    folder: tempfile::TempDir,
}

/// An answer whose status is not a success.
#[derive(Debug)]
pub struct Refused {
    request: String,
    status: ureq::http::StatusCode,
    body: String,
}

impl Refused {
    /// Whether the server, or the test function in its own answer, gives this error code.
    pub fn has_code(&self, code: &str) -> bool {
        match serde_json::from_str::<Value>(&self.body) {
            Ok(answer) => answer["error"]["code"] == code,
            Err(_) => self.body.starts_with(&format!("error[{code}]")),
        }
    }
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} {}", self.request, self.status, self.body)
    }
}

impl std::error::Error for Refused {}

/// A kernel whose threads do only arithmetic.
#[derive(Clone, Copy)]
pub struct Work {
    pub blocks: u32,
    pub threads: u32,
    pub rounds: u64,
}

fn start_daemon(folder: &Path, device: &str, flags: &[String], log: Log) -> Result<Daemon> {
    Daemon::start("serve", log, |command| {
        command.args(["--device", device, "--kernel-timeout", "10s"]).args(flags);
        command.arg("--config").arg(folder.join("warpbox.toml"))
    })
}

impl Server {
    pub fn start(device: &str, function: &Path) -> Result<Self> {
        let server = Self::launch(device, function, &[])?;
        server.await_spare()?;
        Ok(server)
    }

    /// With some more flags.
    pub fn launch(device: &str, function: &Path, flags: &[&str]) -> Result<Self> {
        Self::launch_with(device, function, flags, Log::Kept)
    }

    pub fn launch_with(device: &str, function: &Path, flags: &[&str], log: Log) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("warpbox.toml"), "")?;
        let flags: Vec<String> = flags.iter().map(|flag| flag.to_string()).collect();
        let daemon = start_daemon(folder.path(), device, &flags, log)?;
        let settings = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_idle_connections_per_host(10);
        Ok(Self {
            daemon,
            authorization: format!(
                "Bearer {}",
                fs::read_to_string(folder.path().join("operator.key"))?.trim()
            ),
            agent: settings.timeout_global(Some(Duration::from_secs(60))).build().into(),
            function: fs::read(function)?,
            device: device.into(),
            flags,
            folder,
        })
    }

    /// Kills it, and starts another on the same state.
    pub fn restart(&mut self) -> Result<()> {
        self.daemon.kill();
        self.daemon = start_daemon(self.folder.path(), &self.device, &self.flags, Log::Kept)?;
        self.await_spare()
    }

    pub fn url(&self) -> &str {
        &self.daemon.address
    }

    /// A tenant whose one function is public, and is what `warpbox deploy` makes of a model.
    pub fn deploy_model(&self, tenant: &str, model: &Path) -> Result<()> {
        self.send("POST", &format!("/_warpbox/v1/tenants/{tenant}"), b"{}")?;
        let mut command = Command::new(crate::warpbox()?);
        command.arg("deploy").arg(model).args(["--public", "--tenant", tenant, "--server", self.url()]);
        let output = command.arg("--key-file").arg(self.folder.path().join("operator.key")).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Returns the answer's body. Any status but a success is a [`Refused`].
    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> Result<String> {
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.daemon.address));
        let request = request.header("authorization", &self.authorization);
        let mut response = if body.is_empty() {
            self.agent.run(request.body(())?)
        } else {
            self.agent.run(request.body(body)?)
        }?;
        let text = response.body_mut().read_to_string()?;
        if !response.status().is_success() {
            bail!(Refused { request: format!("{method} {path}"), status: response.status(), body: text });
        }
        Ok(text)
    }

    /// Posts a request and waits for nothing. Dropping the result abandons it.
    pub fn begin(&self, path: &str, body: &[u8]) -> Result<TcpStream> {
        let host = self.daemon.address.trim_start_matches("http://");
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {host}\r\nauthorization: {}\r\ncontent-length: {}\r\n\r\n",
            self.authorization,
            body.len()
        );
        let mut stream = TcpStream::connect(host)?;
        stream.write_all(&[head.as_bytes(), body].concat())?;
        Ok(stream)
    }

    /// A tenant with the test function.
    pub fn add(&self, tenant: &str, weight: u32) -> Result<()> {
        self.deploy(tenant, weight, &self.function, &[])
    }

    /// A tenant with one function, `f`.
    pub fn deploy(
        &self,
        tenant: &str,
        weight: u32,
        component: &[u8],
        files: &[(&str, PathBuf)],
    ) -> Result<()> {
        self.deploy_version(tenant, weight, component, files, json!({}))
    }

    /// The same with no files, for a function that keeps its instances.
    pub fn deploy_warm(&self, tenant: &str, component: &[u8]) -> Result<()> {
        self.deploy_version(tenant, 1, component, &[], json!({ "warm": true }))
    }

    fn deploy_version(
        &self,
        tenant: &str,
        weight: u32,
        component: &[u8],
        files: &[(&str, PathBuf)],
        mut version: Value,
    ) -> Result<()> {
        let home = format!("/_warpbox/v1/tenants/{tenant}");
        self.send("POST", &home, json!({ "weight": weight }).to_string().as_bytes())?;
        let upload = |bytes: &[u8]| {
            let hash = blake3::hash(bytes).to_string();
            self.send("PUT", &format!("{home}/blobs/{hash}"), bytes).map(|_| hash)
        };
        version["component"] = upload(component)?.into();
        version["files"] = json!({});
        for (name, path) in files {
            version["files"][name] = upload(&fs::read(path)?)?.into();
        }
        self.send("POST", &format!("{home}/functions/f/versions"), version.to_string().as_bytes()).map(drop)
    }

    /// The seconds of a request that launches one small kernel and checks its result.
    pub fn check(&self, tenant: &str) -> Result<f64> {
        let path = format!("/{tenant}/f/check?seed=7");
        let start = Instant::now();
        let answer = self.send("GET", &path, &[])?;
        ensure!(answer == "ok 7", "{tenant} answered {answer}");
        Ok(start.elapsed().as_secs_f64())
    }

    /// Launches and waits, over and over. Returns the launches in a second.
    pub fn work(
        &self,
        tenant: &str,
        Work { blocks, threads, rounds }: Work,
        milliseconds: u64,
    ) -> Result<f64> {
        let path =
            format!("/{tenant}/f/work?blocks={blocks}&threads={threads}&rounds={rounds}&ms={milliseconds}");
        let answer = self.send("GET", &path, &[])?;
        let (launches, micros) = answer.split_once(' ').context("an odd answer")?;
        Ok(launches.parse::<f64>()? / micros.parse::<f64>()? * 1e6)
    }

    /// A grid of this shape whose loops take about so many seconds. The time of a round depends on the variant,
    /// and so on the number of rounds, which is therefore found in steps.
    pub fn lasting(&self, blocks: u32, threads: u32, seconds: f64) -> Result<Work> {
        let time = |rounds: f64, milliseconds| {
            self.work("first", Work { blocks, threads, rounds: rounds as u64 }, milliseconds).map(f64::recip)
        };
        let aim = seconds.min(1e-3);
        let overhead = time(1.0, 300)?;
        let mut rounds = 20_000.0;
        for _ in 0..4 {
            time(rounds, 100)?;
            rounds *= (aim / (time(rounds, 30)? - overhead).max(1e-6)).min(10.0);
        }
        Ok(Work { blocks, threads, rounds: (rounds * seconds / aim) as u64 })
    }

    pub fn cells(&self) -> Result<Vec<Value>> {
        let mut usage: Value = serde_json::from_str(&self.send("GET", "/_warpbox/v1/usage", &[])?)?;
        Ok(serde_json::from_value(usage["cells"].take())?)
    }

    pub fn await_spare(&self) -> Result<()> {
        let start = Instant::now();
        let are_ready = |cells: &[Value]| {
            cells.iter().any(|cell| cell["kind"] == "spare") && cells.iter().all(|cell| cell["ready"] == true)
        };
        while !are_ready(&self.cells()?) {
            ensure!(start.elapsed().as_secs() < 20, "the cells are not ready; see serve.log");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// The resident memory of the server and its cells.
    pub fn memory_bytes(&self) -> Result<u64> {
        let of = |pid: u64| -> Result<u64> {
            let text = fs::read_to_string(format!("/proc/{pid}/status"))?;
            let line = text.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
            Ok(line.trim_end_matches("kB").trim().parse::<u64>()? << 10)
        };
        self.cells()?
            .iter()
            .filter_map(|cell| cell["pid"].as_u64())
            .chain([self.daemon.pid().into()])
            .map(of)
            .sum()
    }
}
