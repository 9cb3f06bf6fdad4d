//! Turns the operator's `--device` entries into one for each shared cell.

use warpbox_runtime::DeviceChoice;

use crate::{ErrorKind, Result};

pub(super) fn resolve(entries: &[String], list_gpus: impl Fn() -> Result<Vec<i32>>) -> Result<Vec<String>> {
    let (auto, mut devices) = (["auto".to_owned()], Vec::new());
    for entry in if entries.is_empty() { &auto } else { entries } {
        for choice in entry.split('+') {
            let wrong = |why| ErrorKind::Invalid.because(format!("{choice:?} is not a device: {why}"));
            choice.parse::<DeviceChoice>().map_err(wrong)?;
        }
        let Some(option) = entry.trim().strip_prefix("auto").filter(|option| !option.contains('+')) else {
            devices.push(entry.clone());
            continue;
        };
        match list_gpus() {
            Ok(gpus) => devices.extend(gpus.iter().map(|ordinal| format!("cuda:{ordinal}{option}"))),
            Err(error) => {
                tracing::info!(
                    "kernels run on the CPU, since {}; `--device cpu` silences this",
                    error.message
                );
                devices.push(format!("cpu{option}"));
            }
        }
    }
    Ok(devices)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_gives_each_gpu_a_cell() {
        let entries = ["auto,memory=1GiB".into(), "cpu+cpu".into()];
        assert_eq!(
            resolve(&entries, || Ok(vec![0, 2])).unwrap(),
            ["cuda:0,memory=1GiB", "cuda:2,memory=1GiB", "cpu+cpu"]
        );
        assert_eq!(resolve(&[], || Err(ErrorKind::Internal.because("none"))).unwrap(), ["cpu"]);
        assert!(resolve(&["cpu+tpu".into()], || Ok(vec![0])).unwrap_err().message.contains("\"tpu\""));
    }
}
