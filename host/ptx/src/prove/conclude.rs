//! Turns what the walks found into a proof.

use std::ops::Range;

use super::claims::{ALIGNED, Claim, Claims, inside};
use super::judge::Finding;
use super::walk::Outcome;
use super::{Doubt, Proof, Question, Touched};
use crate::analysis::reach::{Access, Target};
use crate::analysis::work::{FIRST_FUEL, FUEL};
use crate::isa::{Mod, Space};
use crate::valid::Valid;

/// The most work that a thread does in loops without a poll: about a millisecond of a full GPU.
const MAX_UNPOLLED: u64 = 1 << 17;
/// A launch with no more work than this in all is over within milliseconds.
const BRISK_LAUNCH: u64 = 1 << 35;
/// A bound above this says nothing of how long a loop really runs, so the guess stands in.
const MAX_LIKELY_ROUNDS: u64 = 1 << 22;
const GUESSED_ROUNDS: u64 = 32;

impl Proof {
    /// What holds of any launch. It has no claims, and every buffer that the kernel uses is used whole.
    pub fn checked(valid: &Valid, launch: &Question) -> Self {
        let whole = |(target, effect): (Target, crate::Effect)| {
            let buffer = target.resolve(launch.bindings, 0)?;
            let range = |is_used: bool| 0..if is_used { buffer.size } else { 0 };
            Some(Touched {
                target,
                reads: range(effect.reads),
                writes: range(effect.writes && buffer.writable),
            })
        };
        let effort = effort(valid, |_| GUESSED_ROUNDS);
        Self { touched: valid.effects().filter_map(whole).collect(), effort, ..Self::default() }
    }

    /// `outcomes` cover all the threads between them. `whole` is the walk of all at once.
    pub(super) fn new(valid: &Valid, launch: &Question, outcomes: &[Outcome], whole: (bool, bool)) -> Self {
        let accesses = &valid.reaches.accesses;
        let claims = |index: usize| {
            let all = outcomes.iter().fold(u8::MAX, |all, outcome| all & outcome.findings[index].claims);
            relevant(all, &accesses[index])
        };
        let mut proof = Self::default();
        proof.find_ranges(valid, launch, outcomes, claims);

        let rounds = |own: usize| outcomes.iter().map(|outcome| outcome.rounds[own]).max().unwrap_or(0);
        let (is_short, unpolled) = proof.find_short_loops(valid, rounds);
        proof.effort = effort(valid, |own| {
            Some(rounds(own)).filter(|bound| *bound <= MAX_LIKELY_ROUNDS).unwrap_or(GUESSED_ROUNDS)
        });
        let threads =
            launch.blocks.iter().chain(&launch.block).fold(1u64, |all, n| all.saturating_mul((*n).into()));
        let is_brisk =
            unpolled <= FIRST_FUEL.into() || unpolled.saturating_mul(threads.max(32)) <= BRISK_LAUNCH;
        // Some claims let a launch that has failed go on with stale bits. Those are never seen,
        // since its results are spoiled, unless it prints them.
        let is_silent = valid.kernel().formats.is_empty();
        let reads = |is_reached: fn(&Access) -> bool| {
            accesses.iter().any(|access| access.touch.reads && is_reached(access))
        };
        let flags = [
            (Claim::Convergent, is_silent && is_convergent(valid, launch, &is_short)),
            (Claim::SharedIsWritten, is_silent && !whole.0 && reads(|access| access.reach.shared)),
            (Claim::LocalIsWritten, is_silent && !whole.1 && valid.kernel().local_bytes > 0),
            (Claim::Brisk, is_brisk && is_short.contains(&true)),
            (Claim::Unaliased, is_unaliased(valid, launch)),
        ];
        let flags =
            flags.into_iter().filter(|(_, holds)| *holds).fold(0, |all, (claim, _)| all | claim as u8);
        proof.claims = Claims::new(flags, (0..accesses.len()).map(claims), &is_short);
        proof.work = is_short.iter().all(|is_short| *is_short).then(|| valid.work.straight() + unpolled);
        proof
    }

    fn find_ranges(
        &mut self,
        valid: &Valid,
        launch: &Question,
        outcomes: &[Outcome],
        claims: impl Fn(usize) -> u8,
    ) {
        let whole = Self::checked(valid, launch).touched;
        self.touched = whole.iter().map(|all| Touched { reads: 0..0, writes: 0..0, ..*all }).collect();
        let may_stop_short = outcomes.iter().any(|outcome| outcome.may_stop_short);
        let mut untraced = (false, false);
        for (index, access) in
            valid.reaches.accesses.iter().enumerate().filter(|(_, access)| access.is_global())
        {
            let findings = || outcomes.iter().map(|outcome| &outcome.findings[index]);
            let mut add = |target: Target, range: Option<&Range<u64>>| {
                let Ok(place) = whole.binary_search_by_key(&target, |all| all.target) else { return };
                let (own, all) = (&mut self.touched[place], &whole[place]);
                own.add(
                    access.touch.reads,
                    access.touch.writes,
                    range.unwrap_or(&all.reads),
                    range.unwrap_or(&all.writes),
                );
            };
            // A launch that never gets to its stores must still spoil them, or its error goes unseen.
            let is_skipped =
                may_stop_short && access.touch.writes && findings().all(|found| found.claims == u8::MAX);
            if claims(index) & !ALIGNED != 0 && !is_skipped {
                findings()
                    .filter_map(|found| found.touched.as_ref())
                    .for_each(|(target, range)| add(*target, Some(range)));
            } else if access.reach.anywhere {
                untraced = (untraced.0 || access.touch.reads, untraced.1 || access.touch.writes);
            } else {
                access.reach.targets.iter().for_each(|target| add(*target, None));
            }
        }
        for (own, all) in self.touched.iter_mut().zip(&whole) {
            own.add(untraced.0, untraced.1, &all.reads, &all.writes);
        }
    }

    /// Which loops need no poll, and the work that a thread does in them between two polls.
    fn find_short_loops(&mut self, valid: &Valid, rounds: impl Fn(usize) -> u64) -> (Vec<bool>, u64) {
        let loops = valid.flow.as_ref().map_or(&[][..], |flow| &flow.loops);
        let work = loop_totals(valid, rounds);
        let (mut is_short, mut total) = (vec![false; loops.len()], 0u64);
        for (own, inner) in loops.iter().enumerate() {
            is_short[own] = inner.parent.is_some_and(|parent| is_short[parent]);
            // A loop around this one may rely on a jump inside it, unless its text is all in one piece.
            let can_go = inner.parent.is_none() || valid.work.loops[own].is_in_one_piece;
            if !is_short[own] && can_go && total.saturating_add(work[own]) <= MAX_UNPOLLED {
                (is_short[own], total) = (true, total + work[own]);
            }
        }
        self.loop_work = work.into_iter().map(|work| work.min(FUEL.into()) as u32).collect();
        (is_short, total)
    }
}

/// The work of all the rounds of each loop, with the loops inside it.
fn loop_totals(valid: &Valid, rounds: impl Fn(usize) -> u64) -> Vec<u64> {
    let mut work: Vec<u64> = valid.work.loops.iter().map(|own| own.cost).collect();
    for (own, inner) in valid.flow.iter().flat_map(|flow| flow.loops.iter().enumerate()).rev() {
        work[own] = work[own].saturating_mul(rounds(own));
        inner.parent.into_iter().for_each(|parent| work[parent] = work[parent].saturating_add(work[own]));
    }
    work
}

fn effort(valid: &Valid, rounds: impl Fn(usize) -> u64) -> u64 {
    let loops = valid.flow.iter().flat_map(|flow| &flow.loops).zip(loop_totals(valid, rounds));
    loops
        .filter(|(own, _)| own.parent.is_none())
        .fold(valid.work.straight(), |all, (_, work)| all.saturating_add(work))
}

/// Why an access keeps its check, if it does.
pub(super) fn doubt(valid: &Valid, proof: &Proof, outcomes: &[Outcome], index: usize) -> Option<Doubt> {
    let stated = |found: &Finding| found.doubt.as_ref().map(|doubt| doubt.0.clone());
    let is_unreached = outcomes.iter().all(|outcome| outcome.findings[index].claims == u8::MAX);
    let fallback = if outcomes.is_empty() { valid.obstacle() } else { Doubt::Untraced };
    (proof.claims.proved_space(index).is_none() && (!is_unreached || outcomes.is_empty()))
        .then(|| outcomes.iter().find_map(|outcome| stated(&outcome.findings[index])).unwrap_or(fallback))
}

impl Touched {
    fn add(&mut self, reads: bool, writes: bool, read: &Range<u64>, written: &Range<u64>) {
        for (own, more) in [(reads, &mut self.reads, read), (writes, &mut self.writes, written)]
            .into_iter()
            .filter_map(|(is_used, own, more)| (is_used && !more.is_empty()).then_some((own, more)))
        {
            *own =
                if own.is_empty() { more.clone() } else { own.start.min(more.start)..own.end.max(more.end) };
        }
    }
}

/// The claims that change an access's code, so that launches which differ in nothing else share it.
fn relevant(claims: u8, access: &Access) -> u8 {
    let routes = [
        (access.is_global(), Space::Global),
        (access.reach.shared, Space::Shared),
        (access.reach.local, Space::Local),
    ];
    let route = routes.into_iter().find(|(is_reached, space)| *is_reached && claims & inside(*space) != 0);
    claims & ALIGNED | route.map_or(0, |(_, space)| inside(space))
}

/// A lane that leaves at a poll must not leave others to run a matrix instruction without it.
fn is_convergent(valid: &Valid, launch: &Question, is_short: &[bool]) -> bool {
    valid.convergence.as_ref().is_some_and(|convergence| {
        let polls_alone = |own: &usize| !is_short[*own];
        launch.block[0].is_multiple_of(32)
            && (!valid.has_matrix_instructions()
                || (!convergence.sleeps_alone && !convergence.uneven_loops.iter().any(polls_alone)))
    })
}

fn is_unaliased(valid: &Valid, launch: &Question) -> bool {
    let is_cached =
        |access: &Access| valid.kernel().body[access.stmt].inst().is_some_and(|inst| inst.op.has(Mod::Nc));
    valid.reaches.accesses.iter().any(|access| is_cached(access) && valid.reaches.is_only_read(&access.reach))
        && !launch.writes_alias()
}
