//! Finds the parts of an expression that do not depend on its inputs, such as a model's rearranged weights. A function
//! that runs many times need compute those only once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::function::Function;
use crate::graph::Snapshot;
use crate::op::Op;
use crate::{Node, Tensor};

/// To cast fewer elements than this each time costs less than a kernel of its own would once.
const LEAST_FIXED_CAST: u64 = 1 << 16;

pub struct FixedPart {
    pub node: Arc<Node>,
    /// The same for every part that is made in the same way from the same stored nodes.
    pub key: u64,
}

/// The largest parts of the results that are not made from any of the inputs, and are worth storing.
pub fn fixed_parts(inputs: &[Tensor], results: &[Tensor]) -> Vec<FixedPart> {
    let roots: Vec<Arc<Node>> = results.iter().map(|result| result.viewed().clone()).collect();
    let Snapshot { graph, nodes, constants } = Snapshot::for_many_runs(&roots);
    let mut input_serials: Vec<u64> = inputs.iter().map(|input| input.viewed().serial).collect();
    input_serials.sort_unstable();

    // A node has a key only if it is fixed.
    let mut keys: Vec<Option<u64>> = Vec::new();
    let mut is_wanted = vec![false; nodes.len()];
    for (id, node) in nodes.iter().enumerate() {
        let operands = &graph[id].operands;
        let is_input = input_serials.binary_search(&node.serial).is_ok();
        if is_input || operands.iter().any(|operand| keys[*operand].is_none()) {
            for operand in operands {
                is_wanted[*operand] = true;
            }
            keys.push(None);
            continue;
        }
        let mut hasher = DefaultHasher::new();
        (&graph[id].op, node.element(), node.size(), constants[id]).hash(&mut hasher);
        for operand in operands {
            keys[*operand].hash(&mut hasher);
        }
        match node.literal() {
            Some(literal) => literal.0.hash(&mut hasher),
            None if node.is_pending() => {}
            None => node.serial.hash(&mut hasher),
        }
        keys.push(Some(hasher.finish()));
    }

    let mut parts = Vec::new();
    for (id, node) in nodes.iter().enumerate().rev() {
        let Some(key) = keys[id].filter(|_| is_wanted[id]) else { continue };
        let operands = &graph[id].operands;
        let is_free = match graph[id].op {
            Op::Input { .. } | Op::Constant | Op::Iota | Op::View(_) | Op::Pad(_) => true,
            Op::Map(Function::Cast(to)) => to != graph[operands[0]].element && node.size() < LEAST_FIXED_CAST,
            _ => false,
        };
        if is_free || node.is_expansion() {
            for operand in operands {
                is_wanted[*operand] = true;
            }
        } else {
            parts.push(FixedPart { node: node.clone(), key });
        }
    }
    parts
}
