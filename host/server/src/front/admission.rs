//! How many calls run at once, and how many may wait.
//!
//! A tenant's own limit counts its waiting calls too, so no one tenant can fill the queue.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::api::Isolation;
use crate::config::Limits;
use crate::error::{Failure, Outcome};
use crate::tenant::{Gauge, Held, Tenant, Terms};

pub struct Admission {
    /// The places in all the shared cells together. They are given out in order of arrival.
    places: Arc<Semaphore>,
    pub queued: Gauge,
    queue_length: usize,
    queue_timeout: Duration,
}

/// Gives a call's places back when it is dropped.
pub struct Ticket {
    _tenant: Held,
    _cell: Option<OwnedSemaphorePermit>,
}

impl Admission {
    pub fn new(limits: &Limits, shared_cells: usize) -> Self {
        let places = limits.cells.limits.cell_requests.saturating_mul(shared_cells.max(1));
        Self {
            places: Arc::new(Semaphore::new(places.min(Semaphore::MAX_PERMITS))),
            queued: Gauge::default(),
            queue_length: limits.queued_requests,
            queue_timeout: limits.queue_timeout,
        }
    }

    /// Whether a call would be let in at once.
    pub fn has_room(&self, tenant: &Tenant, terms: &Terms) -> bool {
        let has_place =
            terms.settings.isolation == Isolation::Dedicated || self.places.available_permits() > 0;
        has_place && tenant.calls.get() < terms.quota.tenant_requests as u64
    }

    pub async fn admit(&self, tenant: &Tenant, terms: &Terms) -> Outcome<Ticket> {
        let limit = terms.quota.tenant_requests;
        let own = tenant.calls.take(1, limit as u64).ok_or_else(|| {
            let message = format!("the tenant has {limit} requests under way, which is the limit (`tenant-requests`); try again shortly");
            Failure::over_quota(StatusCode::TOO_MANY_REQUESTS, message)
        })?;
        let place = match terms.settings.isolation {
            Isolation::Shared => Some(self.place().await?),
            Isolation::Dedicated => None,
        };
        Ok(Ticket { _tenant: own, _cell: place })
    }

    async fn place(&self) -> Outcome<OwnedSemaphorePermit> {
        if let Ok(place) = self.places.clone().try_acquire_owned() {
            return Ok(place);
        }
        let busy = |why: String| {
            Failure::over_quota(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the server is busy: {why}; try again shortly"),
            )
        };
        let full = || busy(format!("{} requests are waiting (`queued-requests`)", self.queue_length));
        let _queued = self.queued.take(1, self.queue_length as u64).ok_or_else(full)?;
        let waited = tokio::time::timeout(self.queue_timeout, self.places.clone().acquire_owned()).await;
        waited.ok().and_then(Result::ok).ok_or_else(|| {
            busy(format!(
                "no place came free within {} (`queue-timeout`)",
                humantime::format_duration(self.queue_timeout)
            ))
        })
    }
}
