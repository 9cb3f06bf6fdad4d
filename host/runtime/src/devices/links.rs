//! Measures the links between devices and to the host, before there is any other work.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use warpbox_device::{Code, Device, Event, Info, Operation, Result, Work};
use warpbox_sched::fleet::{Link, Model};

use super::Devices;

/// The large copy. A slow link is measured with less.
const PROBE_BYTES: u64 = 4 << 20;
/// The first on a wire, and the seconds within which one must end for a larger one to follow.
const FIRST_WIRE_PROBE: u64 = 32 << 10;
const QUICK_PROBE: f64 = 0.01;
const PATIENCE: Duration = Duration::from_secs(10);
/// No ticket is as low as this.
const PROBE_ID: u64 = 1;
/// Stands for every link of a lone device, where there is no choice to make.
const UNMEASURED: Link = Link { latency: 5e-6, bytes_per_second: 2e10 };

/// Instructions of one thread in a second, for all its multiprocessors. Real times soon correct this.
pub(crate) fn speed(info: &Info) -> f64 {
    f64::from(info.multiprocessors) * if info.accelerated { 1.5e11 } else { 1e9 }
}

impl Devices {
    pub fn measure(&self) -> Result<Vec<Model>> {
        let model = |device: &dyn Device, upload, download, peers| Model {
            capacity: device.info().memory_bytes,
            speed: speed(device.info()),
            upload,
            download,
            peers,
        };
        if let [only] = &self[..] {
            return Ok(vec![model(&**only, UNMEASURED, UNMEASURED, vec![Some(UNMEASURED)])]);
        }
        let size = PROBE_BYTES.min(self.step);
        let busy = || Code::OutOfMemory.because("a device has no free memory; stop what else is using it");
        let addresses = self.iter().map(|device| device.alloc(2 * size)?.ok_or_else(busy));
        let addresses = addresses.collect::<Result<Vec<u64>>>()?;
        // Devices that were opened together are alike, so one of them is measured for all.
        let (mut to_host, mut between) = (FxHashMap::default(), FxHashMap::default());
        let mut models = Vec::new();
        for (index, device) in self.iter().map(|device| &**device).enumerate() {
            let (own, kin) = (addresses[index], self.kin[index]);
            if let Some(wire) = device.wire() {
                let [upload, download] = self.measure_wire(device, wire.round_trip(), own, size)?;
                let peers = (0..self.len()).map(|peer| (peer == index).then_some(UNMEASURED)).collect();
                tracing::debug!("{}: up {upload:?}, down {download:?}", device.info().id);
                models.push(model(device, upload, download, peers));
                continue;
            }
            if kin == index {
                let upload = link(device, size, |size| {
                    Ok(Work::Upload { to: own, from: self.stage(size as usize)?.into() })
                })?;
                let download = link(device, size, |size| {
                    Ok(Work::Download { to: self.stage(size as usize)?, from: own })
                })?;
                to_host.insert(kin, (upload, download));
            }
            let mut peers = vec![None; self.len()];
            for peer in (0..self.len()).filter(|peer| *peer == index || device.reach(&*self[*peer])) {
                let (key, from) = ((kin, self.kin[peer], peer == index), addresses[peer]);
                peers[peer] = Some(match between.get(&key) {
                    Some(known) => *known,
                    None => link(device, size, |size| Ok(Work::Copy { to: own + size, from, size }))?,
                });
                between.extend(peers[peer].map(|link| (key, link)));
            }
            tracing::debug!(
                "{}: up and down {:?}, from each device {peers:?}",
                device.info().id,
                to_host[&kin]
            );
            models.push(model(device, to_host[&kin].0, to_host[&kin].1, peers));
        }
        self.iter().zip(addresses).for_each(|(device, address)| device.free(address, 2 * size));
        Ok(models)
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
        let (latency, mut size) = (round_trip.as_secs_f64(), FIRST_WIRE_PROBE.min(most));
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
    let (latency, long) = (best(8)?, best(size)?);
    Ok(Link { latency, bytes_per_second: size as f64 / (long - latency).max(long / 10.0).max(1e-9) })
}

fn time(device: &dyn Device, work: Work) -> Result<f64> {
    let (start, mut events) = (Instant::now(), Vec::new());
    device.submit(&mut vec![Operation { id: PROBE_ID, after: Default::default(), timed: true, work }]);
    device.wire().into_iter().for_each(|wire| wire.note_wait());
    while start.elapsed() < PATIENCE {
        device.poll(&mut events);
        if let Some(Event::Finished(finished)) = events.pop() {
            finished.result?;
            return Ok(finished.timing.map_or(start.elapsed(), |timing| timing.duration).as_secs_f64());
        }
        std::thread::yield_now();
    }
    Err(Code::DeviceLost.because(format!("{} did not finish a small copy in {PATIENCE:?}", device.info().id)))
}
