//! Confirms that no thread can go round for ever once its launch must stop.
//!
//! Some edges cannot be taken without end: the one past a poll, those that burn fuel, and those that
//! close the guard's own loops. Without them, the kernel must have no cycle, which a topological
//! sort (Kahn's algorithm) shows.

use std::collections::HashSet;

use crate::text::Kernel;
use crate::trace::Trace;

pub fn confirm(kernel: &Kernel, trace: &Trace) -> Result<(), String> {
    let all = &kernel.instructions;
    let fuels: HashSet<&str> = trace.paid.values().copied().collect();
    let fuels: HashSet<&str> =
        fuels.into_iter().filter(|register| is_fuel(kernel, trace, register)).collect();
    let next = |index: usize| (all[index].falls_through() && index + 1 < all.len()).then_some(index + 1);
    let mut is_reached = vec![false; all.len()];
    let mut work = vec![0];
    while let Some(index) = work.pop() {
        if !std::mem::replace(&mut is_reached[index], true) {
            work.extend(all[index].targets.iter().copied().chain(next(index)));
        }
    }

    let is_bounded = |index: usize| {
        trace.paid.get(&index).is_some_and(|register| fuels.contains(register))
            || trace.counted.contains(&index)
            || is_rendezvous(kernel, index)
    };
    let edges = |index: usize| {
        let jumps = all[index].targets.iter().copied().filter(move |_| !is_bounded(index));
        jumps.chain(next(index).filter(|_| !trace.polls.contains(&index)))
    };
    let reached = || (0..all.len()).filter(|index| is_reached[*index]);
    let mut entering = vec![0; all.len()];
    for to in reached().flat_map(edges) {
        entering[to] += 1;
    }
    let mut free: Vec<usize> = reached().filter(|index| entering[*index] == 0).collect();
    while let Some(index) = free.pop() {
        for to in edges(index) {
            entering[to] -= 1;
            if entering[to] == 0 {
                free.push(to);
            }
        }
    }
    match reached().find(|index| entering[*index] > 0) {
        Some(index) => Err(format!("a cycle has no poll: {}", all[index].line)),
        None => Ok(()),
    }
}

/// Whether a register only falls, except at the start and on the way to a poll.
fn is_fuel(kernel: &Kernel, trace: &Trace, register: &str) -> bool {
    let all = &kernel.instructions;
    let leads_to_poll = |start: usize| {
        let poll = (start..all.len()).find(|index| trace.polls.contains(index));
        poll.is_some_and(|poll| {
            (start..poll)
                .all(|index| all[index].targets.iter().all(|target| (index + 1..=poll).contains(target)))
        })
    };
    let amount = |operand: &str| operand.parse::<i32>().is_ok_and(|amount| (1..=1 << 20).contains(&amount));
    let mut writes = all.iter().enumerate().filter(|(_, inst)| inst.results().contains(&register));
    writes.all(|(index, inst)| match (&inst.words[..], &inst.operands[..]) {
        (["sub" | "min", "s32"], [_, source, by]) => *source == register && amount(by),
        (["mov", "b32"], [_, full]) => {
            amount(full) && (kernel.sources[..=index].iter().all(Vec::is_empty) || leads_to_poll(index))
        }
        _ => false,
    })
}

/// Whether a jump closes a loop in which the whole warp meets, and leaves if none of it can go on.
/// That repeats only after other lanes have gone ahead, to polls of their own.
fn is_rendezvous(kernel: &Kernel, end: usize) -> bool {
    let [start] = kernel.instructions[end].targets[..] else { return false };
    let body = kernel
        .instructions
        .get(start..end)
        .filter(|_| kernel.simple_loop(start) == Some(end))
        .unwrap_or_default();
    let of_all = |words: &[&str]| {
        body.iter().find(|inst| {
            inst.words == words
                && inst.operands.last().is_some_and(|mask| ["-1", "4294967295"].contains(mask))
        })
    };
    let is_left = |progress: &str| {
        body.iter().any(|inst| {
            inst.predicate.and_then(|p| p.strip_prefix('!')) == Some(progress)
                && inst.targets.iter().any(|to| *to > end)
        })
    };
    of_all(&["match", "any", "sync", "b64"]).is_some()
        && of_all(&["vote", "sync", "any", "pred"]).is_some_and(|vote| is_left(vote.operands[0]))
}
