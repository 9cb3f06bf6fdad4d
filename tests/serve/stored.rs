//! Looking at what servers have stored, and at what release 0.1 stored. The tests of clusters use this too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::Client;
use crate::support::data;

/// Every secret in the release's fixtures ends so.
pub const RELEASED_SECRET: &str = "-released-secret";

/// Unpacks `server` or `cluster` of `tests/data/release-0.1`.
pub fn unpack(name: &str, to: &Path) {
    let archive = data().join(format!("release-0.1/{name}.tar.gz"));
    let mut tar = Command::new("tar");
    assert!(
        tar.arg("--no-same-owner").arg("-xzf").arg(archive).arg("-C").arg(to).status().unwrap().success()
    );
}

/// The files under a directory whose bytes hold this text.
pub fn files_with(directory: &Path, text: &str) -> Vec<PathBuf> {
    let holds =
        |path: &PathBuf| fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text));
    let entries = walkdir::WalkDir::new(directory).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).filter(holds).collect()
}

/// The client of the fixtures' tenant, whose key is in the folder where one was unpacked.
pub fn released_client(url: &str, folder: &Path) -> Client {
    let key = fs::read_to_string(folder.join("acme.key")).unwrap();
    let mut client = Client::new(url).with_key(Some(key.trim()));
    client.tenant = "acme".into();
    client
}

/// All that the fixtures hold is there, and the release's component runs its kernels.
#[track_caller]
pub fn is_as_released(client: &Client) {
    assert_eq!(client.api("GET", "tenants", Value::Null).json()[0]["weight"], 3);
    assert_eq!(client.call("check?seed=7").ok(), "ok 7");
    assert_eq!(client.call("read?path=note").ok(), "a note");
    assert_eq!(client.call("env?name=TOKEN").ok(), format!("second{RELEASED_SECRET}"));
    let roll_back = |version: u32| {
        client.send("POST", &client.own("functions/f/rollback"), json!({"version": version}).to_string()).ok()
    };
    roll_back(1);
    assert_eq!(client.call("env?name=TOKEN").ok(), format!("first{RELEASED_SECRET}"));
    roll_back(2);
}
