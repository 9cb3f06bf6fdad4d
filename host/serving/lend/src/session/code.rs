//! A session's modules and kernels, which are parsed, validated and compiled here, in the background.
//!
//! A borrower sends each once, and may use it until it unloads the module. What was made of them counts towards its
//! `code-memory`. When that is full, the session lets go of it all, so that the runtime can drop what was used
//! longest ago, and each kernel is fetched or made again at its next launch.
//!
//! If launches still wait for kernels of a module that is unloaded, its text is *retired*: kept until those are made.
//! Retired text has a second allowance, as large as the first. Only a borrower that fills that too has to wait.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use warpbox_remote::link::{Credit, Link, spawn};
use warpbox_remote::message::{Allowance, MAX_KERNELS, printable, refusal};
use warpbox_runtime::lending::Borrower;
use warpbox_runtime::{Code, Error, Kernel, Module, Result};

use crate::wait::{POLL_INTERVAL, wait};

/// The threads that wait for a session's kernels. The work itself takes turns in the runtime's queue.
const COMPILERS: usize = 4;

/// Filled when the kernel is ready, or has failed.
pub(super) type Slot = Arc<OnceLock<Result<Kernel>>>;

type WeakSlot = Weak<OnceLock<Result<Kernel>>>;

/// A module's text, which is parsed for its first kernel.
struct Text {
    name: String,
    realm: u128,
    bytes: Bytes,
    parsed: Mutex<Arc<OnceLock<Result<Module>>>>,
}

impl Text {
    fn forget_parsed(&self) {
        *self.parsed.lock() = Arc::default();
    }
}

struct Entry {
    size: u64,
    /// Unset while it is on its way.
    text: Option<Arc<Text>>,
    /// Of its kernels, by their numbers.
    symbols: Vec<Bytes>,
}

/// What has been made of a module, or is being made.
struct Made {
    text: Arc<Text>,
    kernels: HashMap<u32, Slot>,
}

/// An unloaded module, with the kernels of it that launches wait for.
struct Retired {
    text: Arc<Text>,
    awaited: Vec<WeakSlot>,
}

impl Retired {
    fn is_awaited(&mut self) -> bool {
        let is_settled = |slot: &mut WeakSlot| slot.upgrade().is_none_or(|slot| slot.get().is_some());
        while self.awaited.pop_if(is_settled).is_some() {}
        !self.awaited.is_empty()
    }
}

/// A kernel to make. It keeps neither its text nor its slot alive, so unloading frees them at once.
struct Order {
    text: Weak<Text>,
    symbol: Bytes,
    slot: WeakSlot,
    _credit: Option<Arc<Credit>>,
}

#[derive(Clone)]
struct Compiler {
    borrower: Arc<Borrower>,
    link: Arc<Link>,
    orders: Arc<Mutex<Receiver<Order>>>,
    /// By module.
    made: Arc<Mutex<HashMap<u64, Made>>>,
    retired: Arc<Mutex<Vec<Retired>>>,
}

pub(super) struct Catalogue {
    allowance: Allowance,
    modules: HashMap<u64, Entry>,
    bytes: u64,
    kernels: usize,
    /// Each symbol is part of its module's text, so together they are within the allowance for those.
    symbol_bytes: u64,
    orders: Sender<Order>,
    compiler: Compiler,
    compilers: usize,
}

fn unknown(module: u64) -> Error {
    refusal(format!("to use module {module} or a kernel of it, which this borrower has not sent"))
}

fn lacks_room<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.code() == Code::QuotaExceeded)
}

impl Catalogue {
    pub fn new(allowance: Allowance, borrower: Arc<Borrower>, link: Arc<Link>) -> Self {
        let (orders, taken) = mpsc::channel();
        Self {
            allowance,
            modules: HashMap::new(),
            bytes: 0,
            kernels: 0,
            symbol_bytes: 0,
            orders,
            compiler: Compiler {
                borrower,
                link,
                orders: Arc::new(Mutex::new(taken)),
                made: Arc::default(),
                retired: Arc::default(),
            },
            compilers: 0,
        }
    }

    pub fn reserve(&mut self, module: u64, size: u64) -> Result<()> {
        let Allowance { modules, module_bytes, all_bytes } = self.allowance;
        if size > module_bytes.min(all_bytes - self.bytes) || self.modules.len() as u64 >= modules {
            return Err(refusal(format!(
                "a module of {size} bytes, past the limits `ptx-size` and `modules`"
            )));
        }
        self.bytes += size;
        if self.modules.insert(module, Entry { size, text: None, symbols: Vec::new() }).is_some() {
            return Err(refusal("two modules with the same number"));
        }
        Ok(())
    }

    pub fn load(&mut self, module: u64, name: &str, bytes: Bytes, realm: [u8; 16]) -> Result<()> {
        let text = Text {
            name: printable(name, false),
            realm: u128::from_le_bytes(realm),
            bytes,
            parsed: Mutex::default(),
        };
        self.modules.get_mut(&module).ok_or_else(|| unknown(module))?.text = Some(Arc::new(text));
        Ok(())
    }

    pub fn unload(&mut self, module: u64) -> Result<()> {
        let entry = self.modules.remove(&module).filter(|entry| entry.text.is_some());
        let entry = entry.ok_or_else(|| unknown(module))?;
        let made = self.compiler.made.lock().remove(&module);
        if let Some(made) = made {
            self.compiler.retire(made, self.allowance.all_bytes);
        }
        self.bytes -= entry.size;
        self.kernels -= entry.symbols.len();
        self.symbol_bytes -= entry.symbols.iter().map(|symbol| symbol.len() as u64).sum::<u64>();
        Ok(())
    }

    pub fn define(&mut self, module: u64, kernel: u32, symbol: Bytes, credit: &Arc<Credit>) -> Result<()> {
        let entry = self.modules.get_mut(&module).filter(|entry| entry.text.is_some());
        let entry = entry.ok_or_else(|| unknown(module))?;
        let symbol_bytes = self.symbol_bytes + symbol.len() as u64;
        if self.kernels >= MAX_KERNELS
            || symbol_bytes > self.allowance.all_bytes
            || kernel as usize != entry.symbols.len()
        {
            return Err(refusal(format!("kernel {kernel}, which is out of turn or one too many")));
        }
        // A copy, so that it does not keep its whole frame.
        entry.symbols.push(Bytes::copy_from_slice(&symbol));
        self.kernels += 1;
        self.symbol_bytes = symbol_bytes;
        self.order(module, kernel, Some(credit.clone()))?;
        if self.compilers < COMPILERS {
            let compiler = self.compiler.clone();
            spawn("warpbox-compile", move || compiler.serve())?;
            self.compilers += 1;
        }
        Ok(())
    }

    pub fn kernel(&self, module: u64, kernel: u32) -> Result<Slot> {
        let slot = self.compiler.made.lock().get(&module).and_then(|made| made.kernels.get(&kernel)).cloned();
        match slot.filter(|slot| !slot.get().is_some_and(lacks_room)) {
            Some(slot) => Ok(slot),
            None => self.order(module, kernel, None),
        }
    }

    fn order(&self, module: u64, kernel: u32, credit: Option<Arc<Credit>>) -> Result<Slot> {
        let entry = self.modules.get(&module).ok_or_else(|| unknown(module))?;
        let text = entry.text.clone().ok_or_else(|| unknown(module))?;
        let symbol = entry.symbols.get(kernel as usize).ok_or_else(|| unknown(module))?.clone();
        let slot = Slot::default();
        let order =
            Order { text: Arc::downgrade(&text), symbol, slot: Arc::downgrade(&slot), _credit: credit };
        let new_module = || Made { text, kernels: HashMap::new() };
        self.compiler
            .made
            .lock()
            .entry(module)
            .or_insert_with(new_module)
            .kernels
            .insert(kernel, slot.clone());
        let _ = self.orders.send(order);
        Ok(slot)
    }
}

impl Compiler {
    /// Keeps an unloaded module's text for the launches that wait for it. While there are more than `max_bytes` of
    /// such text, this blocks: the borrower may send more as soon as it returns, and its launches must not fail.
    fn retire(&self, Made { text, kernels }: Made, max_bytes: u64) {
        let awaited = kernels.into_values().map(|slot| Arc::downgrade(&slot)).collect();
        self.retired.lock().push(Retired { text, awaited });
        while self.prune_retired() > max_bytes && self.link.outlook().is_ok() {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Drops the retired modules that no launch waits for any more. Returns the bytes of the others.
    fn prune_retired(&self) -> u64 {
        let mut retired = self.retired.lock();
        retired.retain_mut(Retired::is_awaited);
        retired.iter().map(|module| module.text.bytes.len() as u64).sum()
    }

    fn next(&self) -> Option<Order> {
        self.orders.lock().recv().ok().filter(|_| self.link.outlook().is_ok())
    }

    fn serve(&self) {
        while let Some(order) = self.next() {
            if order.slot.strong_count() > 0 {
                let on_lender =
                    |error: Error| error.code().because(format!("on the lender, {}", error.message()));
                let kernel = self.make_with_room(&order).map_err(on_lender);
                if let Some(slot) = order.slot.upgrade() {
                    let _ = slot.set(kernel);
                }
            }
            self.prune_retired();
        }
    }

    fn make_with_room(&self, order: &Order) -> Result<Kernel> {
        let text = order.text.upgrade().ok_or_else(|| Code::Cancelled.because("the module was unloaded"))?;
        let kernel = self.make(&text, &order.symbol);
        if !lacks_room(&kernel) {
            return kernel;
        }
        self.release_code();
        self.make(&text, &order.symbol)
    }

    /// Drops the session's own hold on all that is ready. Launches that are waiting keep their kernels.
    fn release_code(&self) {
        for made in self.made.lock().values_mut() {
            made.text.forget_parsed();
            made.kernels.retain(|_, slot| slot.get().is_none());
        }
        for module in self.retired.lock().iter() {
            module.text.forget_parsed();
        }
    }

    fn make(&self, text: &Text, symbol: &[u8]) -> Result<Kernel> {
        let not_text = |_| Code::CompileFailed.because("the PTX is not UTF-8");
        let parsed = text.parsed.lock().clone();
        let module = parsed.get_or_init(|| {
            let ptx = str::from_utf8(&text.bytes).map_err(not_text)?;
            wait(&self.link, self.borrower.module(&text.name, ptx, text.realm))
        });
        wait(&self.link, module.clone()?.kernel(str::from_utf8(symbol).map_err(not_text)?))
    }
}
