//! A session's modules and kernels, which are parsed, validated and compiled here, in the background.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use warpbox_remote::link::{Credit, Link, spawn};
use warpbox_remote::message::{Allowance, MAX_KERNELS, printable, refusal};
use warpbox_runtime::lending::Borrower;
use warpbox_runtime::{Code, Kernel, Module, Result};

use crate::wait::wait;

const COMPILERS: usize = 4;

/// Filled when the kernel is ready, or has failed.
pub(super) type Slot = Arc<OnceLock<Result<Kernel>>>;

/// A module, which is parsed for its first kernel.
struct Text {
    name: String,
    realm: u128,
    bytes: Mutex<Bytes>,
    module: OnceLock<Result<Module>>,
}

struct Entry {
    size: u64,
    /// Unset while it is on its way.
    text: Option<Arc<Text>>,
    kernels: Vec<Slot>,
}

struct Order {
    text: Arc<Text>,
    symbol: Bytes,
    slot: Slot,
    _credit: Arc<Credit>,
}

#[derive(Clone)]
struct Compiler {
    borrower: Arc<Borrower>,
    link: Arc<Link>,
    orders: Arc<Mutex<Receiver<Order>>>,
}

pub(super) struct Catalogue {
    allowance: Allowance,
    modules: HashMap<u64, Entry>,
    bytes: u64,
    kernels: usize,
    orders: Sender<Order>,
    compiler: Compiler,
    compilers: usize,
}

fn unknown(module: u64) -> warpbox_runtime::Error {
    refusal(format!("to use module {module} or a kernel of it, which this borrower has not sent"))
}

impl Catalogue {
    pub fn new(allowance: Allowance, borrower: Arc<Borrower>, link: Arc<Link>) -> Self {
        let (orders, taken) = mpsc::channel();
        let compiler = Compiler { borrower, link, orders: Arc::new(Mutex::new(taken)) };
        Self { allowance, modules: HashMap::new(), bytes: 0, kernels: 0, orders, compiler, compilers: 0 }
    }

    pub fn reserve(&mut self, module: u64, size: u64) -> Result<()> {
        let Allowance { modules, module_bytes, all_bytes } = self.allowance;
        if size > module_bytes.min(all_bytes - self.bytes) || self.modules.len() as u64 >= modules {
            return Err(refusal(format!(
                "a module of {size} bytes, past the limits `ptx-size` and `modules`"
            )));
        }
        self.bytes += size;
        let earlier = self.modules.insert(module, Entry { size, text: None, kernels: Vec::new() });
        earlier.map_or(Ok(()), |_| Err(refusal("two modules with the same number")))
    }

    pub fn load(&mut self, module: u64, name: &str, bytes: Bytes, realm: [u8; 16]) -> Result<()> {
        let (name, realm) = (printable(name, false), u128::from_le_bytes(realm));
        let text = Text { name, realm, bytes: Mutex::new(bytes), module: OnceLock::new() };
        self.modules.get_mut(&module).ok_or_else(|| unknown(module))?.text = Some(Arc::new(text));
        Ok(())
    }

    pub fn unload(&mut self, module: u64) -> Result<()> {
        let entry = self.modules.remove(&module).filter(|entry| entry.text.is_some());
        let entry = entry.ok_or_else(|| unknown(module))?;
        // Its text counts for as long as an order holds it.
        while entry.kernels.iter().any(|slot| slot.get().is_none()) && self.compiler.link.outlook().is_ok() {
            std::thread::sleep(super::RETRY);
        }
        (self.bytes, self.kernels) = (self.bytes - entry.size, self.kernels - entry.kernels.len());
        Ok(())
    }

    pub fn define(&mut self, module: u64, kernel: u32, symbol: Bytes, credit: &Arc<Credit>) -> Result<()> {
        let entry = self.modules.get_mut(&module).ok_or_else(|| unknown(module))?;
        let (text, slot) = (entry.text.clone().ok_or_else(|| unknown(module))?, Slot::default());
        if self.kernels >= MAX_KERNELS || kernel as usize != entry.kernels.len() {
            return Err(refusal(format!("kernel {kernel}, which is out of turn or one too many")));
        }
        entry.kernels.push(slot.clone());
        self.kernels += 1;
        let _ = self.orders.send(Order { text, symbol, slot, _credit: credit.clone() });
        if self.compilers < COMPILERS {
            let compiler = self.compiler.clone();
            spawn("warpbox-compile", move || compiler.serve())?;
            self.compilers += 1;
        }
        Ok(())
    }

    pub fn kernel(&self, module: u64, kernel: u32) -> Result<Slot> {
        let slot = self.modules.get(&module).and_then(|entry| entry.kernels.get(kernel as usize));
        slot.cloned().ok_or_else(|| unknown(module))
    }
}

impl Compiler {
    fn next(&self) -> Option<Order> {
        self.orders.lock().recv().ok().filter(|_| self.link.outlook().is_ok())
    }

    fn serve(&self) {
        while let Some(order) = self.next() {
            let blame = |error: warpbox_runtime::Error| {
                error.code().because(format!("on the lender, {}", error.message()))
            };
            let _ = order.slot.set(self.make(&order).map_err(blame));
        }
    }

    fn make(&self, Order { text, symbol, .. }: &Order) -> Result<Kernel> {
        let not_text = |_| Code::CompileFailed.because("the PTX is not UTF-8");
        let module = text.module.get_or_init(|| {
            let bytes = std::mem::take(&mut *text.bytes.lock());
            wait(
                &self.link,
                self.borrower.module(&text.name, str::from_utf8(&bytes).map_err(not_text)?, text.realm),
            )
        });
        wait(&self.link, module.clone()?.kernel(str::from_utf8(symbol).map_err(not_text)?))
    }
}
