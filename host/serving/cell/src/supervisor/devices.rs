//! Turns the operator's `--device` entries into one for each shared cell, and divides the host among cells.

use std::cell::LazyCell;

use warpbox_runtime::DeviceChoice;

use crate::helper::Gpus;
use crate::{CellKind, ErrorKind, Result};

/// The devices of one shared cell.
#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub name: String,
    /// Whether one of them admits only one process, and so no other cell.
    pub is_exclusive: bool,
}

pub(super) fn resolve(entries: &[String], list_gpus: impl FnOnce() -> Result<Gpus>) -> Result<Vec<Entry>> {
    let auto = ["auto".to_owned()];
    let gpus = LazyCell::new(list_gpus);
    // If the GPUs cannot be listed, the cell that was to open one will say why.
    let is_exclusive = |ordinal: u32| {
        let Ok(Gpus::Found(gpus)) = &*gpus else { return false };
        gpus.iter().any(|gpu| i64::from(gpu.ordinal) == i64::from(ordinal) && gpu.is_exclusive)
    };
    let mut devices = Vec::new();
    for entry in if entries.is_empty() { &auto } else { entries } {
        let mut ordinals = Vec::new();
        for choice in entry.split('+') {
            let wrong = |why| ErrorKind::Invalid.because(format!("{choice:?} is not a device: {why}"));
            if let Some(ordinal) = choice.parse::<DeviceChoice>().map_err(wrong)?.gpu_ordinal() {
                ordinals.push(ordinal);
            }
        }
        let Some(option) = entry.trim().strip_prefix("auto").filter(|option| !option.contains('+')) else {
            devices.push(Entry { name: entry.clone(), is_exclusive: ordinals.into_iter().any(is_exclusive) });
            continue;
        };
        match &*gpus {
            Ok(Gpus::Found(gpus)) => devices.extend(gpus.iter().map(|gpu| Entry {
                name: format!("cuda:{}{option}", gpu.ordinal),
                is_exclusive: gpu.is_exclusive,
            })),
            Ok(Gpus::Absent(reason)) => {
                tracing::info!("kernels run on the CPU, since {reason}; `--device cpu` silences this");
                devices.push(Entry { name: format!("cpu{option}"), is_exclusive: false });
            }
            Err(error) => {
                let message = format!("{}; see `warpbox doctor`, or use `--device cpu`", error.message);
                return Err(ErrorKind::Unavailable.because(message));
            }
        }
    }
    Ok(devices)
}

/// The share of the host's memory by which a cell's defaults are set. Each device has an equal share. Half of that
/// is for its shared cell, and half for the cells of single tenants, if it can have any. A spare holds nothing
/// until it takes the shared cell's place.
pub(super) fn host_share(kind: CellKind, devices: usize, dedicated_cells: usize) -> f64 {
    let of_device = match kind {
        _ if dedicated_cells == 0 => 1.0,
        CellKind::Shared | CellKind::Spare => 0.5,
        CellKind::Dedicated | CellKind::Suspect => 0.5 / dedicated_cells as f64,
    };
    of_device / devices as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helper::Gpu;

    /// GPU 2 is exclusive.
    fn found() -> Result<Gpus> {
        Ok(Gpus::Found([0, 2].map(|ordinal| Gpu { ordinal, is_exclusive: ordinal == 2 }).into()))
    }

    fn entry(name: &str, is_exclusive: bool) -> Entry {
        Entry { name: name.into(), is_exclusive }
    }

    #[test]
    fn auto_gives_each_gpu_a_cell() {
        assert_eq!(
            resolve(&["auto,memory=1GiB".into(), "cpu+cpu".into()], found).unwrap(),
            [entry("cuda:0,memory=1GiB", false), entry("cuda:2,memory=1GiB", true), entry("cpu+cpu", false)]
        );
        assert_eq!(resolve(&[], || Ok(Gpus::Absent("none".into()))).unwrap(), [entry("cpu", false)]);
        assert!(resolve(&["cpu+tpu".into()], found).unwrap_err().message.contains("\"tpu\""));
    }

    #[test]
    fn a_broken_driver_fails_auto_but_not_the_cpu() {
        let broken = || Err(ErrorKind::Internal.because("broken"));
        assert!(resolve(&[], broken).unwrap_err().message.starts_with("broken; see `warpbox doctor`"));
        assert_eq!(resolve(&["cpu".into()], broken).unwrap(), [entry("cpu", false)]);
    }

    #[test]
    fn a_named_gpu_is_known_to_be_exclusive() {
        let entries = ["cuda:0".into(), "cpu+cuda:2/4".into()];
        assert_eq!(resolve(&entries, found).unwrap(), [entry("cuda:0", false), entry("cpu+cuda:2/4", true)]);
    }

    #[test]
    fn all_cells_together_have_the_host_once() {
        for (devices, dedicated) in [(1, 0), (1, 8), (3, 5)] {
            let share = |kind| host_share(kind, devices, dedicated);
            let all =
                devices as f64 * (share(CellKind::Shared) + dedicated as f64 * share(CellKind::Suspect));
            assert!((all - 1.0).abs() < 1e-9, "{all}");
        }
    }
}
