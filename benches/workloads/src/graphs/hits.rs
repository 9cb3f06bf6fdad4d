//! HITS: ranks the hubs and authorities of a random graph. It stresses indirection, and writes that
//! must wait for reads.

use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

const DEGREE: usize = 3;
const ROUNDS: usize = 5;

/// A matrix of zeros and ones, as compressed rows.
struct Sparse {
    starts: Vec<u32>,
    columns: Vec<u32>,
}

impl Sparse {
    fn random(n: usize) -> Self {
        let mut random = Random::new();
        let mut columns = Vec::with_capacity(DEGREE * n);
        while columns.len() < DEGREE * n {
            let column = random.below(n) as u32;
            if !columns[columns.len() / DEGREE * DEGREE..].contains(&column) {
                columns.push(column);
            }
        }
        Self { starts: (0..=n).map(|row| (DEGREE * row) as u32).collect(), columns }
    }

    fn rows(&self) -> impl Iterator<Item = &[u32]> {
        self.starts.windows(2).map(|ends| &self.columns[ends[0] as usize..ends[1] as usize])
    }

    fn transposed(&self) -> Self {
        let mut starts = vec![0; self.starts.len()];
        for &column in &self.columns {
            starts[column as usize + 1] += 1;
        }
        for row in 1..starts.len() {
            starts[row] += starts[row - 1];
        }
        let mut next = starts.clone();
        let mut columns = vec![0; self.columns.len()];
        for (row, index) in self.rows().zip(0..) {
            for &column in row {
                columns[next[column as usize] as usize] = index;
                next[column as usize] += 1;
            }
        }
        Self { starts, columns }
    }

    /// The product, scaled to sum to 1.
    fn rank(&self, x: &[f32]) -> Vec<f32> {
        let y: Vec<f32> = self.rows().map(|row| row.iter().map(|&column| x[column as usize]).sum()).collect();
        let total: f64 = y.iter().map(|&value| f64::from(value)).sum();
        y.into_iter().map(|value| value / total as f32).collect()
    }
}

pub fn plan(size: Size) -> Plan {
    let n = size.pick(1 << 22, 256);
    let mut plan = Plan::default();
    let links = Sparse::random(n);
    // Of each pair, the first is for the authorities and the second for the hubs.
    let matrices = [links.transposed(), links];
    let wanted = (0..ROUNDS).fold([vec![1.0; n], vec![1.0; n]], |ranks, _| {
        [0, 1].map(|side| matrices[side].rank(&ranks[1 - side]))
    });

    let streams = [Stream::of(0, 0), Stream::of(0, 1)];
    let ranks = plan.floats::<2>(n);
    let products = plan.floats::<2>(n);
    let totals = plan.floats::<2>(1);
    let mut uploaded = Vec::new();
    for (side, matrix) in matrices.into_iter().enumerate() {
        plan.fill(streams[side], ranks[side], 1.0);
        uploaded.push([matrix.starts, matrix.columns].map(|values| plan.upload(streams[side], values)));
    }
    for _ in 0..ROUNDS {
        let written = streams.map(|stream| plan.record(stream));
        let read = [0, 1].map(|side| {
            let stream = streams[side];
            let [starts, columns] = uploaded[side];
            plan.wait(stream, written[1 - side]);
            let args = args![n, starts, columns, ranks[1 - side], products[side]];
            plan.launch(stream, "sparse_product", Shape::line(n), args);
            plan.record(stream)
        });
        for (side, stream) in streams.into_iter().enumerate() {
            plan.fill(stream, totals[side], 0.0);
            plan.launch(stream, "sum_all", Shape::reducing(n), args![n, products[side], totals[side]]);
            plan.wait(stream, read[1 - side]);
            plan.launch(
                stream,
                "divide",
                Shape::line(n),
                args![n, products[side], totals[side], ranks[side]],
            );
        }
    }
    for (side, name) in ["authorities", "hubs"].into_iter().enumerate() {
        let wanted = sample(size, n, |i| wanted[side][i].into());
        plan.download(streams[side], Check::of::<f32>(name, ranks[side], Tolerance::relative(1e-4), wanted));
    }
    plan
}
