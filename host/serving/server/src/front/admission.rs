//! What a request must get before it runs: a share of the connections, room within its tenant's own
//! limit, and a place in its tenant's cell.

use std::time::Duration;

use http::StatusCode;
use warpbox_cell::Cells;

use super::places::{Claim, Places};
use crate::api::Isolation;
use crate::config::Limits;
use crate::error::{Failure, Outcome};
use crate::site::Site;
use crate::tenant::{Reservation, Tenant, Terms};

pub struct Admission {
    cells: Cells,
    /// For each device, the places in its shared cell.
    places: Vec<Places>,
    /// For the connections that have a tenant's request under way, which cannot be closed to make room.
    connections: Places,
    queue_timeout: Duration,
}

/// Gives a call's places back when it is dropped.
pub struct Ticket {
    _tenant: Reservation,
    _cell: Option<Claim>,
}

impl Admission {
    /// `connections` is how many the listener takes, which may be fewer than the limit.
    pub fn new(limits: &Limits, site: &Site, cells: Cells, connections: usize) -> Self {
        let pool = match site {
            Site::App { .. } => Places::exclusive,
            Site::Tenants(_) => Places::shared,
        };
        let of_cell = |_| pool(limits.cells.limits.cell_requests, limits.queued_requests);
        Self {
            places: (0..cells.device_count()).map(of_cell).collect(),
            cells,
            connections: pool(connections, 0),
            queue_timeout: limits.queue_timeout,
        }
    }

    /// How many calls wait for a place.
    pub fn queued(&self) -> usize {
        self.places.iter().map(Places::queued).sum()
    }

    /// Charges a request's connection to its tenant.
    pub fn charge_connection(&self, tenant: &Tenant) -> Outcome<Claim> {
        self.connections.claim(&tenant.name, tenant.terms().settings.weight).ok_or_else(|| {
            let message = "the tenant's requests hold its share of the server's connections (`connections`); try again shortly";
            Failure::over_quota(StatusCode::TOO_MANY_REQUESTS, message)
        })
    }

    /// Whether a call would be let in at once.
    pub fn has_room(&self, tenant: &Tenant, terms: &Terms) -> bool {
        let has_place =
            terms.settings.isolation == Isolation::Dedicated || self.places_of(tenant).has_room(&tenant.name);
        has_place && tenant.calls.get() < terms.quota.tenant_requests as u64
    }

    pub async fn admit(&self, tenant: &Tenant, terms: &Terms) -> Outcome<Ticket> {
        let limit = terms.quota.tenant_requests;
        let own = tenant.calls.take(1, limit as u64).ok_or_else(|| {
            let message = format!("the tenant has {limit} requests under way, which is the limit (`tenant-requests`); try again shortly");
            Failure::over_quota(StatusCode::TOO_MANY_REQUESTS, message)
        })?;
        Ok(Ticket { _tenant: own, _cell: self.place_in_cell(tenant, terms).await? })
    }

    /// A tenant with a cell of its own needs none.
    pub async fn place_in_cell(&self, tenant: &Tenant, terms: &Terms) -> Outcome<Option<Claim>> {
        match terms.settings.isolation {
            Isolation::Shared => self.place(tenant, terms.settings.weight).await.map(Some),
            Isolation::Dedicated => Ok(None),
        }
    }

    fn places_of(&self, tenant: &Tenant) -> &Places {
        &self.places[self.cells.device_of(tenant.name.as_str())]
    }

    async fn place(&self, tenant: &Tenant, weight: u32) -> Outcome<Claim> {
        let full = || busy("the tenant's share of the queue is full (`queued-requests`)");
        let mut claim = self.places_of(tenant).claim(&tenant.name, weight).ok_or_else(full)?;
        match tokio::time::timeout(self.queue_timeout, claim.wait()).await {
            Ok(true) => Ok(claim),
            Ok(false) => Err(full()),
            Err(_) => {
                let limit = humantime::format_duration(self.queue_timeout);
                Err(busy(&format!("no place came free within {limit} (`queue-timeout`)")))
            }
        }
    }
}

fn busy(why: &str) -> Failure {
    let message = format!("the server is busy: {why}; try again shortly");
    Failure::over_quota(StatusCode::SERVICE_UNAVAILABLE, message)
}
