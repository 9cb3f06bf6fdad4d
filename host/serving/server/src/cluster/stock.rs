//! Getting ready, before any call comes, the functions that this node is a home of.
//!
//! Each tenant's are fetched and compiled one at a time, in a task of its own, so that one tenant's large
//! files hold up nobody else's.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, sleep};
use warpbox_cluster::Turns;

use super::{Cluster, route_key};
use crate::error::Outcome;
use crate::tenant::{Tenant, Version};

/// So many of a function's nodes fetch and compile it.
const HOMES: usize = 3;
/// By then a new node has heard of the others.
const FIRST_LOOK: Duration = Duration::from_secs(2);
/// How often it looks for functions that it has become a home of, or could not fetch.
const RESTOCK: Duration = Duration::from_secs(15);

impl Cluster {
    pub(super) async fn stock(self: Arc<Self>) {
        sleep(FIRST_LOOK).await;
        // No call waits for this work, so it keeps to one compiler.
        let compiler = Turns::new(1);
        let mut ticks = tokio::time::interval(RESTOCK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut tasks = JoinSet::new();
        // The tenants that have a task, and whether each may have more to do after it.
        let mut busy = HashMap::<i64, bool>::new();
        loop {
            let mut tenants = Vec::new();
            tokio::select! {
                () = self.arrivals.notified() => tenants = self.state.tenants(),
                _ = ticks.tick() => tenants = self.state.tenants(),
                Some(Ok(tenant)) = tasks.join_next() => {
                    let tenant: Arc<Tenant> = tenant;
                    if busy.remove(&tenant.id) == Some(true) {
                        tenants.push(tenant);
                    }
                }
            }
            for tenant in tenants {
                if let Some(has_more) = busy.get_mut(&tenant.id) {
                    *has_more = true;
                    continue;
                }
                let wanted = self.wanted(&tenant);
                if !wanted.is_empty() {
                    busy.insert(tenant.id, false);
                    tasks.spawn(self.clone().stock_tenant(tenant, wanted, compiler.clone()));
                }
            }
        }
    }

    fn wanted(&self, tenant: &Tenant) -> Vec<Arc<Version>> {
        let is_wanted = |version: &&Arc<Version>| {
            !version.is_held.load(Relaxed)
                && self.peers.is_home(route_key(tenant, &version.for_cells.name), HOMES)
        };
        tenant.functions.read().values().filter(is_wanted).cloned().collect()
    }

    async fn stock_tenant(
        self: Arc<Self>,
        tenant: Arc<Tenant>,
        versions: Vec<Arc<Version>>,
        compiler: Turns,
    ) -> Arc<Tenant> {
        for version in versions {
            let function = &version.for_cells;
            let is_current = tenant.function(&function.name).is_some_and(|now| Arc::ptr_eq(&now, &version));
            if is_current
                && self.is_following()
                && let Err(failure) = self.stock_version(&tenant, &version, &compiler).await
            {
                tracing::warn!(?function, cause = failure.cause(), "cannot get a function ready");
            }
        }
        tenant
    }

    async fn stock_version(
        self: &Arc<Self>,
        tenant: &Arc<Tenant>,
        version: &Arc<Version>,
        compiler: &Turns,
    ) -> Outcome<()> {
        if self.hold(tenant, version).await? {
            let _turn = compiler.take(tenant.share()).await;
            let terms = tenant.terms();
            self.cells.validate_for(&terms.for_cells, &version.for_cells).await?;
        }
        Ok(())
    }
}
