//! Instructions at which lanes wait for one another.

use warpbox_ptx::isa::{Mod, Opcode, Operation};

use super::registers::{Registers, Slot, ballot, each};
use super::warp::{Group, Warp};
use super::{Action, Code, LANES, Lost, POISON, lanes};
use crate::semantics::reduction;

/// A barrier or a warp collective, with its operands.
pub(crate) struct Wait {
    pub op: Operation,
    pub dst: Vec<Slot>,
    pub src: Vec<Slot>,
}

impl Code {
    pub(super) fn wait_at(&self, group: Group) -> &Wait {
        match &self.steps[group.step].action {
            Action::Wait(wait) => wait,
            _ => unreachable!("lanes wait only at these steps"),
        }
    }
}

impl Wait {
    fn members(&self, registers: &Registers) -> Option<[u64; LANES]> {
        self.src.last().filter(|_| self.op.is_collective()).map(|slot| registers.get(*slot))
    }

    pub(super) fn check_masks(&self, registers: &Registers, arriving: u32) -> Result<(), Box<Lost>> {
        let Some(members) = self.members(registers) else { return Ok(()) };
        match lanes(arriving).find(|&lane| members[lane] >> lane & 1 == 0) {
            Some(lane) => Err(Box::new(Lost(format!(
                "lane {lane} ran `{}` with the mask {:#x}, which leaves it out",
                self.op, members[lane]
            )))),
            None => Ok(()),
        }
    }

    /// Writes the results for `mask`, given the first operand of every lane of the `team`.
    fn finish(&self, registers: &mut Registers, mask: u32, team: u32, inputs: &[u64; LANES]) {
        let (op, first) = (self.op, team.trailing_zeros() as usize);
        let same_as = |lane: usize| team & ballot(|other| inputs[other] == inputs[lane]);
        let results: [[u64; LANES]; 2] = match op.opcode {
            Opcode::Shfl => {
                let (steps, bounds) = (registers.get(self.src[1]), registers.get(self.src[2]));
                let sources = each(|lane| shuffle_source(op, lane, steps[lane], bounds[lane]));
                let value = |source: usize| if team >> source & 1 == 1 { inputs[source] } else { POISON };
                [
                    each(|lane| value(sources[lane].unwrap_or(lane))),
                    each(|lane| sources[lane].is_some().into()),
                ]
            }
            Opcode::Vote => {
                let yes = team & ballot(|lane| inputs[lane] != 0);
                let answer = match op.pick(&[Mod::All, Mod::Any, Mod::Uni]) {
                    Some(Mod::All) => (yes == team).into(),
                    Some(Mod::Any) => (yes != 0).into(),
                    Some(_) => (yes == 0 || yes == team).into(),
                    None => yes.into(),
                };
                [[answer; LANES]; 2]
            }
            Opcode::Match if op.has(Mod::Any) && same_as(first) != team => {
                [each(|lane| same_as(lane).into()); 2]
            }
            Opcode::Match if same_as(first) == team => [[team.into(); LANES], [1; LANES]],
            Opcode::Redux => {
                let combine = reduction(op);
                let total =
                    lanes(team).skip(1).fold(inputs[first], |total, lane| combine(total, inputs[lane], 0));
                [[total; LANES]; 2]
            }
            _ => [[0; LANES]; 2],
        };
        self.dst.iter().zip(&results).for_each(|(slot, values)| registers.set(*slot, mask, values));
    }
}

/// The lane that a shuffle reads, unless that lies outside the lane's segment.
fn shuffle_source(op: Operation, lane: usize, step: u64, bounds: u64) -> Option<usize> {
    let (lane, step) = (lane as i32, step as i32 & 31);
    let (clamp, segment) = (bounds as i32 & 31, (bounds >> 8) as i32 & 31);
    let edge = (lane & segment) | (clamp & !segment);
    let source = match op.pick(&[Mod::Up, Mod::Down, Mod::Bfly]) {
        Some(Mod::Up) => return (lane - step >= edge).then_some((lane - step) as usize),
        Some(Mod::Down) => lane + step,
        Some(_) => lane ^ step,
        None => (lane & segment) | (step & !segment),
    };
    (source <= edge).then_some(source as usize)
}

impl Warp {
    /// Completes each collective whose living members all wait at that operation with that mask.
    pub(super) fn complete_collectives(&mut self, code: &Code) {
        let (mut members, mut inputs, mut ops) = ([0; LANES], [0; LANES], [None; LANES]);
        let mut undecided = 0;
        for group in &self.waiting {
            let wait = code.wait_at(*group);
            let Some(masks) = wait.members(&self.registers) else { continue };
            let values = self.registers.get(wait.src[0]);
            for lane in lanes(group.mask) {
                (members[lane], inputs[lane], ops[lane]) = (masks[lane] as u32, values[lane], Some(&wait.op));
            }
            undecided |= group.mask;
        }
        while let Some(first) = lanes(undecided).next() {
            let is_alike = |lane: &usize| members[*lane] == members[first] && ops[*lane] == ops[first];
            let team = lanes(undecided).filter(is_alike).fold(0, |team, lane| team | 1 << lane);
            undecided &= !team;
            if team != members[first] & self.alive {
                continue;
            }
            for group in self.waiting.iter_mut().filter(|group| group.mask & team != 0) {
                code.wait_at(*group).finish(&mut self.registers, group.mask & team, team, &inputs);
                self.ready.push(Group { step: group.step + 1, mask: group.mask & team });
                group.mask &= !team;
            }
        }
        self.waiting.retain(|group| group.mask != 0);
    }
}
