//! The part of a kernel that decides its addresses and branches, with one node for each value.
//!
//! A register has a new node for each definition, and for each block where definitions meet.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::evaluate::Kind;
use crate::analysis::budget::Budget;
use crate::analysis::flow::Flow;
use crate::analysis::reach::Reaches;
use crate::ir::{Extent, Inst, Kernel, Operand, Predicate, Reg, Stmt, Symbol};
use crate::isa::{Class, Opcode, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arg {
    Node(usize),
    /// A predicate's opposite.
    Not(usize),
    Constant(i64),
}

#[derive(Debug)]
pub(super) struct Node {
    pub kind: Kind,
    /// For a meeting of definitions, one for each entering edge and then each returning one.
    pub args: SmallVec<[Arg; 3]>,
    pub class: Class,
    pub stmt: usize,
}

/// What happens in a block, that a proof cares about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// A special register or a symbol's address, which the instruction reads.
    Operand(usize),
    /// An index into the kernel's accesses.
    Access(usize),
    /// A result before its instruction's predicate is applied.
    Early(usize),
    Value(usize),
    Barrier {
        is_certain: bool,
    },
    /// A call clears these local bytes.
    Frame(u32, u32),
}

#[derive(Debug, Default)]
pub(super) struct Part {
    /// Where definitions meet, and those of them that a loop changes.
    pub meetings: Vec<usize>,
    pub carried: Vec<usize>,
    /// With their statements, in order.
    pub events: Vec<(usize, Event)>,
    /// The predicate of the jump that ends it.
    pub condition: Option<Arg>,
}

#[derive(Debug)]
pub(super) struct Site {
    pub base: Arg,
    /// The size or the stride, where the access has one as an operand.
    pub extent: Arg,
    /// Predicates that all hold if it touches anything. The first is the instruction's own.
    pub conditions: SmallVec<[Arg; 2]>,
}

#[derive(Debug)]
pub(crate) struct Slice {
    pub(super) nodes: Vec<Node>,
    /// By block.
    pub(super) parts: Vec<Part>,
    /// By access. `None` where it cannot be reached.
    pub(super) sites: Vec<Option<Site>>,
}

struct Slicer<'a> {
    kernel: &'a Kernel,
    flow: &'a Flow,
    slice: Slice,
    /// The block and the statement of each definition of each register, in order.
    definitions: Vec<SmallVec<[(u32, u32); 2]>>,
    defined: FxHashMap<(usize, Reg), usize>,
    at_entry: FxHashMap<(usize, Reg), Arg>,
    /// Nodes whose arguments have yet to be found, each with its register and its block.
    unfinished: Vec<(usize, Reg, usize)>,
    budget: Budget,
}

impl Slice {
    pub fn new(kernel: &Kernel, flow: &Flow, reaches: &Reaches) -> Option<Self> {
        let mut definitions = vec![SmallVec::new(); kernel.regs.len()];
        let mut parts = Vec::new();
        for (number, block) in flow.blocks.iter().enumerate() {
            let mut part = Part::default();
            for index in block.stmts.clone() {
                let mut define = |reg: usize| definitions[reg].push((number as u32, index as u32));
                match &kernel.body[index] {
                    Stmt::Inst(inst) if inst.op.opcode == Opcode::Barrier => {
                        inst.dst.iter().for_each(|reg| define(reg.index()));
                        part.events.push((index, Event::Barrier { is_certain: inst.predicate.is_none() }));
                    }
                    Stmt::Inst(inst) => inst.dst.iter().for_each(|reg| define(reg.index())),
                    Stmt::Enter { regs, frame } => {
                        regs.clone().for_each(|reg| define(reg as usize));
                        let is_call = index > 0 && !frame.is_empty();
                        part.events.extend(is_call.then_some((index, Event::Frame(frame.start, frame.end))));
                    }
                    Stmt::Label(_) | Stmt::NoUnroll => {}
                }
            }
            parts.push(part);
        }
        let (slice, budget) =
            (Self { nodes: Vec::new(), parts, sites: Vec::new() }, Budget::new(kernel.body.len(), 32));
        let (defined, at_entry, unfinished) = Default::default();
        let mut slicer = Slicer { kernel, flow, slice, definitions, defined, at_entry, unfinished, budget };
        slicer.start(reaches)?;
        while let Some((node, reg, block)) = slicer.unfinished.pop() {
            slicer.finish(node, reg, block)?;
        }
        let mut slice = slicer.slice;
        slice.parts.iter_mut().for_each(|part| part.events.sort_unstable());
        for site in slice.sites.iter_mut().flatten() {
            site.add_conditions_of_size(&slice.nodes);
        }
        Some(slice)
    }

    pub(super) fn size(&self) -> usize {
        self.nodes.len() + self.parts.len() + self.sites.len()
    }

    /// The position and size of each parameter that it reads.
    pub(super) fn params(&self) -> Vec<(u32, u32)> {
        let param = |node: &Node| match node.kind {
            Kind::Param { position, ty } => Some((position, ty.bytes())),
            _ => None,
        };
        self.nodes.iter().filter_map(param).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl Site {
    /// A masked copy selects between its size and zero.
    fn add_conditions_of_size(&mut self, nodes: &[Node]) {
        let mut size = self.extent;
        while let (Arg::Node(node), ..8) = (size, self.conditions.len()) {
            let (condition, next) = match (nodes[node].kind, &nodes[node].args[..]) {
                (Kind::Select, &[chosen, Arg::Constant(0), condition]) => (condition, chosen),
                (Kind::Select, &[Arg::Constant(0), chosen, Arg::Node(condition)]) => {
                    (Arg::Not(condition), chosen)
                }
                _ => return,
            };
            self.conditions.push(condition);
            size = next;
        }
    }
}

impl Slicer<'_> {
    fn start(&mut self, reaches: &Reaches) -> Option<()> {
        for (index, access) in reaches.accesses.iter().enumerate() {
            let Some(block) = self.flow.block_of(access.stmt) else {
                self.slice.sites.push(None);
                continue;
            };
            let (stmt, touch) = (access.stmt, access.touch);
            let extent = match touch.extent {
                Extent::Fixed => Arg::Constant(0),
                Extent::UpTo(operand) | Extent::Rows { stride: operand, .. } => {
                    self.operand(operand, Type::U32, stmt)?
                }
            };
            let condition = self.predicate(self.kernel.body[stmt].inst()?.predicate, stmt)?;
            let base = self.operand(touch.address.base, Type::S64, stmt)?;
            self.slice.sites.push(Some(Site { base, extent, conditions: [condition].into_iter().collect() }));
            self.slice.parts[block].events.push((stmt, Event::Access(index)));
        }
        for (number, block) in self.flow.blocks.iter().enumerate() {
            if let Some(jump) = block.jump(self.kernel) {
                self.slice.parts[number].condition =
                    Some(self.predicate(jump.predicate, block.stmts.end - 1)?);
            }
        }
        Some(())
    }

    fn node(&mut self, kind: Kind, class: Class, stmt: usize) -> usize {
        self.slice.nodes.push(Node { kind, args: SmallVec::new(), class, stmt });
        self.slice.nodes.len() - 1
    }

    fn predicate(&mut self, predicate: Option<Predicate>, stmt: usize) -> Option<Arg> {
        predicate
            .map_or(Some(Arg::Constant(1)), |predicate| self.operand(predicate.operand(), Type::Pred, stmt))
    }

    /// An operand's value just before a statement. A symbol's is its address in its own space.
    fn operand(&mut self, operand: Operand, ty: Type, stmt: usize) -> Option<Arg> {
        let block = self.flow.block_of(stmt)?;
        let kind = match operand {
            Operand::Reg(reg) => return self.read(reg, block, stmt),
            Operand::Not(reg) => {
                return Some(match self.read(reg, block, stmt)? {
                    Arg::Node(node) => Arg::Not(node),
                    zero => Arg::Constant((zero == Arg::Constant(0)).into()),
                });
            }
            Operand::Imm(bits) if ty.bits() == 32 => return Some(Arg::Constant((bits as i32).into())),
            Operand::Imm(bits) => return Some(Arg::Constant(ty.extend(bits) as i64)),
            Operand::Special(special) => Kind::Special(special),
            Operand::Symbol(Symbol::Variable(index), offset) => {
                let variable = &self.kernel.variables[index as usize];
                let start = variable.start as i64 + i64::from(offset);
                if variable.constant {
                    return Some(Arg::Constant(start));
                }
                Kind::Variable(start)
            }
            Operand::Symbol(_, offset) => return Some(Arg::Constant(offset.into())),
            Operand::Label(_) => return None,
        };
        let node = self.node(kind, ty.class(), stmt);
        self.slice.parts[block].events.push((stmt, Event::Operand(node)));
        Some(Arg::Node(node))
    }

    /// A register's value in a block, just before the statement `end`.
    fn read(&mut self, reg: Reg, mut block: usize, mut end: usize) -> Option<Arg> {
        let (flow, mut passed) = (self.flow, SmallVec::<[usize; 8]>::new());
        // After the zeroing at the start of its function, most registers are written once.
        if let [(_, first), (home, only)] = self.definitions[reg.index()][..]
            && matches!(self.kernel.body[first as usize], Stmt::Enter { .. })
            && flow.precedes(first as usize, only as usize)
            && flow.precedes(only as usize, end)
        {
            return Some(self.definition(reg, home as usize, only as usize));
        }
        let value = loop {
            self.budget.spend(1)?;
            let definitions = &self.definitions[reg.index()];
            let earlier = definitions.partition_point(|place| *place < (block as u32, end as u32));
            if let Some(&(_, stmt)) =
                definitions[..earlier].last().filter(|(home, _)| *home as usize == block)
            {
                break self.definition(reg, block, stmt as usize);
            }
            if let Some(known) = self.at_entry.get(&(block, reg)) {
                break *known;
            }
            passed.push(block);
            let here = &flow.blocks[block];
            let is_carried = !here.returning.is_empty()
                && definitions.get(earlier).is_some_and(|(home, _)| {
                    here.within.is_some_and(|own| flow.loops[own].blocks.contains(&(*home as usize)))
                });
            match here.entering[..] {
                [] => break Arg::Constant(0),
                [edge] if !is_carried => block = flow.edges[edge].from,
                _ => {
                    let node =
                        self.node(Kind::Meeting { is_carried }, self.kernel.class(reg), here.stmts.start);
                    let part = &mut self.slice.parts[block];
                    if is_carried { &mut part.carried } else { &mut part.meetings }.push(node);
                    self.unfinished.push((node, reg, block));
                    break Arg::Node(node);
                }
            }
            end = flow.blocks[block].stmts.end;
        };
        self.at_entry.extend(passed.into_iter().map(|block| ((block, reg), value)));
        Some(value)
    }

    fn definition(&mut self, reg: Reg, block: usize, stmt: usize) -> Arg {
        let Stmt::Inst(inst) = &self.kernel.body[stmt] else { return Arg::Constant(0) };
        if let Some(node) = self.defined.get(&(stmt, reg)) {
            return Arg::Node(*node);
        }
        let class = self.kernel.class(reg);
        let kind = Kind::of(self.kernel, inst, reg);
        if let (Kind::Copy, None, Some(Operand::Imm(bits))) = (kind, inst.predicate, inst.src.first()) {
            let ty = if class == Class::B32 { Type::S32 } else { inst.op.ty(0) };
            return Arg::Constant(ty.extend(*bits) as i64);
        }
        let node = self.node(kind, class, stmt);
        self.slice.parts[block].events.push((stmt, Event::Value(node)));
        self.defined.insert((stmt, reg), node);
        self.unfinished.push((node, reg, block));
        Arg::Node(node)
    }

    fn finish(&mut self, node: usize, reg: Reg, block: usize) -> Option<()> {
        let Node { kind, class, stmt, .. } = self.slice.nodes[node];
        if let Kind::Meeting { is_carried } = kind {
            let here = &self.flow.blocks[block];
            for edge in here.entering.iter().chain(here.returning.iter().filter(|_| is_carried)) {
                let from = self.flow.edges[*edge].from;
                let arg = self.read_at_end(reg, from)?;
                self.slice.nodes[node].args.push(arg);
            }
            return Some(());
        }
        let inst = self.kernel.body[stmt].inst()?;
        let args = self.sources(inst, kind, stmt)?;
        self.slice.nodes[node].args = args;
        // A predicated instruction leaves the old value in the other threads.
        if inst.predicate.is_some() {
            let result = self.node(kind, class, stmt);
            self.slice.nodes.swap(node, result);
            self.slice.parts[block].events.push((stmt, Event::Early(result)));
            let args =
                [Arg::Node(result), self.read(reg, block, stmt)?, self.predicate(inst.predicate, stmt)?];
            self.slice.nodes[node] = Node { kind: Kind::Select, args: args.into(), class, stmt };
        }
        Some(())
    }

    fn read_at_end(&mut self, reg: Reg, block: usize) -> Option<Arg> {
        let last = self.flow.blocks[block].stmts.end - 1;
        match self.definitions[reg.index()].binary_search(&(block as u32, last as u32)) {
            Ok(_) => Some(self.definition(reg, block, last)),
            Err(_) => self.read(reg, block, last),
        }
    }

    fn sources(&mut self, inst: &Inst, kind: Kind, stmt: usize) -> Option<SmallVec<[Arg; 3]>> {
        let sources = inst.src.iter().zip(inst.op.source_types()).filter(|_| kind.reads_sources());
        sources.map(|(operand, ty)| self.operand(*operand, ty, stmt)).collect()
    }
}
