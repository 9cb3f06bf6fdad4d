//! Measures the links between devices and to the host, before there is any other work. A link between two
//! devices is checked too: behind some IOMMUs and PCIe switches, copies lose bytes though every call
//! succeeds.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use warpbox_device::{Code, Device, Event, Finished, Info, Operation, Owner, Result, Work};
use warpbox_sched::fleet::{Link, Model};

use super::Devices;

/// The large copy. A slow link is measured with less.
const PROBE_BYTES: u64 = 4 << 20;
/// The small copy of a check, which fits the least device and is no multiple of a word.
const SMALL_CHECK: u64 = 251;
/// The first on a wire, and the seconds within which one must end for a larger one to follow.
const FIRST_WIRE_PROBE: u64 = 32 << 10;
const QUICK_PROBE: f64 = 0.01;
const PATIENCE: Duration = Duration::from_secs(10);
/// No ticket is as low as this.
const PROBE_ID: u64 = 1;
/// Stands for every link of a lone device, where there is no choice to make.
const UNMEASURED: Link = Link { latency: 5e-6, bytes_per_second: 2e10 };

/// Moving a byte to or from a device's memory takes about as long as this many instructions.
pub(crate) const BYTE_COST: f64 = 10.0;

/// Instructions of one thread in a second, for all its multiprocessors. Real times soon correct this.
pub(crate) fn speed(info: &Info) -> f64 {
    f64::from(info.multiprocessors) * if info.accelerated { 1.5e11 } else { 1e9 }
}

/// Memory that was allocated for probing.
#[derive(Clone, Copy)]
struct Probe<'a> {
    device: &'a dyn Device,
    address: u64,
}

impl Devices {
    pub fn measure(&self) -> Result<Vec<Model>> {
        let model = |index: usize, upload, download, peers| Model {
            capacity: self[index].info().memory_bytes,
            speed: speed(self[index].info()),
            first_alike: self.first_alike[index],
            upload,
            download,
            peers,
        };
        if self.len() == 1 {
            return Ok(vec![model(0, UNMEASURED, UNMEASURED, vec![Some(UNMEASURED)])]);
        }
        let size = PROBE_BYTES.min(self.step);
        let busy = || Code::OutOfMemory.because("a device has no free memory; stop what else is using it");
        let addresses = self.iter().map(|device| device.alloc(2 * size)?.ok_or_else(busy));
        let addresses = addresses.collect::<Result<Vec<u64>>>()?;
        // Devices that were opened together are alike, so one of them is measured for all.
        let mut to_host = FxHashMap::default();
        let mut between = FxHashMap::default();
        let mut models = Vec::new();
        for (index, device) in self.iter().map(|device| &**device).enumerate() {
            let address = addresses[index];
            let first_alike = self.first_alike[index];
            if let Some(wire) = device.wire() {
                let [upload, download] = self.measure_wire(device, wire.round_trip(), address, size)?;
                let peers = (0..self.len()).map(|peer| (peer == index).then_some(UNMEASURED)).collect();
                tracing::debug!("{}: up {upload:?}, down {download:?}", device.info().id);
                models.push(model(index, upload, download, peers));
                continue;
            }
            if first_alike == index {
                let upload = link(device, size, |size| {
                    Ok(Work::Upload { to: address, from: self.stage(size as usize)?.into() })
                })?;
                let download = link(device, size, |size| {
                    Ok(Work::Download { to: self.stage(size as usize)?, from: address })
                })?;
                to_host.insert(first_alike, (upload, download));
            }
            let mut peers = vec![None; self.len()];
            for peer in (0..self.len()).filter(|peer| *peer == index || device.reach(&*self[*peer])) {
                let key = (first_alike, self.first_alike[peer], peer == index);
                if let Some(known) = between.get(&key) {
                    peers[peer] = *known;
                    continue;
                }
                let source = Probe { device: &*self[peer], address: addresses[peer] };
                let target = Probe { device, address: address + size };
                if peer == index || self.copies_faithfully(source, target, size)? {
                    let copy = |size| Ok(Work::Copy { to: target.address, from: source.address, size });
                    peers[peer] = Some(link(device, size, copy)?);
                } else {
                    tracing::warn!(
                        "copies from {} to {} do not arrive intact, so they go through the host; check the \
                         machine's IOMMU and PCIe ACS settings",
                        source.device.info().id,
                        device.info().id
                    );
                }
                between.insert(key, peers[peer]);
            }
            tracing::debug!(
                "{}: up and down {:?}, from each device {peers:?}",
                device.info().id,
                to_host[&first_alike]
            );
            let (upload, download) = to_host[&first_alike];
            models.push(model(index, upload, download, peers));
        }
        for (device, address) in self.iter().zip(addresses) {
            device.free(address, 2 * size);
        }
        Ok(models)
    }

    /// Whether a large copy and a small one both arrive as they were sent. Drivers take different paths for
    /// them.
    fn copies_faithfully(&self, source: Probe, target: Probe, size: u64) -> Result<bool> {
        let names = format!("{} {}", source.device.info().id, target.device.info().id);
        let mut noise = blake3::Hasher::new().update(names.as_bytes()).finalize_xof();
        for size in [size, SMALL_CHECK] {
            // The target gets other noise first, so that a copy which does nothing is noticed.
            let mut sent = vec![0; size as usize];
            for Probe { device, address } in [target, source] {
                noise.fill(&mut sent);
                let mut staging = self.stage(sent.len())?;
                (*staging).as_mut().copy_from_slice(&sent);
                run(device, Work::Upload { to: address, from: staging.into() })?.result?;
            }
            match run(target.device, Work::Copy { to: target.address, from: source.address, size })?.result {
                Err(error) if error.code() == Code::DeviceLost => return Err(error),
                Err(_) => return Ok(false),
                Ok(()) => {}
            }
            let read =
                run(target.device, Work::Download { to: self.stage(sent.len())?, from: target.address })?;
            read.result?;
            if read.downloaded.is_none_or(|arrived| (*arrived).as_ref() != sent) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Up and down, with noise that no compression shrinks. The probes grow only while they are quick, so a
    /// slow link takes one each way.
    fn measure_wire(
        &self,
        device: &dyn Device,
        round_trip: Duration,
        at: u64,
        most: u64,
    ) -> Result<[Link; 2]> {
        let latency = round_trip.as_secs_f64();
        let mut size = FIRST_WIRE_PROBE.min(most);
        loop {
            let mut noise = self.stage(size as usize)?;
            blake3::Hasher::new().finalize_xof().fill((*noise).as_mut());
            let up = time(device, Work::Upload { to: at, from: noise.into() })?;
            let down = time(device, Work::Download { to: self.stage(size as usize)?, from: at })?;
            let times = [up, down].map(|seconds| (seconds - latency).max(seconds / 10.0).max(1e-9));
            if size == most || times[0].max(times[1]) > QUICK_PROBE {
                return Ok(times.map(|seconds| Link { latency, bytes_per_second: size as f64 / seconds }));
            }
            size = most.min(8 * size);
        }
    }
}

/// From the best of a few tiny copies, and of a few large ones.
fn link(device: &dyn Device, size: u64, copy: impl Fn(u64) -> Result<Work>) -> Result<Link> {
    let best = |size| {
        (0..3).try_fold(f64::MAX, |best, _| time(device, copy(size)?).map(|seconds| best.min(seconds)))
    };
    let latency = best(8)?;
    let long = best(size)?;
    Ok(Link { latency, bytes_per_second: size as f64 / (long - latency).max(long / 10.0).max(1e-9) })
}

fn time(device: &dyn Device, work: Work) -> Result<f64> {
    let start = Instant::now();
    let finished = run(device, work)?;
    finished.result?;
    Ok(finished.timing.map_or(start.elapsed(), |timing| timing.duration).as_secs_f64())
}

fn run(device: &dyn Device, work: Work) -> Result<Finished> {
    let start = Instant::now();
    let operation =
        Operation { id: PROBE_ID, owner: Owner::HOST, after: Default::default(), timed: true, work };
    device.submit(&mut vec![operation]);
    if let Some(wire) = device.wire() {
        wire.note_wait();
    }
    let mut events = Vec::new();
    while start.elapsed() < PATIENCE {
        device.poll(&mut events);
        if let Some(Event::Finished(finished)) = events.pop() {
            return Ok(finished);
        }
        std::thread::yield_now();
    }
    Err(Code::DeviceLost.because(format!("{} did not finish a small copy in {PATIENCE:?}", device.info().id)))
}
