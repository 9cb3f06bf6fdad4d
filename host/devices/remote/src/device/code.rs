//! Which modules and kernels the lender has. It gets their original text, and guards them itself.
//!
//! Each owner defines its own modules, in its own turns on the link, so none waits for another's text.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use bytesize::ByteSize;
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use warpbox_device::{Code, Owner, Result};
use warpbox_ptx::{Removed, Source, Valid};

use super::{Ledger, Shared};
use crate::frame::MAX_PAYLOAD;
use crate::key::Identity;
use crate::link::{LANES, Mark, Route};
use crate::message::{Allowance, MAX_KERNELS, Name, Request, Target, printable};

/// Names are needed only while a module's kernels are being loaded, and few modules are at that stage at once.
const MAX_REMEMBERED_NAMES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

pub(super) struct Kernel {
    pub valid: Arc<Valid>,
    pub names: Names,
}

impl Kernel {
    /// All that it has.
    pub fn checks(&self) -> Removed {
        Removed { global: self.valid.global_accesses(), private: self.valid.private_accesses() }
    }
}

/// What a module is called on the lender.
#[derive(Clone, Copy)]
pub(super) struct Names {
    /// A hash of its text, under which the lender may keep that.
    text: Name,
    /// A hash of its text and its file name.
    module: Name,
}

/// Remembers modules' names, so that a text is hashed once and not for each of its kernels.
pub(super) struct NameCache {
    by_address: Mutex<LruCache<usize, CachedNames>>,
}

struct CachedNames {
    names: Names,
    /// Keeps another source from getting the same address.
    _source: Weak<Source>,
}

impl NameCache {
    pub fn new() -> Self {
        Self { by_address: Mutex::new(LruCache::new(MAX_REMEMBERED_NAMES)) }
    }

    pub fn names(&self, source: &Arc<Source>, identity: &Identity) -> Names {
        let address = Arc::as_ptr(source).addr();
        if let Some(cached) = self.by_address.lock().get(&address) {
            return cached.names;
        }
        let text = identity.name(&[b"ptx", source.text().as_bytes()]);
        let names = Names { text, module: identity.name(&[&text, source.name().as_bytes()]) };
        self.by_address.lock().put(address, CachedNames { names, _source: Arc::downgrade(source) });
        names
    }
}

/// What the lender calls a kernel, and what its launches must arrive after.
#[derive(Clone, Copy)]
pub(super) struct Defined {
    pub module: u64,
    pub kernel: u32,
    pub mark: Mark,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ModuleKey {
    owner: u64,
    name: Name,
}

struct Module {
    number: u64,
    bytes: u64,

    /// Of the last message that defined it or a kernel of it.
    mark: Mark,
    /// Of its last launch in each lane.
    launches: [Option<Mark>; LANES],
    kernels: HashMap<String, Defined>,
}

/// It stays within the lender's allowance, by unloading what was used longest ago.
pub(super) struct Catalogue {
    allowance: Allowance,
    modules: LruCache<ModuleKey, Module, FxBuildHasher>,
    bytes: u64,
    kernels: usize,
    last_number: u64,
}

impl Default for Catalogue {
    fn default() -> Self {
        Self::new(Allowance::default())
    }
}

impl Catalogue {
    pub fn new(allowance: Allowance) -> Self {
        Self {
            allowance,
            modules: LruCache::unbounded_with_hasher(FxBuildHasher),
            bytes: 0,
            kernels: 0,
            last_number: 0,
        }
    }

    /// A launch of this kernel was queued there, and must arrive before its module is unloaded.
    pub fn note_use(&mut self, owner: Owner, kernel: &Kernel, mark: Mark) {
        if let Some(module) = self.modules.peek_mut(&ModuleKey { owner: owner.id, name: kernel.names.module })
        {
            module.launches[mark.lane] = Some(mark);
        }
    }

    fn has_room(&self, key: ModuleKey, bytes: u64) -> bool {
        let fits = (self.modules.len() as u64) < self.allowance.modules
            && self.bytes + bytes <= self.allowance.all_bytes;
        self.kernels < MAX_KERNELS && (fits || self.modules.contains(&key))
    }
}

struct Text(Arc<Source>);

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self.0.text().as_bytes()
    }
}

impl Shared {
    /// Refuses a kernel that the lender would not take.
    pub(super) fn check_sendable(&self, ledger: &Ledger, kernel: &Kernel) -> Result<()> {
        ledger.check_not_lost()?;
        let bytes = kernel.valid.kernel().source.text().len() as u64;
        let most = ledger.catalogue.allowance.module_bytes;
        if bytes <= most && kernel.valid.kernel().symbol.len() <= MAX_PAYLOAD {
            return Ok(());
        }
        let message = format!(
            "the PTX has {bytes} bytes, and the limit of {} is {} (`ptx-size`)",
            self.info.id,
            ByteSize(most)
        );
        Err(Code::QuotaExceeded.because(message).with("limit", "ptx-size"))
    }

    /// Sends the kernel, and its module, unless the lender has them for this owner.
    pub(super) fn define(&self, ledger: &mut Ledger, owner: Owner, kernel: &Kernel) -> Result<Defined> {
        let source = &kernel.valid.kernel().source;
        let symbol = &kernel.valid.kernel().symbol;
        let key = ModuleKey { owner: owner.id, name: kernel.names.module };
        if let Some(module) = ledger.catalogue.modules.get(&key)
            && let Some(defined) = module.kernels.get(symbol)
        {
            return Ok(*defined);
        }
        self.check_sendable(ledger, kernel)?;
        let bytes = source.text().len() as u64;
        self.make_room(&mut ledger.catalogue, key, bytes);

        let route = Route { owner, lane: 0 };
        let mut module = ledger.catalogue.modules.pop(&key).unwrap_or_else(|| {
            ledger.catalogue.last_number += 1;
            let number = ledger.catalogue.last_number;
            let name = printable(source.name(), false);
            let target = Target::Module { module: number, name, realm: self.identity.name(&[b"realm"]) };
            let text = Bytes::from_owner(Text(source.clone()));
            let mark = self.transfer(ledger, route, target, Some(kernel.names.text), text);
            ledger.catalogue.bytes += bytes;
            Module { number, bytes, mark, launches: [None; LANES], kernels: HashMap::new() }
        });
        let number = module.kernels.len() as u32;
        let request = Request::Kernel { module: module.number, kernel: number };
        let route = self.link.route_after(route, [module.mark]);
        module.mark = self.link.send(route, &request, symbol.clone().into());
        let defined = Defined { module: module.number, kernel: number, mark: module.mark };
        module.kernels.insert(symbol.clone(), defined);
        ledger.catalogue.kernels += 1;
        ledger.catalogue.modules.put(key, module);
        Ok(defined)
    }

    /// Whether any message that needs the module is still to be sent.
    fn is_needed(&self, module: &Module) -> bool {
        module.launches.into_iter().flatten().chain([module.mark]).any(|mark| self.link.holds(mark))
    }

    fn make_room(&self, catalogue: &mut Catalogue, key: ModuleKey, bytes: u64) {
        while !catalogue.has_room(key, bytes) {
            // Unloading one that is still needed takes a fence, which makes owners wait for one another.
            let idle = catalogue.modules.iter().rev().find(|(_, module)| !self.is_needed(module));
            let Some((&victim, _)) = idle.or(catalogue.modules.peek_lru()) else { return };
            let module = catalogue.modules.pop(&victim).expect("it was just found");
            catalogue.bytes -= module.bytes;
            catalogue.kernels -= module.kernels.len();
            if self.is_needed(&module) {
                self.link.fence();
            }
            self.link.send(Route::HOST, &Request::Unload(module.number), Bytes::new());
        }
    }
}
