//! A recurring sequence of 100 tiny launches, with a read after each time round.

use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::{Check, Plan, Shape, Size, Stream, TINY_REPEATS};

pub fn plan(size: Size) -> Plan {
    let n = 256;
    let repeats = size.pick(TINY_REPEATS, 5);
    let mut plan = Plan::default();
    let amounts = (1..=100u8).map(f32::from);
    let [counters] = plan.floats(n);
    plan.fill(Stream::MAIN, counters, 0.0);
    for _ in 0..repeats {
        for amount in amounts.clone() {
            plan.launch(Stream::MAIN, "add_constant", Shape::line(n), args![n, amount, counters]);
        }
        plan.fetch(Stream::MAIN, counters);
    }
    let total = f64::from(amounts.sum::<f32>()) * repeats as f64;
    let wanted = sample(size, n, |_| total);
    plan.download(Stream::MAIN, Check::of::<f32>("counters", counters, Tolerance::absolute(0.0), wanted));
    plan
}
