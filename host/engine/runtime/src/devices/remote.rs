//! Opens the devices of lenders, and marks the bytes that they may keep.

use warpbox_compile::Compiler;
use warpbox_device::{Code, HostMemory, Notify, Result, Staging};
use warpbox_remote::{Key, Options, Remote};

use crate::config::{Config, DeviceChoice, Kind};

/// One for each choice that names a lender. All are greeted at once.
pub(super) fn open_all(
    choices: &[DeviceChoice],
    config: &Config,
    compiler: &Compiler,
    notify: &Notify,
) -> Result<Vec<Remote>> {
    let open = |address: &str, memory_bytes| {
        let missing = || {
            let message = format!("remote:{address} needs `--key-file FILE`, with a copy of the lender's");
            Code::AccessDenied.because(message)
        };
        let options = Options {
            key: &Key::read(config.key_file.as_deref().ok_or_else(missing)?)?,
            compression: config.compression,
            silence: config.link_silence,
            memory_bytes,
            directory: compiler.cache.directory(),
            progress: config.progress,
        };
        Remote::open(address, &options, notify.clone())
    };
    std::thread::scope(|scope| {
        let mut greetings = Vec::new();
        for DeviceChoice { kind, memory, .. } in choices {
            if let Kind::Remote(address) = kind {
                greetings.push(scope.spawn(|| open(address, *memory)));
            }
        }
        let failed = |_| Code::Other.because("a thread of the host failed; its log may say why");
        greetings.into_iter().map(|greeting| greeting.join().map_err(failed)?).collect()
    })
}

/// Bytes of a stored file, with the digest under which a lender may keep them.
struct Lasting {
    memory: Staging,
    digest: [u8; 32],
}

/// The digest depends on the tenant, so that none can tell from the time of a load what another has loaded.
pub(crate) fn lasting(memory: Staging, tenant: &str) -> Staging {
    let key = blake3::hash(tenant.as_bytes());
    let digest = blake3::keyed_hash(key.as_bytes(), (*memory).as_ref());
    Box::new(Lasting { memory, digest: digest.into() })
}

impl AsRef<[u8]> for Lasting {
    fn as_ref(&self) -> &[u8] {
        (*self.memory).as_ref()
    }
}

impl AsMut<[u8]> for Lasting {
    fn as_mut(&mut self) -> &mut [u8] {
        (*self.memory).as_mut()
    }
}

impl HostMemory for Lasting {
    fn is_pinned(&self) -> bool {
        self.memory.is_pinned()
    }

    fn digest(&self) -> Option<[u8; 32]> {
        Some(self.digest)
    }
}
