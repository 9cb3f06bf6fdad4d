//! A tenant as requests see it: its terms, its current functions, and what it has used.

mod gauge;
mod log;
mod stored;
mod tally;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use http::StatusCode;
use parking_lot::{Mutex, RwLock};

pub use gauge::{Gauge, Reservation};
pub use log::Log;
pub use stored::{Holdings, Stored, charged_size};
pub use tally::{BUCKETS, Tally};

use crate::api::{Deployment, Name, Settings, SettingsChange, Stream, TenantInfo};
use crate::config::{Quota, values};
use crate::error::{Failure, Outcome};

const MAX_WEIGHT: u32 = 10_000;
const MAX_DESTINATIONS: usize = 256;

pub struct Tenant {
    /// Never used again, as a name may be.
    pub id: i64,
    pub name: Name,
    pub terms: RwLock<Arc<Terms>>,
    pub functions: RwLock<BTreeMap<Name, Arc<Version>>>,
    /// Its calls and its admin requests that are under way.
    pub calls: Gauge,
    pub admin_requests: Gauge,
    /// In a cluster, the calls that came in at this node, wherever they run.
    pub routed: Gauge,
    /// The bytes of its blobs, and of those that are arriving.
    pub disk: Gauge,
    /// Empty outside a cluster.
    pub stored: Mutex<Holdings>,
    /// Held by the one deployment that is being validated.
    pub deploying: tokio::sync::Mutex<()>,
    pub log: Mutex<Log>,
    pub tally: Mutex<Tally>,
}

impl Tenant {
    pub fn new(id: i64, name: Name, terms: Terms) -> Self {
        Self {
            id,
            name,
            terms: RwLock::new(Arc::new(terms)),
            functions: RwLock::default(),
            calls: Gauge::default(),
            admin_requests: Gauge::default(),
            routed: Gauge::default(),
            disk: Gauge::default(),
            stored: Mutex::default(),
            deploying: tokio::sync::Mutex::default(),
            log: Mutex::default(),
            tally: Mutex::default(),
        }
    }

    pub fn terms(&self) -> Arc<Terms> {
        self.terms.read().clone()
    }

    pub fn function(&self, name: &str) -> Option<Arc<Version>> {
        self.functions.read().get(name).cloned()
    }

    pub fn no_function(&self, name: &str) -> Failure {
        Failure::not_found(format!(
            "`{}` has no function {name:?}; `warpbox list` shows those deployed",
            self.name
        ))
    }

    /// Refuses a function that would be one too many.
    pub fn check_room_for(&self, name: &Name) -> Outcome<()> {
        let limit = self.terms().quota.functions;
        let functions = self.functions.read();
        if functions.contains_key(name) || functions.len() < limit {
            return Ok(());
        }
        let message =
            format!("the tenant may have {limit} functions (`functions`); remove one with `warpbox remove`");
        Err(Failure::over_quota(StatusCode::CONFLICT, message))
    }

    /// Adds a line to its log.
    pub fn note(&self, function: &str, request: &str, stream: Stream, text: String) {
        let limit = self.terms().quota.log_size;
        self.log.lock().push(function, request, stream, text, limit);
    }

    pub fn info(&self) -> TenantInfo {
        TenantInfo { name: self.name.clone(), settings: self.terms().settings.clone() }
    }
}

/// Settings that have been checked, and what they come to on this server.
pub struct Terms {
    pub settings: Settings,
    pub quota: Quota,
    pub for_cells: Arc<warpbox_cell::Tenant>,
}

impl Terms {
    pub fn new(name: &Name, settings: Settings, defaults: &Quota) -> Result<Self, String> {
        if !(1..=MAX_WEIGHT).contains(&settings.weight) {
            return Err(format!("a weight is from 1 to {MAX_WEIGHT}"));
        }
        if settings.outbound.len() > MAX_DESTINATIONS {
            return Err(format!("`outbound` holds {MAX_DESTINATIONS} entries at most; use `*.example.com`"));
        }
        for entry in &settings.outbound {
            values::destination(entry)?;
        }
        let mut quota = defaults.clone();
        for (name, value) in &settings.limits {
            quota.set(name, value)?;
        }
        let for_cells = warpbox_cell::Tenant {
            name: name.to_string(),
            weight: settings.weight,
            isolation: settings.isolation,
            outbound: settings.outbound.clone(),
            instances: quota.tenant_requests,
            ..quota.in_cell.clone()
        };
        Ok(Self { settings, quota, for_cells: Arc::new(for_cells) })
    }
}

impl Settings {
    pub(crate) fn changed(mut self, change: SettingsChange) -> Self {
        self.weight = change.weight.unwrap_or(self.weight);
        self.isolation = change.isolation.unwrap_or(self.isolation);
        self.outbound = change.outbound.unwrap_or(self.outbound);
        for (name, value) in change.limits {
            match value {
                Some(value) => self.limits.insert(name, value),
                None => self.limits.remove(&name),
            };
        }
        self
    }
}

/// One version of a function.
pub struct Version {
    /// From 1, for each function.
    pub number: u32,
    pub created: String,
    pub deployment: Deployment,
    pub for_cells: Arc<warpbox_cell::Function>,
    /// In a cluster, whether all its blobs are known to be on this node.
    pub is_held: AtomicBool,
}
