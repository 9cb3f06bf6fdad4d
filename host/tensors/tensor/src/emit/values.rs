//! Computes an element of any node, from what is stored. This is where operations fuse.

use rustc_hash::FxHashSet;

use super::code::{Type, Value};
use super::elements::{bits_type, from_bits};
use super::functions;
use super::writer::Writer;
use crate::graph::NodeId;
use crate::index::Index;
use crate::op::Op;
use crate::program::Argument;

/// So many loads go first, to be in flight together. An assembler moves none above a branch.
const EARLY_LOADS: usize = 16;

impl<'a> Writer<'a> {
    /// Whether this kernel takes the node from memory.
    pub fn loads(&self, id: NodeId) -> bool {
        self.fusion.is_stored[id] && !self.kernel.roots.contains(&id)
    }

    pub fn value(&mut self, id: NodeId, index: &Index) -> Value<'a> {
        let graph = self.graph;
        let node = &graph[id];
        // A constant is the same everywhere.
        let is_constant = node.op == Op::Constant && !self.loads(id);
        let key = (id, if is_constant { Index::default() } else { index.clone() });
        if let Some(value) = self.known.values.get(&key).or_else(|| self.known.anchored.get(&id)) {
            return *value;
        }
        let value = match node.op {
            _ if self.loads(id) => self.load(id, index),
            Op::Constant => {
                let ty = bits_type(node.element);
                from_bits(
                    self.parameter(Argument::Constant { node: id, is_double: ty == Type::U64 }, ty),
                    node.element,
                )
            }
            Op::Iota => self.index(index).to(Type::S64),
            Op::View(_) | Op::Gather { .. } => {
                let indices = self.atoms.operand_indices(graph, id, index);
                self.value(node.operands[0], &indices[0])
            }
            Op::Pad(ref axes) => {
                let (nearest, coordinates) = self.atoms.unpad(axes, index);
                let inner = self.value(node.operands[0], &nearest);
                let border = match node.operands.get(1) {
                    Some(border) => self.value(*border, &Index::default()),
                    None => from_bits(self.code.integer(bits_type(node.element), 0).variable(), node.element),
                };
                self.are_inside(&coordinates).map_or(inner, |is_inside| border.unless(is_inside, inner))
            }
            Op::Map(function) => {
                let indices = self.atoms.operand_indices(graph, id, index);
                let operands: Vec<Value> = node
                    .operands
                    .iter()
                    .zip(&indices)
                    .map(|(operand, index)| self.value(*operand, index))
                    .collect();
                functions::apply(function, graph[node.operands[operands.len() - 1]].element, &operands)
            }
            _ => unreachable!("any other node is stored, or anchors the kernel and has been computed"),
        };
        self.known.values.insert(key, value);
        value
    }

    /// Several elements of one node, with their loads first.
    pub fn values(&mut self, id: NodeId, indices: &[Index]) -> Vec<Value<'a>> {
        self.load_early(&[id], indices);
        indices.iter().map(|index| self.value(id, index)).collect()
    }

    /// Issues the first loads that these elements of these nodes need, but for those of loaded indices.
    pub fn load_early(&mut self, ids: &[NodeId], indices: &[Index]) {
        let graph = self.graph;
        let mut seen = FxHashSet::default();
        let mut coming = Vec::new();
        for index in indices.iter().rev() {
            coming.extend(ids.iter().rev().map(|id| (*id, index.clone())));
        }
        let mut loads = 0;
        while let Some(key) = coming.pop().filter(|_| loads < EARLY_LOADS) {
            if self.known.values.contains_key(&key) || !seen.insert(key.clone()) {
                continue;
            }
            let (id, index) = key;
            if self.loads(id) {
                self.value(id, &index);
                loads += 1;
            } else if graph[id].op.is_elementwise() {
                let indices = self.atoms.operand_indices(graph, id, &index);
                let skipped = usize::from(matches!(graph[id].op, Op::Gather { .. }));
                coming.extend(graph[id].operands.iter().copied().zip(indices).skip(skipped).rev());
            }
        }
    }
}
