//! `If`, `Loop` and `Scan`. The walk takes the branch, and unrolls the loop.

use warpbox_tensor::{Element, Tensor, resolve_axis};

use super::scope::Scope;
use super::{Machine, Walk, in_node};
use crate::call::{Call, required};
use crate::error::{Result, invalid, too_large};
use crate::operators::stack;
use crate::syntax::{Attribute, Dimension, Graph, Node, Port};
use crate::value::Value;

/// The most tensors that a loop may collect, over all its rounds and outputs.
const MAX_COLLECTED: usize = 1 << 16;

/// What a loop has so far. Its body gives the carried values for the next round, and then one tensor for each list.
struct Rounds {
    carried: Vec<Value>,
    lists: Vec<Vec<Tensor>>,
}

/// What a `Scan` goes along, in an input or an output.
#[derive(Clone, Copy)]
struct Course {
    axis: i64,
    is_reversed: bool,
}

fn body_of<'a>(node: &'a Node, name: &str) -> Result<&'a Graph> {
    match node.attributes.iter().find(|(other, _)| other == name) {
        Some((_, Attribute::Graph(graph))) => Ok(graph),
        _ => Err(in_node(invalid(format!("the graph `{name}` is missing")), node)),
    }
}

impl Rounds {
    /// `ports` are the body's outputs, without a `Loop`'s condition.
    fn new(carried: Vec<Value>, ports: &[Port]) -> Result<Self> {
        let lists =
            ports.len().checked_sub(carried.len()).ok_or_else(|| invalid("the body has too few outputs"))?;
        Ok(Self { carried, lists: vec![Vec::new(); lists] })
    }

    fn add(&mut self, mut outputs: Vec<Value>, carried_count: usize) -> Result<()> {
        let count = self.lists.len();
        for (list, value) in self.lists.iter_mut().zip(outputs.split_off(carried_count)) {
            if list.len() * count >= MAX_COLLECTED {
                return Err(too_large(format_args!("collects more than {MAX_COLLECTED} tensors in a loop")));
            }
            list.push(value.into_tensor()?);
        }
        self.carried = outputs;
        Ok(())
    }

    fn tensors(&self) -> Vec<Tensor> {
        self.carried.iter().flat_map(Value::tensors).chain(self.lists.iter().flatten()).cloned().collect()
    }

    /// The carried values, and then each list along a new axis.
    fn finish(self, ports: &[Port], course_of: impl Fn(usize) -> Course) -> Result<Vec<Value>> {
        let mut outputs = self.carried;
        let list_ports = &ports[outputs.len()..];
        for (place, (mut list, port)) in self.lists.into_iter().zip(list_ports).enumerate() {
            let Course { axis, is_reversed } = course_of(place);
            if is_reversed {
                list.reverse();
            }
            let stacked = if list.is_empty() { empty_stack(port)? } else { stack(&list, 0)? };
            outputs.push(Value::Tensor(stacked.move_axis(0, resolve_axis(axis, stacked.rank())?)));
        }
        Ok(outputs)
    }
}

/// With no round, only what the body declares gives a list its type and shape.
fn empty_stack(port: &Port) -> Result<Tensor> {
    let length = |dimension: &Dimension| if let Dimension::Fixed(length) = dimension { *length } else { 0 };
    let shape: Vec<u64> = [0].into_iter().chain(port.shape.iter().flatten().map(length)).collect();
    Tensor::full(port.element.unwrap_or(Element::Float32), &shape, 0)
}

/// For so many inputs or outputs of a `Scan`, which `side` says.
fn courses(call: &Call, side: &str, count: usize) -> Result<Vec<Course>> {
    let axes = call.integers(&format!("scan_{side}_axes"))?.unwrap_or_default();
    let directions = call.integers(&format!("scan_{side}_directions"))?.unwrap_or_default();
    let course = |place| Course {
        axis: axes.get(place).copied().unwrap_or(0),
        is_reversed: directions.get(place) == Some(&1),
    };
    Ok((0..count).map(course).collect())
}

/// What a `Scan` starts with.
struct ScanStart {
    rounds: Rounds,
    /// Each has the axis that is scanned first, and in the order of the rounds.
    scanned: Vec<Tensor>,
    output_courses: Vec<Course>,
}

impl ScanStart {
    fn new(call: &Call, mut inputs: Vec<Value>, body: &Graph) -> Result<Self> {
        let count = required(call.count("num_scan_inputs")?, "num_scan_inputs")? as usize;
        let states = inputs.len().checked_sub(count).ok_or_else(|| invalid("there are too few inputs"))?;
        let mut scanned: Vec<Tensor> = Vec::new();
        for (value, course) in inputs.split_off(states).into_iter().zip(courses(call, "input", count)?) {
            let tensor = value.into_tensor()?;
            let tensor = tensor.move_axis(resolve_axis(course.axis, tensor.rank())?, 0);
            if scanned.first().is_some_and(|first| first.shape()[0] != tensor.shape()[0]) {
                return Err(invalid("the inputs that are scanned have different lengths"));
            }
            scanned.push(if course.is_reversed { tensor.flip(0) } else { tensor });
        }
        let rounds = Rounds::new(inputs, &body.outputs)?;
        Ok(Self { output_courses: courses(call, "output", rounds.lists.len())?, rounds, scanned })
    }
}

impl<M: Machine> Walk<'_, M> {
    /// Of a value that must be a single integer or bool.
    async fn read_integer(&mut self, value: Value, node: &Node) -> Result<i128> {
        let single = value.into_tensor().and_then(|tensor| tensor.reshape(&[]));
        Ok(self.read(&single.map_err(|error| in_node(error, node))?).await?[0].as_integer())
    }

    pub(super) async fn branch(
        &mut self,
        node: &Node,
        inputs: Vec<Value>,
        scope: &Scope<'_>,
    ) -> Result<Vec<Value>> {
        let condition = inputs.into_iter().next().unwrap_or(Value::Absent);
        let name = if self.read_integer(condition, node).await? == 0 { "else_branch" } else { "then_branch" };
        self.graph(body_of(node, name)?, Vec::new(), scope.inner()).await
    }

    pub(super) async fn repeat(
        &mut self,
        node: &Node,
        inputs: Vec<Value>,
        scope: &Scope<'_>,
    ) -> Result<Vec<Value>> {
        let here = |error| in_node(error, node);
        let body = body_of(node, "body")?;
        let Some((_, ports)) = body.outputs.split_first() else {
            return Err(here(invalid("the body has no outputs")));
        };
        let mut inputs = inputs.into_iter();
        let most_rounds = match inputs.next() {
            None | Some(Value::Absent) => i128::MAX,
            Some(count) => self.read_integer(count, node).await?,
        };
        // Without a first condition, the body's is passed on but never looked at.
        let first_condition = inputs.next().filter(|condition| !matches!(condition, Value::Absent));
        let is_conditional = first_condition.is_some();
        let mut condition = first_condition.unwrap_or(Value::Tensor(Tensor::constant(Element::Bool, true)));
        let mut rounds = Rounds::new(inputs.collect(), ports).map_err(here)?;
        let carried_count = rounds.carried.len();
        for round in 0..most_rounds {
            self.machine.pause().await;
            if is_conditional && self.read_integer(condition.clone(), node).await? == 0 {
                break;
            }
            let mut arguments = vec![Value::Tensor(Tensor::constant(Element::Int64, round)), condition];
            arguments.append(&mut rounds.carried);
            let mut outputs = self.graph(body, arguments, scope.inner()).await?;
            condition = outputs.remove(0);
            rounds.add(outputs, carried_count).map_err(here)?;
            self.keep_small(|| rounds.tensors()).await?;
        }
        rounds.finish(ports, |_| Course { axis: 0, is_reversed: false }).map_err(here)
    }

    pub(super) async fn scan(
        &mut self,
        node: &Node,
        inputs: Vec<Value>,
        scope: &Scope<'_>,
    ) -> Result<Vec<Value>> {
        let here = |error| in_node(error, node);
        let body = body_of(node, "body")?;
        let start =
            ScanStart::new(&Call::new(&self.setting, node, &[], scope.attributes, 0, &[]), inputs, body);
        let ScanStart { mut rounds, scanned, output_courses } = start.map_err(here)?;
        let carried_count = rounds.carried.len();
        for round in 0..scanned[0].shape()[0] {
            self.machine.pause().await;
            let mut arguments = std::mem::take(&mut rounds.carried);
            let slice =
                |tensor: &Tensor| Value::Tensor(tensor.with_layout(tensor.layout().clone().at(0, round)));
            arguments.extend(scanned.iter().map(slice));
            let outputs = self.graph(body, arguments, scope.inner()).await?;
            rounds.add(outputs, carried_count).map_err(here)?;
            self.keep_small(|| rounds.tensors()).await?;
        }
        rounds.finish(&body.outputs, |place| output_courses[place]).map_err(here)
    }
}
