//! A node's part in sealing the cluster's secrets.
//!
//! Every node goes through the same steps, again and again. Each step is a change like any other, so any
//! number of nodes may try it, and one can take over where another crashed.
//!
//! 1. A cluster of format 1 is upgraded, once no node is running that could not follow it afterwards.
//! 2. If no key has been chosen, this node's is. Only then does a node make a key, and it keeps that key only
//!    if it is chosen. Every other node gets the file from the operator, and says so until it has it.
//! 3. Secrets that format 1 left readable are sealed, by a node that has the key.
//! 4. Their traces are removed from the mirror's files and, by one node, from JetStream's.

use std::sync::Arc;
use std::time::Duration;

use warpbox_cluster::Share;

use super::Cluster;
use crate::error::Outcome;
use crate::state::{State, Subject};
use crate::tasks::on_disk;

/// How soon a node sees that it has been given the key, or that the last old node has gone.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Progress {
    /// Whether NATS is known to have the present format, and no trace of the one before.
    is_upgraded: bool,
    /// What was last logged.
    problem: Option<String>,
}

impl Cluster {
    /// Returns once the steps that a deployment depends on have been tried.
    pub(super) async fn start_sealing(self: &Arc<Self>) {
        let mut progress = Progress::default();
        let outcome = self.settle_key(&mut progress).await;
        progress.report(outcome);
        let cluster = self.clone();
        tokio::spawn(async move {
            loop {
                let outcome = cluster.seal_everything(&mut progress).await;
                progress.report(outcome);
                tokio::time::sleep(INTERVAL).await;
            }
        });
    }

    async fn on_state<T: Send + 'static>(
        &self,
        work: impl FnOnce(&State) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let state = self.state.clone();
        on_disk(move || work(&state)).await
    }

    /// Steps 1 and 2. Like the next, it returns what the operator has to do, if anything.
    async fn settle_key(self: &Arc<Self>, progress: &mut Progress) -> Outcome<Option<String>> {
        if self.on_state(State::key_problem).await?.is_some() {
            self.on_state(State::read_keys).await?;
        }
        if self.is_following() && !progress.is_upgraded {
            let charter = self.store.charter().await?;
            progress.is_upgraded = charter.is_current() && !charter.has_residue;
            if !charter.is_current() {
                if self.keys_of_nodes().await.contains(&None) {
                    return Ok(Some("secrets stay unsealed, and this node takes no new ones, until every node has been upgraded".into()));
                }
                self.prepare().await?;
                self.store.upgrade(&self.position()).await?;
            }
        }
        if self.is_following() && self.on_state(State::may_choose_key).await? {
            self.choose_key().await?;
        }
        self.on_state(State::key_problem).await
    }

    async fn choose_key(self: &Arc<Self>) -> Outcome<()> {
        self.prepare().await?;
        let before = self.on_state(State::chosen_key).await?;
        let is_made = before.is_none() && self.on_state(State::make_key).await?;
        if self.state.held_keys().is_empty() || (before.is_some() && !self.peers.knows_all()) {
            return Ok(());
        }
        // A key that nothing is sealed with yet is still the cluster's, as long as some node has it.
        if let Some(id) = &before
            && self
                .keys_of_nodes()
                .await
                .iter()
                .any(|keys| keys.as_ref().is_none_or(|keys| keys.contains(id)))
        {
            return Ok(());
        }
        self.write(Share::default(), move |state| state.choose_key(before.as_deref())).await?;
        if !is_made {
            return Ok(());
        }
        self.on_state(|state| {
            if state.key_problem()?.is_some() {
                // Another node's came first, and this one has sealed nothing.
                std::fs::remove_file(state.key_file())?;
                return state.read_keys();
            }
            let file = state.key_file().display();
            tracing::info!(%file, "made the key for secrets; back it up, and copy it to every node");
            Ok(())
        })
        .await
    }

    async fn seal_everything(self: &Arc<Self>, progress: &mut Progress) -> Outcome<Option<String>> {
        let problem = self.settle_key(progress).await?;
        if problem.is_none() && self.is_following() {
            for (tenant, name) in self.on_state(State::unsealed).await? {
                self.write(Share::default(), move |state| state.seal_function(&tenant, &name)).await?;
            }
        }
        self.on_state(State::scrub).await?;
        if !progress.is_upgraded && self.is_following() && self.peers.is_home(0, 1) {
            self.scrub_nats().await?;
        }
        Ok(problem)
    }

    async fn scrub_nats(self: &Arc<Self>) -> Outcome<()> {
        if !self.store.charter().await?.has_residue {
            return Ok(());
        }
        self.prepare().await?;
        if !self.on_state(State::unsealed).await?.is_empty() {
            return Ok(());
        }
        self.exclusively(|position| async move { self.store.start_new_file(&position).await }).await?;
        for subject in
            self.store.keys(">").await?.iter().filter_map(|key| Subject::from_key(key)).collect::<Vec<_>>()
        {
            self.write(Share::default(), move |state| state.rewrite(&subject)).await?;
        }
        self.erase_orphans().await?;
        self.exclusively(|position| async move { self.store.clear_residue(&position).await }).await?;
        tracing::info!("the cluster's secrets are sealed, and its records have been written afresh");
        Ok(())
    }
}

impl Progress {
    /// Logs each problem once.
    fn report(&mut self, outcome: Outcome<Option<String>>) {
        let problem = match outcome {
            Ok(problem) => problem,
            Err(failure) if failure.was_overtaken() => return,
            Err(failure) => Some(format!("cannot seal secrets yet: {}", failure.cause())),
        };
        if problem != self.problem {
            match &problem {
                Some(problem) => tracing::error!("{problem}"),
                None => tracing::info!("this node has the cluster's key for secrets"),
            }
        }
        self.problem = problem;
    }
}
