//! A machine that obeys a fleet with real bytes, and panics at any command that it could not carry out.

mod cases;
pub mod job;

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use job::{Bytes, Cell, GARBAGE, Job, Kind, Seen};
use warpbox_sched::fleet::*;
use warpbox_sched::*;

/// The error of a lost device.
pub const LOST: usize = usize::MAX;

/// A job's number, and the allocation of each of its needs.
pub struct Task(usize, Vec<AllocationId>);

impl Work for Task {
    type Error = usize;

    fn timed_out(&self) -> usize {
        self.0
    }

    fn hung(&self) -> usize {
        LOST
    }
}

pub struct Store {
    pub buffer: Option<BufferId>,
    pub place: Place,
    pub window: Range<u64>,
    pub cells: Vec<Option<Cell>>,
}

impl Store {
    fn new(place: Place, window: Range<u64>) -> Self {
        Self { buffer: None, place, cells: vec![None; (window.end - window.start) as usize], window }
    }

    pub fn at(&mut self, range: &Range<u64>) -> &mut [Option<Cell>] {
        assert!(self.window.start <= range.start && range.end <= self.window.end, "outside the window");
        &mut self.cells[(range.start - self.window.start) as usize..(range.end - self.window.start) as usize]
    }
}

/// A ticket that a device has been given.
pub struct Held {
    pub device: usize,
    pub ticket: Ticket,
    after: Vec<Ticket>,
    is_cancelled: bool,
}

pub struct Rig {
    pub fleet: Fleet<Task>,
    pub now: Duration,
    pub sizes: Vec<(BufferId, u64)>,
    pub jobs: Vec<Job>,
    pub results: Vec<Option<Seen>>,
    pub stores: HashMap<AllocationId, Store>,
    pub held: Vec<Held>,
    pub forgotten: Vec<BufferId>,
    /// The moves that have run.
    pub moves: Vec<(BufferId, Range<u64>, Purpose)>,
    pub lost: Vec<usize>,
    pub is_short_of_memory: bool,
    models: Vec<Model>,
    reads: HashMap<usize, Vec<u8>>,
    downloads: Vec<(usize, OpId, AllocationId)>,
}

/// The allocations of an operation that runs in a place.
struct Reach<'a>(&'a mut Rig, Place, &'a [AllocationId]);

impl Reach<'_> {
    fn at(&mut self, need: usize, range: &Range<u64>) -> &mut [Option<Cell>] {
        let store = self.0.stores.get_mut(&self.2[need]).expect("the allocation does not exist");
        assert_eq!(store.place, self.1);
        store.at(range)
    }
}

impl Bytes for Reach<'_> {
    fn get(&mut self, need: usize, range: &Range<u64>) -> Vec<Cell> {
        // A move from a lost device never runs, and what follows it is spoiled.
        let excuse = (!self.0.lost.is_empty()).then_some(GARBAGE);
        self.at(need, range).iter().map(|cell| cell.or(excuse).expect("the byte never arrived")).collect()
    }

    fn set(&mut self, need: usize, range: &Range<u64>, cells: Vec<Cell>) {
        for (old, new) in self.at(need, range).iter_mut().zip(cells) {
            *old = Some(new);
        }
    }
}

impl Rig {
    pub fn new(capacities: &[u64], are_peers: impl Fn(usize, usize) -> bool, policy: Policy) -> Self {
        let link = |bytes_per_second| Link { latency: 1e-6, bytes_per_second };
        let model = |(to, capacity): (usize, &u64)| Model {
            capacity: *capacity,
            speed: 1e6,
            first_alike: to,
            upload: link(1e8),
            download: link(1e8),
            peers: (0..capacities.len())
                .map(|from| (from == to || are_peers(from, to)).then_some(link(1e9)))
                .collect(),
        };
        let models: Vec<Model> = capacities.iter().enumerate().map(model).collect();
        Self {
            fleet: Fleet::new(models.clone(), policy, 1 << 30, Duration::from_secs(2)),
            now: Duration::ZERO,
            sizes: Vec::new(),
            jobs: Vec::new(),
            results: Vec::new(),
            stores: HashMap::new(),
            held: Vec::new(),
            forgotten: Vec::new(),
            moves: Vec::new(),
            lost: Vec::new(),
            is_short_of_memory: false,
            models,
            reads: HashMap::new(),
            downloads: Vec::new(),
        }
    }

    pub fn create(&mut self, size: u64) -> BufferId {
        let buffer = self.fleet.create(size).unwrap();
        self.sizes.push((buffer, size));
        buffer
    }

    pub fn release(&mut self, buffer: BufferId) {
        self.fleet.release(self.now, buffer);
        self.obey();
    }

    fn enrol(&mut self, kind: Kind, needs: Vec<Need>) -> Job {
        self.jobs.push(Job { number: self.jobs.len() + 1, kind, needs, is_cancelled: false });
        self.results.push(None);
        self.jobs[self.jobs.len() - 1].clone()
    }

    pub fn submit(&mut self, device: usize, kind: Kind, needs: Vec<Need>, is_piece: bool) {
        let job = self.enrol(kind, needs);
        let request =
            Request { parts: job.parts(), time_limit: None, cost: Some(cost(&job.needs)), is_piece };
        // Now and then the device refuses to grow by as much as it is asked to.
        let growth = self.fleet.growth(device, &job.needs, is_piece).new;
        if self.is_short_of_memory && job.number.is_multiple_of(2) && growth > 0 {
            self.fleet.refused(device, &job.needs, growth * (job.number as u64 % 3) / 3);
        }
        self.fleet.submit(self.now, device, &job.needs, request, |allocations| {
            Task(job.number, allocations.to_vec())
        });
        self.obey();
    }

    pub fn park(&mut self, buffer: BufferId, range: Range<u64>) {
        let job = self.enrol(Kind::Write, vec![Need::new(buffer, range.clone(), Mode::Replace)]);
        let allocation = self.fleet.park(self.now, buffer, range.clone());
        self.stores.insert(allocation, Store { buffer: Some(buffer), ..Store::new(Place::Host, range) });
        job.apply(&mut Reach(self, Place::Host, &[allocation]));
        self.results[job.number - 1] = Some((Outcome::Done, Vec::new()));
        self.obey();
    }

    pub fn clear(&mut self, buffer: BufferId, range: Range<u64>) {
        let job = self.enrol(Kind::Clear, vec![Need::new(buffer, range.clone(), Mode::Replace)]);
        self.fleet.clear(self.now, buffer, range);
        self.results[job.number - 1] = Some((Outcome::Done, Vec::new()));
        self.obey();
    }

    /// Each extent is a job of its own.
    pub fn read(&mut self, buffer: BufferId, range: Range<u64>) {
        let mut covered = range.start;
        for Extent { range: extent, source } in self.fleet.locate(buffer, range.clone()) {
            assert_eq!(std::mem::replace(&mut covered, extent.end), extent.start);
            let number = self.enrol(Kind::Read, vec![Need::new(buffer, extent.clone(), Mode::Read)]).number;
            match source {
                Some(source) => {
                    _ = self.fleet.read(self.now, source, extent, Task(number, vec![source.allocation]))
                }
                None => self.results[number - 1] = Some((Outcome::Done, vec![0; job::span(&extent).len()])),
            }
            self.obey();
        }
        assert_eq!(covered, range.end);
    }

    pub fn wait(&mut self, buffer: BufferId, range: Range<u64>, mode: Mode) {
        let number = self.enrol(Kind::Wait, vec![Need::new(buffer, range.clone(), mode)]).number;
        self.fleet.wait(self.now, Some(Access { buffer, range, mode }), Task(number, Vec::new()));
        self.obey();
    }

    pub fn cancel(&mut self, number: usize) {
        self.jobs[number - 1].is_cancelled |= self.results[number - 1].is_none();
        self.fleet.cancel(self.now, &number, |task| task.0 == number);
        self.obey();
    }

    pub fn lose(&mut self, device: usize) {
        self.lost.push(device);
        self.held.retain(|held| held.device != device);
        // What a device has done counts only once it has retired.
        for (from, op, allocation) in &self.downloads {
            if *from == device && self.fleet.payload(*op).is_some() {
                self.stores.get_mut(allocation).unwrap().cells.fill(Some(GARBAGE));
            }
        }
        self.fleet.handle(self.now, Event::DeviceLost(device, LOST));
        self.obey();
    }

    fn obey(&mut self) {
        while let Some(command) = self.fleet.next_command() {
            match command {
                Command::Allocate { allocation, device, window } => {
                    let place = Place::Device(device);
                    assert!(self.stores.insert(allocation, Store::new(place, window)).is_none());
                    let here = self.stores.values().filter(|store| store.place == place);
                    let used: u64 = here.map(|store| (store.cells.len() as u64).next_multiple_of(512)).sum();
                    assert!(used <= self.models[device].capacity, "device {device} is overfull");
                }
                Command::Free(allocation) => _ = self.stores.remove(&allocation),
                Command::Forget(buffer) => {
                    assert!(self.stores.values().all(|store| store.buffer != Some(buffer)));
                    self.forgotten.push(buffer);
                }
                Command::Run { device, ticket, after, .. } => {
                    let is_elsewhere = |held: &Held| held.device != device && after.contains(&held.ticket);
                    assert!(!self.lost.contains(&device) && !self.held.iter().any(is_elsewhere));
                    self.held.push(Held { device, ticket, after: after.to_vec(), is_cancelled: false });
                }
                Command::Cancel { ticket, .. } => {
                    for held in &mut self.held {
                        held.is_cancelled |= held.ticket == ticket;
                    }
                }
                Command::Resolve { work, outcome, .. } => self.resolve(work, outcome),
            }
        }
    }

    fn resolve(&mut self, Task(number, allocations): Task, outcome: Outcome<usize>) {
        let job = self.jobs[number - 1].clone();
        let mut read = Vec::new();
        if outcome != Outcome::Done {
            self.scribble(&job, &allocations);
        } else if job.kind == Kind::Read {
            read = self
                .reads
                .remove(&number)
                .unwrap_or_else(|| job.apply(&mut Reach(self, Place::Host, &allocations)));
        }
        assert!(self.results[number - 1].replace((outcome, read)).is_none());
    }

    /// Spoiled bytes may be anything, even if their writer never ran.
    fn scribble(&mut self, job: &Job, allocations: &[AllocationId]) {
        for (need, range, _) in job.uses().filter(|(.., mode)| mode.writes()) {
            let Some(store) = self.stores.get_mut(&allocations[need]) else { continue };
            for cell in store.at(range) {
                cell.get_or_insert(GARBAGE);
            }
        }
    }

    /// The places in `held` of the tickets that may run now.
    pub fn runnable(&self) -> Vec<usize> {
        let is_held = |ticket: &Ticket| self.held.iter().any(|held| held.ticket == *ticket);
        (0..self.held.len()).filter(|index| !self.held[*index].after.iter().any(is_held)).collect()
    }

    /// With luck, a cancelled part runs all the same, and a move from a lost device was in time.
    pub fn run(&mut self, index: usize, is_lucky: bool) {
        let Held { device, ticket, is_cancelled, .. } = self.held.remove(index);
        self.now += Duration::from_micros(5);
        let here = Place::Device(device);
        let mut result = Ok(());
        match self.fleet.payload(ticket.op()).expect("it has not retired") {
            Payload::Requested { work: Task(number, allocations), .. } => {
                let job = self.jobs[*number - 1].clone();
                let allocations = allocations.clone();
                if is_lucky || !is_cancelled {
                    let read = job.apply(&mut Reach(self, here, &allocations));
                    self.reads.insert(job.number, read);
                }
                self.scribble(&job, &allocations);
                for (allocation, need) in allocations.iter().zip(&job.needs) {
                    self.label(*allocation, need.buffer);
                }
                if matches!(job.kind, Kind::Launch { fails: true, .. }) {
                    result = Err(job.number);
                }
                self.fleet.observe(ticket.op(), device, Duration::from_micros(5 + 10 * device as u64));
            }
            Payload::Migration(migration) => match migration.clone() {
                Migration::Zero { to, range, .. } => {
                    Reach(self, here, &[to]).at(0, &range).fill(Some(Cell::default()))
                }
                Migration::Move { from: Location { place: Place::Device(from), .. }, .. }
                    if self.lost.contains(&from) && !is_lucky =>
                {
                    result = Err(LOST)
                }
                Migration::Move { buffer, from, to, range, purpose } => {
                    if to.place == Place::Host {
                        assert!(
                            from.place == here
                                && self
                                    .stores
                                    .insert(to.allocation, Store::new(to.place, range.clone()))
                                    .is_none()
                        );
                        self.downloads.push((device, ticket.op(), to.allocation));
                    } else {
                        assert!(
                            to.place == here
                                && from
                                    .place
                                    .device()
                                    .is_none_or(|from| self.models[device].peers[from].is_some())
                        );
                    }
                    // Only a failed download leaves an allocation on the host unmade.
                    if from.place == Place::Host && !self.lost.is_empty() {
                        self.stores.entry(from.allocation).or_insert_with(|| {
                            Store::new(
                                Place::Host,
                                0..self.sizes.iter().find(|size| size.0 == buffer).unwrap().1,
                            )
                        });
                    }
                    let cells = Reach(self, from.place, &[from.allocation]).get(0, &range);
                    Reach(self, to.place, &[to.allocation]).set(0, &range, cells);
                    self.label(to.allocation, buffer);
                    self.moves.push((buffer, range, purpose));
                }
            },
            Payload::Gate(_) => panic!("a gate went to a device"),
        }
        self.fleet.handle(self.now, Event::Finished(ticket, result));
        self.obey();
    }

    fn label(&mut self, allocation: AllocationId, buffer: BufferId) {
        let store = self.stores.get_mut(&allocation).expect("the allocation does not exist");
        assert_eq!(*store.buffer.get_or_insert(buffer), buffer);
    }

    /// Runs all that is queued, in the order in which it was handed over.
    pub fn finish(&mut self) {
        while let Some(index) = self.runnable().first() {
            self.run(*index, false);
        }
    }
}

pub fn cost(needs: &[Need]) -> Cost {
    Cost { kind: needs.len() as u64, units: footprint(needs) as f64 / 64.0 }
}
