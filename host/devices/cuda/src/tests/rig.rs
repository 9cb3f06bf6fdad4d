//! Drives a device as the runtime would, and keeps a model of what a sequential run would give.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_compile::{Cache, Compiler, Limits, Toolkit};
use warpbox_device::{
    Device, Event, Finished, Isolation, Launch, Operation, Owner, Program, Result, Segment, SegmentRun,
    Shape, Staging, StandIn, Step, Variant, Work,
};
use warpbox_ptx::{Binding, DEFAULT_LOCAL_BYTES, Module, Source, Valid};

use crate::driver::fake::{Fake, Spec};
use crate::{Cuda, Options};

/// The size of each buffer.
pub const BYTES: usize = 8;
pub const OPTIONS: Options =
    Options { memory_bytes: None, pinned_bytes: 64 << 20, local_bytes: 0, isolation: Isolation::Shared };

pub static SOURCE: LazyLock<Arc<Source>> =
    LazyLock::new(|| Source::new("step.ptx", include_str!("step.ptx")));
pub static STEP: LazyLock<Arc<Valid>> = LazyLock::new(|| {
    let kernel = Module::parse(&SOURCE).unwrap().link("step").unwrap();
    Arc::new(Valid::new(kernel, DEFAULT_LOCAL_BYTES).unwrap())
});

/// It has no toolkit, and its helper is a script that answers with an image, which the fake does not read.
static COMPILER: LazyLock<Arc<Compiler>> = LazyLock::new(|| {
    let helper = std::env::current_exe().unwrap().with_extension("assembler");
    std::fs::write(&helper, "#!/bin/sh\nprintf '\\000image'\n").unwrap();
    std::fs::set_permissions(&helper, std::fs::Permissions::from_mode(0o755)).unwrap();
    let toolkit = Toolkit::at(helper.with_extension("no-toolkit"));
    Arc::new(Compiler { toolkit, cache: Cache::open(None), limits: Limits::default(), helper })
});

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "waited in vain for {what}");
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Runs a test on a new fake. Afterwards nothing may be leaked or misused, and no call may have met a kernel that
/// it would wait for.
pub fn with_fake(spec: Spec, test: impl FnOnce(&'static Fake) -> Result<()>) {
    let fake = Fake::new(spec);
    test(fake).unwrap();
    assert_eq!(fake.complaints(), [""; 0], "{spec:?}");
    assert_eq!(fake.stalls(), [""; 0], "{spec:?}");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Brief,
    Ordinary,
    Bulk,
}

pub struct Buffer {
    pub address: u64,
    /// What it holds once all that was submitted has run.
    pub expected: [u8; BYTES],
    /// The last operation to use it, which the next must follow.
    last_user: Option<u64>,
}

/// It checks that each operation finishes exactly once. Buffers are known by their index.
pub struct Rig {
    pub device: Cuda,
    pub buffers: Vec<Buffer>,
    pub program: Option<Program>,
    pub started: BTreeSet<u64>,
    pub finished: BTreeMap<u64, Finished>,
    /// Whether the operations that are added now are timed.
    pub is_timing: bool,
    batch: Vec<Operation>,
    last_id: u64,
    expected_downloads: BTreeMap<u64, [u8; BYTES]>,
}

impl Rig {
    pub fn open(fake: &'static Fake, gpu: usize) -> Result<Self> {
        Self::open_with(fake, gpu, OPTIONS)
    }

    pub fn open_with(fake: &'static Fake, gpu: usize, options: Options) -> Result<Self> {
        let driver = fake.start()?;
        Cuda::open(driver, &driver.gpus()?[gpu], options, COMPILER.clone(), Arc::new(|| ())).map(Self::new)
    }

    pub fn open_partitions(fake: &'static Fake, count: u32) -> Result<Vec<Self>> {
        let driver = fake.start()?;
        let gpu = &driver.gpus()?[0];
        let devices = Cuda::open_partitions(driver, gpu, count, OPTIONS, COMPILER.clone(), Arc::new(|| ()))?;
        Ok(devices.into_iter().map(Self::new).collect())
    }

    fn new(device: Cuda) -> Self {
        Self {
            device,
            buffers: Vec::new(),
            program: None,
            started: BTreeSet::new(),
            finished: BTreeMap::new(),
            is_timing: false,
            batch: Vec::new(),
            last_id: 0,
            expected_downloads: BTreeMap::new(),
        }
    }

    /// Loads the kernel, and makes so many buffers.
    pub fn prepare(&mut self, buffers: usize) -> Result<()> {
        self.program = Some(self.device.prepare(STEP.clone())?);
        for _ in 0..buffers {
            let no_room = || warpbox_device::Code::OutOfMemory.because("no room for a buffer");
            let address = self.device.alloc(BYTES as u64)?.ok_or_else(no_room)?;
            self.buffers.push(Buffer { address, expected: [0; BYTES], last_user: None });
            self.fill(self.buffers.len() - 1, 1, 1);
        }
        self.finish()
    }

    /// Adds work to the batch, after the last that used each of these buffers.
    pub fn add(&mut self, buffers: &[usize], work: Work) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        let after = buffers.iter().filter_map(|buffer| self.buffers[*buffer].last_user.replace(id)).collect();
        self.batch.push(Operation { id, owner: Owner::HOST, after, timed: self.is_timing, work });
        id
    }

    fn launch_at(&self, address: u64, class: Class, addend: u32, endless: u32) -> Launch {
        let shape = Shape { grid: [1; 3], block: [1; 3], shared_bytes: 0 };
        let params = [&address.to_le_bytes()[..], &addend.to_le_bytes(), &endless.to_le_bytes()].concat();
        let bindings = [Binding { position: 0, address, size: BYTES as u64, writable: true }];
        Launch {
            program: self.program.clone().expect("the kernel is loaded"),
            shape,
            proof: Arc::new(STEP.prove(&shape.launch_params(shape.whole(), &params, &bindings))),
            params: params.into(),
            bindings: bindings[..].into(),
            tensor_maps: Vec::new(),
            data: 0,
            is_brief: class == Class::Brief,
            is_bulk: class == Class::Bulk,
            variant: Variant::Checked,
            time_limit: Duration::MAX,
        }
    }

    fn launch(&mut self, buffer: usize, class: Class, addend: u32, endless: u32) -> u64 {
        let launch = self.launch_at(self.buffers[buffer].address, class, addend, endless);
        let part = launch.shape.whole();
        self.add(&[buffer], Work::Launch(Arc::new(launch), part))
    }

    fn expect_step(&mut self, buffer: usize, addend: u32) {
        let word = self.buffers[buffer].expected.first_chunk_mut().unwrap();
        *word = u32::from_le_bytes(*word).wrapping_mul(3).wrapping_add(addend).to_le_bytes();
    }

    pub fn step(&mut self, buffer: usize, class: Class, addend: u32) -> u64 {
        self.expect_step(buffer, addend);
        self.launch(buffer, class, addend, 0)
    }

    /// A step for each addend, as one segment. Every segment has the same outline, whatever its length.
    pub fn segment(&mut self, buffer: usize, addends: Range<u32>) -> u64 {
        let address = StandIn { storage: 0, offset: 0 }.address();
        let mut steps = Vec::new();
        for addend in addends {
            self.expect_step(buffer, addend);
            let launch = self.launch_at(address, Class::Brief, addend, 0);
            let part = launch.shape.whole();
            steps.push(Step::Launch(Box::new(launch), part));
        }
        let segment = Arc::new(Segment { outline: 1, steps, is_brief: true });
        let origins = [self.buffers[buffer].address].into_iter().collect();
        self.add(&[buffer], Work::Segment(SegmentRun { segment, origins }))
    }

    /// A launch that runs until it is cancelled, and changes nothing.
    pub fn endless(&mut self, buffer: usize) -> u64 {
        self.launch(buffer, Class::Ordinary, 0, self.last_id as u32 + 1)
    }

    fn fill(&mut self, buffer: usize, pattern: u32, width: u8) -> u64 {
        let Buffer { address, expected, .. } = &mut self.buffers[buffer];
        *expected = std::array::from_fn(|index| pattern.to_le_bytes()[index % usize::from(width)]);
        let work = Work::Fill { to: *address, size: BYTES as u64, pattern, width };
        self.add(&[buffer], work)
    }

    /// Copies a buffer of another device, which must be idle.
    pub fn copy_from(&mut self, to: usize, from: &Buffer) -> u64 {
        self.buffers[to].expected = from.expected;
        self.add(&[to], Work::Copy { to: self.buffers[to].address, from: from.address, size: BYTES as u64 })
    }

    fn staging(&self, is_pinned: bool) -> Result<Staging> {
        if is_pinned { self.device.stage(BYTES) } else { Ok(Box::new(vec![0; BYTES])) }
    }

    /// [`Self::finish`] compares its bytes with the model's.
    pub fn download(&mut self, buffer: usize, is_pinned: bool) -> Result<u64> {
        let work = Work::Download { to: self.staging(is_pinned)?, from: self.buffers[buffer].address };
        let id = self.add(&[buffer], work);
        self.expected_downloads.insert(id, self.buffers[buffer].expected);
        Ok(id)
    }

    /// Submits operations of every kind on the first few buffers, at least two, and then downloads those.
    pub fn run_random(&mut self, seed: u64, buffers: usize, count: usize) -> Result<()> {
        let mut random = SmallRng::seed_from_u64(seed);
        for _ in 0..count {
            let buffer = random.random_range(0..buffers);
            let other = (buffer + random.random_range(1..buffers)) % buffers;
            let address = self.buffers[buffer].address;
            self.is_timing = random.random_ratio(1, 8);
            match random.random_range(0..20) {
                0..4 => self.step(buffer, Class::Brief, random.random()),
                4..6 => self.segment(buffer, random.random_range(0..3)..random.random_range(6..8)),
                6..9 => self.step(buffer, Class::Ordinary, random.random()),
                9 => self.step(buffer, Class::Bulk, random.random()),
                10..14 => {
                    self.buffers[buffer].expected = self.buffers[other].expected;
                    let from = self.buffers[other].address;
                    self.add(&[buffer, other], Work::Copy { to: address, from, size: BYTES as u64 })
                }
                14..17 => self.download(buffer, random.random_ratio(3, 4))?,
                17 => {
                    let mut staging = self.staging(random.random())?;
                    self.buffers[buffer].expected = random.random();
                    (*staging).as_mut().copy_from_slice(&self.buffers[buffer].expected);
                    self.add(&[buffer], Work::Upload { to: address, from: staging.into() })
                }
                18 => self.fill(buffer, random.random(), if random.random() { 1 } else { 4 }),
                _ => self.add(&[buffer, other], Work::Nothing),
            };
            if random.random_ratio(1, 30) {
                self.submit();
            }
        }
        self.is_timing = false;
        for buffer in 0..buffers {
            self.download(buffer, true)?;
        }
        self.submit();
        Ok(())
    }

    pub fn submit(&mut self) {
        self.device.submit(&mut self.batch);
    }

    pub fn poll(&mut self) {
        let mut events = Vec::new();
        self.device.poll(&mut events);
        for event in events {
            match event {
                Event::Started(id) => assert!(self.started.insert(id), "{id} started twice"),
                Event::Finished(finished) => {
                    let id = finished.id;
                    assert!(self.finished.insert(id, finished).is_none(), "{id} finished twice");
                }
            }
        }
    }

    /// Submits the batch, and polls until something holds.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        self.submit();
        eventually(what, || {
            self.poll();
            holds(self)
        });
    }

    #[track_caller]
    pub fn wait_for(&mut self, id: u64) -> Result<()> {
        self.wait_until("an operation to finish", |rig| rig.finished.contains_key(&id));
        self.finished[&id].result.clone()
    }

    fn wait_for_all(&mut self) {
        self.wait_until("every operation to finish", |rig| rig.finished.len() as u64 == rig.last_id);
    }

    /// Waits for every operation. Either one has failed, or each download has the bytes of a sequential run.
    pub fn finish(&mut self) -> Result<()> {
        self.wait_for_all();
        for finished in self.finished.values() {
            finished.result.clone()?;
            if let Some(failure) = finished.failed_steps.first() {
                return Err(failure.error.clone());
            }
        }
        for (id, expected) in &self.expected_downloads {
            let bytes = self.finished[id].downloaded.as_deref().unwrap();
            assert_eq!(bytes.as_ref(), expected, "the download {id}");
        }
        Ok(())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.submit();
        for id in 1..=self.last_id {
            if !self.finished.contains_key(&id) {
                self.device.cancel(id);
            }
        }
        self.wait_for_all();
        for buffer in &self.buffers {
            self.device.free(buffer.address, BYTES as u64);
        }
    }
}
