//! The scheduler alone, at two scales. Its device finishes the oldest launch whenever the queue is full.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::{Rng, SeedableRng};
use warpbox_sched::{Access, BufferId, Event, Mode, Op, Order, Outcome, Place, Scheduler, Work};

use crate::sample::{interleave, report, seconds};

struct Launch;

impl Work for Launch {
    type Error = ();

    fn timed_out(&self) {}

    fn hung(&self) {}
}

/// The seconds that each launch takes, from submitting to retiring. Each reads two random buffers
/// and updates a third.
fn cost(launches: u32, buffers: u64) -> Result<f64> {
    let depth = warpbox_runtime::Limits::default().queued_operations;
    let now = Duration::ZERO;
    let mut scheduler = Scheduler::new(Duration::MAX);
    let mut running = VecDeque::new();
    let mut retired = 0;
    let mut random = rand::rngs::SmallRng::seed_from_u64(1);
    let mut submitted = 0;
    let time = seconds(|| {
        while submitted < launches || !running.is_empty() {
            if submitted < launches && running.len() < depth {
                let access =
                    |mode| Access { buffer: BufferId(random.random_range(0..buffers)), range: 0..4096, mode };
                let accesses = [Mode::Read, Mode::Read, Mode::Update].map(access).into();
                scheduler.submit(
                    now,
                    Op {
                        accesses,
                        parts: 1,
                        time_limit: Some(Duration::from_secs(30)),
                        place: Place::Device(0),
                        work: Launch,
                    },
                );
                submitted += 1;
            } else if let Some(ticket) = running.pop_front() {
                scheduler.handle(now, Event::Finished(ticket, Ok(())));
            }
            while let Some(order) = scheduler.next_order() {
                match order {
                    Order::Run { ticket, .. } => running.push_back(ticket),
                    Order::Resolve { outcome, .. } => retired += u32::from(outcome == Outcome::Done),
                    Order::Cancel(..) | Order::Free(_) | Order::Lost(..) => {}
                }
            }
        }
        Ok(())
    })?;
    ensure!(retired == launches && scheduler.is_idle(), "not every launch retired");
    Ok(time / f64::from(launches))
}

pub fn run() -> Result<()> {
    let samples = interleave([&mut || cost(1_000_000, 10_000), &mut || cost(100_000, 1000)])?;
    report(
        "scheduler",
        "us a launch",
        samples.map(|sample| sample.map(|time| time * 1e6)),
        "at a tenth of the launches and buffers",
    );
    Ok(())
}
