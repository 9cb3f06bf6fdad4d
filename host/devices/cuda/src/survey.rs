//! Which GPUs a machine has for us, and whether finding none is a fault.
//!
//! A machine with no driver, or no GPU that we support, runs kernels on the CPU. One whose GPUs should work and
//! do not is in error: to move quietly to the CPU would make it a hundred times slower.

use warpbox_device::{Code, Error, Result};

use crate::driver::{Driver, GpuInfo, Startup};

pub enum Survey {
    /// At least one, and each can be used.
    Gpus(Driver, Vec<GpuInfo>),
    /// With the reason.
    NoGpu(Error),
}

impl Survey {
    pub fn take() -> Result<Self> {
        match Driver::start()? {
            Startup::Started(driver) => Self::of(driver, driver.gpus()?),
            Startup::Absent(reason) => Ok(Self::NoGpu(reason)),
        }
    }

    fn of(driver: Driver, mut gpus: Vec<GpuInfo>) -> Result<Self> {
        if gpus.iter().any(|gpu| gpu.check_supported().is_ok()) {
            gpus.retain(|gpu| gpu.check_supported().is_ok());
            return Ok(Self::Gpus(driver, gpus));
        }
        for gpu in gpus.iter().filter(|gpu| gpu.check_capability().is_ok()) {
            gpu.check_supported()?;
        }
        let too_old = gpus.iter().find_map(|gpu| gpu.check_capability().err());
        Ok(Self::NoGpu(too_old.unwrap_or_else(|| Code::NotFound.because("the driver sees no GPU"))))
    }
}

#[test]
fn only_a_machine_with_no_gpu_that_should_work_falls_back() {
    use crate::ComputeMode::{Exclusive, Prohibited, Shared};

    let driver = crate::driver::fake::Fake::new(Default::default()).start().unwrap();
    let survey = |gpus: &[(u32, crate::ComputeMode)]| {
        let gpus =
            (0..).zip(gpus).map(|(ordinal, &(capability, mode))| GpuInfo::example(ordinal, capability, mode));
        match Survey::of(driver, gpus.collect()) {
            Ok(Survey::Gpus(_, gpus)) => {
                format!("{:?}", gpus.iter().map(|gpu| gpu.ordinal).collect::<Vec<_>>())
            }
            Ok(Survey::NoGpu(reason)) => format!("cpu: {}", reason.message()),
            Err(error) => format!("error: {}", error.message()),
        }
    };
    assert_eq!(survey(&[(61, Shared), (90, Prohibited), (90, Exclusive), (80, Shared)]), "[2, 3]");
    assert_eq!(survey(&[]), "cpu: the driver sees no GPU");
    assert!(survey(&[(61, Prohibited)]).starts_with("cpu: card has compute capability 6.1"));
    assert!(survey(&[(61, Shared), (90, Prohibited)]).starts_with("error: cuda:1 is in the compute mode"));
}
