//! The admin API, as plain JSON: a change to the server's types must not change these tests with it.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Client, Reply, eventually, function};

/// The bytes of the test function.
pub fn component() -> &'static [u8] {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(function()).unwrap());
    &BYTES
}

pub fn hash(bytes: impl AsRef<[u8]>) -> String {
    blake3::hash(bytes.as_ref()).to_string()
}

impl Client {
    #[track_caller]
    pub fn api(&self, method: &str, path: &str, body: Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send(method, &format!("/_warpbox/v1/{path}"), body)
    }

    /// The admin API's path of something that belongs to this client's tenant.
    pub fn own(&self, rest: &str) -> String {
        format!("/_warpbox/v1/tenants/{}/{rest}", self.tenant)
    }

    /// As the operator: makes a tenant with nothing deployed, and returns a client with its key.
    #[track_caller]
    pub fn empty_tenant(&self, name: &str, settings: Value) -> Self {
        self.api("POST", &format!("tenants/{name}"), settings).ok();
        let mut client = self.new_key(json!({"role": "deploy", "tenant": name}));
        client.tenant = name.into();
        client
    }

    /// The same, with the test function as `f`.
    #[track_caller]
    pub fn tenant(&self, name: &str, settings: Value) -> Self {
        let client = self.empty_tenant(name, settings);
        client.upload(component()).ok();
        client.deploy("f", json!({})).ok();
        client
    }

    #[track_caller]
    pub fn new_key(&self, request: Value) -> Self {
        self.with_key(self.api("POST", "keys", request).json()["key"].as_str())
    }

    #[track_caller]
    pub fn upload(&self, bytes: impl AsRef<[u8]>) -> Reply {
        self.send("PUT", &self.own(&format!("blobs/{}", hash(&bytes))), bytes)
    }

    pub fn has_blob(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.send("HEAD", &self.own(&format!("blobs/{}", hash(bytes))), "").status == 204
    }

    /// Deploys a new version. It runs the test function, unless `deployment` names another component.
    #[track_caller]
    pub fn deploy(&self, name: &str, mut deployment: Value) -> Reply {
        deployment.as_object_mut().unwrap().entry("component").or_insert_with(|| hash(component()).into());
        self.send("POST", &self.own(&format!("functions/{name}/versions")), deployment.to_string())
    }

    pub fn logs(&self) -> Vec<Value> {
        serde_json::from_value(self.get(&self.own("logs")).json()).unwrap()
    }

    /// How many lines of its log hold these words.
    pub fn said(&self, words: &str) -> usize {
        self.logs().iter().filter(|line| line["text"].as_str().unwrap().contains(words)).count()
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str, times: usize) {
        eventually(&format!("the log says `{words}` {times} times"), || self.said(words) >= times);
    }

    /// A field of its tenant's usage.
    pub fn used(&self, field: &str) -> f64 {
        self.api("GET", "usage", Value::Null).json()["tenants"][0][field].as_f64().unwrap()
    }

    #[track_caller]
    pub fn becomes_idle(&self) {
        eventually("the tenant holds nothing", || {
            self.used("running") + self.used("gpu_memory_bytes") == 0.0
        });
    }

    /// Lists the cells, which only the operator may do.
    pub fn cells(&self) -> Vec<Value> {
        serde_json::from_value(self.api("GET", "usage", Value::Null).json()["cells"].take()).unwrap()
    }

    /// The process of the cell of this kind, once one is ready.
    #[track_caller]
    pub fn cell(&self, kind: &str) -> u32 {
        let mut pid = None;
        eventually(&format!("a {kind} cell is ready"), || {
            pid = self
                .cells()
                .iter()
                .find(|cell| cell["kind"] == kind && cell["ready"] == true)
                .and_then(|cell| cell["pid"].as_u64());
            pid.is_some()
        });
        pid.unwrap() as u32
    }
}
