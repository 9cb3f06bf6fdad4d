//! Tenants that take turns on a modelled device, which runs its parts one after another.

use std::collections::VecDeque;
use std::time::Duration;

use warpbox_sched::{Access, BufferId, Claim, Event, Mode, Op, Order, Place, Scheduler, Ticket, Work};

#[derive(Clone, Copy)]
struct Habit {
    weight: u32,
    /// The microseconds of each part, and those that it is said to take.
    micros: u64,
    said: u64,
    parts: u64,
    /// How many launches it keeps queued, and how long it thinks before each.
    depth: usize,
    pause: u64,
    from: u64,
    /// Whether its parts interrupt those of others.
    is_urgent: bool,
}

const BUSY: Habit =
    Habit { weight: 1, micros: 2000, said: 2000, parts: 50, depth: 4, pause: 0, from: 0, is_urgent: false };

struct Launch(usize, Habit);

impl Work for Launch {
    type Error = ();

    fn timed_out(&self) {}

    fn hung(&self) {}

    fn claim(&self, _: u64) -> Option<Claim> {
        Some(Claim {
            tenant: self.0 as u64,
            weight: self.1.weight,
            fill: 1.0,
            seconds: self.1.said as f64 * 1e-6,
        })
    }
}

/// Each tenant's share of the two seconds that follow the last one's arrival.
fn shares(habits: &[Habit]) -> Vec<f64> {
    let start = habits.iter().map(|habit| habit.from).max().unwrap();
    let mut scheduler = Scheduler::<Launch>::new(Duration::from_secs(2));
    let mut had = vec![0; habits.len()];
    let arrivals =
        habits.iter().enumerate().flat_map(|(tenant, habit)| vec![(habit.from, tenant); habit.depth]);
    let mut due: Vec<_> = arrivals.collect();
    // Each part on the device: when it ends, its ticket and its tenant.
    let mut device = VecDeque::<(u64, Ticket, usize)>::new();
    for micros in (0..start + 2_000_000).step_by(10) {
        let now = Duration::from_micros(micros);
        for (_, tenant) in due.extract_if(.., |(at, _)| *at <= micros) {
            let accesses = [Access { buffer: BufferId(tenant as u64), range: 0..1, mode: Mode::Update }]
                .into_iter()
                .collect();
            let habit = habits[tenant];
            let place = Place::Device(0);
            scheduler.submit(
                now,
                Op { accesses, parts: habit.parts, time_limit: None, place, work: Launch(tenant, habit) },
            );
        }
        if let Some((_, ticket, _)) = device.pop_front_if(|(end, ..)| *end <= micros) {
            scheduler.handle(now, Event::Finished(ticket, Ok(())));
        }
        if scheduler.deadline().is_some_and(|deadline| deadline <= now) {
            scheduler.handle(now, Event::Tick);
        }
        while let Some(order) = scheduler.next_order() {
            match order {
                Order::Run { ticket, .. } => {
                    let Launch(tenant, habit) = *scheduler.work(ticket.op()).unwrap();
                    let place = if habit.is_urgent { 0 } else { device.len() };
                    let start = place.checked_sub(1).map_or(micros, |before| device[before].0);
                    for (end, ..) in device.range_mut(place..) {
                        *end += habit.micros;
                    }
                    device.insert(place, (start + habit.micros, ticket, tenant));
                }
                Order::Resolve { work: Launch(tenant, habit), .. } => {
                    due.push((micros + habit.pause, tenant))
                }
                _ => unreachable!(),
            }
        }
        if let Some((.., tenant)) = device.front()
            && micros >= start
        {
            had[*tenant] += 10;
        }
    }
    had.into_iter().map(|micros| f64::from(micros) / 2e6).collect()
}

#[track_caller]
fn expect(habits: &[Habit], wanted: &[f64]) {
    let got = shares(habits);
    assert!(got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() < 0.02), "{got:?}");
}

#[test]
fn busy_tenants_get_time_by_weight_whatever_their_parts() {
    expect(&[BUSY, Habit { weight: 3, ..BUSY }], &[0.25, 0.75]);
    expect(&[BUSY, Habit { weight: 3, micros: 100, said: 100, parts: 1, depth: 100, ..BUSY }], &[0.25, 0.75]);
    expect(&[Habit { weight: 2, ..BUSY }, BUSY, Habit { weight: 5, ..BUSY }], &[0.25, 0.125, 0.625]);
}

#[test]
fn a_wrong_prediction_gains_nothing() {
    expect(&[Habit { said: 10, ..BUSY }, BUSY], &[0.5, 0.5]);
}

#[test]
fn a_tenant_that_waits_for_each_result_keeps_its_share() {
    expect(&[BUSY, Habit { weight: 3, parts: 1, depth: 1, pause: 30, ..BUSY }], &[0.25, 0.75]);
}

#[test]
fn so_does_one_that_is_slow_to_wake_from_a_long_wait() {
    let got = shares(&[BUSY, Habit { weight: 3, parts: 2, depth: 1, pause: 400, ..BUSY }]);
    assert!((got[1] / got[0] - 3.0).abs() < 0.3, "{got:?}");
}

#[test]
fn a_part_that_is_overtaken_still_pays_for_its_time() {
    let brief = Habit { micros: 300, said: 300, parts: 1, depth: 1, pause: 150, is_urgent: true, ..BUSY };
    let got = shares(&[BUSY, Habit { weight: 5, ..brief }]);
    assert!((got[1] / got[0] - 5.0).abs() < 0.5, "{got:?}");
}

#[test]
fn idle_shares_are_lent_and_not_saved_up() {
    expect(&[BUSY, Habit { weight: 9, parts: 1, depth: 1, pause: 200_000, ..BUSY }], &[0.99, 0.01]);
    expect(&[BUSY, Habit { from: 1_000_000, ..BUSY }], &[0.5, 0.5]);
}
