//! What a launch runs.

use std::any::Any;
use std::sync::Arc;

use crate::{Code, Result};

/// Code in a form that only the device which made it knows.
type DeviceCode = Arc<dyn Any + Send + Sync>;

/// Code that one device has made ready to run. Dropping the last clone releases it.
#[derive(Clone)]
pub enum Program {
    /// A kernel that has passed the guard, in one or more variants.
    Guarded(DeviceCode),
    /// A kernel as it was written. Only a device in dedicated isolation makes one.
    Unguarded(DeviceCode),
    /// A call of the device's library for matrix products, in place of our own kernel.
    Product(DeviceCode),
}

/// One for each of a module's kernels, in order.
pub type Programs = Vec<Result<Program>>;

/// Each of these is given the type that the calling device keeps its code in.
impl Program {
    pub fn guarded<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        let code = match self {
            Self::Guarded(code) => code.clone().downcast().ok(),
            Self::Unguarded(_) | Self::Product(_) => None,
        };
        code.ok_or_else(|| Code::Other.because("this is not a kernel that this device has guarded"))
    }

    pub fn unguarded<T: Any>(&self) -> Option<&T> {
        match self {
            Self::Unguarded(code) => code.downcast_ref(),
            Self::Guarded(_) | Self::Product(_) => None,
        }
    }

    pub fn product<T: Any>(&self) -> Option<&T> {
        match self {
            Self::Product(code) => code.downcast_ref(),
            Self::Guarded(_) | Self::Unguarded(_) => None,
        }
    }
}
