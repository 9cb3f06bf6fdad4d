//! A well-behaved tenant, whose every answer must be right.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::json;

use super::{Client, Server, eventually};

/// It calls until it is dropped, which fails the test if an answer was wrong.
pub struct Bystander {
    pub client: Client,
    /// How many right answers have come. The thread stops once it holds the only reference to this.
    answers: Arc<AtomicU32>,
    thread: Option<JoinHandle<()>>,
}

impl Bystander {
    pub fn on(server: &Server) -> Self {
        Self::new(server.operator().tenant("good", json!({})))
    }

    pub fn new(client: Client) -> Self {
        let answers = Arc::new(AtomicU32::new(0));
        let caller = client.clone();
        let count = answers.clone();
        let thread = std::thread::spawn(move || {
            while Arc::strong_count(&count) > 1 {
                let seed = count.load(SeqCst);
                assert_eq!(caller.call(&format!("check?seed={seed}")).ok(), format!("ok {seed}"));
                count.fetch_add(1, SeqCst);
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let bystander = Self { client, answers, thread: Some(thread) };
        bystander.is_served();
        bystander
    }

    /// Waits for a call that begins from now on to be answered.
    #[track_caller]
    pub fn is_served(&self) {
        let before = self.answers.load(SeqCst);
        let has_failed = || self.thread.as_ref().unwrap().is_finished();
        eventually("the bystander is answered", || has_failed() || self.answers.load(SeqCst) >= before + 2);
        assert!(!has_failed(), "the bystander got a wrong answer");
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.is_served();
            self.answers = Arc::default();
            self.thread.take().unwrap().join().expect("the bystander got a wrong answer");
        }
    }
}
