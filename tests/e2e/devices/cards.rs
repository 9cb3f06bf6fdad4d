//! What only some machines do, played by CPU devices: memory that other processes take, links that corrupt
//! copies, and a driver that is broken.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use pollster::block_on;
use warpbox_cpu::{Cpu, Options};
use warpbox_device::{Device, Event, Eventually, Info, Operation, Program, Result, Staging, Work};
use warpbox_ptx::{Claims, Valid};
use warpbox_runtime::{Arg, Buffer, Code, Config, Limits, Policy, Runtime, Tenant};

use crate::support::rig::{Rig, config, fails, ptx, shape, words};
use crate::support::{alone, among_others, device, gpu, guest, on_gpu, warpbox};

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Sound,
    DropsCopies,
    DropsLastByte,
}

struct Card {
    cpu: Cpu,
    /// What its driver has left, for this process and others.
    free: Arc<AtomicU64>,
    link: Link,
    /// The addresses that it has given out. A copy from any other comes over the link.
    allocations: std::sync::Mutex<Vec<std::ops::Range<u64>>>,
}

impl Device for Card {
    fn info(&self) -> &Info {
        self.cpu.info()
    }

    fn reach(&self, other: &dyn Device) -> bool {
        (other as &dyn Any).downcast_ref::<Self>().is_some_and(|other| self.cpu.reach(&other.cpu))
    }

    fn obtain(&self, bytes: u64) -> u64 {
        bytes.min(self.free.load(SeqCst))
    }

    fn alloc(&self, size: u64) -> Result<Option<u64>> {
        if self.free.try_update(SeqCst, SeqCst, |free| free.checked_sub(size)).is_err() {
            return Ok(None);
        }
        let address = self.cpu.alloc(size)?;
        if let Some(start) = address {
            self.allocations.lock().unwrap().push(start..start + size);
        }
        Ok(address)
    }

    fn free(&self, address: u64, size: u64) {
        self.free.fetch_add(size, SeqCst);
        self.cpu.free(address, size);
    }

    fn stage(&self, size: usize) -> Result<Staging> {
        self.cpu.stage(size)
    }

    fn prepare(&self, kernel: Arc<Valid>) -> Result<Program> {
        self.cpu.prepare(kernel)
    }

    fn specialize<'a>(&'a self, program: &'a Program, claims: &'a Claims) -> Eventually<'a, Program> {
        self.cpu.specialize(program, claims)
    }

    fn submit(&self, batch: &mut Vec<Operation>) {
        for Operation { work, .. } in batch.iter_mut() {
            let Work::Copy { from, size, .. } = work else { continue };
            match self.link {
                _ if self.allocations.lock().unwrap().iter().any(|range| range.contains(from)) => {}
                Link::Sound => {}
                Link::DropsCopies => *work = Work::Nothing,
                Link::DropsLastByte => *size -= 1,
            }
        }
        self.cpu.submit(batch);
    }

    fn cancel(&self, id: u64) {
        self.cpu.cancel(id);
    }

    fn poll(&self, events: &mut Vec<Event>) {
        self.cpu.poll(events);
    }
}

/// Cards of 64 MiB.
fn cards(config: &Config, count: u32, link: Link, free: &Arc<AtomicU64>) -> Runtime {
    let options = Options { memory_bytes: 64 * MIB, ..Options::default() };
    let card = |cpu| {
        Box::new(Card { cpu, free: free.clone(), link, allocations: Default::default() }) as Box<dyn Device>
    };
    let open = |notify| Ok(Cpu::open_siblings(count, options, &notify)?.into_iter().map(card).collect());
    Runtime::with_devices(config, open).unwrap()
}

fn filled(tenant: &Tenant, size: u64, byte: u8) -> Buffer {
    let buffer = block_on(tenant.zeroed(size)).unwrap();
    block_on(buffer.fill(&[byte])).unwrap();
    buffer
}

#[track_caller]
fn check(buffer: &Buffer, byte: u8) {
    assert!(block_on(buffer.read(0, buffer.size())).unwrap().iter().all(|found| *found == byte));
}

#[test]
fn a_refusal_by_the_driver_evicts_and_only_a_hopeless_one_fails() {
    let free = Arc::new(AtomicU64::new(10 * MIB));
    let runtime = cards(&config("cpu"), 1, Link::Sound, &free);
    let [tenant, bystander] = [(); 2].map(|()| runtime.tenant(Limits::default()));
    let kept = filled(&bystander, 4 * MIB, 99);
    let buffers: Vec<Buffer> = (1..=6).map(|byte| filled(&tenant, 4 * MIB, byte)).collect();
    for (byte, buffer) in (1..).zip(&buffers) {
        check(buffer, byte);
    }
    check(&kept, 99);
    let evicted = runtime.stats().bytes_evicted;
    assert!(evicted >= 20 * MIB, "{evicted}");

    fails(block_on(filled(&tenant, 12 * MIB, 1).wait()), Code::OutOfMemory, "refused");
    assert_eq!(runtime.stats().bytes_evicted, evicted);

    // Another process gives its memory back.
    free.fetch_add(54 * MIB, SeqCst);
    check(&filled(&tenant, 12 * MIB, 1), 1);
    assert_eq!(runtime.stats().bytes_evicted, evicted);
}

#[test]
#[ignore = "it needs a GPU to itself"]
fn a_real_driver_that_refuses_memory_makes_a_runtime_evict() {
    const GIB: u64 = 1 << 30;
    let _turn = alone();
    // Each of the two plans with all of the GPU, as two cells do.
    let [runtime, rival] = [(); 2].map(|()| Runtime::new(&config(&gpu())).unwrap());
    let hog = rival.tenant(Limits::default());
    let taken = filled(&hog, hog.device_limits().memory_quota_bytes, 1);
    block_on(taken.wait()).unwrap();

    // Only the rival's reserve is left.
    let tenant = runtime.tenant(Limits::default());
    let buffers: Vec<Buffer> = (1..=12).map(|byte| filled(&tenant, GIB, byte)).collect();
    for (byte, buffer) in (1..).zip(&buffers) {
        block_on(buffer.slice(0, MIB).unwrap().copy_from(&buffer.slice(GIB - MIB, MIB).unwrap())).unwrap();
        check(&buffer.slice(0, 2 * MIB).unwrap(), byte);
    }
    assert!(runtime.stats().bytes_evicted >= GIB);
    fails(block_on(filled(&tenant, 20 * GIB, 1).wait()), Code::OutOfMemory, "refused");
    check(&buffers[11].slice(0, MIB).unwrap(), 12);
}

#[test]
fn copies_between_cards_go_through_the_host_if_their_link_loses_bytes() {
    for link in [Link::Sound, Link::DropsCopies, Link::DropsLastByte] {
        let mut config = config("cpu");
        config.policy = Policy::RoundRobin;
        let runtime = cards(&config, 2, link, &Arc::new(AtomicU64::new(128 * MIB)));
        let rig = Rig::on(&runtime, std::time::Duration::from_secs(20));
        let add = "ld.global.u32 %r0, [%mine]; add.u32 %r0, %r0, %n; st.global.u32 [%mine], %r0;";
        let kernel = rig.kernel(&ptx("", add)).unwrap();
        let sums = rig.buffer(&[0; 64]);
        for _ in 0..6 {
            block_on(kernel.launch(shape(1, 64), &[Arg::from(&sums), Arg::U32(0x0101_0101)])).unwrap();
        }
        assert_eq!(words(&sums).unwrap(), [0x0606_0606; 64]);
        let stats = runtime.stats();
        assert!(stats.bytes_between_devices > 0);
        assert_eq!(stats.bytes_downloaded > sums.size(), link != Link::Sound, "{stats:?}");
    }
}

#[test]
fn a_flood_of_fills_lets_another_tenant_by_and_long_ones_are_whole() {
    let _turn = among_others();
    let mut config = config(&device());
    config.fair = true;
    let runtime = Runtime::new(&config).unwrap();
    let [hog, bystander] = [(); 2].map(|()| runtime.tenant(Limits::default()));
    // Each of these takes several parts, the last one short.
    let size = if on_gpu() { 1100 * MIB } else { 20 * MIB } + 4;
    let source = filled(&hog, size, 5);
    block_on(source.write(size - 2, &[6, 7])).unwrap();
    let targets = [(); 4].map(|()| filled(&hog, size, 0));
    for target in targets.iter().cycle().take(if on_gpu() { 2000 } else { 200 }) {
        block_on(target.copy_from(&source)).unwrap();
    }
    check(&filled(&bystander, 1024, 9), 9);
    assert!(!block_on(targets[3].pending()).is_over());
    for target in &targets {
        assert_eq!(block_on(target.read(size - 4, 4)).unwrap(), [5, 5, 6, 7]);
        check(&target.slice(size / 3, 10 * MIB).unwrap(), 5);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_broken_driver_is_an_error_and_not_a_move_to_the_cpu() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libcuda.so.1"), "not a library").unwrap();
    let command = |args| warpbox(args).env("LD_LIBRARY_PATH", folder.path());
    command("run").arg(guest("saxpy")).run().fails("unsupported", "the NVIDIA driver cannot be loaded");
    command("run --device cpu").arg(guest("saxpy")).run().succeeds();
    assert!(command("doctor").run().succeeds().out.contains("Until the driver is repaired"));
}
