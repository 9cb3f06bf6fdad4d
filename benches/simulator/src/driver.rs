//! Runs a program through the fleet, making the calls that the runtime makes.

use warpbox_sched::fleet::{Cost, Extent, HOST_CHUNK, Need, Offer, Policy, Request};
use warpbox_sched::{Access, BufferId, Mode};

use crate::engine::{Engine, Task};
use crate::machine::{CALL, Machine};
use crate::program::{Launch, Piece, Program, Step, View};

/// The runs with data resident that come before the one that is timed.
const WARM_UPS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Split {
    Auto,
    Always,
}

/// In seconds, after warming up.
#[derive(Clone, Copy)]
pub struct Times {
    /// From the first upload to the last read, with new buffers.
    pub whole: f64,
    /// With the inputs left where earlier runs put them, until the outputs are made.
    pub resident: f64,
}

pub fn simulate(program: &Program, machine: Machine, policy: Policy, split: Split) -> Times {
    let mut driver = Driver { engine: Engine::new(machine, policy), split, buffers: Vec::new() };
    driver.run_whole(program);
    let whole = driver.run_whole(program);
    for _ in 0..WARM_UPS {
        driver.run_resident(program);
    }
    Times { whole, resident: driver.run_resident(program) }
}

struct Driver {
    engine: Engine,
    split: Split,
    buffers: Vec<BufferId>,
}

impl Driver {
    fn run_whole(&mut self, program: &Program) -> f64 {
        let start = self.engine.now;
        let fleet = &mut self.engine.fleet;
        for buffer in &self.buffers {
            fleet.release(start, *buffer);
        }
        self.buffers =
            program.sizes.iter().map(|size| fleet.create(*size).expect("the workloads fit")).collect();
        for view in &program.inputs {
            self.upload(*view);
        }
        for step in &program.steps {
            self.step(step);
        }
        for view in &program.outputs {
            self.read(*view);
        }
        (self.engine.now - start).as_secs_f64()
    }

    fn run_resident(&mut self, program: &Program) -> f64 {
        let start = self.engine.now;
        for step in &program.steps {
            self.step(step);
        }
        for view in &program.outputs {
            self.engine.pass(CALL);
            self.engine.awaited += 1;
            self.engine.fleet.wait(
                self.engine.now,
                Some(Access { buffer: self.buffers[view.buffer], range: view.range(), mode: Mode::Read }),
                Task::Wait,
            );
            self.engine.block();
        }
        (self.engine.now - start).as_secs_f64()
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Launch(launch) => self.launch(launch),
            Step::Clear(view) => {
                self.engine.pass(CALL);
                self.engine.fleet.clear(self.engine.now, self.buffers[view.buffer], view.range());
            }
            Step::Read(view) => self.read(*view),
        }
    }

    /// The bytes start in pinned memory, so parking them takes no copy.
    fn upload(&mut self, view: View) {
        let buffer = self.buffers[view.buffer];
        for start in view.range().step_by(HOST_CHUNK as usize) {
            self.engine.pass(CALL);
            let chunk = start..view.range().end.min(start + HOST_CHUNK);
            match self.engine.fleet.destination(buffer, chunk.clone()) {
                Some(device) => {
                    let task = Task::Upload(chunk.end - chunk.start);
                    self.submit(device, &[Need::new(buffer, chunk, Mode::Replace)], None, false, task);
                }
                None => _ = self.engine.fleet.park(self.engine.now, buffer, chunk),
            }
        }
    }

    fn read(&mut self, view: View) {
        self.engine.pass(CALL);
        for Extent { range, source } in self.engine.fleet.locate(self.buffers[view.buffer], view.range()) {
            let Some(source) = source else { continue };
            self.engine.awaited += 1;
            self.engine.fleet.read(
                self.engine.now,
                source,
                range.clone(),
                Task::Download(range.end - range.start),
            );
            self.engine.obey();
        }
        self.engine.block();
    }

    fn launch(&mut self, launch: &Launch) {
        self.engine.pass(CALL);
        let whole = launch.piece(&self.buffers, 0..launch.rows);
        let device =
            self.engine.fleet.place(self.engine.now, &whole.needs, whole.cost).expect("the workloads fit");
        match self.pieces(launch, device, &whole) {
            Some(pieces) => {
                for (device, piece) in &pieces {
                    self.start(*device, piece, true);
                }
            }
            None => self.start(device, &whole, false),
        }
    }

    /// An equal band of rows for each device, if the launch is to be split.
    fn pieces(&mut self, launch: &Launch, device: usize, whole: &Piece) -> Option<Vec<(usize, Piece)>> {
        let fleet = &mut self.engine.fleet;
        let is_forced = self.split == Split::Always;
        let count = launch.rows.min(fleet.healthy_devices().count() as u64);
        if count < 2 || !(is_forced || fleet.may_pay_to_split(device, &whole.needs, whole.cost)) {
            return None;
        }
        let band = |index| {
            launch.piece(&self.buffers, launch.rows * index / count..launch.rows * (index + 1) / count)
        };
        let pieces: Vec<(usize, Piece)> = fleet.healthy_devices().zip((0..count).map(band)).collect();
        let offer: Vec<_> = pieces
            .iter()
            .map(|(device, piece)| Offer { device: *device, needs: &piece.needs, cost: piece.cost })
            .collect();
        (is_forced || fleet.pays_to_split(device, &whole.needs, whole.cost, &offer)).then_some(pieces)
    }

    fn start(&mut self, device: usize, piece: &Piece, is_piece: bool) {
        let is_measured = self.engine.fleet.should_measure(piece.cost.kind, device);
        self.submit(
            device,
            &piece.needs,
            Some(piece.cost),
            is_piece,
            Task::Kernel { seconds: piece.seconds, is_measured },
        );
    }

    fn submit(&mut self, device: usize, needs: &[Need], cost: Option<Cost>, is_piece: bool, task: Task) {
        let request = Request { parts: 1, time_limit: None, cost, is_piece };
        self.engine.fleet.submit(self.engine.now, device, needs, request, |_| task);
        self.engine.obey();
    }
}

#[test]
fn a_split_launch_takes_the_time_that_can_be_worked_out_by_hand() {
    use crate::machine::{Fabric, HANDOVER, ISSUE, LAUNCH, PCIE};

    // 5 MB take 100 µs on a host link, and 60 G instructions take 2 ms.
    let mut program = Program::default();
    let data = program.input(5_000_000);
    program.launch("work", 2, 60_000_000_000).updates(data);
    program.outputs.push(data);
    // Two GPUs share the link: the second half goes up after the first, and comes down 50 µs later.
    for (devices, kernel, copies) in [(1, 2e-3, 200e-6), (2, 1e-3, 150e-6)] {
        let machine = Machine { devices, fabric: Fabric::Pcie, is_unequal: false };
        let times = simulate(&program, machine, Policy::default(), Split::Auto);
        let resident = CALL + ISSUE + LAUNCH + kernel + HANDOVER;
        let whole = resident + copies + 2.0 * PCIE.latency + (devices - 1) as f64 * CALL;
        assert!((times.resident - resident).abs() < 1e-8, "{} is not {resident}", times.resident);
        assert!((times.whole - whole).abs() < 1e-8, "{} is not {whole}", times.whole);
    }
}
