//! One stream, the operations on it, and the records through which its kernels are heard and stopped.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use warpbox_device::{Code, Event, Finished, Launch, Operation, Part, Records, Result, Timing, Work};
use warpbox_ptx::abi::{Report, mailbox};

use crate::driver::{Context, Marker, Pinned, Queue};
use crate::program::Prepared;

/// The most operations on a stream. The driver would block the worker at about a thousand.
pub(crate) const DEPTH: usize = 256;
/// A stream's host records: its mailbox, then a report for each place in its queue.
pub(crate) const RECORD_BYTES: usize = mailbox::BYTES + DEPTH * Report::BYTES;

struct Queued {
    id: u64,
    work: Work,
    start: Option<Marker>,
    end: Marker,
    /// The offset of its report in the host records.
    report: usize,
    result: Result<()>,
    is_cancelled: bool,
}

pub(crate) struct Stream {
    context: Arc<Context>,
    queue: Queue,
    lane: u32,
    queued: VecDeque<Queued>,
    /// How many of those are launches.
    pub launches: usize,
    sent: usize,
    control: u64,
    /// The host records of all the streams, and where this one's start.
    records: Arc<Pinned>,
    first_record: usize,
    last_started: u64,
    /// Spare events, untimed and timed.
    markers: [Vec<Marker>; 2],
    params: Vec<u8>,
}

fn prepared(launch: &Launch) -> Result<&Prepared> {
    launch
        .program
        .downcast_ref()
        .ok_or_else(|| Code::Other.because("this kernel was prepared by another device"))
}

impl Stream {
    /// `control` is device memory for the stream's control record.
    pub fn new(context: &Arc<Context>, lane: u32, control: u64, records: Arc<Pinned>) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            queue: Queue::new(context)?,
            lane,
            queued: VecDeque::new(),
            launches: 0,
            sent: 0,
            control,
            records,
            first_record: lane as usize * RECORD_BYTES,
            last_started: 0,
            markers: Default::default(),
            params: Vec::new(),
        })
    }

    /// Zeroes device memory by each kind of transfer, so that the driver loads its own kernels now.
    pub fn clear(&mut self, to: u64, size: u64) -> Result<()> {
        let fill = |width| Work::Fill { to, size, pattern: 0, width };
        for mut work in [fill(1), fill(4), Work::Copy { to, from: to + 8, size: 8 }] {
            self.start(0, &mut work, 0)?;
        }
        self.queue.synchronize()
    }

    pub fn len(&self) -> usize {
        self.queued.len()
    }

    pub fn last(&self) -> Option<u64> {
        self.queued.back().map(|queued| queued.id)
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        &self.records.words()[(self.first_record + offset) / 8]
    }

    /// A new event at the end of the stream.
    pub fn mark(&mut self, timed: bool) -> Result<Marker> {
        let marker =
            self.markers[usize::from(timed)].pop().map_or_else(|| Marker::new(&self.context, timed), Ok)?;
        self.queue.mark(&marker)?;
        Ok(marker)
    }

    /// An operation that the driver refuses, or that is cancelled, still takes its turn.
    pub fn push(
        &mut self,
        Operation { id, timed, mut work, .. }: Operation,
        is_cancelled: bool,
    ) -> Result<()> {
        let report = mailbox::BYTES + self.sent % DEPTH * Report::BYTES;
        let is_launch = matches!(work, Work::Launch(..));
        let start = timed.then(|| self.mark(true)).transpose()?;
        let result = if is_cancelled && is_launch { Ok(()) } else { self.start(id, &mut work, report) };
        let end = match self.mark(timed) {
            Ok(end) => end,
            Err(error) => {
                // Nothing will tell when the GPU is done with the work's memory.
                std::mem::forget(work);
                return Err(error);
            }
        };
        self.queued.push_back(Queued { id, work, start, end, report, result, is_cancelled });
        self.launches += usize::from(is_launch);
        self.sent += 1;
        Ok(())
    }

    #[allow(unsafe_code)]
    fn start(&mut self, id: u64, work: &mut Work, report: usize) -> Result<()> {
        match work {
            Work::Launch(launch, part) => self.launch(id, launch, *part, report),
            // SAFETY: the work stays in `queued` until its event has passed, and is leaked if it never does.
            _ => unsafe { self.queue.transfer(work) },
        }
    }

    fn launch(&mut self, id: u64, launch: &Launch, part: Part, report: usize) -> Result<()> {
        let (prepared, shape, host) =
            (prepared(launch)?, launch.shape, self.records.address + self.first_record as u64);
        let records = Records { control: self.control, mailbox: host, report: host + report as u64 };
        prepared.checked.parameters(id, launch, part, records, &mut self.params);
        let shared_bytes = prepared.checked.guarded.shared_bytes(shape.shared_bytes);
        self.queue.launch(
            prepared.function(shape.threads()),
            part.blocks,
            shape.block,
            shared_bytes,
            &self.params,
        )
    }

    /// Cancels those that `doomed` picks. Each hears of it when it comes to run.
    pub fn cancel(&mut self, doomed: impl Fn(u64) -> bool) {
        self.queued.iter_mut().for_each(|queued| queued.is_cancelled |= doomed(queued.id));
    }

    /// Reports what has started and finished. Times are counted from `epoch`.
    pub fn poll(&mut self, epoch: &Marker, events: &mut Vec<Event>) -> Result<()> {
        for _ in 0..self.passed()? {
            let queued = self.queued.pop_front().expect("it was counted");
            events.push(Event::Finished(self.finish(queued, epoch)));
        }
        let Some(first) = self.queued.front() else { return Ok(()) };
        if first.is_cancelled {
            // A plain store to host memory: it needs no stream, so nothing can be in its way.
            self.word(mailbox::CANCEL as usize).store(first.id, Ordering::Release);
        }
        let started = self.word(mailbox::STARTED as usize).load(Ordering::Acquire);
        if started == first.id && std::mem::replace(&mut self.last_started, started) != started {
            events.push(Event::Started(started));
        }
        Ok(())
    }

    /// How many operations the stream has passed. Asking costs a driver call, so this bisects.
    fn passed(&self) -> Result<usize> {
        let (mut known, mut end, mut probe) = (0, self.queued.len(), 0);
        while known < end {
            if self.queued[probe].end.is_passed()? {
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
        Queued { id, work, start, end, report, mut result, .. }: Queued,
        epoch: &Marker,
    ) -> Finished {
        let mut downloaded = None;
        match work {
            Work::Launch(launch, _) => {
                self.launches -= 1;
                let word = |index: usize| self.word(report + 8 * index).load(Ordering::Acquire);
                result = result.and_then(|()| prepared(&launch)?.checked.outcome(id, &launch, word));
            }
            Work::Download { to, .. } => downloaded = result.is_ok().then_some(to),
            Work::Upload { .. } | Work::Copy { .. } | Work::Fill { .. } => {}
        }
        let measure = |start: &Marker| {
            Some(Timing {
                start: start.since(epoch).ok()?,
                duration: end.since(start).ok()?,
                lane: self.lane,
            })
        };
        let timing = start.as_ref().and_then(measure);
        let markers = &mut self.markers[usize::from(start.is_some())];
        markers.extend(start.into_iter().chain([end]));
        Finished { id, result, downloaded, timing }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // The GPU may still be using the host memory of what has not finished.
        self.queued.drain(..).for_each(std::mem::forget);
    }
}
