//! A lane: one CUDA stream, the operations on it, and the records in host memory through which its kernels report
//! and are stopped.
//!
//! Operations finish in the order that they were pushed. The newest may be *held*: they have their place, but the
//! [replayer](crate::replay) has not sent them to the driver yet. The lane is *sealed* when an event follows all
//! that was sent, and an operation is finished once an event behind it has passed. Until then the lane owns it, so
//! that the host memory and the code which the GPU uses stay alive.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use warpbox_device::{
    Code, Event as DeviceEvent, Finished, Launch, Operation, Part, Printed, Records, Result, Timing, Work,
};
use warpbox_ptx::abi::{Report, control, mailbox, printed};

use crate::blas::Multiplication;
use crate::driver::{Context, Event, Pinned, Stream};
use crate::memory::DeviceMemory;
use crate::program::{Loaded, variants};
use crate::replay::{Call, Recording};
use crate::unguarded::AsWritten;
use crate::watchdog::{Watchdog, overdue};

/// The most operations on a stream. The driver would block the worker at about a thousand.
pub(crate) const DEPTH: usize = 256;
/// A stream's host records: its mailbox, then a report for each place in its queue.
pub(crate) const RECORD_BYTES: usize = mailbox::BYTES + DEPTH * Report::BYTES;

struct Queued {
    id: u64,
    work: Work,
    /// The event before it, if it is timed.
    start: Option<Event>,
    /// The offset of its report in the host records.
    report: usize,
    /// For a guarded launch that was started, the variant that runs it.
    result: Result<Option<Arc<Loaded>>>,
    /// For one that runs in a graph, which has its report instead, its place there.
    replay: Option<Replay>,
    is_cancelled: bool,
}

struct Replay {
    recording: Rc<Recording>,
    place: usize,
}

/// An event on the stream.
struct End {
    /// How many operations were sent before it.
    sent: usize,
    event: Event,
}

/// Events that have passed, and can be recorded again.
#[derive(Default)]
struct SpareEvents {
    timed: Vec<Event>,
    untimed: Vec<Event>,
}

impl SpareEvents {
    fn of_kind(&mut self, timed: bool) -> &mut Vec<Event> {
        if timed { &mut self.timed } else { &mut self.untimed }
    }
}

pub(crate) struct Lane {
    context: Arc<Context>,
    memory: Weak<DeviceMemory>,
    stream: Stream,
    /// Its place among the worker's lanes.
    index: u32,
    queued: VecDeque<Queued>,
    /// How many of those are launches.
    pub launches: usize,
    /// How many of them are not brief launches.
    pub lengthy: usize,
    /// How many at the end have not been sent to the driver yet.
    held: usize,
    ends: VecDeque<End>,
    /// How many operations have ever been sent to the driver.
    sent: usize,
    /// The device address of its control record.
    control: u64,
    /// The host records of all the streams, and where this one's start.
    records: Arc<Pinned>,
    first_record: usize,
    last_started: u64,
    /// Only on a GPU that has a display's watchdog.
    watchdog: Option<Watchdog>,
    /// The last launch that was stopped for the watchdog's sake.
    last_overdue: u64,
    /// Made when a kernel first prints, and all zeros between launches.
    printed: Option<Pinned>,
    spare_events: SpareEvents,
    params: Vec<u8>,
}

pub(crate) fn is_brief(work: &Work) -> bool {
    matches!(work, Work::Launch(launch, _) if launch.is_brief)
}

impl Queued {
    fn call(&self) -> Option<Call<'_>> {
        match (&self.work, &self.result) {
            (Work::Launch(launch, part), Ok(Some(loaded))) if !self.is_cancelled => {
                Some(Call { loaded, launch, part: *part })
            }
            _ => None,
        }
    }
}

impl Lane {
    /// `control` is device memory for the stream's control record.
    pub fn new(
        context: &Arc<Context>,
        memory: Weak<DeviceMemory>,
        stream: Stream,
        index: u32,
        control: u64,
        records: Arc<Pinned>,
    ) -> Self {
        Self {
            context: context.clone(),
            memory,
            stream,
            index,
            queued: VecDeque::new(),
            launches: 0,
            lengthy: 0,
            held: 0,
            ends: VecDeque::new(),
            sent: 0,
            control,
            records,
            first_record: index as usize * RECORD_BYTES,
            last_started: 0,
            watchdog: context.has_watchdog.then(Watchdog::default),
            last_overdue: 0,
            printed: None,
            spare_events: SpareEvents::default(),
            params: Vec::new(),
        }
    }

    /// Zeroes device memory by each kind of transfer, so that the driver loads its own kernels now.
    pub fn clear(&mut self, to: u64, size: u64) -> Result<()> {
        let fill = |width| Work::Fill { to, size, pattern: 0, width };
        for mut work in [fill(1), fill(4), Work::Copy { to, from: to + 8, size: 8 }] {
            self.start(0, &mut work, 0)?;
        }
        self.stream.synchronize()
    }

    pub fn len(&self) -> usize {
        self.queued.len()
    }

    pub fn has_lengthy_launches(&self) -> bool {
        self.launches > self.len() - self.lengthy
    }

    pub fn last(&self) -> Option<u64> {
        self.queued.back().map(|queued| queued.id)
    }

    /// The event that ends what has been sent, once that is sealed.
    pub fn end(&self) -> Option<&Event> {
        self.ends.back().map(|end| &end.event)
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The offset of the report for the next operation.
    fn next_report(&self) -> usize {
        mailbox::BYTES + (self.sent + self.held) % DEPTH * Report::BYTES
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        &self.records.words()[(self.first_record + offset) / 8]
    }

    /// A new event at the end of the stream.
    pub fn record_event(&mut self, timed: bool) -> Result<Event> {
        let event = match self.spare_events.of_kind(timed).pop() {
            Some(event) => event,
            None => Event::new(&self.context, timed)?,
        };
        self.stream.record(&event)?;
        Ok(event)
    }

    /// An operation that the driver refuses, or that is cancelled, still takes its turn. Call
    /// [`Self::seal`] after the last of a burst. No launch may be held.
    pub fn push(
        &mut self,
        Operation { id, timed, mut work, .. }: Operation,
        is_cancelled: bool,
    ) -> Result<()> {
        debug_assert_eq!(self.held, 0, "it would overtake the held launches");
        debug_assert!(self.len() < DEPTH, "each place has one report");
        let report = self.next_report();
        let is_launch = matches!(work, Work::Launch(..));
        let is_brief = is_brief(&work);
        // A run of brief launches shares one event, since asking about an event takes microseconds.
        if !is_brief {
            self.seal()?;
        }
        let start = if timed { Some(self.record_event(true)?) } else { None };
        let mut result = if is_cancelled && is_launch { Ok(None) } else { self.start(id, &mut work, report) };
        if self.make_room_after(&result) {
            result = self.start(id, &mut work, report);
        }
        self.queued.push_back(Queued { id, work, start, report, result, replay: None, is_cancelled });
        self.launches += usize::from(is_launch);
        self.lengthy += usize::from(!is_brief);
        self.sent += 1;
        if timed { self.end_here(true) } else { Ok(()) }
    }

    /// Returns whether a call that ended so should be made again. The driver finds room for a kernel's local memory
    /// only when it is launched, and may need what our pool is not using.
    fn make_room_after<T>(&self, result: &Result<T>) -> bool {
        if result.as_ref().is_err_and(|error| error.code() == Code::OutOfMemory)
            && let Some(memory) = self.memory.upgrade()
        {
            memory.trim();
            return true;
        }
        false
    }

    /// Gives a brief, untimed launch its place, but keeps it from the driver.
    pub fn hold(&mut self, Operation { id, work, .. }: Operation, loaded: Arc<Loaded>) {
        debug_assert!(self.len() < DEPTH, "each place has one report");
        let report = self.next_report();
        let result = Ok(Some(loaded));
        self.queued.push_back(Queued {
            id,
            work,
            start: None,
            report,
            result,
            replay: None,
            is_cancelled: false,
        });
        self.launches += 1;
        self.held += 1;
    }

    pub fn held(&self) -> usize {
        self.held
    }

    /// The held launches, oldest first, with `None` for any that is cancelled.
    pub fn held_calls(&self) -> impl Iterator<Item = Option<Call<'_>>> {
        self.queued.range(self.queued.len() - self.held..).map(Queued::call)
    }

    /// Sends the oldest held launches one by one.
    pub fn release(&mut self, count: usize) {
        for index in self.take_held(count) {
            let queued = &self.queued[index];
            let Some(Call { loaded, launch, part }) = queued.call() else {
                self.queued[index].result = Ok(None);
                continue;
            };
            let records = self.records(queued.report);
            loaded.rewritten.parameters(queued.id, launch, part, records, &mut self.params);
            let invocation = loaded.invocation(launch.shape, part, &self.params);
            let mut result = self.stream.launch(&invocation);
            if self.make_room_after(&result) {
                result = self.stream.launch(&invocation);
            }
            if let Err(error) = result {
                self.queued[index].result = Err(error);
            }
        }
    }

    /// The oldest held launches have been sent as this recording.
    pub fn note_replay(&mut self, recording: &Rc<Recording>, count: usize) {
        for (place, index) in self.take_held(count).enumerate() {
            self.queued[index].replay = Some(Replay { recording: recording.clone(), place });
        }
    }

    fn take_held(&mut self, count: usize) -> std::ops::Range<usize> {
        let first = self.queued.len() - self.held;
        self.held -= count;
        self.sent += count;
        first..first + count
    }

    /// Makes sure that an event will tell when all that was sent has finished.
    pub fn seal(&mut self) -> Result<()> {
        let is_sealed =
            self.queued.len() == self.held || self.ends.back().is_some_and(|end| end.sent == self.sent);
        if is_sealed { Ok(()) } else { self.end_here(false) }
    }

    fn end_here(&mut self, timed: bool) -> Result<()> {
        let event = self.record_event(timed)?;
        self.ends.push_back(End { sent: self.sent, event });
        Ok(())
    }

    #[allow(unsafe_code)]
    fn start(&mut self, id: u64, work: &mut Work, report: usize) -> Result<Option<Arc<Loaded>>> {
        match work {
            Work::Launch(launch, part) if let Some(product) = Multiplication::of(launch) => {
                product.start(&self.stream, self.index, launch, *part).map(|()| None)
            }
            Work::Launch(launch, part) => match AsWritten::of(launch) {
                Some(kernel) => kernel.start(&self.stream, launch, &mut self.params).map(|()| None),
                None => self.launch(id, launch, *part, report).map(Some),
            },
            // SAFETY: the work stays in `queued` until its event has passed, and is leaked if it never does.
            _ => unsafe { self.stream.transfer(work) }.map(|()| None),
        }
    }

    fn records(&self, report: usize) -> Records {
        let host = self.records.address + self.first_record as u64;
        Records { control: self.control, mailbox: host, report: host + report as u64, printed: 0 }
    }

    fn launch(&mut self, id: u64, launch: &Launch, part: Part, report: usize) -> Result<Arc<Loaded>> {
        let loaded = variants(&launch.program)?.choose(launch);
        let rewritten = &loaded.rewritten;
        let mut records = self.records(report);
        if rewritten.prints() {
            let buffer = match self.printed.take() {
                Some(buffer) => buffer,
                None => Pinned::new(&self.context, printed::BYTES)?,
            };
            records.printed = self.printed.insert(buffer).address;
            let to = self.control + control::PRINTED as u64;
            self.start(id, &mut Work::Fill { to, size: 8, pattern: 0, width: 4 }, report)?;
        }
        rewritten.parameters(id, launch, part, records, &mut self.params);
        self.stream.launch(&loaded.invocation(launch.shape, part, &self.params))?;
        Ok(loaded)
    }

    fn take_printed(&self, loaded: &Loaded) -> Option<Printed> {
        let words = self.printed.as_ref().filter(|_| loaded.rewritten.prints())?.words();
        let printed = loaded.rewritten.printed(|index| words[index].load(Ordering::Acquire));
        for word in words[..printed.records.len()].iter().chain(words.last()) {
            word.store(0, Ordering::Release);
        }
        Some(printed)
    }

    /// Cancels the operations whose ids `picks` accepts. Each kernel is told when it is the oldest on the lane.
    pub fn cancel(&mut self, picks: impl Fn(u64) -> bool) {
        for queued in &mut self.queued {
            queued.is_cancelled |= picks(queued.id);
        }
    }

    /// For a lost device, whose events cannot be trusted. Stops the kernel that is running, and drops all the
    /// operations, unreported, once the GPU has done with them. Call it until the lane is empty.
    pub fn abandon(&mut self) {
        if self.queued.is_empty() {
            return;
        }
        let running = self.word(mailbox::STARTED as usize).load(Ordering::Acquire);
        self.word(mailbox::CANCEL as usize).store(running, Ordering::Release);
        if !self.stream.may_be_running() {
            self.queued.clear();
            self.ends.clear();
            self.launches = 0;
            self.lengthy = 0;
            self.held = 0;
        }
    }

    /// Reports what has started and finished. Times are counted from `epoch`. `is_free` says whether all that
    /// an operation follows has finished, on any stream.
    pub fn poll(
        &mut self,
        epoch: &Event,
        events: &mut Vec<DeviceEvent>,
        is_free: impl Fn(u64) -> bool,
    ) -> Result<()> {
        for _ in 0..self.passed()? {
            let End { sent, event: end } = self.ends.pop_front().expect("it was counted");
            let mut is_timed = false;
            while self.sent + self.held - self.queued.len() < sent {
                let queued = self.queued.pop_front().expect("it was sent before the event");
                is_timed = queued.start.is_some();
                events.push(DeviceEvent::Finished(self.finish(queued, &end, epoch)));
            }
            self.spare_events.of_kind(is_timed).push(end);
        }
        let Some(first) = self.queued.front() else { return Ok(()) };
        if first.is_cancelled {
            // A plain store to host memory: it needs no stream, so nothing can be in its way.
            self.word(mailbox::CANCEL as usize).store(first.id, Ordering::Release);
        }
        let started = match (&first.work, &first.result) {
            // A kernel that runs as written does not say so. Its time counts from when its turn comes.
            (Work::Launch(launch, _), Ok(None))
                if is_free(first.id) && Multiplication::of(launch).is_none() =>
            {
                first.id
            }
            _ => self.word(mailbox::STARTED as usize).load(Ordering::Acquire),
        };
        if started == first.id && started != self.last_started {
            self.last_started = started;
            events.push(DeviceEvent::Started(started));
        }
        // Only a guarded kernel can be stopped.
        if started == first.id
            && first.call().is_some()
            && self.watchdog.as_mut().is_some_and(|watchdog| watchdog.is_overdue(started, Instant::now()))
        {
            self.last_overdue = started;
            self.cancel(|id| id == started);
        }
        Ok(())
    }

    /// How many events the stream has passed. Asking costs a driver call, so this bisects.
    fn passed(&self) -> Result<usize> {
        let mut known = 0;
        let mut end = self.ends.len();
        let mut probe = 0;
        while known < end {
            if self.ends[probe].event.is_passed()? {
                known = probe + 1;
            } else {
                end = probe;
            }
            probe = if probe == 0 { end.saturating_sub(1) } else { (known + end) / 2 };
        }
        Ok(known)
    }

    fn finish(
        &mut self,
        Queued { id, work, start, report, result, replay, .. }: Queued,
        end: &Event,
        epoch: &Event,
    ) -> Finished {
        self.lengthy -= usize::from(!is_brief(&work));
        self.launches -= usize::from(matches!(work, Work::Launch(..)));
        let mut finished = Finished::new(id, Ok(()));
        match (work, result) {
            (_, Err(error)) => finished.result = Err(error),
            (Work::Launch(launch, _), Ok(Some(loaded))) => {
                let word = |index: usize| self.word(report + 8 * index).load(Ordering::Acquire);
                finished.result = match replay {
                    Some(Replay { recording, place }) => recording.take_outcome(place, &loaded, &launch),
                    None => loaded.rewritten.outcome(id, &launch, word),
                };
                if id == self.last_overdue && finished.result.is_ok() {
                    finished.result = Err(overdue(&loaded.rewritten.valid.kernel().name));
                }
                finished.removed = loaded.rewritten.guarded.removed();
                finished.printed = self.take_printed(&loaded).unwrap_or_default();
            }
            (Work::Download { to, .. }, _) => finished.downloaded = Some(to),
            _ => {}
        }
        let measure = |start: &Event| {
            Some(Timing {
                start: start.since(epoch).ok()?,
                duration: end.since(start).ok()?,
                lane: self.index,
            })
        };
        let timing = start.as_ref().and_then(measure);
        if let Some(start) = start {
            self.spare_events.timed.push(start);
        }
        Finished { timing, ..finished }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        // The GPU may still be using the host memory of what has not finished.
        for queued in self.queued.drain(..) {
            std::mem::forget(queued);
        }
    }
}
