//! Turns a graph into the steps that give one element. Views become the forms of its loads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use warpbox_runtime::Buffer;

use super::Obstacle;
use super::program::{Program, Strides};
use crate::emit::Step;
use crate::graph::{Link, Op, State, Track};
use crate::kinds::Function;
use crate::{Binary, Element};

/// A result is stored, rather than computed at more places than this in one kernel, as in a stencil.
const MAX_PLACES: u8 = 2;
/// The same for computing it in more kernels. Otherwise a loop that looks at each of its steps would get a
/// longer kernel each time.
const MAX_FUSIONS: u8 = 2;
const MAX_VISITS: usize = 4096;

/// A number, plus a multiple of each of the kernel's coordinates.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Affine {
    pub offset: i64,
    pub strides: Strides,
}

type Coordinates = SmallVec<[Affine; 2]>;
/// A node's address.
type Identity = usize;

/// Which of a node's elements is meant.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Position {
    Coordinates(Coordinates),
    /// In row-major order, which is all that is known below a reshape.
    Flat(Affine),
}

pub(super) struct Lowering {
    pub program: Program,
    /// The coordinates of the element that the kernel is at.
    own: Coordinates,
    visited: FxHashMap<(Identity, Position), usize>,
    fused: FxHashMap<Identity, (Link, u8)>,
    numbers: FxHashMap<Step, usize>,
    loads: FxHashMap<(Identity, i64), usize>,
}

fn identity(node: &Link) -> Identity {
    Arc::as_ptr(node).addr()
}

/// Most graphs fit without its growing.
fn roomy<K, V>() -> FxHashMap<K, V> {
    FxHashMap::with_capacity_and_hasher(56, Default::default())
}

impl Affine {
    fn constant(offset: i64, rank: usize) -> Self {
        Self { offset, strides: smallvec![0; rank] }
    }

    fn plus(mut self, factor: i64, other: &Self) -> Self {
        self.offset += factor * other.offset;
        self.strides.iter_mut().zip(&other.strides).for_each(|(own, other)| *own += factor * other);
        self
    }
}

impl Lowering {
    /// For a kernel that goes over this shape.
    pub fn new(shape: &[u64]) -> Self {
        let coordinate = |axis: usize| {
            let mut own = Affine::constant(0, shape.len());
            own.strides[axis] = (shape[axis] > 1).into();
            own
        };
        let (visited, fused, numbers, loads) = (roomy(), roomy(), roomy(), FxHashMap::default());
        Self {
            program: Program::new(shape),
            own: (0..shape.len()).map(coordinate).collect(),
            visited,
            fused,
            numbers,
            loads,
        }
    }

    /// The step that gives a node of that shape. A `root` is one that the kernel will store.
    pub fn add(&mut self, node: &Link, is_root: bool) -> Result<usize, Obstacle> {
        self.visit(node, Position::Coordinates(self.own.clone()), is_root)
    }

    /// Where the kernel's element lies in an array of `shape`, of which the kernel goes over a window.
    pub fn within(&self, shape: &[u64], window: &[Track]) -> Affine {
        self.flatten(shape, &Position::Coordinates(self.through(window, &self.own)))
    }

    /// Frees what only `add` needs, which can be far larger than the program.
    pub fn close(mut self) -> Self {
        (self.visited, self.numbers, self.loads) = Default::default();
        self
    }

    /// For a kernel that is going to run.
    pub fn finish(self) -> Program {
        for (node, _) in self.fused.values() {
            node.fusions.store(node.fusions.load(Relaxed).saturating_add(1), Relaxed);
        }
        self.program
    }

    fn through(&self, window: &[Track], coordinates: &[Affine]) -> Coordinates {
        let follow = |track: &Track| {
            let start = Affine::constant(track.start, self.own.len());
            match track.along {
                Some((axis, step)) => start.plus(step, &coordinates[axis]),
                None => start,
            }
        };
        window.iter().map(follow).collect()
    }

    fn flatten(&self, shape: &[u64], position: &Position) -> Affine {
        match position {
            Position::Flat(flat) => flat.clone(),
            Position::Coordinates(all) => (all.iter().zip(shape))
                .fold(Affine::constant(0, self.own.len()), |flat, (own, length)| {
                    own.clone().plus(*length as i64, &flat)
                }),
        }
    }

    /// A node that needs its coordinates, and has lost them, must be stored.
    fn coordinates(&self, node: &Link, position: &Position) -> Result<Coordinates, Obstacle> {
        match position {
            Position::Coordinates(all) => Ok(all.clone()),
            Position::Flat(flat) if node.shape.iter().filter(|length| **length > 1).count() <= 1 => {
                let own = |length: &u64| {
                    if *length > 1 { flat.clone() } else { Affine::constant(0, self.own.len()) }
                };
                Ok(node.shape.iter().map(own).collect())
            }
            Position::Flat(_) => Err(Obstacle::Needs(vec![node.clone()])),
        }
    }

    /// Equal steps are one step.
    fn step(&mut self, step: Step) -> usize {
        let steps = &mut self.program.steps;
        *self.numbers.entry(step).or_insert_with_key(|step| {
            steps.push(step.clone());
            steps.len() - 1
        })
    }

    fn constant(&mut self, element: Element, value: f64) -> usize {
        let number = self.program.constant(element, value);
        self.step(Step::Constant(element, number))
    }

    fn load(&mut self, node: &Link, buffer: Buffer, Affine { offset, strides }: Affine) -> usize {
        let sources = &mut self.program.sources;
        let source = *self.loads.entry((identity(node), offset)).or_insert_with(|| {
            sources.push((buffer, offset as u64 * node.element.bytes()));
            sources.len() - 1
        });
        let form = self.program.form(strides);
        self.step(Step::Load { element: node.element, source, form })
    }

    /// It goes no deeper than the weight of a graph allows.
    fn visit(&mut self, node: &Link, position: Position, is_root: bool) -> Result<usize, Obstacle> {
        let key = (identity(node), position);
        if let Some(step) = self.visited.get(&key) {
            return Ok(*step);
        }
        if self.visited.len() > MAX_VISITS {
            return Err(Obstacle::TooLarge);
        }
        let step = match node.state() {
            State::Stored(buffer) => self.load(node, buffer, self.flatten(&node.shape, &key.1)),
            State::Pending(op) => self.compute(node, &op, &key.1, is_root)?,
        };
        self.visited.insert(key, step);
        Ok(step)
    }

    fn compute(
        &mut self,
        node: &Link,
        op: &Op,
        position: &Position,
        is_root: bool,
    ) -> Result<usize, Obstacle> {
        match op {
            Op::Constant(value) => Ok(self.constant(node.element, *value)),
            Op::Count => {
                let Affine { offset, strides } = self.flatten(&node.shape, position);
                let index = Step::Index(self.program.form(strides));
                let terms = smallvec![self.step(index), self.constant(Element::Real64, offset as f64)];
                Ok(self.step(Step::Apply(Function::Binary(Binary::Add), terms)))
            }
            Op::View(source, window) => {
                let coordinates = self.through(window, &self.coordinates(node, position)?);
                self.visit(source, Position::Coordinates(coordinates), false)
            }
            Op::Reshape(source) => {
                self.visit(source, Position::Flat(self.flatten(&node.shape, position)), false)
            }
            Op::Apply(function, operands) => {
                let (_, places) = self.fused.entry(identity(node)).or_insert_with(|| (node.clone(), 0));
                *places = places.saturating_add(1);
                let is_repeated = *places > MAX_PLACES || node.fusions.load(Relaxed) >= MAX_FUSIONS;
                if is_repeated && !is_root && !node.is_expansion() {
                    return Err(Obstacle::Needs(vec![node.clone()]));
                }
                let mut steps = SmallVec::new();
                for operand in operands {
                    let own = match operand.len() {
                        _ if operand.shape == node.shape => position.clone(),
                        1 => Position::Flat(Affine::constant(0, self.own.len())),
                        _ => {
                            let window = Track::broadcasting(&operand.shape, node.shape.len());
                            Position::Coordinates(self.through(&window, &self.coordinates(node, position)?))
                        }
                    };
                    steps.push(self.visit(operand, own, false)?);
                }
                Ok(self.step(Step::Apply(*function, steps)))
            }
            Op::Reduce(..) | Op::Product(_) | Op::Assemble(..) => Err(Obstacle::Needs(vec![node.clone()])),
        }
    }
}
