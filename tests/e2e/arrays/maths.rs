//! Each maths function against libm, at its edges and over its whole range.

use std::f64::consts::FRAC_PI_2;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_array::Element::{self, *};

use super::Desk;

fn rounded(element: Element, value: f64) -> f64 {
    if element == Float32 { f64::from(value as f32) } else { value }
}

fn edges() -> Vec<f64> {
    let single = [f32::MAX, f32::MIN_POSITIVE, 1e-45].map(f64::from);
    let double =
        [0.0, 5e-324, f64::MIN_POSITIVE, 0.5, 1.0, 2.0, 2.5, 3.0, 10.0, 1e5, 1e16, f64::MAX, f64::INFINITY];
    single.into_iter().chain(double).flat_map(|value| [value, -value]).chain([f64::NAN]).collect()
}

/// Of every size, and thickly where functions overflow, change method or pass zero.
fn sample(random: &mut SmallRng, element: Element) -> f64 {
    let near = random.random_range(-1.0..1.0);
    let value = match random.random_range(0..8) {
        0 | 1 if element == Float32 => f32::from_bits(random.random()).into(),
        0 | 1 => f64::from_bits(random.random()),
        2 => near,
        3 => near * 7.0,
        4 => near * [30.0, 110.0, 750.0, 1100.0][random.random_range(0..4)],
        5 => 1.0f64.copysign(near) + near.powi(9),
        6 => (near * 10f64.powi(random.random_range(1..12))).round() * FRAC_PI_2,
        _ => near * 2f64.powi(random.random_range(-60..60)),
    };
    rounded(element, value)
}

/// In units of the last place. Zeros, infinities and NaN must be just so.
fn error(element: Element, got: f64, wanted: f64) -> f64 {
    let nearest = rounded(element, wanted);
    if !(nearest.is_finite() && got.is_finite()) || (got == 0.0 && nearest == 0.0) {
        let is_same = got.to_bits() == nearest.to_bits() || (got.is_nan() && wanted.is_nan());
        return if is_same { 0.0 } else { f64::INFINITY };
    }
    let (digits, least) = if element == Float32 { (23, -149) } else { (52, -1074) };
    (got - wanted).abs() / libm::ldexp(1.0, libm::ilogb(wanted).saturating_sub(digits).max(least))
}

/// Adds a complaint if the worst of the errors, each with its input and result, is more than is allowed.
fn judge(
    complaints: &mut Vec<String>,
    name: String,
    allowed: f64,
    errors: impl Iterator<Item = (f64, String)>,
) {
    let (worst, place) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("{name}: {worst:.2}");
    if worst > allowed {
        complaints.push(format!("{name} is {worst} ulp out at {place}"));
    }
}

#[test]
fn functions_of_one_number_are_within_a_few_ulp() {
    type Case = (&'static str, fn(f64) -> f64, f64);
    #[rustfmt::skip]
    let cases: [Case; 29] = [
        ("sqrt", f64::sqrt, 0.5), ("reciprocal", f64::recip, 0.5), ("floor", f64::floor, 0.0), ("ceil", f64::ceil, 0.0),
        ("trunc", f64::trunc, 0.0), ("round", f64::round_ties_even, 0.0), ("absolute", f64::abs, 0.0),
        ("cbrt", libm::cbrt, 2.0), ("exp", libm::exp, 2.0), ("exp2", libm::exp2, 2.0), ("expm1", libm::expm1, 2.0),
        ("log", libm::log, 2.0), ("log2", libm::log2, 2.0), ("log10", libm::log10, 2.0), ("log1p", libm::log1p, 2.0),
        ("sin", libm::sin, 2.0), ("cos", libm::cos, 2.0), ("tan", libm::tan, 4.0), ("arcsin", libm::asin, 3.0),
        ("arccos", libm::acos, 2.0), ("arctan", libm::atan, 2.0), ("sinh", libm::sinh, 3.0), ("cosh", libm::cosh, 2.0),
        ("tanh", libm::tanh, 3.0), ("erf", libm::erf, 3.0), ("erfc", libm::erfc, 6.0),
        ("arcsinh", libm::asinh, 4.0), ("arccosh", |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 4.0), ("arctanh", libm::atanh, 4.0),
    ];
    let desk = Desk::new();
    let mut random = SmallRng::seed_from_u64(1);
    let mut complaints = Vec::new();
    for element in [Float32, Float64] {
        // Of all doubles, the first lies nearest to a multiple of π/2.
        let hard = [6381956970095103.0 * 2f64.powi(797), 709.78, 710.4, -745.1, 88.7, 89.4, -103.9];
        let mut inputs: Vec<f64> = edges().into_iter().chain(hard).map(|x| rounded(element, x)).collect();
        inputs.extend((0..20_000).map(|_| sample(&mut random, element)));
        let x = desk.put(element, &[inputs.len() as u64], &inputs);
        for (operation, reference, allowed) in cases {
            let results = inputs.iter().zip(desk.get(&desk.one(operation, &x)));
            let errors =
                results.map(|(x, got)| (error(element, got, reference(*x)), format!("{x:e}: {got:e}")));
            judge(&mut complaints, format!("{operation} of {element}"), allowed, errors);
        }
    }
    assert!(complaints.is_empty(), "{complaints:#?}");
}

#[test]
fn functions_of_two_numbers_are_within_a_few_ulp() {
    fn remainder(a: f64, b: f64) -> f64 {
        match a % b {
            0.0 => 0f64.copysign(b),
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        }
    }
    type Case = (&'static str, fn(f64, f64) -> f64, f64);
    #[rustfmt::skip]
    let cases: [Case; 6] = [
        ("power", libm::pow, 1.0), ("arctan2", libm::atan2, 3.0), ("hypot", libm::hypot, 2.0), ("fmod", libm::fmod, 0.0),
        ("remainder", remainder, 0.5), ("divide", |a, b| a / b, 0.5),
    ];
    let desk = Desk::new();
    let mut random = SmallRng::seed_from_u64(2);
    let mut complaints = Vec::new();
    for element in [Float32, Float64] {
        let mut pairs: Vec<(f64, f64)> =
            edges().into_iter().flat_map(|a| edges().into_iter().map(move |b| (a, b))).collect();
        pairs.extend((0..10_000).map(|_| (sample(&mut random, element), sample(&mut random, element))));
        // Powers near the ends of the range need the most of their logarithms.
        pairs.extend(
            (0..2000).map(|_| random.random_range(0.5..2.0f64)).map(|base| (base, 700.0 / base.ln())),
        );
        let (a, b): (Vec<f64>, Vec<f64>) =
            pairs.iter().map(|(a, b)| (rounded(element, *a), rounded(element, *b))).unzip();
        let [x, y] = [&a, &b].map(|values| desk.put(element, &[pairs.len() as u64], values));
        for (operation, reference, allowed) in cases {
            let results = a.iter().zip(&b).zip(desk.get(&desk.two(operation, &x, &y)));
            let errors = results.map(|((a, b), got)| {
                (error(element, got, reference(*a, *b)), format!("{a:e}, {b:e}: {got:e}"))
            });
            judge(&mut complaints, format!("{operation} of {element}"), allowed, errors);
        }
    }
    assert!(complaints.is_empty(), "{complaints:#?}");
}

#[test]
fn results_that_are_whole_numbers_are_exact() {
    let desk = Desk::new();
    let counts: Vec<f64> = (0..23).map(f64::from).collect();
    let powers = |base: f64| counts.iter().map(|count| base.powi(*count as i32)).collect::<Vec<_>>();
    for base in [2.0, -3.0, 5.0, 10.0] {
        assert_eq!(desk.get(&desk.two("power", &desk.vector(&[base]), &desk.vector(&counts))), powers(base));
    }
    assert_eq!(desk.get(&desk.one("log10", &desk.vector(&powers(10.0)))), counts);
    assert_eq!(desk.get(&desk.one("log2", &desk.vector(&powers(2.0)))), counts);
    assert_eq!(desk.get(&desk.one("exp2", &desk.vector(&counts))), powers(2.0));
    let cubes: Vec<f64> = counts.iter().map(|count| count.powi(3)).collect();
    assert_eq!(desk.get(&desk.one("cbrt", &desk.vector(&cubes))), counts);
}

#[test]
fn division_floors_and_integers_wrap_as_in_numpy() {
    let desk = Desk::new();
    let least = f64::from(i32::MIN);
    let inf = f64::INFINITY;
    let [a, b] =
        [[7.0, -7.0, 7.0, -7.0, 5.0, least, -1.0, 3.0], [2.0, 2.0, -2.0, -2.0, 0.0, -1.0, -3.0, 40.0]];
    let [a, b] = [a, b].map(|values| desk.put(Int32, &[8], &values));
    for (operation, wanted) in [
        ("floor_divide", [3.0, -4.0, -4.0, 3.0, 0.0, least, 0.0, 0.0]),
        ("remainder", [1.0, 1.0, -1.0, -1.0, 0.0, 0.0, -1.0, 3.0]),
        ("fmod", [1.0, -1.0, 1.0, -1.0, 0.0, 0.0, -1.0, 3.0]),
        ("left_shift", [28.0, -28.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0]),
        ("right_shift", [1.0, -2.0, 0.0, -1.0, 5.0, -1.0, -1.0, 0.0]),
    ] {
        assert_eq!(desk.get(&desk.two(operation, &a, &b)), wanted, "{operation}");
    }
    let powers = desk.get(&desk.two("power", &a, &desk.one("absolute", &b)));
    assert_eq!(powers, [49.0, 49.0, 49.0, 49.0, 1.0, least, -1.0, 3i32.wrapping_pow(40).into()]);
    let [a, b] = [[1.0, -7.5, 1.0, -1.0, 1.0], [0.1, 2.0, 0.0, inf, inf]].map(|values| desk.vector(&values));
    assert_eq!(desk.get(&desk.two("floor_divide", &a, &b)), [9.0, -4.0, inf, -1.0, 0.0]);
}
