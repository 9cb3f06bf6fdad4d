//! Divides a reduction into passes. The first also computes the elements.
//!
//! Each group of threads stores its own partial result, so the grid can be split and paged, and no order is left to
//! chance. A thread takes few elements, and trees do the rest, which keeps a sum's error small.

use smallvec::smallvec;

use super::launch::Sizes;
use super::program::Program;
use super::{Attempt, lowered};
use crate::emit::{BLOCK, Pass, Step, Work};
use crate::graph::{Axes, Link};
use crate::{Arrays, Element, Reduction};

const WARP: u64 = 32;
/// A thread's elements grow in number, within these, once a pass has `THREADS`.
const LEAST_EACH: u64 = 16;
const MOST_EACH: u64 = 4096;
const THREADS: u64 = 1 << 20;
/// Another pass costs more than giving a thread this many.
const WORTH_EACH: u64 = 64;

impl Program {
    /// How many threads share a chunk, such that neighbours load neighbouring elements.
    fn lanes(&self, kept: usize, results: u64, reduced: u64) -> u64 {
        let is_across = self.lengths[kept - 1] >= WARP
            && self
                .forms
                .iter()
                .any(|form| form[kept - 1].abs() == 1 && form[kept..].iter().any(|stride| *stride != 0));
        match reduced {
            _ if is_across || reduced < WARP => 1,
            _ if reduced >= 8 * BLOCK || (reduced > BLOCK && results < BLOCK) => BLOCK,
            _ => WARP,
        }
    }

    /// Adds an axis of chunks among the kept ones, where it leaves the groups in the order of their elements.
    fn add_chunks(&mut self, kept: usize, chunks: u64) -> usize {
        let widest = |axis: usize| self.forms.iter().map(|form| form[axis].abs()).max().unwrap_or(0);
        let reduced = (kept..self.lengths.len()).map(widest).max().unwrap_or(0);
        let axis = (0..kept).find(|axis| widest(*axis) < reduced).unwrap_or(kept);
        self.lengths.insert(axis, chunks);
        self.forms.iter_mut().for_each(|form| form.insert(axis, 0));
        axis
    }
}

impl Arrays {
    pub(super) async fn store_reduction(
        &self,
        node: &Link,
        operation: Reduction,
        source: &Link,
        axes: Axes,
    ) -> Attempt {
        let (mut program, mut value) = lowered(source).map(|(lowering, step)| (lowering.finish(), step))?;
        let (reduced, kept) = (0..source.shape.len()).partition(|axis| axes.has(*axis));
        let (mut groups, mut place) = ([kept, reduced], None);
        let (results, element) = (node.len(), source.element);
        loop {
            let kept = program.regroup(&groups);
            let reduced: u64 = program.lengths[kept..].iter().product();
            let lanes = program.lanes(kept, results, reduced);
            let each = (results * reduced / THREADS).clamp(LEAST_EACH, MOST_EACH);
            let chunk = if reduced <= lanes * WORTH_EACH { reduced } else { lanes * each };
            let chunks = reduced.div_ceil(chunk);
            let chunk_axis = program.add_chunks(kept, chunks);

            let (count, last) = (results * chunks, (chunks == 1).then_some(node.element));
            let mut elements = vec![last.unwrap_or(element)];
            elements.extend((last.is_none() && operation.gives_places()).then_some(Element::Int32));
            let mut targets = Vec::new();
            for element in &elements {
                targets.push((self.tenant.zeroed(count * element.bytes()).await?, 0));
            }
            let pass = Pass { operation, element, value, place, kept: kept + 1, chunk_axis, lanes, last };
            let sizes = Sizes { count, chunk, reduced, divisor: source.len() / results };
            self.launch(&program, Work::Reduce(pass), &targets, sizes).await?;
            if last.is_some() {
                node.store(targets.swap_remove(0).0);
                return Ok(());
            }

            let inner: u64 = program.lengths[chunk_axis + 1..=kept].iter().product();
            program = Program::new(&[results / inner, chunks, inner]);
            let form = program.form(smallvec![(chunks * inner) as i64, inner as i64, 1]);
            program.steps = (elements.iter().enumerate())
                .map(|(source, &element)| Step::Load { element, source, form })
                .collect();
            program.sources = targets;
            (groups, value, place) = ([vec![0, 2], vec![1]], 0, operation.gives_places().then_some(1));
        }
    }
}
