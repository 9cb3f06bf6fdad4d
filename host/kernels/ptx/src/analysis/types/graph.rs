//! Spreads sets of facts between registers until none grows: the worklist algorithm.

use std::ops::BitOr;

use crate::ir::Reg;

const END: u32 = u32::MAX;

/// A set of facts `F` for each register, and edges along which they spread, each changed by its rule `R`.
pub(super) struct Graph<F, R> {
    facts: Vec<F>,
    /// For each register, the latest edge that leaves it. The edges of a register are a linked list.
    latest: Vec<u32>,
    edges: Vec<Edge<R>>,
}

struct Edge<R> {
    to: Reg,
    rule: R,
    earlier: u32,
}

impl<F: Copy + Default + PartialEq + BitOr<Output = F>, R: Copy> Graph<F, R> {
    pub fn new(regs: usize) -> Self {
        Self { facts: vec![F::default(); regs], latest: vec![END; regs], edges: Vec::new() }
    }

    /// Returns whether any of the facts was new.
    pub fn add(&mut self, reg: Reg, facts: F) -> bool {
        let before = self.facts[reg.index()];
        self.facts[reg.index()] = before | facts;
        self.facts[reg.index()] != before
    }

    pub fn connect(&mut self, from: Reg, to: Reg, rule: R) {
        let earlier = std::mem::replace(&mut self.latest[from.index()], self.edges.len() as u32);
        self.edges.push(Edge { to, rule, earlier });
    }

    /// A register is visited again only when its set has grown, so each edge is followed at most once more than
    /// there are facts.
    pub fn solve(mut self, apply: impl Fn(R, F) -> F) -> Vec<F> {
        let mut work: Vec<Reg> = (0..self.facts.len() as u32).rev().map(Reg).collect();
        while let Some(from) = work.pop() {
            let facts = self.facts[from.index()];
            let mut next = self.latest[from.index()];
            while next != END {
                let Edge { to, rule, earlier } = self.edges[next as usize];
                if self.add(to, apply(rule, facts)) {
                    work.push(to);
                }
                next = earlier;
            }
        }
        self.facts
    }
}
