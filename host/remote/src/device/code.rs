//! Which modules and kernels the lender has. It gets their original text, and guards them itself.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use rustc_hash::FxHashMap;
use warpbox_device::{Code, Result};
use warpbox_ptx::{Source, Valid};

use super::{Ledger, Shared};
use crate::frame::MAX_PAYLOAD;
use crate::key::Identity;
use crate::link::{LANES, Mark};
use crate::message::{Allowance, MAX_KERNELS, Name, Request, Target, printable};

pub(super) struct Kernel {
    pub valid: Arc<Valid>,
    /// Of its module's text, and of that with the module's name.
    text: Name,
    module: Name,
}

impl Kernel {
    pub fn new(valid: Arc<Valid>, identity: &Identity) -> Self {
        let source = &valid.kernel().source;
        let text = identity.name(&[b"ptx", source.text().as_bytes()]);
        Self { text, module: identity.name(&[&text, source.name().as_bytes()]), valid }
    }
}

struct Module {
    number: u64,
    bytes: u64,
    last_use: u64,
    /// Of its last message.
    mark: Mark,
    kernels: HashMap<String, (u32, Mark)>,
}

/// It stays within the lender's allowance, by unloading what was used longest ago.
#[derive(Default)]
pub(super) struct Catalogue {
    allowance: Allowance,
    modules: FxHashMap<Name, Module>,
    bytes: u64,
    kernels: usize,
    clock: u64,
    /// What follows an unloading must arrive after it.
    last_unloading: Option<Mark>,
}

impl Catalogue {
    pub fn new(allowance: Allowance) -> Self {
        Self { allowance, ..Self::default() }
    }

    fn has_room(&self, name: &Name, bytes: u64) -> bool {
        let fits = (self.modules.len() as u64) < self.allowance.modules
            && self.bytes + bytes <= self.allowance.all_bytes;
        self.kernels < MAX_KERNELS && (fits || self.modules.contains_key(name))
    }
}

struct Text(Arc<Source>);

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self.0.text().as_bytes()
    }
}

impl Shared {
    /// The numbers of its module and of itself, and what its launches must arrive after.
    pub(super) fn define(&self, ledger: &mut Ledger, kernel: &Kernel) -> Result<(u64, u32, Mark)> {
        let (source, symbol) = (&kernel.valid.kernel().source, &kernel.valid.kernel().symbol);
        let catalogue = &mut ledger.catalogue;
        catalogue.clock += 1;
        if let Some(module) = catalogue.modules.get_mut(&kernel.module) {
            module.last_use = catalogue.clock;
            if let Some((number, mark)) = module.kernels.get(symbol) {
                return Ok((module.number, *number, *mark));
            }
        }
        ledger.loss.clone().map_or(Ok(()), Err)?;
        let (bytes, most) = (source.text().len() as u64, catalogue.allowance.module_bytes);
        if bytes > most || symbol.len() > MAX_PAYLOAD {
            let (id, most) = (&self.info.id, ByteSize(most));
            let message = format!("the PTX has {bytes} bytes, and the limit of {id} is {most} (`ptx-size`)");
            return Err(Code::QuotaExceeded.because(message).with("limit", "ptx-size"));
        }
        self.make_room(catalogue, &kernel.module, bytes);

        let (lane, now) = (self.link.lane_after(0, catalogue.last_unloading.into_iter()), catalogue.clock);
        let mut module = ledger.catalogue.modules.remove(&kernel.module).unwrap_or_else(|| {
            let (name, realm) = (printable(source.name(), false), self.identity.name(&[b"realm"]));
            let (target, text) = (Target::Module { module: now, name, realm }, Text(source.clone()));
            let mark = self.transfer(ledger, lane, target, Some(kernel.text), Bytes::from_owner(text));
            ledger.catalogue.bytes += bytes;
            Module { number: now, bytes, last_use: now, mark, kernels: HashMap::new() }
        });
        let (number, lane) =
            (module.kernels.len() as u32, self.link.lane_after(lane, [module.mark].into_iter()));
        let request = Request::Kernel { module: module.number, kernel: number };
        module.mark = self.link.send(lane, &request, symbol.clone().into());
        module.kernels.insert(symbol.clone(), (number, module.mark));
        let defined = (module.number, number, module.mark);
        ledger.catalogue.kernels += 1;
        ledger.catalogue.modules.insert(kernel.module, module);
        Ok(defined)
    }

    fn make_room(&self, catalogue: &mut Catalogue, name: &Name, bytes: u64) {
        while !catalogue.has_room(name, bytes) {
            let oldest =
                catalogue.modules.iter().min_by_key(|(_, module)| module.last_use).map(|(name, _)| *name);
            let Some(module) = oldest.and_then(|name| catalogue.modules.remove(&name)) else { return };
            (catalogue.bytes, catalogue.kernels) =
                (catalogue.bytes - module.bytes, catalogue.kernels - module.kernels.len());
            // The last lane keeps it behind all the launches that need the module.
            catalogue.last_unloading =
                Some(self.link.send(LANES - 1, &Request::Unload(module.number), Bytes::new()));
        }
    }
}
