//! Each kind of kernel against plain Rust, at the sizes where it changes its method.

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_array::Element::{self, *};
use warpbox_array::Operand::{Integer, Text};
use warpbox_array::{Array, Subscript};

use super::{Desk, code, of};
use crate::support::rig::each_variant;

/// Whole numbers from `-most` to `most`, whose sums are exact in any order.
fn integers(count: u64, most: i64) -> Vec<f64> {
    let mut random = SmallRng::seed_from_u64(count);
    (0..count).map(|_| random.random_range(-most..=most) as f64).collect()
}

/// The lines along the middle axis, in row-major order of the other two.
fn lines(values: &[f64], [outer, length, inner]: [u64; 3]) -> Vec<Vec<f64>> {
    let line = |start: u64| (0..length).map(|place| values[(start + place * inner) as usize]).collect();
    (0..outer * inner).map(|number| line(number / inner * length * inner + number % inner)).collect()
}

#[track_caller]
fn assert_same(got: &[f64], wanted: &[f64], context: impl std::fmt::Debug) {
    let differs = |(a, b): (&f64, &f64)| a != b && !(a.is_nan() && b.is_nan());
    let first = got.iter().zip(wanted).position(differs).map(|place| (place, got[place], wanted[place]));
    assert_eq!((got.len(), first), (wanted.len(), None), "{context:?}");
}

const SHAPES: [[u64; 3]; 12] = [
    [1, 5, 1],
    [37, 16, 1],
    [300, 45, 1],
    [9, 1000, 1],
    [3, 4100, 1],
    [2, 17_001, 1],
    [1, 70_000, 1],
    [3, 40_003, 1],
    [1, 300, 45],
    [3, 50, 33],
    [1, 40_000, 3],
    [2, 4500, 32],
];

#[test]
fn reductions_and_scans_of_every_layout() {
    each_variant(|| {
        let desk = Desk::new();
        for (shape, element) in
            SHAPES.into_iter().zip([Float32, Int64, Int8, Float64, Float16].into_iter().cycle())
        {
            let values = integers(shape.iter().product(), 100);
            let x = desk.put(element, &shape, &values);
            let each = |fold: fn(&[f64]) -> f64| {
                lines(&values, shape).iter().map(|line| fold(line)).collect::<Vec<_>>()
            };
            let wide = desk.with("astype", &x, &[code(element.promoted(Float32))]);
            assert_same(&desk.get(&desk.along("sum", &wide, &[1])), &each(|line| line.iter().sum()), shape);
            let first_greatest =
                |line: &[f64]| (0..line.len()).min_by(|a, b| line[*b].total_cmp(&line[*a])).unwrap() as f64;
            assert_same(&desk.get(&desk.along("argmax", &x, &[1])), &each(first_greatest), shape);

            let running = |line: &Vec<f64>| {
                let mut sum = 0.0;
                line.iter()
                    .map(|value| {
                        sum += value;
                        sum
                    })
                    .collect::<Vec<_>>()
            };
            let wanted: Vec<f64> = lines(&values, shape).iter().flat_map(running).collect();
            assert_same(&lines(&desk.get(&desk.with("cumsum", &wide, &[1])), shape).concat(), &wanted, shape);
        }
    });
}

#[test]
fn a_border_of_any_type_fuses_with_what_follows_it() {
    each_variant(|| {
        let desk = Desk::new();
        let cases =
            [(Bool, [3, 5], 1, 1), (Int64, [1, 4], 2, 0), (Float16, [300, 256], 0, 0), (Int8, [7, 1], 1, -3)];
        for (element, [rows, columns], after, number) in cases {
            let x = desk.put(element, &[rows, columns], &integers(rows * columns, 9));
            let padded =
                desk.op("pad", &[of(&x), Text("constant".into()), Integer(number)], &[2, 1, 0, after as i64]);
            let result = desk.two("maximum", &padded, &padded);
            assert_eq!(desk.launches_for(&result), 1);
            let mut wanted = vec![vec![number as f64; (columns + after) as usize]; rows as usize + 3];
            for (row, values) in wanted[2..].iter_mut().zip(desk.get(&x).chunks(columns as usize)) {
                row[..values.len()].copy_from_slice(values);
            }
            assert_same(&desk.get(&result), &wanted.concat(), element);
        }
    });
}

#[test]
fn a_softmax_and_a_layer_norm_of_any_row_are_one_launch() {
    each_variant(|| {
        let desk = Desk::new();
        for [rows, length] in [[5, 3], [33, 100], [9, 768], [3, 4096], [2, 5001], [2, 30_000]] {
            let values: Vec<f64> = integers(rows * length, 64).iter().map(|value| value / 16.0).collect();
            let x = desk.put(Float32, &[rows, length], &values);
            let softmax = desk.with("softmax", &x, &[-1]);
            let norm = desk.op(
                "layer_norm",
                &[of(&x), Integer(2), Integer(1), warpbox_array::Operand::Real(1e-5)],
                &[],
            );
            assert_eq!([desk.launches_for(&softmax), desk.launches_for(&norm)], [1, 1], "{length}");
            let results = desk.get(&softmax).into_iter().zip(desk.get(&norm)).collect::<Vec<_>>();
            for (row, results) in values.chunks(length as usize).zip(results.chunks(length as usize)) {
                let total: f64 = row.iter().map(|value| value.exp()).sum();
                let mean = row.iter().sum::<f64>() / length as f64;
                let spread = (row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / length as f64
                    + 1e-5)
                    .sqrt();
                for (value, (share, normed)) in row.iter().zip(results) {
                    assert!((share * total / value.exp() - 1.0).abs() < 1e-6, "{length}: {share}");
                    assert!(
                        (normed - (2.0 * (value - mean) / spread + 1.0)).abs() < 1e-5,
                        "{length}: {normed}"
                    );
                }
            }
        }
    });
}

#[test]
fn sorts_are_stable_for_every_type_and_length() {
    let cases: [(Element, [u64; 3]); 9] = [
        (Float32, [1, 7, 1]),
        (Int8, [700, 5, 1]),
        (Float16, [3, 100, 4]),
        (Float64, [2, 2048, 1]),
        (Int64, [1, 2049, 1]),
        (Float32, [1, 8192, 1]),
        (Bool, [1, 5000, 1]),
        (Float64, [2, 4500, 1]),
        (Int32, [1, 70_001, 1]),
    ];
    each_variant(|| {
        let desk = Desk::new();
        for (number, (element, shape)) in cases.into_iter().enumerate() {
            let mut values = integers(shape.iter().product(), if element.bytes() > 2 { 3000 } else { 100 });
            if element.is_real() {
                values[..5].copy_from_slice(&[f64::NAN, 0.0, -0.0, f64::NEG_INFINITY, -f64::NAN]);
            }
            let x = desk.put(element, &shape, &values);
            let descends = number % 3 == 1;
            let mut wanted = [Vec::new(), Vec::new()];
            for line in lines(&desk.get(&x), shape) {
                let key = |place: &usize| if line[*place].is_nan() { f64::MAX } else { line[*place] + 0.0 };
                let mut order: Vec<usize> = (0..line.len()).collect();
                order.sort_by(
                    |a, b| if descends { key(b).total_cmp(&key(a)) } else { key(a).total_cmp(&key(b)) },
                );
                wanted[0].extend(order.iter().map(|place| line[*place]));
                wanted[1].extend(order.iter().map(|place| *place as f64));
            }
            for (name, wanted) in ["sort", "argsort"].into_iter().zip(wanted) {
                let got = desk.get(&desk.with(name, &x, &[1, descends.into()]));
                assert_same(&lines(&got, shape).concat(), &wanted, (name, element, shape));
            }
        }
    });
}

#[test]
fn scatters_combine_or_keep_the_last_value() {
    type Combine = (Option<&'static str>, fn(f64, f64) -> f64);
    let combines: [Combine; 3] =
        [(None, |_, new| new), (Some("add"), |old, new| old + new), (Some("maximum"), f64::max)];
    each_variant(|| {
        let desk = Desk::new();
        for (element, size, count) in
            [(Float64, 10, 70_000), (Int64, 301, 50_001), (Float32, 9000, 300), (Int16, 50, 200)]
        {
            let places = integers(count, size as i64 - 1);
            let values = integers(count + 1, 50)[1..].to_vec();
            let indices = Subscript::Array(desk.put(Int32, &[count], &places));
            for (name, combine) in combines {
                let mut wanted = integers(size, 9);
                let x = desk.put(element, &[size], &wanted);
                let value = of(&desk.put(element, &[count], &values));
                block_on(desk.assign(&x, std::slice::from_ref(&indices), &value, name)).unwrap();
                let targets = places.iter().map(|place| place.rem_euclid(size as f64) as usize);
                for (target, value) in targets.clone().zip(&values) {
                    wanted[target] = combine(wanted[target], *value);
                }
                assert_same(&desk.get(&x), &wanted, (element, name));
                let gathered: Vec<f64> = targets.map(|target| wanted[target]).collect();
                assert_same(&desk.get(&desk.part(&x, std::slice::from_ref(&indices))), &gathered, element);
            }
        }
    });
}

#[test]
fn distinct_values_are_found_by_counting_and_by_sorting() {
    let desk = Desk::new();
    for scale in [1.0, 1e12] {
        let values: Vec<f64> = integers(6000, 400).iter().map(|value| value * scale).collect();
        let x = desk.put(Int64, &[6000], &values);
        let results: Vec<Array> = block_on(desk.apply_many("unique", &[of(&x)], &[1])).unwrap();
        let mut distinct = values.clone();
        distinct.sort_by(f64::total_cmp);
        distinct.dedup();
        let place_in = |all: &[f64], value: &f64| all.iter().position(|other| other == value).unwrap() as f64;
        let firsts = distinct.iter().map(|value| place_in(&values, value)).collect();
        let inverse: Vec<f64> = values.iter().map(|value| place_in(&distinct, value)).collect();
        let counts = distinct
            .iter()
            .map(|value| values.iter().filter(|other| *other == value).count() as f64)
            .collect();
        assert_same(&desk.get(&desk.op("searchsorted", &[of(&results[0]), of(&x)], &[0])), &inverse, scale);
        for (result, wanted) in results.iter().zip([distinct.clone(), firsts, inverse, counts]) {
            assert_same(&desk.get(result), &wanted, scale);
        }
    }
}

#[test]
fn a_histogram_and_quantiles_respect_their_edges() {
    let desk = Desk::new();
    let edges: Vec<f64> = (0..=10).map(|edge| f64::from(edge) * 0.1).collect();
    let values = [&edges[..], &[0.3, 0.7, -0.1, 1.1, f64::NAN]].concat();
    for is_even in [0, 1] {
        let counts = desk.op("histogram", &[of(&desk.vector(&values)), of(&desk.vector(&edges))], &[is_even]);
        // As doubles, 0.3 is below 3 × 0.1, and 0.7 below 7 × 0.1.
        assert_eq!(desk.get(&counts), [1.0, 1.0, 2.0, 1.0, 1.0, 1.0, 2.0, 1.0, 1.0, 2.0]);
    }
    let operands = [
        of(&desk.vector(&[9.0, 1.0, 4.0, 2.0])),
        of(&desk.vector(&[0.0, 0.5, 0.75, 1.0])),
        Text("linear".into()),
    ];
    assert_eq!(desk.get(&desk.op("quantile", &operands, &[0])), [1.0, 3.0, 5.25, 9.0]);
}

#[test]
fn random_numbers_are_those_of_philox_and_have_their_distributions() {
    let desk = Desk::new();
    let whole_range = [Integer(0), Integer(0), Integer(0), Integer(u64::MAX.into())];
    let bits = desk.bytes(&desk.op("random.integers", &whole_range, &[code(Uint64)])).unwrap();
    // The first two words of Random123's known answer for a key and a counter of zeros.
    assert_eq!(bits, [0x6627_e8d5u32, 0xe169_c58d].map(u32::to_le_bytes).concat());
    for (name, element, mean, variance) in
        [("random.uniform", Float64, 0.5, 1.0 / 12.0), ("random.normal", Float32, 0.0, 1.0)]
    {
        let values = desk.get(&desk.op(name, &[Integer(7), Integer(1)], &[code(element), 40_000]));
        let moment =
            |power: i32| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>() / 40_000.0;
        assert!(moment(1).abs() < 0.02 && (moment(2) / variance - 1.0).abs() < 0.03, "{name}");
    }
}
