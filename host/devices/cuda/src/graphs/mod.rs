//! Keeps segments that recur as CUDA graphs, so that running one costs the driver a call or two.
//!
//! A segment that has no [`Recording`] goes to the driver launch by launch. Once its outline has been seen twice, a
//! recording is *wished* for. Making one may wait for every running kernel, so wishes are granted only while no
//! lengthy launch runs. A later run with other arguments patches the launches that differ. That takes about as long as
//! running them, so arguments that keep recurring get a recording of their own.
//!
//! The invariant is that a recording runs only if all that the driver was told of each launch is what this run needs.
//! Hashes only choose which to compare. Recordings are bounded in number, and so is the worker's time for making them.

mod recording;

use std::hash::{Hash, Hasher};
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lru::LruCache;
use rustc_hash::{FxBuildHasher, FxHasher};
use warpbox_device::{Owner, Result, SegmentRun};

use self::recording::{CONTROL_BYTES, HOST_BYTES, Slot};
pub(crate) use self::recording::{Call, Recording, TOKEN};
use crate::activity::Activity;
use crate::driver::{Context, Pinned, Stream};

/// How many recordings a device keeps, and how many of them one tenant may have.
const SLOTS: usize = 256;
const SLOTS_PER_OWNER: usize = SLOTS / 2;
/// A recording gives way to a new one only if it has not run for this long. Otherwise a program that cycles through
/// more segments than there are slots would record each one every time.
const STALE: Duration = Duration::from_secs(1);
/// How often an outline must be seen to be recorded, and a set of arguments to have a recording of its own.
const RECURRING: u8 = 2;
const STEADY: u8 = 4;
/// How many of those are counted. It only bounds memory.
const MAX_SIGHTINGS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// A wish keeps its kernels loaded, so there are few, and none lasts long.
const MAX_WISHES: usize = 16;
const WISH_TIME: Duration = Duration::from_secs(1);
/// Recording may take one part in so many of the worker's time, and it can save up this much.
const TIME_SHARE: u32 = 16;
const MAX_SAVED: Duration = Duration::from_millis(20);

struct Entry {
    owner: u64,
    /// `None` once it has been given up.
    outline: Option<u64>,
    /// The hash of the arguments that it last ran with.
    arguments: u64,
    last_used: Instant,
    /// A run on a stream holds it too.
    recording: Rc<Recording>,
}

impl Entry {
    fn is_idle(&self) -> bool {
        Rc::strong_count(&self.recording) == 1
    }
}

struct Wish {
    /// Equal for two wishes that one recording would serve.
    key: u64,
    owner: u64,
    run: SegmentRun,
    since: Instant,
}

/// How to send one run of a segment.
pub(crate) enum Way {
    /// It ran last with this very segment at these addresses.
    Again(Rc<Recording>),
    /// With a call for each guarded launch, which it must be patched to.
    Patched(Rc<Recording>, Vec<Option<Call>>),
    Direct(Vec<Option<Call>>),
}

pub(crate) struct Graphs {
    /// By slot.
    entries: Vec<Option<Entry>>,
    controls: u64,
    host: Arc<Pinned>,
    /// How often each outline and each set of arguments has been seen, by its hash.
    sightings: LruCache<u64, u8, FxBuildHasher>,
    wishes: Vec<Wish>,
    /// The time for recording has been used up to here.
    spent_until: Instant,
    /// Counts the launches that run in graphs.
    launches: Arc<AtomicU64>,
}

fn hash_arguments(owner: u64, outline: u64, calls: &[Option<Call>]) -> u64 {
    let mut hasher = FxHasher::default();
    [owner, outline].hash(&mut hasher);
    for call in calls.iter().flatten() {
        call.launch.params[..].hash(&mut hasher);
        call.launch.data.hash(&mut hasher);
    }
    hasher.finish()
}

impl Graphs {
    pub fn new(context: &Arc<Context>, launches: Arc<AtomicU64>) -> Result<Self> {
        let mut sightings = LruCache::unbounded_with_hasher(FxBuildHasher);
        sightings.resize(MAX_SIGHTINGS);
        let now = Instant::now();
        Ok(Self {
            entries: std::iter::repeat_with(|| None).take(SLOTS).collect(),
            controls: context.allocate((SLOTS * CONTROL_BYTES) as u64)?,
            host: Arc::new(Pinned::new(context, SLOTS * HOST_BYTES)?),
            sightings,
            wishes: Vec::new(),
            spent_until: now.checked_sub(MAX_SAVED * TIME_SHARE).unwrap_or(now),
            launches,
        })
    }

    /// The quickest way to send this run now.
    pub fn choose(&mut self, Owner { id: owner, .. }: Owner, run: &SegmentRun) -> Way {
        let now = Instant::now();
        let outline = run.segment.outline;
        let is_candidate =
            |entry: &&mut Entry| entry.outline == Some(outline) && entry.owner == owner && entry.is_idle();
        let mut candidates = self.entries.iter_mut().flatten().filter(is_candidate);
        if let Some(entry) = candidates.find(|entry| entry.recording.is_set_for(run, now)) {
            entry.last_used = now;
            return Way::Again(entry.recording.clone());
        }

        let calls = Call::of_steps(run);
        let arguments = hash_arguments(owner, outline, &calls);
        let kind = hash_arguments(owner, outline, &[]);
        let is_steady = self.count_sighting(arguments) >= STEADY;
        let is_recurring = self.count_sighting(kind) >= RECURRING;
        let candidates = self.entries.iter_mut().flatten().filter(is_candidate);
        let mut ranked: Vec<&mut Entry> = candidates.collect();
        ranked.sort_unstable_by_key(|entry| (entry.arguments != arguments, entry.last_used));
        let Some(entry) = ranked.into_iter().find(|entry| entry.recording.can_run(&calls)) else {
            if is_recurring {
                self.wish(kind, owner, run);
            }
            return Way::Direct(calls);
        };
        let has_same_arguments = std::mem::replace(&mut entry.arguments, arguments) == arguments;
        entry.last_used = now;
        let recording = entry.recording.clone();
        if is_steady && !has_same_arguments {
            self.wish(arguments, owner, run);
        }
        Way::Patched(recording, calls)
    }

    pub fn count_launches(&self, count: usize) {
        self.launches.fetch_add(count as u64, Relaxed);
    }

    /// Gives up a recording that the driver has refused to run or to patch. It keeps its slot until it is stale.
    pub fn discard(&mut self, recording: &Rc<Recording>) {
        let mut entries = self.entries.iter_mut().flatten();
        if let Some(entry) = entries.find(|entry| Rc::ptr_eq(&entry.recording, recording)) {
            entry.outline = None;
        }
    }

    /// Drops the recordings of kernels that are to be unloaded. No launch may be on the GPU.
    pub fn forget_unloaded(&mut self) {
        for slot in &mut self.entries {
            slot.take_if(|entry| entry.recording.is_orphaned());
        }
    }

    /// Since when the oldest wish has waited for the GPU to be quiet.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.wishes.first().map(|wish| wish.since)
    }

    /// Grants the oldest wish, if no lengthy launch runs. `stream` is only borrowed to capture on.
    pub fn grant_wish(&mut self, lengthy: &Activity, stream: &Stream) {
        let Some(since) = self.waiting_since() else { return };
        let has_tried = lengthy.while_quiet(|| {
            if let Err(error) = self.record_first_wish(stream) {
                tracing::debug!("a segment is not recorded: {}", error.message());
            }
        });
        if has_tried.is_some() || since.elapsed() > WISH_TIME {
            self.wishes.remove(0);
        }
    }

    fn count_sighting(&mut self, hash: u64) -> u8 {
        let count = self.sightings.get_or_insert_mut(hash, || 0);
        *count = count.saturating_add(1);
        *count
    }

    fn wish(&mut self, key: u64, owner: u64, run: &SegmentRun) {
        let now = Instant::now();
        if self.wishes.len() < MAX_WISHES
            && self.spent_until <= now
            && self.wishes.iter().all(|wish| wish.key != key)
            && self.free_slot(owner, now).is_some()
        {
            self.wishes.push(Wish { key, owner, run: run.clone(), since: now });
        }
    }

    /// An empty slot that this owner may take, or else that of the stalest recording that may give way to it.
    fn free_slot(&self, owner: u64, now: Instant) -> Option<usize> {
        let owned = self.entries.iter().flatten().filter(|entry| entry.owner == owner).count();
        let may_grow = owned < SLOTS_PER_OWNER;
        let is_available = |slot: &usize| match &self.entries[*slot] {
            Some(entry) => {
                (may_grow || entry.owner == owner) && entry.is_idle() && now - entry.last_used > STALE
            }
            None => may_grow,
        };
        let last_used = |slot: &usize| self.entries[*slot].as_ref().map(|entry| entry.last_used);
        (0..SLOTS).filter(is_available).min_by_key(last_used)
    }

    fn record_first_wish(&mut self, stream: &Stream) -> Result<()> {
        let start = Instant::now();
        let Wish { owner, ref run, .. } = self.wishes[0];
        let Some(index) = self.free_slot(owner, start) else { return Ok(()) };
        self.entries[index] = None;
        let slot = Slot {
            controls: self.controls + (index * CONTROL_BYTES) as u64,
            host: self.host.clone(),
            offset: index * HOST_BYTES,
        };
        let calls = Call::of_steps(run);
        let recorded = Recording::new(stream, slot, &calls);
        let earliest = start.checked_sub(MAX_SAVED * TIME_SHARE).unwrap_or(start);
        self.spent_until = self.spent_until.max(earliest) + start.elapsed() * TIME_SHARE;
        let outline = run.segment.outline;
        let arguments = hash_arguments(owner, outline, &calls);
        let recording = Rc::new(recorded?);
        self.entries[index] =
            Some(Entry { owner, outline: Some(outline), arguments, last_used: start, recording });
        Ok(())
    }
}
