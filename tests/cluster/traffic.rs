//! A steady load whose every run of a function is seen from outside the cluster.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::{Client, Reply, eventually};

/// A server that functions report to. It keeps those whose id starts with `held` waiting.
#[derive(Clone)]
pub struct Witness {
    address: String,
    runs: Arc<Mutex<HashMap<String, usize>>>,
    held: Arc<Mutex<Vec<TcpStream>>>,
}

fn answer(mut stream: TcpStream) {
    let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 4\r\n\r\nseen");
}

impl Witness {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let witness = Self { address, runs: Arc::default(), held: Arc::default() };
        let shared = witness.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || shared.hear(stream));
            }
        });
        witness
    }

    fn hear(&self, stream: TcpStream) {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(id) = head.first().and_then(|line| line.split([' ', '/']).nth(2)) else { return };
        let mut runs = self.runs.lock().unwrap();
        *runs.entry(id.into()).or_default() += 1;
        if id.starts_with("held") { self.held.lock().unwrap().push(stream) } else { answer(stream) }
    }

    /// The settings of a tenant that may reach it.
    pub fn allowed(&self) -> Value {
        json!({"outbound": [self.address]})
    }

    /// The path of a call that reports to it.
    pub fn path(&self, client: &Client, function: &str, id: &str) -> String {
        format!("/{}/{function}/fetch?url=http://{}/{id}", client.tenant, self.address)
    }

    pub fn runs(&self, id: &str) -> usize {
        self.runs.lock().unwrap().get(id).copied().unwrap_or_default()
    }

    pub fn release(&self) {
        for stream in self.held.lock().unwrap().drain(..) {
            answer(stream);
        }
    }
}

#[derive(Debug)]
pub struct Call {
    pub id: String,
    pub function: String,
    pub url: String,
    pub began: Instant,
    pub ended: Instant,
    pub reply: Reply,
    /// Whether its body broke off, as when its node is lost after the response has begun.
    pub is_cut: bool,
}

impl Call {
    pub fn is_answered(&self) -> bool {
        self.reply.status == 200 && !self.is_cut
    }
}

/// Calls each function from a thread of its own, through each node in turn, as a load balancer would.
pub struct Traffic {
    pub urls: Mutex<Vec<String>>,
    calls: Mutex<Vec<Call>>,
    count: AtomicUsize,
    is_over: AtomicBool,
}

impl Traffic {
    /// Returns the calls that were made while `meanwhile` ran. None has run twice, and each that was
    /// answered has run once.
    pub fn during(
        client: &Client,
        witness: &Witness,
        functions: &[String],
        urls: Vec<String>,
        meanwhile: impl FnOnce(&Self),
    ) -> Vec<Call> {
        let traffic = Self {
            urls: Mutex::new(urls),
            calls: Mutex::default(),
            count: AtomicUsize::new(0),
            is_over: AtomicBool::new(false),
        };
        std::thread::scope(|scope| {
            for function in functions {
                scope.spawn(|| traffic.call(&client.keeping_alive(), witness, function));
            }
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| meanwhile(&traffic)));
            traffic.is_over.store(true, SeqCst);
            witness.release();
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
        let calls = traffic.calls.into_inner().unwrap();
        for call in &calls {
            let runs = witness.runs(&call.id);
            assert!(
                runs <= 1 && (!call.is_answered() || (runs, &*call.reply.text) == (1, "200 seen")),
                "{runs}: {call:?}"
            );
        }
        calls
    }

    fn call(&self, client: &Client, witness: &Witness, function: &str) {
        while !self.is_over.load(SeqCst) {
            let number = self.count.fetch_add(1, SeqCst);
            let urls = self.urls.lock().unwrap();
            let id = number.to_string();
            let url = urls[number % urls.len()].clone();
            drop(urls);
            let began = Instant::now();
            let (reply, ending) =
                client.at(&url).exchange("GET", &witness.path(client, function, &id), b"").unwrap();
            self.calls.lock().unwrap().push(Call {
                id,
                function: function.into(),
                url,
                began,
                ended: Instant::now(),
                reply,
                is_cut: ending.is_err(),
            });
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits for so many calls that begin from now on, and that fit.
    #[track_caller]
    pub fn sees(&self, count: usize, fits: impl Fn(&Call) -> bool) {
        let now = Instant::now();
        let seen = || self.calls.lock().unwrap().iter().filter(|call| call.began > now && fits(call)).count();
        eventually("enough calls have been made", || seen() >= count);
    }
}
