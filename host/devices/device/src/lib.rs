//! The [`Device`] trait: what the runtime needs of a GPU, of the CPU or of a lender. Internal to Warpbox: this API
//! may change in any release.
//!
//! The runtime checks each [`Operation`] and says which earlier ones it must follow. It submits operations in
//! batches, and each ends in exactly one [`Event::Finished`], whether it succeeds, fails or is cancelled.
//!
//! A device gets validated original kernels and guards them itself, with [`Variants`]. So no unguarded code reaches
//! it, unless it was opened for [`Isolation::Dedicated`].

mod error;
mod fault;
mod isolation;
mod launch;
mod product;
mod program;
mod rewritten;
mod segment;
mod stand_in;
mod tensor;
mod variants;

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

pub use error::{Code, Error, Result};
pub use isolation::Isolation;
pub use launch::{Launch, Part, Parts, Shape, Variant};
pub use product::{Gemm, Layout, Native, NumberType, Product};
pub use program::{Program, Programs};
pub use rewritten::{Records, Rewritten};
pub use segment::{MAX_SEGMENT_PARAM_BYTES, MAX_STEPS, Segment, SegmentRun, Step, StepFailure};
use smallvec::SmallVec;
pub use stand_in::{MAX_BUFFER_BYTES, StandIn};
pub use tensor::{TensorElement, TensorLayout, TensorMap};
pub use variants::Variants;
use warpbox_ptx::{Claims, Removed, Unguarded, Valid};

/// Every allocation starts at a multiple of this, as with CUDA's allocator, which kernels rely on.
pub const ALIGNMENT: u64 = 256;

/// A result that may take a while. Dropping it abandons the work.
pub type Eventually<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// No method waits for an operation. Outcomes arrive through [`Device::poll`].
pub trait Device: Any + Send + Sync {
    fn info(&self) -> &Info;

    /// Tries to let its copies read another device's memory, by that device's addresses. Returns whether they can.
    fn reach(&self, _other: &dyn Device) -> bool {
        false
    }

    /// Set if another host does its work. It then takes each launch in one part, and that host slices it, keeps
    /// its time limit and shares out the time.
    fn wire(&self) -> Option<&dyn Wire> {
        None
    }

    /// Whether a display's watchdog limits how long one part of a launch may run.
    fn has_watchdog(&self) -> bool {
        false
    }

    /// Makes ready to allocate so many more bytes, and returns how many of them it can give. That is fewer only
    /// where other processes take from the same memory.
    fn obtain(&self, bytes: u64) -> u64 {
        bytes
    }

    /// The address of `size` bytes with unknown contents, or `None` if there is no room now.
    fn alloc(&self, size: u64) -> Result<Option<u64>>;

    /// Takes back an allocation that no unfinished operation uses.
    fn free(&self, address: u64, size: u64);

    /// Host memory for one transfer of at most [`MAX_STAGING_BYTES`].
    fn stage(&self, size: usize) -> Result<Staging>;

    /// The same for a caller that must not wait for memory to be pinned. Its transfer may be slower.
    fn stage_at_once(&self, size: usize) -> Result<Staging> {
        self.stage(size)
    }

    /// Guards and compiles a kernel. It blocks, so call it from a job of the compilers' queue.
    fn prepare(&self, kernel: Arc<Valid>) -> Result<Program>;

    /// Gives a program that runs launches with exactly these claims by their own lean variant.
    fn specialize<'a>(&'a self, program: &'a Program, claims: &'a Claims) -> Eventually<'a, Program>;

    /// Loads a module as written, with a new copy of its variables. Its launches run whole, and each copies the
    /// [used variables](Unguarded::used_variables) from [`Launch::data`] and back. A kernel may have `local_bytes`
    /// for each thread. It blocks, like [`Device::prepare`].
    fn load_unguarded(&self, _module: Arc<Unguarded>, _local_bytes: u32) -> Result<Programs> {
        let id = &self.info().id;
        Err(Code::Unsupported
            .because(format!("only a GPU can do that, and `{id}` is not one; use `--device cuda:0`")))
    }

    /// Offers a library's way to run these blocks of a matrix product, if the device has one. `offsets` are the
    /// matrices' addresses modulo [`ALIGNMENT`]. Without one, the product's kernel runs like any other.
    fn prepare_product<'a>(
        &'a self,
        _gemm: &'a Gemm,
        _offsets: [u64; 3],
        _blocks: Part,
    ) -> Eventually<'a, Option<Native>> {
        Box::pin(async { Ok(None) })
    }

    /// Whether [`Self::prepare_product`] usually gives something.
    fn has_product_library(&self) -> bool {
        false
    }

    /// Work is likely to come soon, so a thread that would have to be woken for it had better wake now.
    fn expect_work(&self) {}

    /// Takes all the operations in `batch`. Each ends in one [`Event::Finished`].
    fn submit(&self, batch: &mut Vec<Operation>);

    /// Asks for a launch, a segment, or a transfer over a wire, to end early or not to start. It still finishes.
    fn cancel(&self, id: u64);

    /// Appends what has happened since the last call.
    fn poll(&self, events: &mut Vec<Event>);
}

/// The link to a device on another host.
pub trait Wire {
    fn round_trip(&self) -> Duration;

    /// A program is about to wait, perhaps for this device.
    fn note_wait(&self);

    fn totals(&self) -> WireTotals;
}

#[derive(Clone, Copy, Debug)]
pub struct WireTotals {
    pub sent: u64,
    pub received: u64,
    pub round_trips: u64,
}

/// Called, from any thread, after a device has new events.
pub type Notify = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Info {
    /// As `--device` spells it.
    pub id: String,
    pub name: String,
    /// Such as 90 for `sm_90`.
    pub capability: u32,
    pub multiprocessors: u32,
    pub max_shared_bytes: u32,
    pub memory_bytes: u64,
    pub accelerated: bool,
}

/// The largest single transfer. The runtime cuts a longer one into pieces, so that it needs little host memory.
pub const MAX_STAGING_BYTES: usize = 8 << 20;

/// Host memory that the device can copy to and from. It may hold bytes of an earlier transfer.
pub type Staging = Box<dyn HostMemory>;

pub trait HostMemory: AsRef<[u8]> + AsMut<[u8]> + Send + Sync {
    /// Whether the device can copy it while the host does other things.
    fn is_pinned(&self) -> bool {
        false
    }

    /// Set if it holds bytes that are likely to be uploaded again, in this run or a later one.
    fn digest(&self) -> Option<[u8; 32]> {
        None
    }
}

impl HostMemory for Vec<u8> {}

/// Part of some staging memory, which several uploads may share.
#[derive(Clone)]
pub struct HostBytes {
    pub memory: Arc<Staging>,
    pub range: std::ops::Range<usize>,
}

impl HostBytes {
    pub fn bytes(&self) -> &[u8] {
        &(**self.memory).as_ref()[self.range.clone()]
    }
}

impl From<Staging> for HostBytes {
    fn from(memory: Staging) -> Self {
        Self { range: 0..(*memory).as_ref().len(), memory: Arc::new(memory) }
    }
}

/// The tenant whose bytes an operation uses. A wire is shared among owners by weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    pub id: u64,
    pub weight: u32,
}

impl Owner {
    /// For the host's own work. No tenant has its id.
    pub const HOST: Self = Self { id: 0, weight: 0 };
}

pub struct Operation {
    /// Never zero, and never reused while anything could confuse the two.
    pub id: u64,
    pub owner: Owner,
    /// Earlier operations of the same owner that must finish first. Those that already have may be listed too.
    pub after: SmallVec<[u64; 4]>,
    /// Whether to measure when it runs.
    pub timed: bool,
    pub work: Work,
}

pub enum Work {
    Launch(Arc<Launch>, Part),
    Segment(SegmentRun),
    Upload {
        to: u64,
        from: HostBytes,
    },
    Download {
        to: Staging,
        from: u64,
    },
    /// The two ranges do not overlap. The source may lie in a device that this one [reaches](Device::reach).
    Copy {
        to: u64,
        from: u64,
        size: u64,
    },
    /// Repeats the low `width` bytes of `pattern`. The width is 1 or 4, and divides the rest.
    Fill {
        to: u64,
        size: u64,
        pattern: u32,
        width: u8,
    },
    /// Keeps the place of work that cannot run, so that what follows still waits for what came before.
    Nothing,
}

pub enum Event {
    /// A launch is running. A device may leave this out for one that cannot run for long.
    Started(u64),
    Finished(Finished),
}

pub struct Finished {
    pub id: u64,
    /// For a segment, this is an error only if all its steps failed together.
    pub result: Result<()>,
    /// In order.
    pub failed_steps: Vec<StepFailure>,
    /// The bytes of a download.
    pub downloaded: Option<Staging>,
    pub timing: Option<Timing>,
    /// The checks that a launch ran without, or all the launches of a segment.
    pub removed: Removed,
    pub printed: Printed,
}

impl Finished {
    pub fn new(id: u64, result: Result<()>) -> Self {
        Self {
            id,
            result,
            failed_steps: Vec::new(),
            downloaded: None,
            timing: None,
            removed: Removed::default(),
            printed: Printed::default(),
        }
    }
}

/// What a launch recorded for `printf`. See [`warpbox_ptx::abi::printed`].
#[derive(Default)]
pub struct Printed {
    pub records: Vec<u64>,
    pub is_cut: bool,
    /// The address that the module's variables had, if that is not [`Launch::data`].
    pub data: Option<u64>,
}

/// When and where an operation ran, by the device's clock, which starts when it is opened.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub start: Duration,
    pub duration: Duration,
    /// The stream or the like that ran it.
    pub lane: u32,
}
