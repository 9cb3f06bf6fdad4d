//! Remedies that suit whoever reads the error.
//!
//! Errors are worded for someone who started the host, and so can give it a flag. A tenant of a server
//! cannot. In a process that runs tenants' code, every error passes through the one table here as it is
//! made, those from a lender included.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Error;

/// Each remedy that needs a flag, and what a tenant can do instead. No replacement holds a remedy, so a
/// message that is wrapped in another is not changed twice.
const REMEDIES: &[(&str, &str)] = &[
    ("or raise `--", "or ask the operator to raise `"),
    ("or raise `", "or ask the operator to raise `"),
    ("or raise the limit", "or ask the operator to raise it"),
    ("or raise that limit", "or ask the operator to raise it"),
    ("use dedicated isolation (`--isolation dedicated`)", "ask the operator for dedicated isolation"),
    ("grant its directory with `--dir`", "ask the operator to grant its directory"),
    ("leave them some with `--device DEVICE,memory=SIZE`", "tell the operator"),
    ("ask for less with `--device remote:HOST:PORT,memory=SIZE`", "tell the operator"),
    ("choose one with `--device`", "ask the operator for one"),
    ("use `--device cuda:0`", "ask the operator for one"),
];

static ADDRESSES_TENANTS: AtomicBool = AtomicBool::new(false);

impl Error {
    /// From now on, this process's errors are for tenants.
    #[doc(hidden)]
    pub fn address_tenants() {
        ADDRESSES_TENANTS.store(true, Relaxed);
    }

    /// For a process that has errors for both an operator and tenants.
    #[doc(hidden)]
    pub fn worded_for_tenant(mut self) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        inner.message = for_tenant(std::mem::take(&mut inner.message));
        self
    }
}

pub(super) fn for_reader(message: String) -> String {
    if ADDRESSES_TENANTS.load(Relaxed) { for_tenant(message) } else { message }
}

/// The message, with remedies that a tenant can follow.
fn for_tenant(mut message: String) -> String {
    for (remedy, instead) in REMEDIES {
        if message.contains(remedy) {
            message = message.replace(remedy, instead);
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    use super::*;

    /// The crates whose errors can reach a function.
    const CRATES: [&str; 9] = [
        "devices/cpu",
        "devices/cuda",
        "devices/device",
        "engine/runtime",
        "engine/sched",
        "kernels/compile",
        "kernels/ptx",
        "tensors/array",
        "wasm",
    ];
    /// These speak of opening devices, of `run` alone, or of a compiler's own flags.
    const NOT_FOR_TENANTS: [&str; 4] = [
        "runtime/src/devices",
        "wasm/src/command.rs",
        "device/src/error/advice.rs",
        "compile/src/cuda_options.rs",
    ];

    fn sources(path: &Path) -> Vec<PathBuf> {
        if NOT_FOR_TENANTS.iter().any(|exempt| path.ends_with(exempt)) {
            return Vec::new();
        }
        match path.read_dir() {
            Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
            Err(_) => vec![path.into()],
        }
    }

    #[test]
    fn no_message_in_the_host_advises_a_tenant_to_give_a_flag() {
        let host = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        assert!(CRATES.iter().all(|name| host.join(name).is_dir()), "a crate has moved");
        let paths = CRATES.iter().flat_map(|name| sources(&host.join(name).join("src")));
        let mut reworded = 0;
        for path in paths.filter(|path| path.extension().is_some_and(|ending| ending == "rs")) {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]").next().unwrap();
            for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
                let changed = for_tenant(line.into());
                assert!(!changed.contains("`--") && !changed.contains("or raise "), "{path:?}: {line}");
                assert_eq!(for_tenant(changed.clone()), changed);
                reworded += usize::from(changed != line);
            }
        }
        assert!(reworded > 0);
    }
}
