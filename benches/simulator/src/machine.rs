//! The modelled hardware: H100-like GPUs, and the links between them and the host. Times are in seconds.

use warpbox_sched::Place;
use warpbox_sched::fleet::{Link, Model};

pub const INSTRUCTIONS_PER_SECOND: f64 = 30e12;
pub const MEMORY_BYTES_PER_SECOND: f64 = 2.8e12;
const CAPACITY: u64 = 80 << 30;

pub const PCIE: Link = Link { latency: 8e-6, bytes_per_second: 50e9 };
const NVLINK: Link = Link { latency: 5e-6, bytes_per_second: 400e9 };
/// A copy within a GPU both reads and writes its memory.
const LOCAL: Link = Link { latency: 3e-6, bytes_per_second: MEMORY_BYTES_PER_SECOND / 2.0 };

/// What each call costs the program.
pub const CALL: f64 = 1e-6;
/// What it costs a device's own host thread to hand it an operation.
pub const ISSUE: f64 = 2e-6;
/// What each kernel costs its device, beyond its work.
pub const LAUNCH: f64 = 3e-6;
/// How long the host takes to hear that an operation has finished.
pub const HANDOVER: f64 = 20e-6;

/// The speeds of unequal GPUs, over and over.
const UNEQUAL: [f64; 4] = [0.5, 1.0, 0.25, 0.75];

#[derive(Clone, Copy, PartialEq)]
pub enum Fabric {
    /// Each pair of GPUs shares a switch, with its link to the host. Only that pair are peers.
    Pcie,
    /// Host links likewise, and a switch between all GPUs.
    NvLink,
    /// Parts of one GPU, which share its host link and its copies.
    Partitions,
}

/// What serves one operation at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Resource {
    Cores(usize),
    LocalCopies(usize),
    PeerIn(usize),
    PeerOut(usize),
    /// The directions of a host link.
    Upload(usize),
    Download(usize),
}

#[derive(Clone, Copy)]
pub struct Machine {
    pub devices: usize,
    pub fabric: Fabric,
    pub is_unequal: bool,
}

impl Machine {
    /// As a share of an H100's. The fleet is not told.
    pub fn speed(&self, device: usize) -> f64 {
        if self.is_unequal { UNEQUAL[device % UNEQUAL.len()] } else { 1.0 }
    }

    fn host_link(&self, device: usize) -> usize {
        if self.fabric == Fabric::Partitions { 0 } else { device / 2 }
    }

    /// The link that a copy takes and what it occupies, if there is a direct way.
    pub fn route(&self, from: Place, to: Place) -> Option<(Link, Vec<Resource>)> {
        let (from, to) = match (from.device(), to.device()) {
            (None, to) => return Some((PCIE, vec![Resource::Upload(self.host_link(to?))])),
            (Some(from), None) => return Some((PCIE, vec![Resource::Download(self.host_link(from))])),
            (Some(from), Some(to)) => (from, to),
        };
        let ports = vec![Resource::PeerOut(from), Resource::PeerIn(to)];
        match self.fabric {
            Fabric::Partitions => Some((LOCAL, vec![Resource::LocalCopies(0)])),
            _ if from == to => Some((LOCAL, vec![Resource::LocalCopies(to)])),
            Fabric::NvLink => Some((NVLINK, ports)),
            Fabric::Pcie => (self.host_link(from) == self.host_link(to)).then_some((PCIE, ports)),
        }
    }

    /// What the fleet is told: each link as it is when idle, and the same speed for every GPU.
    pub fn models(&self) -> Vec<Model> {
        let peer = |from, to| self.route(Place::Device(from), Place::Device(to)).map(|(link, _)| link);
        let model = |to| Model {
            capacity: CAPACITY,
            speed: INSTRUCTIONS_PER_SECOND,
            first_alike: if self.fabric == Fabric::Partitions { 0 } else { to },
            upload: PCIE,
            download: PCIE,
            peers: (0..self.devices).map(|from| peer(from, to)).collect(),
        };
        (0..self.devices).map(model).collect()
    }
}
