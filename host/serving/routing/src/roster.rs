//! What one node has heard of all of them, itself included.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{NodeId, Report, Ring};

/// The most reports that a node hears in a second, however large the cluster.
const REPORTS_PER_SECOND: u32 = 50;
/// A node is forgotten after so many of its reports have not come, but never sooner than the least.
const MISSED: u32 = 5;
const LEAST_SILENCE: Duration = Duration::from_secs(5);
/// A node that has been silent for longer is probed before it is sent a call.
const FRESH: Duration = Duration::from_millis(500);
/// Under [`FRESH`], so that reports alone keep the nodes of a small cluster fresh.
const LEAST_PERIOD: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Roster {
    members: FxHashMap<NodeId, Member>,
    /// Of the nodes without a GPU, and of those with one.
    totals: [Total; 2],
    ring: Option<Arc<Ring>>,
}

struct Member {
    report: Report,
    /// When it was last heard from.
    heard: Duration,
}

/// In whole numbers, so that what is added can be taken off exactly.
#[derive(Default)]
struct Total {
    cells: i64,
    thousandths: i64,
}

impl Roster {
    pub fn hear(&mut self, now: Duration, report: Report) {
        let place = |report: &Report| (report.seat, report.cells, report.has_gpu);
        let before =
            self.members.insert(report.node, Member { report, heard: now }).map(|member| member.report);
        if let Some(before) = &before {
            self.count(before, -1);
        }
        self.count(&report, 1);
        if before.as_ref().map(place) != Some(place(&report)) {
            self.ring = None;
        }
    }

    /// Any message from a node tells its load.
    pub fn hear_load(&mut self, now: Duration, node: NodeId, load: f32) {
        if let Some(&Member { report, .. }) = self.members.get(&node) {
            self.hear(now, Report { load, ..report });
        }
    }

    /// Until it reports again.
    pub fn forget(&mut self, node: NodeId) {
        if let Some(Member { report, .. }) = self.members.remove(&node) {
            self.count(&report, -1);
            self.ring = None;
        }
    }

    pub fn forget_silent(&mut self, now: Duration) {
        let oldest = now.saturating_sub(self.patience());
        let silent: Vec<NodeId> = self
            .members
            .values()
            .filter(|member| member.heard < oldest)
            .map(|member| member.report.node)
            .collect();
        for node in silent {
            self.forget(node);
        }
    }

    /// Adds a report to the totals, or with a `sign` of -1 takes it off.
    fn count(&mut self, report: &Report, sign: i64) {
        if report.cells > 0 {
            let total = &mut self.totals[usize::from(report.has_gpu)];
            total.cells += sign * i64::from(report.cells);
            total.thousandths += sign * i64::from((report.load * 1000.0) as u32);
            debug_assert!(total.cells >= 0 && total.thousandths >= 0, "only what was added is taken off");
        }
    }

    fn has_gpus(&self) -> bool {
        self.totals[1].cells > 0
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.members.contains_key(&node)
    }

    /// Whether it has been heard lately. If not, it is probed before it is trusted with a call. That costs a round
    /// trip, and saves the calls that a dead machine would swallow.
    pub fn is_fresh(&self, now: Duration, node: NodeId) -> bool {
        self.members.get(&node).is_some_and(|member| now.saturating_sub(member.heard) <= FRESH)
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.members.values().map(|member| &member.report)
    }

    /// The time between a node's reports.
    pub fn period(&self) -> Duration {
        (Duration::from_secs(self.members.len() as u64) / REPORTS_PER_SECOND).max(LEAST_PERIOD)
    }

    /// How long a silent node is kept.
    pub fn patience(&self) -> Duration {
        (self.period() * MISSED).max(LEAST_SILENCE)
    }

    /// For each cell on the ring.
    pub fn mean_load(&self) -> f64 {
        let total = &self.totals[usize::from(self.has_gpus())];
        total.thousandths as f64 / 1000.0 / total.cells.max(1) as f64
    }

    pub fn ring(&mut self) -> Arc<Ring> {
        let has_gpus = self.has_gpus();
        let reports = self.members.values().map(|member| &member.report);
        let serving = reports.filter(|report| report.cells > 0 && report.has_gpu == has_gpus);
        self.ring.get_or_insert_with(|| Arc::new(Ring::of(serving))).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_waits_for_a_probe_in_a_cluster_of_twenty() {
        let mut roster = Roster::default();
        let late = Duration::from_millis(50);
        for node in 0..20 {
            roster.hear(Duration::ZERO, Report { node, seat: node, cells: 1, has_gpu: true, load: 0.0 });
        }
        assert!(roster.is_fresh(roster.period() + late, 7) && !roster.is_fresh(FRESH + late, 7));
        // A few lost reports cost a probe, and no more.
        roster.forget_silent(Duration::from_secs(4));
        assert!(roster.knows(7));
    }

    #[test]
    fn nodes_without_gpus_stand_in_only_while_no_other_runs_calls() {
        let mut roster = Roster::default();
        let second = Duration::from_secs(1);
        let gpu = Report { node: 1, seat: 1, cells: 2, has_gpu: true, load: 6.0 };
        roster.hear(second, gpu);
        roster.hear(5 * second, Report { node: 2, seat: 2, cells: 1, has_gpu: false, load: 1.0 });
        assert_eq!((roster.ring().homes(0, 3), roster.mean_load()), (vec![1], 3.0));
        roster.hear(second, Report { cells: 0, ..gpu });
        assert_eq!((roster.ring().homes(0, 3), roster.mean_load()), (vec![2], 1.0));
        roster.hear(second, gpu);
        roster.forget_silent(7 * second);
        assert_eq!(roster.ring().homes(0, 3), [2]);
    }
}
