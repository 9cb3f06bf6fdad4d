//! Carries out a fleet's commands on a modelled machine, one event at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use warpbox_sched::fleet::{Chore, Command, Fleet, Load, Policy};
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

enum Happening {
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
    agenda: BTreeMap<(Duration, u64), (Ticket, Happening)>,
    happenings: u64,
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
        let (now, awaited, agenda, happenings, jobs, ready, taken) = Default::default();
        let threads = vec![Duration::ZERO; machine.devices];
        Self { fleet, now, awaited, machine, agenda, happenings, jobs, ready, taken, threads }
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
        let (here, machine) = (Place::Device(device), self.machine);
        let kernel =
            |seconds: f64| (vec![Resource::Cores(device)], LAUNCH + seconds / machine.speed(device), 0.0);
        let copy = |from, to, bytes: u64| {
            let (link, resources) = machine.route(from, to).expect("the fleet uses only links that exist");
            (resources, bytes as f64 / link.bytes_per_second, link.latency)
        };
        let load = self.fleet.load(ticket.op()).expect("it has not retired");
        let is_measured = matches!(load, Load::Own { work: Task::Kernel { is_measured: true, .. }, .. });
        let (resources, busy, latency) = match load {
            Load::Own { work: Task::Kernel { seconds, .. }, .. } => kernel(*seconds),
            Load::Own { work: Task::Upload(bytes), .. } => copy(Place::Host, here, *bytes),
            Load::Own { work: Task::Download(bytes), .. } => copy(here, Place::Host, *bytes),
            Load::Chore(Chore::Move { from, to, range, .. }) => copy(from.1, to.1, range.end - range.start),
            Load::Chore(Chore::Zero { range, .. }) => {
                kernel((range.end - range.start) as f64 / MEMORY_BYTES_PER_SECOND)
            }
            Load::Own { work: Task::Wait, .. } | Load::Gate(_) => unreachable!("these never go to a device"),
        };
        let unfinished =
            after.iter().filter_map(|other| self.jobs.get_mut(other).map(|job| job.followers.push(ticket)));
        let blockers = 1 + unfinished.count();
        self.jobs.insert(
            ticket,
            Job { device, resources, busy, latency, is_measured, blockers, followers: Vec::new() },
        );
        self.threads[device] = self.threads[device].max(self.now) + Duration::from_secs_f64(ISSUE);
        self.plan((self.threads[device] - self.now).as_secs_f64(), ticket, Happening::Arrives);
    }

    fn plan(&mut self, seconds: f64, ticket: Ticket, happening: Happening) {
        self.happenings += 1;
        self.agenda
            .insert((self.now + Duration::from_secs_f64(seconds), self.happenings), (ticket, happening));
    }

    fn step(&mut self) {
        let ((time, _), (ticket, happening)) = self.agenda.pop_first().expect("the fleet hangs");
        self.now = time;
        match happening {
            Happening::Arrives => self.unblock(ticket),
            Happening::Vacates => {
                self.jobs[&ticket].resources.iter().for_each(|resource| _ = self.taken.remove(resource));
                self.plan(self.jobs[&ticket].latency, ticket, Happening::Finishes);
                std::mem::take(&mut self.ready).into_iter().for_each(|ticket| self.try_to_start(ticket));
            }
            Happening::Finishes => {
                let job = self.jobs.remove(&ticket).expect("a job finishes once");
                job.followers.into_iter().for_each(|follower| self.unblock(follower));
                self.plan(
                    HANDOVER,
                    ticket,
                    Happening::IsHeard(job.is_measured.then_some((job.device, job.busy))),
                );
            }
            Happening::IsHeard(measure) => {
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
            return self.ready.push(ticket);
        }
        self.taken.extend(&job.resources);
        self.plan(job.busy, ticket, Happening::Vacates);
    }
}
