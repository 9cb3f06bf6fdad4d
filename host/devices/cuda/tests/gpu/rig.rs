//! Drives one device as the runtime would.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::smallvec;
use warpbox_cuda::Cuda;
use warpbox_device::{Device, Event, Finished, Launch, Operation, Owner, Program, Shape, Variant, Work};
use warpbox_ptx::{Binding, DEFAULT_LOCAL_BYTES, Module, Source, Valid};

/// The threads of a `step`, and the words of a buffer.
pub const WORDS: usize = 32;
pub const BYTES: u64 = 4 * WORDS as u64;

pub struct Kernel {
    valid: Arc<Valid>,
    program: Program,
    is_brief: bool,
}

impl Kernel {
    /// Both kernels take a buffer and two numbers.
    pub fn launch(&self, blocks: u32, threads: u32, address: u64, numbers: [u32; 2]) -> Arc<Launch> {
        let shape = Shape { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0 };
        let params =
            [&address.to_le_bytes()[..], &numbers[0].to_le_bytes(), &numbers[1].to_le_bytes()].concat();
        let bindings = [Binding { position: 0, address, size: BYTES, writable: true }];
        Arc::new(Launch {
            program: self.program.clone(),
            shape,
            proof: Arc::new(self.valid.prove(&shape.launch_params(shape.whole(), &params, &bindings))),
            params: params.into(),
            bindings: bindings[..].into(),
            tensor_maps: Vec::new(),
            data: 0,
            is_brief: self.is_brief,
            is_bulk: false,
            variant: Variant::Checked,
            time_limit: std::time::Duration::MAX,
        })
    }

    pub fn step(&self, address: u64, first: u32, addend: u32) -> Arc<Launch> {
        self.launch(1, WORDS as u32, address, [first, addend])
    }
}

pub struct Rig {
    pub device: Cuda,
    last_id: u64,
    finished: Vec<Finished>,
}

impl Rig {
    pub fn new(device: Cuda) -> Self {
        Self { device, last_id: 0, finished: Vec::new() }
    }

    pub fn kernel(&self, name: &str) -> Kernel {
        let module = Module::parse(&Source::new("kernels.ptx", include_str!("kernels.ptx"))).unwrap();
        let valid = Arc::new(Valid::new(module.link(name).unwrap(), DEFAULT_LOCAL_BYTES).unwrap());
        let program = self.device.prepare(valid.clone()).unwrap();
        Kernel { valid, program, is_brief: name == "step" }
    }

    pub fn submit(&mut self, work: Work, follows_last: bool, timed: bool) -> u64 {
        let after = if follows_last { smallvec![self.last_id] } else { smallvec![] };
        self.last_id += 1;
        self.device.submit(&mut vec![Operation { id: self.last_id, owner: Owner::HOST, after, timed, work }]);
        self.last_id
    }

    /// Queues work after the last.
    pub fn then(&mut self, work: Work) -> u64 {
        self.submit(work, true, false)
    }

    pub fn launch(&mut self, launch: &Arc<Launch>) -> u64 {
        self.then(whole(launch))
    }

    /// All that has finished since the last wait, up to `id` at least.
    pub fn wait_for(&mut self, id: u64) -> Vec<Finished> {
        let start = Instant::now();
        let mut events = Vec::new();
        let mut is_done = false;
        while !is_done {
            assert!(start.elapsed() < Duration::from_secs(20), "operation {id} never finished");
            self.device.poll(&mut events);
            for event in events.drain(..) {
                if let Event::Finished(finished) = event {
                    is_done |= finished.id == id;
                    self.finished.push(finished);
                }
            }
        }
        std::mem::take(&mut self.finished)
    }

    /// Waits for the last operation, and checks that none failed.
    pub fn finish(&mut self) -> Vec<Finished> {
        let all = self.wait_for(self.last_id);
        for finished in &all {
            finished.result.clone().unwrap();
        }
        all
    }

    /// A buffer of zeros.
    pub fn buffer(&mut self) -> u64 {
        let to = self.device.alloc(BYTES).unwrap().unwrap();
        self.then(Work::Fill { to, size: BYTES, pattern: 0, width: 4 });
        self.finish();
        to
    }

    pub fn read(&mut self, from: u64) -> Vec<u32> {
        self.then(Work::Download { to: self.device.stage(BYTES as usize).unwrap(), from });
        let bytes = self.finish().pop().unwrap().downloaded.unwrap();
        (*bytes).as_ref().as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
    }
}

pub fn whole(launch: &Arc<Launch>) -> Work {
    Work::Launch(launch.clone(), launch.shape.whole())
}
