//! Measures the links between devices and to the host, before there is any other work.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use warpbox_device::{Code, Device, Event, Info, Operation, Result, Work};
use warpbox_sched::fleet::{Link, Model};

use super::Devices;

/// The large copy. A slow link is measured with less.
const PROBE_BYTES: u64 = 4 << 20;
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
