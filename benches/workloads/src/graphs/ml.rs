//! ML: a ridge classifier and a naive Bayes one score the same rows, and vote. It stresses unequal
//! branches.

use std::array::from_fn;

use super::{PARTS, part_streams};
use crate::check::{Tolerance, indices};
use crate::plan::{Source, args};
use crate::random::Random;
use crate::{Array, Check, Plan, Shape, Size, Stream};

const FEATURES: usize = 1024;
const CLASSES: usize = 16;
const TOLERANCE: f64 = 2e-5;

/// The lanes of each part's two streams, and of the streams for the steps that span all parts.
const RIDGE: usize = 0;
const BAYES: usize = 1;
const TAIL: usize = 2;

type Scores = [f64; CLASSES];

struct Model {
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl Model {
    fn new(random: &mut Random) -> Self {
        let [weights, bias] =
            [FEATURES * CLASSES, CLASSES].map(|len| random.values(len, |u| (u - 0.5) / 32.0));
        Self { weights, bias }
    }

    fn probabilities(&self, feature: impl Fn(usize) -> f64) -> Scores {
        softmax(from_fn(|class| {
            let terms = (0..FEATURES).map(|k| feature(k) * f64::from(self.weights[k * CLASSES + class]));
            f64::from(self.bias[class]) + terms.sum::<f64>()
        }))
    }

    fn upload(self, plan: &mut Plan, on: Stream) -> [Array; 2] {
        [self.weights, self.bias].map(|values| plan.upload(on, values))
    }
}

pub fn plan(size: Size) -> Plan {
    let n = size.pick(1 << 17, 64);
    let rows = n / PARTS;
    let mut plan = Plan::default();
    let mut random = Random::new();
    let parts = [(); PARTS].map(|()| random.values(rows * FEATURES, |u| (10.0 * u).floor()));
    let ridge = Model::new(&mut random);
    let bayes = Model::new(&mut random);
    let [wanted_r, wanted_b, wanted_labels] = reference(size, &parts, &ridge, &bayes);

    plan.source = Source::Classifiers;
    let ridge_tail = Stream::of(0, TAIL);
    let bayes_tail = Stream::of(1, TAIL);
    let [w, w_bias] = ridge.upload(&mut plan, ridge_tail);
    let [v, v_bias] = bayes.upload(&mut plan, bayes_tail);
    plan.broadcast(ridge_tail, [w]);
    plan.broadcast(bayes_tail, [v, v_bias]);
    plan.fork(bayes_tail, part_streams(BAYES));
    let [r, b] = plan.floats(n * CLASSES);
    let [mean, deviation] = plan.floats(FEATURES);
    let columns = Shape::thin_line(FEATURES);
    let band = Shape::line(rows * CLASSES);
    let mut inputs = Vec::new();
    for (part, values) in parts.into_iter().enumerate() {
        let first = Stream::of(part, RIDGE);
        let second = Stream::of(part, BAYES);
        let x = plan.upload(first, values);
        let [sums, squares] = plan.floats(FEATURES);
        plan.join(second, [first]);
        plan.launch(first, "column_sums", columns, args![rows, x, sums, squares]);
        for moments in [sums, squares] {
            plan.send(first, ridge_tail, moments, 0, FEATURES);
        }
        plan.join(ridge_tail, [first]);
        plan.launch(
            ridge_tail,
            "merge_moments",
            columns,
            args![part, PARTS, n, sums, squares, mean, deviation],
        );
        plan.launch(second, "biased_scores", band, args![rows, part * rows, x, v, v_bias, b]);
        plan.send(second, bayes_tail, b, part * rows * CLASSES, rows * CLASSES);
        inputs.push((first, x));
    }
    plan.broadcast(ridge_tail, [mean, deviation]);
    plan.fork(ridge_tail, part_streams(RIDGE));
    for (stream, x) in inputs {
        let [z] = plan.floats(rows * FEATURES);
        plan.launch(stream, "standardise", Shape::line(rows * FEATURES), args![rows, x, mean, deviation, z]);
        plan.launch(stream, "scores", band, args![rows, stream.part * rows, z, w, r]);
        plan.send(stream, ridge_tail, r, stream.part * rows * CLASSES, rows * CLASSES);
    }

    let by_row = Shape::line(n);
    let by_score = Shape::line(n * CLASSES);
    let [most, log_sum, labels] = plan.floats(n);
    plan.join(bayes_tail, part_streams(BAYES));
    plan.launch(bayes_tail, "row_max", by_row, args![n, b, most]);
    plan.launch(bayes_tail, "row_log_sum_exp", by_row, args![n, b, most, log_sum]);
    plan.launch(bayes_tail, "exp_less_row", by_score, args![n, log_sum, b]);
    plan.launch(bayes_tail, "softmax", by_row, args![n, b]);
    plan.send(bayes_tail, ridge_tail, b, 0, n * CLASSES);
    plan.join(ridge_tail, part_streams(RIDGE));
    plan.launch(ridge_tail, "add_bias", by_score, args![n, w_bias, r]);
    plan.launch(ridge_tail, "softmax", by_row, args![n, r]);
    plan.join(ridge_tail, [bayes_tail]);
    plan.launch(ridge_tail, "best_class", by_row, args![n, r, b, labels]);

    plan.download(ridge_tail, Check::of::<f32>("labels", labels, Tolerance::absolute(0.0), wanted_labels));
    for (name, array, wanted) in [("R", r, wanted_r), ("B", b, wanted_b)] {
        plan.checks.push(Check::of::<f32>(name, array, Tolerance::absolute(TOLERANCE), wanted));
    }
    plan
}

fn softmax(scores: Scores) -> Scores {
    let total: f64 = scores.iter().map(|score| score.exp()).sum();
    scores.map(|score| score.exp() / total)
}

/// Each classifier's probabilities, and the label of each row whose vote rounding cannot sway.
fn reference(size: Size, parts: &[Vec<f32>], ridge: &Model, bayes: &Model) -> [Vec<(usize, f64)>; 3] {
    let rows: Vec<&[f32]> = parts.iter().flat_map(|part| part.chunks(FEATURES)).collect();
    let mut moments = vec![(0.0, 0.0); FEATURES];
    for row in &rows {
        for ((sum, squares), &value) in moments.iter_mut().zip(*row) {
            *sum += f64::from(value);
            *squares += f64::from(value * value);
        }
    }
    let standardise = |value: f32, column: usize| {
        let [mean, square] = [moments[column].0, moments[column].1].map(|sum| sum / rows.len() as f64);
        (f64::from(value) - mean) / (square - mean * mean).sqrt()
    };
    let mut all_r = Vec::new();
    let mut all_b = Vec::new();
    let mut labels = Vec::new();
    for row in indices(size, rows.len()) {
        let r = ridge.probabilities(|k| standardise(rows[row][k], k));
        let b = softmax(bayes.probabilities(|k| rows[row][k].into()));
        let mut votes: [_; CLASSES] = from_fn(|class| (r[class] + b[class], class));
        votes.sort_by(|a, b| b.0.total_cmp(&a.0));
        if votes[0].0 - votes[1].0 > 4.0 * TOLERANCE {
            labels.push((row, votes[0].1 as f64));
        }
        for class in size.pick(row % CLASSES..row % CLASSES + 1, 0..CLASSES) {
            all_r.push((row * CLASSES + class, r[class]));
            all_b.push((row * CLASSES + class, b[class]));
        }
    }
    [all_r, all_b, labels]
}
