//! How a caller learns what one request has cost.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    pub gpu_time: Duration,
    /// Of the host's processors: the guest's own code, and what the host did for it.
    pub cpu_time: Duration,
}

/// Put one among a request's extensions. It is called once the guest and its GPU work have
/// stopped, which may be after its caller has left. If the cell is lost, it is dropped uncalled.
#[derive(Clone)]
pub struct Meter(Arc<dyn Fn(Cost) + Send + Sync>);

impl Meter {
    /// `record` must not call the cells.
    pub fn new(record: impl Fn(Cost) + Send + Sync + 'static) -> Self {
        Self(Arc::new(record))
    }

    pub(crate) fn record(&self, cost: Cost) {
        (self.0)(cost);
    }
}
