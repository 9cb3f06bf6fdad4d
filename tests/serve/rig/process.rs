//! The processes that a test has started, and their children.

use rustix::process::{Pid, Signal};

pub fn pid(number: u32) -> Pid {
    Pid::from_raw(number as i32).unwrap()
}

pub fn signal(number: u32, signal: Signal) {
    rustix::process::kill_process(pid(number), signal).unwrap();
}

fn status(pid: u32, field: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.split_whitespace().next()?.into()))
}

/// A zombie counts as dead, since in a container nothing may ever reap it.
pub fn is_alive(pid: u32) -> bool {
    status(pid, "State:").is_some_and(|state| state != "Z")
}

/// What it has resident, in MiB.
pub fn memory(pid: u32) -> f64 {
    status(pid, "VmRSS:").map_or(0.0, |kibibytes| kibibytes.parse::<f64>().unwrap() / 1024.0)
}

pub fn open_files(pid: u32) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

/// The living processes that any thread of `parent` has started.
pub fn children(parent: u32) -> Vec<u32> {
    let entries = std::fs::read_dir("/proc").unwrap();
    let all = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|pid| status(*pid, "PPid:") == Some(parent.to_string()) && is_alive(*pid)).collect()
}
