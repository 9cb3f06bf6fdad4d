//! Sends a segment: as graphs if it has a recording, and otherwise step by step.

use std::rc::Rc;
use std::sync::Arc;

use warpbox_device::{Error, Finished, Owner, SegmentRun, StepFailure, Work};
use warpbox_ptx::abi::Report;

use super::Lane;
use super::records::{LaneRecords, reader};
use crate::graphs::{Call, Graphs, Recording, TOKEN, Way};
use crate::program::Loaded;

/// What came of giving one step to the driver.
enum SentStep {
    /// A guarded launch, which reports in its lane's records.
    Direct(Arc<Loaded>),
    /// One that reports in its recording's.
    Recorded(Arc<Loaded>),
    /// A fill, a copy or a call of cuBLAS.
    Other,
    Refused(Error),
}

pub(super) struct SentSegment {
    steps: Vec<SentStep>,
    recording: Option<Rc<Recording>>,
}

impl Lane {
    pub(super) fn start_segment(
        &mut self,
        id: u64,
        owner: Owner,
        run: &SegmentRun,
        place: usize,
        graphs: &mut Graphs,
    ) -> SentSegment {
        let (recording, mut calls) = match graphs.choose(owner, run) {
            Way::Again(recording) => (Some(recording), None),
            Way::Patched(recording, calls) => (Some(recording), Some(calls)),
            Way::Direct(calls) => (None, Some(calls)),
        };
        let count = run.segment.steps.len();
        let mut steps = Vec::with_capacity(count);
        // If the driver refuses a graph, that and all the later launches go one by one.
        let mut usable = recording.as_ref();
        while steps.len() < count {
            let step = steps.len();
            if let Some(recording) = usable {
                match recording.send(&self.stream, step, calls.as_deref(), &mut self.params) {
                    Ok(Some(variants)) => {
                        graphs.count_launches(variants.len());
                        steps.extend(variants.into_iter().map(SentStep::Recorded));
                        continue;
                    }
                    Ok(None) => {}
                    Err(error) => {
                        tracing::debug!("a graph is given up: {}", error.message());
                        graphs.discard(recording);
                        usable = None;
                        calls = Some(Call::of_steps(run));
                    }
                }
            }
            let sent = match calls.as_ref().and_then(|calls| calls[step].as_ref()) {
                Some(call) => self.launch_step(id, call, place, step),
                None => self.start_other(id, run.step(step)),
            };
            steps.push(sent);
        }
        if let Some(recording) = usable
            && calls.is_some()
        {
            recording.note_patched(run);
        }
        SentSegment { steps, recording }
    }

    fn launch_step(&mut self, id: u64, call: &Call, place: usize, step: usize) -> SentStep {
        let records = self.records.of_launch(place, step);
        call.loaded.rewritten.parameters(id, &call.launch, call.part, records, &mut self.params);
        match self.retrying(|lane| lane.stream.launch(&call.invocation(&lane.params))) {
            Ok(()) => SentStep::Direct(call.loaded.clone()),
            Err(error) => SentStep::Refused(error),
        }
    }

    fn start_other(&mut self, id: u64, mut work: Work) -> SentStep {
        match self.retrying(|lane| lane.start(id, &mut work, 0)) {
            Ok(_) => SentStep::Other,
            Err(error) => SentStep::Refused(error),
        }
    }
}

impl SentSegment {
    /// The launches that went one by one are cancelled through their lane.
    pub fn cancel(&self) {
        if let Some(recording) = &self.recording {
            recording.cancel();
        }
    }

    /// Adds how each step ended to `finished`.
    pub fn finish(self, run: &SegmentRun, records: &LaneRecords, place: usize, finished: &mut Finished) {
        for (step, sent) in self.steps.into_iter().enumerate() {
            let (loaded, token, words) = match (sent, &self.recording) {
                (SentStep::Direct(loaded), _) => (loaded, finished.id, records.report(place + step)),
                (SentStep::Recorded(loaded), Some(recording)) => (loaded, TOKEN, recording.report(step)),
                (SentStep::Refused(error), _) => {
                    finished.failed_steps.push(StepFailure { step, error });
                    continue;
                }
                _ => continue,
            };
            finished.removed += loaded.rewritten.guarded.removed();
            if Report::read(token, reader(words)).is_some()
                && let Work::Launch(launch, _) = run.step(step)
                && let Err(error) = loaded.rewritten.outcome(token, &launch, reader(words))
            {
                finished.failed_steps.push(StepFailure { step, error });
            }
        }
        if let Some(recording) = &self.recording
            && !finished.failed_steps.is_empty()
        {
            recording.note_fault();
        }
    }
}
