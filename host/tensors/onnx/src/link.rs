//! Makes a decoded model ready to walk, or refuses it.
//!
//! It finds what each node calls, and puts each graph's nodes in an order in which they can run. Afterwards every name
//! is defined exactly once in its graph, nothing depends on itself, and nesting is within its limits.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};

use crate::decode::Decoded;
use crate::error::{Result, excerpt, malformed, too_large};
use crate::model::{MAX_OPSET, MIN_OPSET};
use crate::operators;
use crate::syntax::{Action, Attribute, Callee, Function, Graph, MAX_DEPTH, Node, element_of_code};

/// With each function counted wherever it is called.
const MAX_NODES: u64 = 1 << 20;
/// The attributes by which operators name a type.
const TYPE_ATTRIBUTES: [&str; 4] = ["to", "dtype", "output_dtype", "output_datatype"];

/// How much a graph holds, with the functions that it calls.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: u64,
    depth: usize,
}

#[derive(Clone, Copy)]
enum Progress {
    Unlinked,
    Linking,
    Linked(Extent),
}

struct Linker<'a> {
    functions: &'a mut [Function],
    places: HashMap<Callee, usize>,
    progress: Vec<Progress>,
    missing: &'a mut BTreeSet<String>,
}

/// Adds to `missing` all that the model uses and we lack.
pub(crate) fn link(
    Decoded { graph, functions, opset }: &mut Decoded,
    missing: &mut BTreeSet<String>,
) -> Result<()> {
    // An input that has a default is taken to be that, as older exporters meant it.
    let initialized: HashSet<&str> = graph.initializers.iter().map(|(name, _)| name.as_str()).collect();
    graph.inputs.retain(|input| !initialized.contains(input.name.as_str()));

    let places = functions.iter().map(|function| function.callee.clone()).zip(0..).collect();
    let progress = vec![Progress::Unlinked; functions.len()];
    Linker { functions, places, progress, missing }.closed_graph(graph, *opset, 0).map(drop)
}

fn too_deep() -> crate::error::Error {
    too_large(format_args!("nests graphs and functions more than {MAX_DEPTH} deep"))
}

impl Linker<'_> {
    /// For a graph that is in no other.
    fn closed_graph(&mut self, graph: &mut Graph, opset: Option<i64>, depth: usize) -> Result<Extent> {
        let (extent, outer_names) = self.graph(graph, opset, depth)?;
        match outer_names.first() {
            Some(name) => Err(malformed(format_args!("it uses `{}`, which nothing defines", excerpt(name)))),
            None => Ok(extent),
        }
    }

    /// Also gives the names that it takes from the graphs around it.
    fn graph(
        &mut self,
        graph: &mut Graph,
        opset: Option<i64>,
        depth: usize,
    ) -> Result<(Extent, BTreeSet<String>)> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let mut extent = Extent { nodes: graph.nodes.len() as u64, depth: 0 };
        let mut uses = Vec::new();
        for node in &mut graph.nodes {
            let mut names: BTreeSet<String> =
                node.inputs.iter().filter(|name| !name.is_empty()).cloned().collect();
            let mut inner = Vec::from_iter(self.find_action(node, opset, depth)?);
            for (_, attribute) in &mut node.attributes {
                if let Attribute::Graph(body) = attribute {
                    let (body_extent, outer_names) = self.graph(body, opset, depth + 1)?;
                    inner.push(body_extent);
                    names.extend(outer_names);
                }
            }
            for Extent { nodes, depth } in inner {
                extent.nodes += nodes;
                extent.depth = extent.depth.max(depth + 1);
            }
            if extent.nodes > MAX_NODES {
                return Err(too_large(format_args!("has more than {MAX_NODES} nodes, with its functions'")));
            }
            uses.push(names);
        }
        if extent.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok((extent, arrange(graph, uses)?))
    }

    /// Gives the extent of the function that the node calls, if it does.
    fn find_action(&mut self, node: &mut Node, opset: Option<i64>, depth: usize) -> Result<Option<Extent>> {
        if let Some(place) = self.places.get(&node.callee).copied() {
            node.action = Action::Function(place);
            return self.function(place, opset, depth + 1).map(Some);
        }
        if node.callee.domain.is_empty() {
            node.opset = opset.ok_or_else(|| malformed("it does not say which opset it uses"))?;
            if !(MIN_OPSET..=MAX_OPSET).contains(&node.opset) {
                self.missing.insert(format!("opset {}", node.opset));
            }
            node.action = match node.callee.name.as_str() {
                "If" => Action::If,
                "Loop" => Action::Loop,
                // Opset 8's is another operator, with an axis of batches.
                "Scan" if node.opset > 8 => Action::Scan,
                name => operators::find(name).map_or(Action::Missing, Action::Operator),
            };
        }
        if matches!(node.action, Action::Missing) {
            self.missing.insert(node.callee.to_string());
        }
        for (name, attribute) in &node.attributes {
            if let Attribute::Integer(code @ 1..) = attribute
                && TYPE_ATTRIBUTES.contains(&name.as_str())
                && let Err(type_name) = element_of_code(*code)
            {
                self.missing.insert(type_name.into());
            }
        }
        Ok(None)
    }

    fn function(&mut self, place: usize, outer_opset: Option<i64>, depth: usize) -> Result<Extent> {
        let function = &mut self.functions[place];
        match self.progress[place] {
            Progress::Linked(extent) => return Ok(extent),
            Progress::Linking => {
                return Err(malformed(format_args!("its function `{}` calls itself", function.callee)));
            }
            Progress::Unlinked => self.progress[place] = Progress::Linking,
        }
        let opset = function.opset.or(outer_opset);
        let mut body = std::mem::take(&mut function.body);
        let extent = self.closed_graph(&mut body, opset, depth)?;
        self.functions[place].body = body;
        self.progress[place] = Progress::Linked(extent);
        Ok(extent)
    }
}

/// Orders a graph's nodes by Kahn's algorithm, and notes where each value is last used. `uses` has the names that each
/// node needs. Gives those that the graph does not define.
fn arrange(graph: &mut Graph, uses: Vec<BTreeSet<String>>) -> Result<BTreeSet<String>> {
    // The node that makes each value, if one does.
    let mut makers: HashMap<&str, Option<usize>> = HashMap::new();
    makers.extend(graph.inputs.iter().map(|input| (input.name.as_str(), None)));
    makers.extend(graph.initializers.iter().map(|(name, _)| (name.as_str(), None)));
    for (place, node) in graph.nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            if makers.insert(name, Some(place)).is_some() {
                return Err(malformed(format_args!("it defines `{}` twice", excerpt(name))));
            }
        }
    }
    let results = graph.outputs.iter().map(|output| &output.name);
    let is_outer = |name: &&String| !makers.contains_key(name.as_str());
    let outer_names = uses.iter().flatten().chain(results.clone()).filter(is_outer).cloned().collect();

    let mut users = vec![Vec::new(); uses.len()];
    let mut waits = vec![0usize; uses.len()];
    for (place, names) in uses.iter().enumerate() {
        for maker in names.iter().filter_map(|name| *makers.get(name.as_str())?) {
            users[maker].push(place);
            waits[place] += 1;
        }
    }
    // The earliest that is ready goes first, so a graph that is in order stays as it is.
    let mut ready: BinaryHeap<Reverse<usize>> =
        (0..uses.len()).filter(|place| waits[*place] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(place)) = ready.pop() {
        order.push(place);
        for user in &users[place] {
            waits[*user] -= 1;
            if waits[*user] == 0 {
                ready.push(Reverse(*user));
            }
        }
    }
    if let Some(place) = waits.iter().position(|count| *count > 0) {
        let callee = &graph.nodes[place].callee;
        return Err(malformed(format_args!("its graph has a cycle, which leads to a node of `{callee}`")));
    }

    let mut needed_later: HashSet<&str> = results.map(String::as_str).collect();
    let mut last_uses = vec![Vec::new(); uses.len()];
    for place in order.iter().rev() {
        for name in uses[*place].iter().chain(&graph.nodes[*place].outputs) {
            if makers.contains_key(name.as_str()) && needed_later.insert(name) {
                last_uses[*place].push(name.clone());
            }
        }
    }
    let mut nodes = std::mem::take(&mut graph.nodes);
    let in_order = |place: usize| Node {
        last_uses: std::mem::take(&mut last_uses[place]),
        ..std::mem::take(&mut nodes[place])
    };
    graph.nodes = order.into_iter().map(in_order).collect();
    Ok(outer_names)
}
