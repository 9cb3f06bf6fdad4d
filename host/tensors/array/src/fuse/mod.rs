//! Computes graphs, with as few launches as it can.
//!
//! A node is stored only once all its launches are queued, so a call that fails can be made again.

mod launch;
mod lower;
mod product;
mod program;
mod reduce;
mod spares;

use std::pin::Pin;
use std::sync::Arc;

use warpbox_runtime::{Error, Result};

pub(crate) use self::launch::Kernels;
use self::lower::Lowering;
use self::program::{Program, dense};
pub(crate) use self::spares::Spares;
use crate::Arrays;
use crate::graph::{Link, Node, Op, Part};
use crate::pace::Pace;

/// The most arrays that one kernel stores.
const MAX_RESULTS: usize = 16;
/// An update of at most this share of an array is computed apart, if the array can then be changed in place.
const SMALL_SHARE: u64 = 4;

/// Why some nodes cannot be computed yet.
enum Obstacle {
    /// These must be stored first.
    Needs(Vec<Link>),
    /// They take more than one kernel.
    TooLarge,
    Failed(Error),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Attempt = std::result::Result<(), Obstacle>;

fn is_elementwise(node: &Node) -> bool {
    node.op().is_some_and(|op| !matches!(*op, Op::Reduce(..) | Op::Product(_) | Op::Assemble(..)))
}

/// Those that one kernel could store, with the first of them last.
fn grouped(nodes: Vec<Link>) -> Vec<Vec<Link>> {
    let mut groups: Vec<Vec<Link>> = Vec::new();
    for node in nodes.into_iter().filter(|node| node.op().is_some()) {
        let suits = |group: &&mut Vec<Link>| {
            group.len() < MAX_RESULTS
                && group[0].shape == node.shape
                && is_elementwise(&group[0])
                && is_elementwise(&node)
        };
        match groups.iter_mut().rev().take(MAX_RESULTS).find(suits) {
            Some(group) if group.iter().any(|other| Arc::ptr_eq(other, &node)) => {}
            Some(group) => group.push(node),
            None => groups.push(vec![node]),
        }
    }
    groups.reverse();
    groups
}

/// The program of one node that is not itself to be stored, and its step.
fn lowered(node: &Link) -> std::result::Result<(Lowering, usize), Obstacle> {
    let mut lowering = Lowering::new(&node.shape);
    match lowering.add(node, false) {
        Ok(step) if lowering.program.fits() => Ok((lowering.close(), step)),
        Ok(_) | Err(Obstacle::TooLarge) => Err(Obstacle::Needs(vec![node.viewed()])),
        Err(other) => Err(other),
    }
}

impl Arrays {
    /// Queues the work that stores these. It is boxed, since every operation may call it and few do.
    pub(crate) fn compute(&self, nodes: Vec<Link>) -> Pin<Box<dyn Future<Output = Result<()>> + Send + '_>> {
        Box::pin(self.store_groups(grouped(nodes)))
    }

    async fn store_groups(&self, mut waiting: Vec<Vec<Link>>) -> Result<()> {
        let mut pace = Pace::default();
        while let Some(mut group) = waiting.pop() {
            pace.step().await;
            group.retain(|node| node.op().is_some());
            let Some(op) = group.first().and_then(|node| node.op()) else { continue };
            let attempt = match &*op {
                Op::Reduce(operation, source, axes) => {
                    self.store_reduction(&group[0], *operation, source, *axes).await
                }
                Op::Product(sides) => self.store_product(&group[0], sides).await,
                Op::Assemble(base, parts) => self.store_assembly(&group[0], base.as_ref(), parts).await,
                _ => self.store_elements(&group).await,
            };
            match attempt {
                Ok(()) => {}
                Err(Obstacle::Failed(error)) => return Err(error),
                Err(Obstacle::Needs(first)) => waiting.extend([group].into_iter().chain(grouped(first))),
                Err(Obstacle::TooLarge) if group.len() > 1 => {
                    let later = group.split_off(group.len() / 2);
                    waiting.extend([later, group]);
                }
                Err(Obstacle::TooLarge) => {
                    let largest = op.operands().into_iter().max_by_key(|operand| operand.survey().weight);
                    waiting.extend([group, largest.map(Node::viewed).into_iter().collect()]);
                }
            }
        }
        Ok(())
    }

    /// They have one shape.
    async fn store_elements(&self, nodes: &[Link]) -> Attempt {
        let (mut program, steps) = lower_together(nodes)?;
        let row_major = dense(&nodes[0].shape);
        let (mut buffers, mut stores, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for (node, step) in nodes.iter().zip(steps) {
            match program.plain(step).filter(|(.., strides)| **strides == row_major) {
                Some((buffer, start, _)) => buffers.push(buffer.slice(start, node.bytes())?),
                None => {
                    let buffer = self.target(node.bytes()).await?;
                    stores.push((step, program.form(row_major.clone())));
                    targets.push((buffer.clone(), 0));
                    buffers.push(buffer);
                }
            }
        }
        if !stores.is_empty() && nodes[0].len() > 0 {
            self.map(program, stores, &targets).await?;
        }
        nodes.iter().zip(buffers).for_each(|(node, buffer)| node.store(buffer));
        Ok(())
    }

    async fn store_assembly(&self, node: &Link, base: Option<&Link>, parts: &[Part]) -> Attempt {
        if let Some(base) = base {
            let is_small = |part: &Link| part.len() <= node.len() / SMALL_SHARE;
            let mut readers =
                parts.iter().map(|part| &part.value).filter(|part| is_small(part) && part.depends_on(base));
            if let Some(first) = base.op().map(|_| base).or_else(|| readers.next()) {
                return Err(Obstacle::Needs(vec![first.clone()]));
            }
        }
        let programs = lower_parts(node, parts).await?;
        let buffer = if let Some(spare) = base.and_then(Node::spare) {
            spare
        } else if let Some(old) = base.and_then(|base| base.stored()) {
            self.copy_of(&old).await?
        } else {
            self.tenant.zeroed(node.bytes()).await?
        };
        let mut pace = Pace::default();
        for (program, store, start) in programs {
            pace.step().await;
            self.map(program, vec![store], &[(buffer.clone(), start)]).await?;
        }
        node.store(buffer);
        Ok(())
    }
}

fn lower_together(nodes: &[Link]) -> std::result::Result<(Program, Vec<usize>), Obstacle> {
    let mut lowering = Lowering::new(&nodes[0].shape);
    let steps = nodes.iter().map(|node| lowering.add(node, true)).collect::<std::result::Result<_, _>>()?;
    if lowering.program.fits() { Ok((lowering.finish(), steps)) } else { Err(Obstacle::TooLarge) }
}

/// For each part: its program, its step and form, and the byte of its first element.
type Parts = Vec<(Program, (usize, usize), u64)>;

async fn lower_parts(node: &Link, parts: &[Part]) -> std::result::Result<Parts, Obstacle> {
    let (mut ready, mut needed, mut pace) = (Vec::new(), Vec::new(), Pace::default());
    for Part { window, value, .. } in parts {
        pace.step().await;
        match lowered(value) {
            Ok((lowering, step)) => ready.push((lowering.within(&node.shape, window), lowering, step)),
            Err(Obstacle::Needs(own)) => needed.extend(own),
            Err(other) => return Err(other),
        }
    }
    let finish = |(place, lowering, step): (lower::Affine, Lowering, usize)| {
        let mut program = lowering.finish();
        let form = program.form(place.strides);
        (program, (step, form), place.offset as u64 * node.element.bytes())
    };
    if needed.is_empty() { Ok(ready.into_iter().map(finish).collect()) } else { Err(Obstacle::Needs(needed)) }
}
