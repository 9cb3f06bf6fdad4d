//! A prepared kernel, and one launch of it that several threads work on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use warpbox_device::{Checked, Code, Error, Launch, Part, Records, Result};
use warpbox_ptx::abi::{Report, control, mailbox};
use warpbox_ptx::{Guarded, Module, Source, Valid};

use crate::decode::decode;
use crate::machine::block::{Block, Geometry};
use crate::machine::memory::Cell;
use crate::machine::spaces::{PARAM_BASE, Region};
use crate::machine::{self, Lost};

/// The three records of a launch lie one after another, far from every buffer.
const RECORDS: u64 = 3 << 40;
const MAILBOX: usize = control::BYTES;
const REPORT: usize = MAILBOX + mailbox::BYTES;

pub(crate) struct Prepared {
    valid: Arc<Valid>,
    checked: Option<Checked>,
    code: machine::Code,
}

impl Prepared {
    pub fn new(valid: Arc<Valid>, guard: bool) -> Result<Self> {
        if !guard {
            return Ok(Self { code: decode(valid.kernel(), &valid.kernel().name)?, valid, checked: None });
        }
        // Reading the guarded text back puts the printer under test too.
        let checked = Checked::new(valid.clone());
        let source = Source::new("guarded.ptx", checked.guarded.text());
        let kernel = Module::read_back(&source, Guarded::ENTRY)
            .map_err(|error| Error::from_diagnostic(&error, &source))?;
        let code = decode(&kernel, &valid.kernel().name)?;
        Ok(Self { valid, checked: Some(checked), code })
    }
}

pub(crate) struct Running {
    pub id: u64,
    launch: Arc<Launch>,
    prepared: Arc<Prepared>,
    geometry: Geometry,
    global: Vec<Region>,
    params: Region,
    records: Region,
    pub blocks: u64,
    next_block: AtomicU64,
    cancelled: AtomicBool,
}

pub(crate) fn no_room() -> Error {
    Code::OutOfMemory.because("the host has no memory left for the CPU device; free some buffers")
}

impl Running {
    /// `find` gives the region for a range of device addresses.
    pub fn new(
        id: u64,
        launch: Arc<Launch>,
        part: Part,
        find: impl Fn(u64, u64) -> Result<Region>,
    ) -> Result<Self> {
        let foreign = |_| Code::Other.because("this kernel was prepared by another device");
        let prepared: Arc<Prepared> = launch.program.clone().downcast().map_err(foreign)?;

        // Only what the scheduler was told of is mapped, so touching anything else is a stray access.
        let mut global = Vec::new();
        for (target, effect) in prepared.valid.effects() {
            if let Some(buffer) =
                target.resolve(&launch.bindings, launch.data).filter(|buffer| buffer.size > 0)
            {
                global.push(Region {
                    writable: buffer.writable && effect.writes,
                    ..find(buffer.address, buffer.size)?
                });
            }
        }
        let records = Region::whole(RECORDS, REPORT + Report::BYTES, true).ok_or_else(no_room)?;
        let mut bytes = launch.params.to_vec();
        let dynamic_bytes = launch.shape.shared_bytes;
        let mut shared_bytes = prepared.valid.kernel().shared_bytes + dynamic_bytes;
        if let Some(checked) = &prepared.checked {
            let addresses = Records {
                control: RECORDS,
                mailbox: RECORDS + MAILBOX as u64,
                report: RECORDS + REPORT as u64,
            };
            checked.parameters(id, &launch, part, addresses, &mut bytes);
            shared_bytes = checked.guarded.shared_bytes(dynamic_bytes);
            global.push(records.clone());
        }
        let params = Region::whole(PARAM_BASE, bytes.len(), false).ok_or_else(no_room)?;
        params.memory.write(0, &bytes);
        Ok(Self {
            id,
            geometry: Geometry { grid: part.blocks, block: launch.shape.block, shared_bytes, dynamic_bytes },
            launch,
            prepared,
            global,
            params,
            records,
            blocks: part.len(),
            next_block: AtomicU64::new(0),
            cancelled: AtomicBool::new(false),
        })
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        &self.records.memory.cells()[offset / 8]
    }

    /// No more blocks start, and those that run learn of it as they would on a GPU.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
        self.word(MAILBOX + mailbox::CANCEL as usize).set(self.id);
    }

    /// Runs blocks until none is left to start, or until `pause`. Then it returns the block that it
    /// is in the middle of, to be passed back in.
    pub fn work(
        &self,
        block: Option<Box<Block>>,
        epoch: Instant,
        pause: Instant,
    ) -> Result<Option<Box<Block>>> {
        let code = &self.prepared.code;
        let mut is_finished = block.is_none();
        let new = || Block::new(code, self.geometry, &self.global, self.params.clone()).map(Box::new);
        let mut block = block.or_else(new).ok_or_else(no_room)?;
        loop {
            if is_finished {
                let number = self.next_block.fetch_add(1, Ordering::Relaxed);
                let has_faulted = self.word(control::STOP as usize).get() == self.id;
                if number >= self.blocks || has_faulted || self.cancelled.load(Ordering::Relaxed) {
                    return Ok(None);
                }
                block.start(code, number);
            }
            if Instant::now() >= pause {
                return Ok(Some(block));
            }
            is_finished = block.run(code, epoch).map_err(|lost| self.lost(&block, &lost))?;
        }
    }

    fn lost(&self, block: &Block, Lost(reason): &Lost) -> Error {
        let (name, [x, y, z]) = (&self.prepared.valid.kernel().name, block.index);
        Code::DeviceLost
            .because(format!("kernel `{name}` would have broken a GPU: in block ({x},{y},{z}), {reason}"))
            .with("kernel", name)
    }

    pub fn outcome(&self) -> Result<()> {
        let report = |index: usize| self.word(REPORT + 8 * index).get();
        self.prepared
            .checked
            .as_ref()
            .map_or(Ok(()), |checked| checked.outcome(self.id, &self.launch, report))
    }
}
