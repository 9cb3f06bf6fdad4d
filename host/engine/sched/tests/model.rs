//! Drives the scheduler with a device that runs what it holds in any order that it may, and compares
//! the result with running the same program one operation at a time.

use std::ops::Range;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use warpbox_sched::*;

const BUFFERS: usize = 2;
const BYTES: usize = 12;

#[derive(Clone, Debug)]
struct View(usize, Range<usize>);

#[derive(Clone, Debug)]
enum Step {
    Write(View, u8),
    Copy(View, View),
    /// Each part adds the sum of the first view to all of the second. The part numbered `fails` does that
    /// too.
    Launch {
        from: View,
        to: View,
        parts: u64,
        fails: Option<u64>,
    },
    Read(View),
}

/// A step and its place in the program, which is also the error that it fails with.
struct Numbered(usize, Step);

impl Work for Numbered {
    type Error = usize;

    fn timed_out(&self) -> usize {
        1000 + self.0
    }

    fn hung(&self) -> usize {
        2000 + self.0
    }
}

type Memory<T> = [[T; BYTES]; BUFFERS];

impl View {
    fn of<'a, T>(&self, memory: &'a mut Memory<T>) -> &'a mut [T] {
        &mut memory[self.0][self.1.clone()]
    }

    fn access(&self, mode: Mode) -> Access {
        Access { buffer: BufferId(self.0 as u64), range: self.1.start as u64..self.1.end as u64, mode }
    }
}

impl Step {
    fn op(&self, number: usize) -> Op<Numbered> {
        let (accesses, parts) = match self {
            Self::Write(to, _) => (vec![to.access(Mode::Replace)], 1),
            Self::Copy(from, to) => (vec![from.access(Mode::Source), to.access(Mode::Replace)], 1),
            Self::Launch { from, to, parts, .. } => {
                (vec![from.access(Mode::Read), to.access(Mode::Update)], *parts)
            }
            Self::Read(from) => (vec![from.access(Mode::Read)], 1),
        };
        Op {
            place: warpbox_sched::Place::Device(0),
            accesses: accesses.into(),
            parts,
            time_limit: Some(Duration::from_secs(10)),
            work: Numbered(number, self.clone()),
        }
    }

    /// Runs one part, and returns what it read.
    fn apply(&self, memory: &mut Memory<u8>) -> Vec<u8> {
        match self {
            Self::Write(to, value) => to.of(memory).fill(*value),
            Self::Copy(from, to) => {
                let bytes = from.of(memory).to_vec();
                to.of(memory).copy_from_slice(&bytes);
            }
            Self::Launch { from, to, .. } => {
                let sum =
                    from.of(memory).iter().fold(1u8, |sum, byte| sum.wrapping_mul(3).wrapping_add(*byte));
                for byte in to.of(memory) {
                    *byte = byte.wrapping_add(sum);
                }
            }
            Self::Read(from) => return from.of(memory).to_vec(),
        }
        Vec::new()
    }
}

/// The outcome of each step, with what it read if it succeeded.
fn sequential(program: &[Step]) -> Vec<(Outcome<usize>, Vec<u8>)> {
    let mut memory = Memory::<u8>::default();
    let mut spoiled = Memory::<Option<usize>>::default();
    let run = |(number, step): (usize, &Step)| {
        let mut first = |views: &[&View]| {
            views.iter().find_map(|view| view.of(&mut spoiled).iter().find_map(|error| *error))
        };
        let (outcome, parts) = match step {
            Step::Launch { from, to, parts, fails } => {
                let own =
                    fails.filter(|part| part < parts).map_or(Outcome::Done, |_| Outcome::Failed(number));
                (first(&[from, to]).map_or(own, Outcome::Inherited), *parts)
            }
            Step::Read(from) => (first(&[from]).map_or(Outcome::Done, Outcome::Inherited), 1),
            _ => (Outcome::Done, 1),
        };
        match step {
            Step::Write(to, _) => to.of(&mut spoiled).fill(None),
            Step::Copy(from, to) => {
                let errors = from.of(&mut spoiled).to_vec();
                to.of(&mut spoiled).copy_from_slice(&errors);
            }
            Step::Launch { to, .. } if outcome != Outcome::Done => {
                to.of(&mut spoiled).fill(outcome.error().copied())
            }
            _ => {}
        }
        let read =
            (0..parts).flat_map(|_| step.apply(&mut memory)).filter(|_| outcome == Outcome::Done).collect();
        (outcome, read)
    };
    program.iter().enumerate().map(run).collect()
}

/// A part that the device has been given.
struct Held {
    ticket: Ticket,
    part: u64,
    after: Vec<Ticket>,
}

struct Rig {
    scheduler: Scheduler<Numbered>,
    now: Duration,
    memory: Memory<u8>,
    held: Vec<Held>,
    cancelled: Vec<Ticket>,
    results: Vec<(Option<Outcome<usize>>, Vec<u8>)>,
    freed: Vec<BufferId>,
}

impl Rig {
    fn new() -> Self {
        Self {
            scheduler: Scheduler::new(Duration::from_secs(2)),
            now: Duration::ZERO,
            memory: Memory::default(),
            held: Vec::new(),
            cancelled: Vec::new(),
            results: Vec::new(),
            freed: Vec::new(),
        }
    }

    fn submit(&mut self, step: &Step) {
        self.scheduler.submit(self.now, step.op(self.results.len()));
        self.results.push(Default::default());
        self.obey();
    }

    fn tell(&mut self, event: Event<usize>) {
        self.scheduler.handle(self.now, event);
        self.obey();
    }

    fn obey(&mut self) {
        while let Some(order) = self.scheduler.next_order() {
            match order {
                Order::Run { ticket, part, after, .. } => {
                    self.held.push(Held { ticket, part, after: after.to_vec() })
                }
                Order::Cancel(_, ticket) => self.cancelled.push(ticket),
                Order::Resolve { work, outcome, .. } => self.results[work.0].0 = Some(outcome),
                Order::Free(buffer) => self.freed.push(buffer),
                Order::Lost(device, _) => assert_eq!(device, 0),
            }
        }
    }

    /// The places in `held` of the tickets that may run now.
    fn runnable(&self) -> Vec<usize> {
        let is_held = |ticket: &Ticket| self.held.iter().any(|held| held.ticket == *ticket);
        (0..self.held.len()).filter(|index| !self.held[*index].after.iter().any(is_held)).collect()
    }

    fn run(&mut self, index: usize) {
        let Held { ticket, part, .. } = self.held.remove(index);
        let Numbered(number, step) = self.scheduler.work(ticket.op()).unwrap();
        assert!(
            self.freed.is_empty()
                || step.op(0).accesses.iter().all(|access| !self.freed.contains(&access.buffer))
        );
        self.results[*number].1 = step.apply(&mut self.memory);
        let result = if matches!(step, Step::Launch { fails, .. } if *fails == Some(part)) {
            Err(*number)
        } else {
            Ok(())
        };
        self.tell(Event::Finished(ticket, result));
    }

    fn outcomes(&self) -> Vec<Option<Outcome<usize>>> {
        self.results.iter().map(|(outcome, _)| outcome.clone()).collect()
    }
}

fn step() -> impl Strategy<Value = Step> {
    let view = |length: usize| {
        (0..BUFFERS, 0..=BYTES - length).prop_map(move |(buffer, start)| View(buffer, start..start + length))
    };
    (1..6usize).prop_flat_map(move |length| {
        prop_oneof![
            (view(length), any::<u8>()).prop_map(|(to, value)| Step::Write(to, value)),
            (view(length), view(length)).prop_map(|(from, to)| Step::Copy(from, to)),
            (view(length), view(3), 1..7u64, prop::option::weighted(0.15, 0..5u64))
                .prop_map(|(from, to, parts, fails)| Step::Launch { from, to, parts, fails }),
            view(length).prop_map(Step::Read),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_order_of_completion_gives_the_sequential_result(
        program in prop::collection::vec(step(), 0..120),
        choices in prop::collection::vec(any::<Index>(), 1..50),
        eagerness in 0..4usize,
    ) {
        let mut rig = Rig::new();
        let mut choices = choices.iter().cycle();
        let mut run_one = |rig: &mut Rig| {
            let runnable = rig.runnable();
            if runnable.is_empty() {
                return false;
            }
            rig.run(*choices.next().unwrap().get(&runnable));
            true
        };
        for step in &program {
            rig.submit(step);
            for _ in 0..eagerness {
                run_one(&mut rig);
            }
        }
        for buffer in 0..BUFFERS {
            rig.tell(Event::Released(BufferId(buffer as u64)));
        }
        while run_one(&mut rig) {}
        prop_assert!(rig.scheduler.is_idle() && rig.freed.len() == BUFFERS);
        let seen = |(outcome, read): (Option<Outcome<usize>>, Vec<u8>)| {
            let read = if outcome == Some(Outcome::Done) { read } else { Vec::new() };
            (outcome.unwrap(), read)
        };
        prop_assert_eq!(Vec::from_iter(rig.results.into_iter().map(seen)), sequential(&program));
    }
}

fn launch(from: View, to: View) -> Step {
    Step::Launch { from, to, parts: 1, fails: None }
}

#[test]
fn only_real_conflicts_are_waited_for_and_a_chain_goes_out_at_once() {
    let mut rig = Rig::new();
    let input = || View(0, 0..4);
    for step in [
        launch(input(), View(1, 0..4)),
        launch(input(), View(1, 4..8)),
        Step::Read(input()),
        Step::Read(View(1, 3..4)),
        Step::Write(View(0, 3..5), 1),
    ] {
        rig.submit(&step);
    }
    let waits: Vec<Vec<u64>> =
        rig.held.iter().map(|held| held.after.iter().map(|ticket| ticket.op().0).collect()).collect();
    assert_eq!(waits, [vec![], vec![], vec![], vec![1], vec![1, 2, 3]]);
}

#[test]
fn the_clock_runs_from_the_start_and_a_kernel_that_ignores_it_loses_the_device() {
    for stops in [true, false] {
        let mut rig = Rig::new();
        for step in
            [launch(View(0, 0..1), View(0, 1..2)), Step::Read(View(0, 1..2)), Step::Read(View(1, 0..1))]
        {
            rig.submit(&step);
        }
        let ticket = rig.held[0].ticket;
        assert_eq!(rig.scheduler.deadline(), None);
        rig.now = Duration::from_secs(100);
        rig.tell(Event::Started(ticket));
        for (seconds, cancelled) in [(109, vec![]), (110, vec![ticket])] {
            rig.now = Duration::from_secs(seconds);
            rig.tell(Event::Tick);
            assert_eq!(rig.cancelled, cancelled);
        }
        if stops {
            for _ in 0..3 {
                rig.run(0);
            }
            assert_eq!(
                rig.outcomes(),
                [Outcome::Failed(1000), Outcome::Inherited(1000), Outcome::Done].map(Some)
            );
        } else {
            rig.now = rig.scheduler.deadline().unwrap();
            rig.tell(Event::Tick);
            rig.submit(&Step::Write(View(1, 5..6), 0));
            assert_eq!((rig.now.as_secs(), rig.outcomes()), (112, vec![Some(Outcome::Failed(2000)); 4]));
        }
        assert!(rig.scheduler.is_idle());
    }
}
