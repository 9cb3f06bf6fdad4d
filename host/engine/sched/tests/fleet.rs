//! Drives the fleet with a machine that holds real bytes and runs what it has in any order that it may,
//! and compares the result with running the same program one operation at a time.

mod rig;

use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRng};
use rig::job::{Kind, Sequential, span};
use rig::{LOST, Rig, cost};
use warpbox_sched::fleet::*;
use warpbox_sched::*;

/// Every range is a multiple of this.
const GRAIN: u64 = 64;

/// Makes up a machine and a program as it goes.
struct Fuzzer {
    rig: Rig,
    rng: TestRng,
    devices: usize,
    live: Vec<(BufferId, u64)>,
}

impl Fuzzer {
    fn new(mut rng: TestRng) -> Self {
        let devices = rng.random_range(1..=5);
        let least = [2048, 4096, 8192, 1 << 20][rng.random_range(0..4)];
        let capacities: Vec<u64> = (0..devices).map(|_| least + rng.random_range(0..1500)).collect();
        let links = [0, u32::MAX, rng.random()][rng.random_range(0..3)];
        let policy = Policy::ALL[rng.random_range(0..Policy::ALL.len())].1;
        let rig = Rig::new(&capacities, |from, to| links >> (5 * from + to) & 1 == 1, policy);
        Self { rig, rng, devices, live: Vec::new() }
    }

    fn range(&mut self, size: u64) -> Range<u64> {
        let start = self.rng.random_range(0..size / GRAIN);
        if self.rng.random_bool(0.2) {
            0..size
        } else {
            start * GRAIN..self.rng.random_range(start + 1..=size / GRAIN) * GRAIN
        }
    }

    fn view(&mut self) -> (BufferId, Range<u64>) {
        let (buffer, size) = self.live[self.rng.random_range(0..self.live.len())];
        (buffer, self.range(size))
    }

    fn launch(&mut self, kind: Kind, uses: Vec<((BufferId, Range<u64>), Mode)>) {
        let mut needs = Vec::<Need>::new();
        for ((buffer, range), mode) in uses {
            match needs.iter_mut().find(|need| need.buffer == buffer) {
                Some(need) => need.uses.push((range, mode)),
                None => needs.push(Need::new(buffer, range, mode)),
            }
        }
        let fleet = &mut self.rig.fleet;
        let fits = |fleet: &Fleet<_>, device: &usize| footprint(&needs) <= fleet.capacity(*device);
        let Some(placed) = fleet.place(self.rig.now, &needs, cost(&needs)) else {
            assert!(!fleet.healthy_devices().any(|device| fits(fleet, &device)));
            return;
        };
        let any = Some(self.rng.random_range(0..self.devices));
        let piece = any.filter(|device| {
            self.rng.random_bool(0.4) && fits(fleet, device) && !self.rig.lost.contains(device)
        });
        self.rig.submit(piece.unwrap_or(placed), kind, needs, piece.is_some());
    }

    fn step(&mut self, failure_rate: f64) {
        if self.live.is_empty() || (self.live.len() < 5 && self.rng.random_bool(0.1)) {
            let size = GRAIN * self.rng.random_range(1..48);
            self.live.push((self.rig.create(size), size));
            return;
        }
        let (buffer, range) = self.view();
        match self.rng.random_range(0..40) {
            0 => {
                self.live.retain(|live| live.0 != buffer);
                self.rig.release(buffer);
            }
            1 => self.rig.clear(buffer, range),
            2..5 => self.rig.park(buffer, range),
            5..9 => match self.rig.fleet.destination(buffer, range.clone()) {
                Some(device) => {
                    self.rig.submit(device, Kind::Write, vec![Need::new(buffer, range, Mode::Replace)], false)
                }
                None => self.rig.park(buffer, range),
            },
            9..13 => {
                let (other, to) = self.view();
                let length = (range.end - range.start).min(to.end - to.start);
                let from = (buffer, range.start..range.start + length);
                let to = (other, to.start..to.start + length);
                self.launch(Kind::Copy, vec![(from, Mode::Source), (to, Mode::Replace)]);
            }
            13..19 => self.rig.read(buffer, range),
            19 => self.rig.wait(buffer, range, Mode::Read),
            20 => self.rig.wait(buffer, range, Mode::Watch),
            _ => {
                let modes = [Mode::Read, Mode::Read, Mode::Read, Mode::Write, Mode::Update];
                let uses = (0..self.rng.random_range(1..4))
                    .map(|_| (self.view(), modes[self.rng.random_range(0..5)]))
                    .collect();
                let kind = Kind::Launch {
                    parts: [1, 1, 2, 5][self.rng.random_range(0..4)],
                    fails: self.rng.random_bool(failure_rate),
                };
                self.launch(kind, uses);
            }
        }
        let jobs = self.rig.jobs.len();
        if jobs > 0 && self.rng.random_bool(failure_rate) {
            self.rig.cancel(self.rng.random_range(jobs.saturating_sub(8)..jobs) + 1);
        }
    }

    fn run(&mut self, most: usize) {
        for _ in 0..most {
            let runnable = self.rig.runnable();
            if runnable.is_empty() {
                return;
            }
            self.rig.run(runnable[self.rng.random_range(0..runnable.len())], self.rng.random_bool(0.3));
        }
    }

    fn steps(&mut self) {
        let eagerness = self.rng.random_range(1..10);
        let failure_rate = [0.0, 0.05][self.rng.random_range(0..2)];
        for _ in 0..self.rng.random_range(0..70) {
            self.step(failure_rate);
            let most = self.rng.random_range(0..eagerness);
            self.run(most);
        }
    }

    /// Loses a first device and at once reads everything. What a healthy allocation turns out to have must be
    /// read.
    fn lose_and_probe(&mut self, device: usize) {
        let was_resolved: Vec<bool> = self.rig.results.iter().map(Option::is_some).collect();
        self.rig.lose(device);
        for (buffer, size) in self.live.clone() {
            for at in 0..size / GRAIN {
                self.rig.read(buffer, at * GRAIN..(at + 1) * GRAIN);
            }
        }
        // A move that is under way when its source is lost may arrive, but nothing can count on that.
        self.rig.finish();
        let model = Sequential::run(&self.rig.sizes, &self.rig.jobs);
        for (job, result) in self.rig.jobs.iter().zip(&self.rig.results).skip(was_resolved.len()) {
            let buffer = job.needs[0].buffer;
            let range = &job.needs[0].uses[0].0;
            let cell = model.cells[&buffer][span(range)][0];
            let mut sound = self
                .rig
                .stores
                .values_mut()
                .filter(|store| store.buffer == Some(buffer) && store.place != Place::Device(device));
            let survives =
                sound.any(|store| store.window.contains(&range.start) && store.at(range)[0] == Some(cell));
            if survives && cell.1 > 0 && was_resolved[cell.1 as usize - 1] {
                assert_eq!(result.as_ref(), Some(&model.results[job.number - 1]), "{job:?}");
            }
        }
    }

    fn end(mut self) {
        for (buffer, size) in std::mem::take(&mut self.live) {
            self.rig.read(buffer, 0..size);
            self.rig.release(buffer);
        }
        self.run(usize::MAX);
        check(self.rig);
    }
}

/// Checks a machine whose buffers are all released, and which has nothing left to run.
fn check(mut rig: Rig) {
    let model = Sequential::run(&rig.sizes, &rig.jobs);
    for ((job, seen), expected) in rig.jobs.iter().zip(&rig.results).zip(&model.results) {
        let seen = seen.as_ref().unwrap_or_else(|| panic!("{job:?} hangs"));
        // A loss may come before another error, and so change which of several is inherited.
        let is_excused = |error: &usize| *error == LOST || expected.0 != Outcome::Done;
        if rig.lost.is_empty() || !seen.0.error().is_some_and(is_excused) {
            assert_eq!(seen, expected, "{job:?}");
        }
    }
    assert!(rig.fleet.is_empty() && rig.held.is_empty() && rig.stores.is_empty());
    rig.forgotten.sort_by_key(|buffer| buffer.0);
    assert_eq!(rig.forgotten, Vec::from_iter(rig.sizes.iter().map(|size| size.0)));
}

fn generator() -> impl Strategy<Value = TestRng> {
    Just(()).prop_perturb(|(), rng| rng)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 800, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_machine_and_order_gives_the_sequential_result_or_error(rng in generator()) {
        let mut fuzzer = Fuzzer::new(rng);
        fuzzer.steps();
        fuzzer.end();
    }

    #[test]
    fn devices_that_refuse_memory_give_the_sequential_result_too(rng in generator()) {
        let mut fuzzer = Fuzzer::new(rng);
        fuzzer.rig.is_short_of_memory = true;
        fuzzer.steps();
        fuzzer.end();
    }

    #[test]
    fn a_lost_device_takes_only_what_it_alone_held(rng in generator()) {
        let mut fuzzer = Fuzzer::new(rng);
        fuzzer.steps();
        let device = fuzzer.rng.random_range(0..fuzzer.devices);
        fuzzer.lose_and_probe(device);
        fuzzer.end();
    }

    #[test]
    fn no_losses_make_a_read_give_wrong_bytes(rng in generator()) {
        let mut fuzzer = Fuzzer::new(rng);
        for _ in 0..2 {
            fuzzer.steps();
            fuzzer.rig.lose(fuzzer.rng.random_range(0..fuzzer.devices));
        }
        fuzzer.steps();
        fuzzer.end();
    }
}
