//! What a launch costs the host, on devices that run nothing.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use pollster::block_on;
use warpbox_device::{Device, Event, Eventually, Finished, Info, Notify, Operation, Program, Staging};
use warpbox_ptx::{Claims, Valid};
use warpbox_runtime::{Arg, Config, Limits, Runtime, Shape};

use crate::sample::{interleave, seconds};

const LAUNCHES: u64 = 20_000;
/// The program waits after so many.
const BURST: u64 = 100;

const KERNEL: &str = ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 out) {
    .reg .b32 %t; .reg .b64 %at; ld.param.u64 %at, [out]; mov.u32 %t, %tid.x; mad.wide.u32 %at, %t, 4, %at;
    red.global.add.u32 [%at], 1; }";

/// A device that finishes each operation as soon as it is submitted.
struct Idle {
    info: Info,
    finished: Mutex<Vec<Event>>,
    notify: Notify,
}

impl Device for Idle {
    fn info(&self) -> &Info {
        &self.info
    }

    fn reach(&self, _: &dyn Device) -> bool {
        true
    }

    fn alloc(&self, _: u64) -> warpbox_device::Result<Option<u64>> {
        Ok(Some(1 << 40))
    }

    fn free(&self, _: u64, _: u64) {}

    fn stage(&self, size: usize) -> warpbox_device::Result<Staging> {
        Ok(Box::new(vec![0; size]))
    }

    fn prepare(&self, kernel: Arc<Valid>) -> warpbox_device::Result<Program> {
        Ok(Program::Guarded(kernel))
    }

    fn specialize<'a>(&'a self, program: &'a Program, _: &'a Claims) -> Eventually<'a, Program> {
        Box::pin(async { Ok(program.clone()) })
    }

    fn submit(&self, batch: &mut Vec<Operation>) {
        let finished = batch.drain(..).map(|operation| Event::Finished(Finished::new(operation.id, Ok(()))));
        self.finished.lock().unwrap().extend(finished);
        (self.notify)();
    }

    fn cancel(&self, _: u64) {}

    fn poll(&self, events: &mut Vec<Event>) {
        events.append(&mut self.finished.lock().unwrap());
    }
}

fn contender(devices: usize) -> Result<impl FnMut() -> Result<f64>> {
    let info = Info {
        id: "idle".into(),
        name: "idle".into(),
        capability: 80,
        multiprocessors: 32,
        max_shared_bytes: 48 << 10,
        memory_bytes: 1 << 30,
        accelerated: true,
    };
    let idle = |notify| Box::new(Idle { info: info.clone(), finished: Mutex::default(), notify }) as _;
    let runtime = Runtime::with_devices(&Config::default(), |notify| {
        Ok(std::iter::repeat_n(notify, devices).map(idle).collect())
    })?;
    let tenant = runtime.tenant(Limits::default());
    let kernel = block_on(block_on(tenant.module_from_ptx("k.ptx", KERNEL))?.kernel("k"))?;
    let out = block_on(tenant.zeroed(1024))?;
    let shape = Shape { grid: [1; 3], block: [256, 1, 1], shared_bytes: 0 };
    Ok(move || {
        let before = runtime.stats().parts;
        let bursts = async {
            for _ in 0..LAUNCHES / BURST {
                for _ in 0..BURST {
                    kernel.launch(shape, &[Arg::from(&out)]).await?;
                }
                tenant.synchronize().await?;
            }
            Ok(())
        };
        let time = seconds(|| block_on(bursts))?;
        ensure!(runtime.stats().parts == before + LAUNCHES, "some launches reached no device");
        Ok(time)
    })
}

pub fn run() -> Result<()> {
    let samples = interleave([&mut contender(4)?, &mut contender(1)?])?;
    let each = samples.map(|sample| sample.map(|seconds| seconds * 1e6 / LAUNCHES as f64));
    crate::sample::report("launch, from the call to its retiring, on four devices", "µs", each, "on one");
    Ok(())
}
