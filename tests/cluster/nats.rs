//! NATS servers on loopback. The benchmarks use this too.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// One NATS server, or a cluster of them. They are killed when this is dropped.
pub struct Nats {
    pub folder: TempDir,
    servers: Vec<Process>,
}

struct Process {
    /// `None` while it is killed.
    child: Option<Child>,
    client_port: u16,
    /// For the other servers.
    peer_port: u16,
    monitor_port: u16,
}

fn program() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = || folders.map(|folder| folder.join("nats-server")).find(|file| file.is_file());
    let program = std::env::var_os("WARPBOX_NATS_SERVER").map(PathBuf::from).or_else(found);
    program.expect(
        "there is no nats-server; install it (`apt-get install nats-server`), or set WARPBOX_NATS_SERVER",
    )
}

/// A server must come back on its own ports, so they are below those that the system hands out.
fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next = || 12_000 + ((std::process::id() % 64 * 300 + NEXT.fetch_add(1, SeqCst)) % 20_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl Nats {
    /// With some more lines of configuration. Several servers are one cluster.
    pub fn start(count: usize, settings: &str) -> Self {
        let servers = (0..count)
            .map(|_| Process {
                child: None,
                client_port: free_port(),
                peer_port: free_port(),
                monitor_port: free_port(),
            })
            .collect();
        let mut nats = Self { folder: tempfile::tempdir().unwrap(), servers };
        let routes: Vec<_> =
            nats.servers.iter().map(|server| format!("nats://127.0.0.1:{}", server.peer_port)).collect();
        for (index, Process { client_port, peer_port, monitor_port, .. }) in nats.servers.iter().enumerate() {
            let mut config = format!(
                "server_name: s{index}\nlisten: 127.0.0.1:{client_port}\nhttp: 127.0.0.1:{monitor_port}\n\
                 log_file: s{index}.log\njetstream {{ store_dir: s{index} }}\n{settings}\n"
            );
            if count > 1 {
                config +=
                    &format!("cluster {{ name: test, listen: 127.0.0.1:{peer_port}, routes: {routes:?} }}\n");
            }
            fs::write(nats.folder.path().join(format!("s{index}.conf")), config).unwrap();
        }
        nats.revive();
        nats
    }

    pub fn url(&self, index: usize) -> String {
        format!("nats://127.0.0.1:{}", self.servers[index].client_port)
    }

    pub fn urls(&self) -> String {
        (0..self.servers.len()).map(|index| self.url(index)).collect::<Vec<_>>().join(",")
    }

    pub fn kill(&mut self, index: usize) {
        if let Some(mut child) = self.servers[index].child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    pub fn kill_all(&mut self) {
        for index in 0..self.servers.len() {
            self.kill(index);
        }
    }

    /// Starts those that are not running, and waits until they listen.
    pub fn revive(&mut self) {
        for (index, server) in
            self.servers.iter_mut().enumerate().filter(|(_, server)| server.child.is_none())
        {
            let mut command = Command::new(program());
            command
                .args(["-c", &format!("s{index}.conf")])
                .current_dir(self.folder.path())
                .stdout(Stdio::null());
            server.child = Some(command.spawn().expect("nats-server cannot be run"));
        }
        let start = Instant::now();
        for server in &mut self.servers {
            while TcpStream::connect(("127.0.0.1", server.client_port)).is_err() {
                let is_running = server.child.as_mut().unwrap().try_wait().unwrap().is_none();
                assert!(is_running && start.elapsed().as_secs() < 60, "nats-server did not start");
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }

    /// A page of a server's monitoring, such as `connz`.
    pub fn monitor(&self, index: usize, page: &str) -> Value {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let url = format!("http://127.0.0.1:{}/{page}", self.servers[index].monitor_port);
        serde_json::from_str(&agent.get(url).call().unwrap().body_mut().read_to_string().unwrap()).unwrap()
    }

    /// What the first server says of a stream.
    pub fn stream(&self, name: &str) -> Value {
        let report = self.monitor(0, "jsz?accounts=true&streams=true&config=true");
        let accounts = report["account_details"].as_array().into_iter().flatten();
        let mut streams = accounts.flat_map(|account| account["stream_detail"].as_array()).flatten();
        streams.find(|stream| stream["name"] == name).cloned().unwrap_or_default()
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill_all();
        if !std::thread::panicking() {
            return;
        }
        for index in 0..self.servers.len() {
            let log =
                fs::read_to_string(self.folder.path().join(format!("s{index}.log"))).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("The end of s{index}'s log:\n{}", lines[lines.len().saturating_sub(8)..].join("\n"));
        }
    }
}
