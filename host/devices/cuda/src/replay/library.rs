//! A device's recordings, of which there is a fixed most. A sequence that is queued again before it
//! has finished needs several. So does one that comes with a few recurring sets of arguments, since
//! changing a launch's takes about as long as running it.

use std::rc::Rc;
use std::sync::Arc;

use warpbox_device::Result;
use warpbox_ptx::abi::control;

use super::recording::{Call, HOST_BYTES, Recording, Slot};
use crate::driver::{Context, Pinned, Stream};

const SLOTS: usize = 128;

struct Entry {
    sequence: usize,
    /// The hash of the arguments that it is kept for, if it is kept for any.
    arguments: Option<u64>,
    last_used: u64,
    /// Each of its launches on a stream holds it too.
    recording: Rc<Recording>,
}

impl Entry {
    fn is_idle(&self) -> bool {
        Rc::strong_count(&self.recording) == 1
    }
}

pub(super) struct Library {
    entries: Vec<Option<Entry>>,
    controls: u64,
    host: Arc<Pinned>,
    clock: u64,
}

/// The sequence of a recording that waits only for its last replay to end.
const DISOWNED: usize = usize::MAX;

impl Library {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        Ok(Self {
            entries: std::iter::repeat_with(|| None).take(SLOTS).collect(),
            controls: context.allocate((SLOTS * control::BYTES) as u64)?,
            host: Arc::new(Pinned::new(context, SLOTS * HOST_BYTES)?),
            clock: 0,
        })
    }

    /// A recording of the sequence that is not on the GPU, and is kept for arguments that `suits` accepts.
    pub fn find(&mut self, sequence: usize, suits: impl Fn(Option<u64>) -> bool) -> Option<Rc<Recording>> {
        let mut entries = self.entries.iter_mut().flatten();
        let entry = entries.find(|e| e.sequence == sequence && suits(e.arguments) && e.is_idle())?;
        self.clock += 1;
        entry.last_used = self.clock;
        Some(entry.recording.clone())
    }

    /// Records in a free slot, or in the idle one that has gone unused the longest, if there is one.
    pub fn record(
        &mut self,
        sequence: usize,
        arguments: Option<u64>,
        stream: &Stream,
        calls: &[Call],
    ) -> Result<Option<Rc<Recording>>> {
        let usable =
            self.entries.iter_mut().enumerate().filter(|(_, e)| e.as_ref().is_none_or(Entry::is_idle));
        let Some((index, entry)) = usable.min_by_key(|(_, entry)| entry.as_ref().map(|e| e.last_used)) else {
            return Ok(None);
        };
        *entry = None;
        let control = self.controls + (index * control::BYTES) as u64;
        let slot = Slot { control, host: self.host.clone(), offset: index * HOST_BYTES };
        let recording = Rc::new(Recording::new(stream, slot, calls)?);
        self.clock += 1;
        *entry = Some(Entry { sequence, arguments, last_used: self.clock, recording: recording.clone() });
        Ok(Some(recording))
    }

    /// Drops a sequence's recordings. One that is on the GPU keeps its slot until that is needed.
    pub fn discard(&mut self, sequence: usize) {
        for place in &mut self.entries {
            place.take_if(|entry| entry.sequence == sequence && entry.is_idle());
            if let Some(entry) = place.as_mut().filter(|entry| entry.sequence == sequence) {
                (entry.sequence, entry.last_used) = (DISOWNED, 0);
            }
        }
    }

    /// Drops the recordings of kernels that are to be unloaded, and returns their sequences. No launch
    /// may be on the GPU.
    pub fn discard_orphans(&mut self) -> impl Iterator<Item = usize> {
        let orphans =
            self.entries.iter_mut().filter_map(|place| place.take_if(|e| e.recording.is_orphaned()));
        orphans.map(|entry| entry.sequence).filter(|sequence| *sequence != DISOWNED)
    }
}
