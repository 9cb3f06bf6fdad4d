//! Carries out a fleet's commands on a modelled machine, one event at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use warpbox_sched::fleet::{Command, Fleet, Migration, Payload, Policy};
use warpbox_sched::{Event, Outcome, Place, Ticket, Work};

use crate::machine::{HANDOVER, ISSUE, LAUNCH, MEMORY_BYTES_PER_SECOND, Machine, Resource};

const HOST_BYTES: u64 = 1 << 40;

#[derive(Clone, Copy)]
pub enum Task {
    Kernel {
        seconds: f64,
        is_measured: bool,
    },
    Upload(u64),
    /// The program is blocked until this and [`Self::Wait`] resolve.
    Download(u64),
    Wait,
}

impl Work for Task {
    type Error = &'static str;

    fn timed_out(&self) -> Self::Error {
        "timed out"
    }

    fn hung(&self) -> Self::Error {
        "hung"
    }
}

/// An operation that a device has, and has not finished.
struct Job {
    device: usize,
    resources: Vec<Resource>,
    /// How long it holds its resources, and how long after that it finishes.
    busy: f64,
    latency: f64,
    is_measured: bool,
    /// The tickets that it waits for, and one more until it reaches its device.
    blockers: usize,
    followers: Vec<Ticket>,
}

enum Stage {
    Arrives,
    Vacates,
    Finishes,
    /// With its device and how long it took, if it was measured.
    IsHeard(Option<(usize, f64)>),
}

pub struct Engine {
    pub fleet: Fleet<Task>,
    pub now: Duration,
    /// The downloads and waits that have not resolved.
    pub awaited: usize,
    machine: Machine,
    /// By time, and then in the order of their making.
    agenda: BTreeMap<(Duration, u64), (Ticket, Stage)>,
    planned: u64,
    jobs: FxHashMap<Ticket, Job>,
    /// Those that wait only for resources, the oldest first.
    ready: Vec<Ticket>,
    taken: FxHashSet<Resource>,
    /// When each device's host thread is next free.
    threads: Vec<Duration>,
}

impl Engine {
    pub fn new(machine: Machine, policy: Policy) -> Self {
        let fleet = Fleet::new(machine.models(), policy, HOST_BYTES, Duration::MAX);
        Self {
            fleet,
            now: Duration::ZERO,
            awaited: 0,
            machine,
            agenda: BTreeMap::new(),
            planned: 0,
            jobs: FxHashMap::default(),
            ready: Vec::new(),
            taken: FxHashSet::default(),
            threads: vec![Duration::ZERO; machine.devices],
        }
    }

    /// Lets the machine run while the program is busy.
    pub fn pass(&mut self, seconds: f64) {
        let end = self.now + Duration::from_secs_f64(seconds);
        self.obey();
        while self.agenda.first_key_value().is_some_and(|((time, _), _)| *time <= end) {
            self.step();
        }
        self.now = end;
    }

    /// Lets it run until nothing is awaited.
    pub fn block(&mut self) {
        self.obey();
        while self.awaited > 0 {
            self.step();
        }
    }

    pub fn obey(&mut self) {
        while let Some(command) = self.fleet.next_command() {
            match command {
                Command::Run { device, ticket, after, .. } => self.hand_over(device, ticket, &after),
                Command::Resolve { work, outcome, .. } => {
                    assert_eq!(outcome, Outcome::Done, "nothing fails on a modelled machine");
                    self.awaited -= usize::from(matches!(work, Task::Download(_) | Task::Wait));
                }
                Command::Allocate { .. } | Command::Free(_) | Command::Forget(_) | Command::Cancel { .. } => {
                }
            }
        }
    }

    fn hand_over(&mut self, device: usize, ticket: Ticket, after: &[Ticket]) {
        let here = Place::Device(device);
        let machine = self.machine;
        let kernel =
            |seconds: f64| (vec![Resource::Cores(device)], LAUNCH + seconds / machine.speed(device), 0.0);
        let copy = |from, to, bytes: u64| {
            let (link, resources) = machine.route(from, to).expect("the fleet uses only links that exist");
            (resources, bytes as f64 / link.bytes_per_second, link.latency)
        };
        let payload = self.fleet.payload(ticket.op()).expect("it has not retired");
        let is_measured =
            matches!(payload, Payload::Requested { work: Task::Kernel { is_measured: true, .. }, .. });
        let (resources, busy, latency) = match payload {
            Payload::Requested { work: Task::Kernel { seconds, .. }, .. } => kernel(*seconds),
            Payload::Requested { work: Task::Upload(bytes), .. } => copy(Place::Host, here, *bytes),
            Payload::Requested { work: Task::Download(bytes), .. } => copy(here, Place::Host, *bytes),
            Payload::Migration(Migration::Move { from, to, range, .. }) => {
                copy(from.place, to.place, range.end - range.start)
            }
            Payload::Migration(Migration::Zero { range, .. }) => {
                kernel((range.end - range.start) as f64 / MEMORY_BYTES_PER_SECOND)
            }
            Payload::Requested { work: Task::Wait, .. } | Payload::Gate(_) => {
                unreachable!("these never go to a device")
            }
        };
        let mut blockers = 1;
        for other in after {
            if let Some(job) = self.jobs.get_mut(other) {
                job.followers.push(ticket);
                blockers += 1;
            }
        }
        self.jobs.insert(
            ticket,
            Job { device, resources, busy, latency, is_measured, blockers, followers: Vec::new() },
        );
        self.threads[device] = self.threads[device].max(self.now) + Duration::from_secs_f64(ISSUE);
        self.plan((self.threads[device] - self.now).as_secs_f64(), ticket, Stage::Arrives);
    }

    fn plan(&mut self, seconds: f64, ticket: Ticket, stage: Stage) {
        self.planned += 1;
        self.agenda.insert((self.now + Duration::from_secs_f64(seconds), self.planned), (ticket, stage));
    }

    fn step(&mut self) {
        let ((time, _), (ticket, stage)) = self.agenda.pop_first().expect("the fleet hangs");
        self.now = time;
        match stage {
            Stage::Arrives => self.unblock(ticket),
            Stage::Vacates => {
                for resource in &self.jobs[&ticket].resources {
                    self.taken.remove(resource);
                }
                self.plan(self.jobs[&ticket].latency, ticket, Stage::Finishes);
                for ticket in std::mem::take(&mut self.ready) {
                    self.try_to_start(ticket);
                }
            }
            Stage::Finishes => {
                let job = self.jobs.remove(&ticket).expect("a job finishes once");
                for follower in job.followers {
                    self.unblock(follower);
                }
                self.plan(
                    HANDOVER,
                    ticket,
                    Stage::IsHeard(job.is_measured.then_some((job.device, job.busy))),
                );
            }
            Stage::IsHeard(measure) => {
                if let Some((device, seconds)) = measure {
                    self.fleet.observe(ticket.op(), device, Duration::from_secs_f64(seconds));
                }
                self.fleet.handle(self.now, Event::Finished(ticket, Ok(())));
                self.obey();
            }
        }
    }

    fn unblock(&mut self, ticket: Ticket) {
        let job = self.jobs.get_mut(&ticket).expect("a blocked job has not finished");
        job.blockers -= 1;
        if job.blockers == 0 {
            self.try_to_start(ticket);
        }
    }

    fn try_to_start(&mut self, ticket: Ticket) {
        let job = &self.jobs[&ticket];
        if job.resources.iter().any(|resource| self.taken.contains(resource)) {
            self.ready.push(ticket);
            return;
        }
        self.taken.extend(&job.resources);
        self.plan(job.busy, ticket, Stage::Vacates);
    }
}
