//! A kernel's control-flow graph, and its forest of natural loops.
//!
//! Only a reducible graph is accepted: one whose loops are each entered at their header alone. Loops are found from
//! the back edges, innermost first, as in Tarjan's test for reducibility. A kernel with no [`Flow`] still runs, with
//! all its checks and with a poll at every jump backwards.

use std::ops::Range;

use super::budget::Budget;
use super::graph::{Dominators, Neighbours, UNREACHED, reversed};
use crate::ir::{Inst, Kernel, Stmt};

/// The analyses recurse over nested loops, so this bounds their stack.
const MAX_NESTING: usize = 16;

#[derive(Debug)]
pub(crate) struct Block {
    pub stmts: Range<usize>,
    /// Its edges: those of its jump, and then the one to the next statement, if it can go there.
    pub leaving: Range<usize>,
    /// Edges from earlier blocks, and edges that go round the loop that it heads.
    pub entering: Neighbours,
    pub returning: Neighbours,
    /// The innermost loop that holds it.
    pub within: Option<usize>,
    dominated: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub from: usize,
    pub to: usize,
}

#[derive(Debug)]
pub(crate) struct Loop {
    /// Its header, and then all else that it holds.
    pub blocks: Range<usize>,
    pub parent: Option<usize>,
    /// The edges that leave it.
    pub exits: Vec<usize>,
}

/// Blocks are ordered so that only edges which go round a loop lead back, and each loop's blocks
/// are together. Loops come before those inside them. What cannot be reached is left out.
#[derive(Debug)]
pub(crate) struct Flow {
    pub blocks: Vec<Block>,
    pub edges: Vec<Edge>,
    pub loops: Vec<Loop>,
    block_of: Vec<u32>,
}

impl Flow {
    /// `None` for a kernel that jumps into the middle of a loop, or is too tangled for its size.
    pub fn new(kernel: &Kernel) -> Option<Self> {
        let mut budget = Budget::for_kernel(kernel);
        let (stretches, graph) = cut(kernel);
        let dominators = Dominators::new(&graph, 0, &mut budget)?;
        let members = nest(&graph, &dominators, &mut budget)?;

        let block_of = vec![u32::MAX; kernel.body.len()];
        let mut flow = Self { blocks: Vec::new(), edges: Vec::new(), loops: Vec::new(), block_of };
        let mut order = Vec::new();
        flow.arrange(&members, graph.len(), None, 0, &mut order)?;
        let mut place = vec![UNREACHED; graph.len()];
        for (index, (node, _)) in order.iter().enumerate() {
            place[*node] = index;
        }
        for (from, (node, within)) in order.into_iter().enumerate() {
            let first = flow.edges.len();
            flow.edges.extend(graph[node].iter().map(|to| Edge { from, to: place[*to] }));
            flow.block_of[stretches[node].clone()].fill(from as u32);
            flow.blocks.push(Block {
                stmts: stretches[node].clone(),
                leaving: first..flow.edges.len(),
                entering: Neighbours::new(),
                returning: Neighbours::new(),
                within,
                dominated: dominators.span(node),
            });
        }
        for (index, &Edge { from, to }) in flow.edges.iter().enumerate() {
            let block = &mut flow.blocks[to];
            if to > from {
                block.entering.push(index);
            } else {
                debug_assert!(
                    block.within.is_some_and(|inner| flow.loops[inner].blocks.start == to),
                    "only an edge to a loop's header leads back"
                );
                block.returning.push(index);
            }
            let mut within = flow.blocks[from].within;
            while let Some(left) = within.filter(|left| !flow.loops[*left].blocks.contains(&to)) {
                flow.loops[left].exits.push(index);
                within = flow.loops[left].parent;
            }
        }
        Some(flow)
    }

    /// Appends the members of a loop to `order`, each with the innermost loop that holds it.
    fn arrange(
        &mut self,
        members: &[Vec<usize>],
        header: usize,
        within: Option<usize>,
        depth: usize,
        order: &mut Vec<(usize, Option<usize>)>,
    ) -> Option<()> {
        for &node in &members[header] {
            if node == header || members[node].is_empty() {
                order.push((node, within));
                continue;
            }
            if depth >= MAX_NESTING {
                return None;
            }
            let inner = self.loops.len();
            self.loops.push(Loop { blocks: order.len()..0, parent: within, exits: Vec::new() });
            self.arrange(members, node, Some(inner), depth + 1, order)?;
            self.loops[inner].blocks.end = order.len();
        }
        Some(())
    }

    /// The block that holds a statement, if it can be reached.
    pub fn block_of(&self, stmt: usize) -> Option<usize> {
        let block = self.block_of[stmt];
        (block != u32::MAX).then_some(block as usize)
    }

    /// Whether every path to the statement `later` passes the statement `earlier` first.
    pub fn precedes(&self, earlier: usize, later: usize) -> bool {
        match (self.block_of(earlier), self.block_of(later)) {
            (Some(a), Some(b)) if a == b => earlier < later,
            (Some(a), Some(b)) => self.blocks[a].dominated.contains(&self.blocks[b].dominated.start),
            _ => false,
        }
    }

    /// The innermost loop that holds both statements.
    pub fn loop_around(&self, a: usize, b: usize) -> Option<usize> {
        let a = self.block_of(a)?;
        let b = self.block_of(b)?;
        std::iter::successors(self.blocks[a].within, |inner| self.loops[*inner].parent)
            .find(|around| self.loops[*around].blocks.contains(&b))
    }
}

impl Block {
    /// The jump or exit that ends it, if one does.
    pub fn jump<'a>(&self, kernel: &'a Kernel) -> Option<&'a Inst> {
        kernel.body[self.stmts.end - 1].inst().filter(|inst| inst.jumps())
    }
}

/// The statements of each block, in the order of the text, and the blocks that each leads to.
fn cut(kernel: &Kernel) -> (Vec<Range<usize>>, Vec<Neighbours>) {
    let is_target = kernel.jump_targets();
    let mut starts = vec![0];
    let mut block_at = vec![0; kernel.labels as usize];
    for (index, stmt) in kernel.body.iter().enumerate() {
        match stmt {
            Stmt::Label(label) if is_target[label.index()] => {
                if starts.last() != Some(&index) {
                    starts.push(index);
                }
                block_at[label.index()] = starts.len() - 1;
            }
            Stmt::Inst(inst) if inst.jumps() => starts.push(index + 1),
            _ => {}
        }
    }
    // A kernel ends in `ret`, so the last start is its end.
    let stretches: Vec<Range<usize>> = starts.windows(2).map(|pair| pair[0]..pair[1]).collect();
    let successors = |(block, stretch): (usize, &Range<usize>)| {
        let jump = kernel.body[stretch.end - 1].inst().filter(|inst| inst.jumps());
        let mut next = Neighbours::new();
        if let Some(jump) = jump {
            next.extend(jump.targets().map(|label| block_at[label.index()]));
        }
        if jump.is_none_or(|inst| inst.predicate.is_some()) {
            next.push(block + 1);
        }
        next
    };
    let graph = stretches.iter().enumerate().map(successors).collect();
    (stretches, graph)
}

/// For each loop's header, itself and then the blocks and inner headers that the loop holds
/// directly, in order. One more entry has those that are in no loop.
fn nest(graph: &[Neighbours], dominators: &Dominators, budget: &mut Budget) -> Option<Vec<Vec<usize>>> {
    let predecessors = reversed(graph);
    let rank = &dominators.rank;
    let reached = |node: usize| predecessors[node].iter().copied().filter(|other| rank[*other] != UNREACHED);
    let mut owner: Vec<Option<usize>> = vec![None; graph.len()];
    let mut members = vec![Vec::new(); graph.len() + 1];
    for &header in dominators.order.iter().rev() {
        let mut work: Vec<usize> = reached(header).filter(|latch| rank[*latch] >= rank[header]).collect();
        if !work.iter().all(|latch| dominators.span(header).contains(&dominators.span(*latch).start)) {
            return None;
        }
        if !work.is_empty() {
            members[header].push(header);
        }
        while let Some(mut node) = work.pop() {
            while let Some(outer) = owner[node] {
                budget.spend(1)?;
                node = outer;
            }
            if node != header {
                owner[node] = Some(header);
                work.extend(reached(node));
            }
        }
    }
    for &node in &dominators.order {
        members[owner[node].unwrap_or(graph.len())].push(node);
    }
    Some(members)
}
