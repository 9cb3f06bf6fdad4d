//! Guesses about ring buffers: a counter that turns back at some value, and offsets that turn back with it.
//!
//! They are made in a loop's trial round, in which each carried value is a placeholder. No claim rests on them.

use super::form::Form;
use super::invariant::{Change, Invariant};
use super::solver::Path;
use super::truth::Truth;
use super::walk::Walk;
use crate::isa::Class;

/// The most in one loop. Each is compared with every carried value.
const MAX_RINGS: usize = 4;

pub(super) struct Ring {
    /// Among the invariant's carried values.
    pub counter: usize,
    /// The counter's last two values before it turns back.
    pub stops: [i64; 2],
    /// Each with how far it moves for a step of 1 in the counter. None is the counter of a ring.
    pub followers: Vec<(usize, i64)>,
}

/// How a counter moves while it does not turn back.
struct Advance {
    condition: Truth,
    step: i64,
}

impl Walk<'_> {
    /// `nexts` are the carried values in the next round, and `back` is the path to that.
    pub fn find_rings(&mut self, invariant: &Invariant, nexts: &[Form], back: Path) -> Vec<Ring> {
        let mut movements = Vec::new();
        for (index, (value, next)) in invariant.carried.iter().zip(nexts).enumerate() {
            if matches!(value.change, Change::Within(_))
                && self.slice.nodes[value.node].class == Class::B32
                && let Some(movement) = next.minus(&self.numbers[value.node])
            {
                movements.push((index, movement));
            }
        }
        let mut counters = Vec::new();
        for (index, movement) in &movements {
            let counter = self.numbers[invariant.carried[*index].node];
            if counters.len() < MAX_RINGS
                && let Some((advance, stops)) = self.as_counter(&counter, movement, back)
            {
                counters.push((*index, advance, stops));
            }
        }
        movements.retain(|(index, _)| counters.iter().all(|(counter, ..)| counter != index));
        let ring = |(counter, advance, stops): (usize, Advance, [i64; 2])| {
            let follower = |(index, movement): &(usize, Form)| {
                let step = self.solver.given(movement, advance.condition, 32).as_constant()?;
                (step != 0 && step.checked_rem(advance.step)? == 0).then(|| (*index, step / advance.step))
            };
            Ring { counter, stops, followers: movements.iter().filter_map(follower).collect() }
        };
        counters.into_iter().map(ring).collect()
    }

    /// A counter takes a constant step on one side of a choice, and the other side is taken from some value of it on.
    fn as_counter(&mut self, counter: &Form, movement: &Form, back: Path) -> Option<(Advance, [i64; 2])> {
        let choice = self.solver.condition_in(movement)?;
        [choice, !choice].into_iter().find_map(|condition| {
            let step = self.solver.given(movement, condition, 32).as_constant().filter(|step| *step != 0)?;
            let turning = self.solver.assume(back, !condition)?;
            let (low, high) = self.solver.bounds_on(counter, turning, 0);
            // A placeholder that nothing bounds has far more than 32 bits.
            let last = i32::try_from(if step > 0 { low } else { high }).ok()?;
            Some((Advance { condition, step }, [i64::from(last) - step, last.into()]))
        })
    }
}
