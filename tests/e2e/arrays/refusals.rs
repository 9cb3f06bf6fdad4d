//! The types that operations give, and the calls that are refused.

use std::pin::pin;
use std::task::{Context, Waker};

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use warpbox_array::Element::*;
use warpbox_array::Operand::{self, Integer, Real, Text};
use warpbox_array::{Subscript, Tolerance};
use warpbox_runtime::{Code, Error, Result};

use super::{Desk, code, of, span};

#[track_caller]
fn refused<T>(call: impl Future<Output = Result<T>>, kind: Option<&str>, words: &str) {
    let error = block_on(call).err().expect("it must fail");
    assert!(error.detail("kind") == kind && error.message().contains(words), "{error}");
}

#[test]
fn numbers_are_weak_and_types_combine_as_in_numpy() {
    let desk = Desk::new();
    let one = |element| of(&desk.put(element, &[], &[1.0]));
    for (name, a, b, element, value) in [
        ("add", one(Bool), one(Bool), Bool, 1.0),
        ("add", one(Bool), Integer(2), Int64, 3.0),
        ("add", Real(0.1), one(Bool), Float64, 1.1),
        ("add", one(Uint8), Integer(255), Uint8, 0.0),
        ("add", one(Int32), one(Float32), Float64, 2.0),
        ("add", one(Float32), Real(0.1), Float32, 1.1f32.into()),
        ("add", one(Float16), Integer(2048), Float16, 2048.0),
        ("divide", one(Int32), Integer(1 << 40), Float64, 2f64.powi(-40)),
        ("less", one(Int32), Integer(1 << 40), Bool, 1.0),
        ("greater", one(Uint64), Integer(-1), Bool, 1.0),
        ("power", one(Bool), one(Bool), Int8, 1.0),
        ("logical_and", one(Float32), Real(1e-300), Bool, 1.0),
        ("floor_divide", Integer(-7), Integer(2), Int64, -4.0),
        ("maximum", Integer(0), Integer(1 << 63), Uint64, 2f64.powi(63)),
    ] {
        let result = desk.op(name, &[a, b], &[]);
        assert_eq!((result.element(), desk.get(&result)), (element, vec![value]), "{name}");
    }
    let types =
        |name| [Bool, Int16, Int32, Float32].map(|element| desk.op(name, &[one(element)], &[]).element());
    assert_eq!(types("sqrt"), [Float16, Float32, Float64, Float32]);
    assert_eq!(types("floor"), [Bool, Int16, Int32, Float32]);
}

#[test]
fn mistakes_are_named() {
    let desk = Desk::new();
    let x = desk.put(Int32, &[2, 2], &[0.0, 0.0, -1.0, 2.0]);
    let three = desk.vector(&[0.0; 3]);
    let apply =
        async |name: &str, operands: &[Operand], options: &[i64]| desk.apply(name, operands, options).await;
    refused(apply("add", &[of(&x), of(&three)], &[]), None, "shapes (2, 2) and (3,) cannot be broadcast");
    refused(apply("add", &[of(&x), Integer(1 << 31)], &[]), Some("overflow"), "2147483648 is out of bounds");
    refused(apply("add", &[of(&x)], &[]), Some("type"), "add needs more operands");
    refused(apply("power", &[Integer(2), of(&x)], &[]), None, "negative integer power");
    refused(apply("invert", &[of(&three)], &[]), Some("type"), "not defined for float64");
    refused(apply("fft.rfft", &[of(&three)], &[]), None, "complex numbers and FFTs are left out");
    refused(apply("reshape", &[of(&x)], &[-1, -1]), None, "cannot be reshaped");
    refused(apply("reshape", &[of(&x)], &[i64::MIN, i64::MAX]), None, "too large");
    refused(apply("transpose", &[of(&x)], &[0, -2]), None, "named twice");
    refused(apply("sum", &[of(&x)], &[0, i64::MIN]), Some("axis"), "out of bounds");
    refused(apply("matmul", &[of(&x), of(&three)], &[]), None, "2 columns, and the second 3 rows");
    refused(apply("concatenate", &[of(&x), of(&three)], &[0]), None, "cannot be concatenated");
    refused(apply("full", &[Real(0.0)], &[0, 0, i64::MAX, i64::MAX]), None, "too large");
    let large = desk.op("full", &[Real(0.0)], &[0, 5000, 5000]);
    refused(apply("linalg.inv", &[of(&large)], &[]), None, "too much for linalg");

    refused(
        desk.index(&x, &[Subscript::At(i64::MIN)]),
        Some("index"),
        "out of bounds for axis 0 with size 2",
    );
    let computed = Subscript::Array(desk.one("square", &x));
    refused(desk.index(&three, std::slice::from_ref(&computed)), Some("index"), "index 4 is out of bounds");
    refused(desk.assign(&three, &[computed], &Real(1.0), None), Some("index"), "index 4 is out of bounds");
    refused(desk.index(&x, &[Subscript::Array(three.clone())]), Some("index"), "of integers or bool");
    refused(desk.index(&x, &vec![Subscript::At(0); 3]), Some("index"), "too many");
    refused(desk.index(&x, &vec![Subscript::NewAxis; 15]), None, "17 axes");
    refused(desk.assign(&x, &[], &of(&three), None), None, "cannot be broadcast to (2, 2)");
    refused(
        desk.assign(&desk.with("broadcast_to", &three, &[2, 3]), &[], &Real(0.0), None),
        None,
        "read-only",
    );
    refused(desk.upload(Float64, &[2], &[0; 8]), None, "takes 16 bytes");
    refused(desk.elements(&x, u64::MAX, 2), Some("index"), "not all in an array of 4");
    let far = Subscript::Span { start: Some(i64::MAX), stop: Some(i64::MIN), step: i64::MIN };
    assert_eq!(desk.part(&x, &[far]).shape(), [1, 2]);
}

/// Each name in the interface's list of operations. Its other words are only unknown operations.
fn operation_names() -> Vec<&'static str> {
    let interface = include_str!("../../../wit/arrays.wit");
    let list = &interface[interface.find("On each element").unwrap()..interface.find("apply-many:").unwrap()];
    let words = list.split(|letter: char| !(letter.is_ascii_alphanumeric() || "_.".contains(letter)));
    let mut names: Vec<&str> = words.map(|word| word.trim_end_matches('.')).collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[test]
fn no_operands_or_options_make_an_operation_panic() {
    let desk = Desk::with_quota(1 << 20);
    let mut random = SmallRng::seed_from_u64(0);
    let shapes: [&[i64]; 10] =
        [&[], &[0], &[1], &[3], &[3, 3], &[0, 3], &[3, 0], &[2, 3, 3], &[1, 1, 3], &[1; 16]];
    let mut operands =
        vec![Integer(0), Integer(2), Integer(-1), Integer(u64::MAX.into()), Real(0.5), Real(f64::NAN)];
    operands.extend(
        ["wrap", "constant", "same", "linear", "ii", "...i,i", "ij,jk->ik"].map(|text| Text(text.into())),
    );
    for (shape, element) in
        shapes.iter().flat_map(|shape| [Bool, Uint8, Int64, Float16, Float64].map(|element| (shape, element)))
    {
        let ones = desk.op("full", &[Integer(1)], &[&[code(element)], *shape].concat());
        desk.get(&ones);
        operands.push(of(&ones));
    }
    let options = [0, 0, 0, 1, 1, 1, -1, 2, 3, 8, 13, 1 << 40, i64::MAX, i64::MIN];
    let tries = std::env::var("WARPBOX_SEEDS").map_or(1500, |count| count.parse().unwrap());
    let is_unknown = |error: &Error| error.message().contains("no array operation");
    let mut computed = 0;
    for name in operation_names() {
        let mut successes = 0;
        for _ in 0..tries {
            let operands: Vec<Operand> = (0..random.random_range(1..5))
                .map(|_| operands.choose(&mut random).unwrap().clone())
                .collect();
            let count = *[0, 0, 1, 1, 2, 2, 3, 4, 5].choose(&mut random).unwrap();
            let options: Vec<i64> = (0..count).map(|_| *options.choose(&mut random).unwrap()).collect();
            let one = block_on(desk.apply(name, &operands, &options)).map(|array| vec![array]);
            let outcome = match one {
                Err(error) if is_unknown(&error) => block_on(desk.apply_many(name, &operands, &options)),
                one => one,
            };
            match outcome {
                Ok(results) if successes < tries / 300 => {
                    successes += 1;
                    for result in results {
                        assert!(
                            desk.bytes(&result).err().is_none_or(|error| error.code() == Code::QuotaExceeded),
                            "{name}"
                        );
                    }
                }
                Err(error) if is_unknown(&error) => break,
                _ => {}
            }
        }
        computed += successes;
    }
    assert!(computed > 400, "{computed}");
}

#[test]
fn a_guest_cannot_note_operations_without_end() {
    let desk = Desk::new();
    let mut held = Vec::new();
    let error = loop {
        match block_on(desk.apply("add", &[Real(1.0), Real(2.0)], &[])) {
            Ok(array) => held.push(array),
            Err(error) => break error,
        }
    };
    assert!(error.code() == Code::QuotaExceeded && (80_000..90_000).contains(&held.len()), "{error}");
    held.truncate(10);
    assert_eq!(desk.get(&desk.by("add", &held[0], 1.0)), [4.0]);
}

#[test]
fn the_parts_of_a_pending_concatenation_count_as_operations() {
    let desk = Desk::new();
    let parts = vec![of(&desk.op("full", &[Real(1.0)], &[0, 1])); 64];
    let joined =
        std::iter::repeat_with(|| block_on(desk.apply("concatenate", &parts, &[0]))).map_while(Result::ok);
    assert_eq!(joined.take(20_000).collect::<Vec<_>>().len(), (1 << 18) / 16 - 1);
}

#[test]
fn a_long_call_that_waits_for_nothing_lets_others_run() {
    let desk = Desk::new();
    let x = desk.vector(&[0.0; 1000]);
    let part = |length| desk.one("negative", &desk.part(&x, &[span(0, length)]));
    desk.get(&part(2));
    let parts: Vec<_> = (2..1000).map(part).collect();
    let mut call = pin!(desk.evaluate(&parts));
    let mut context = Context::from_waker(Waker::noop());
    let turns = (0..).take_while(|_| call.as_mut().poll(&mut context).is_pending()).count();
    assert!(turns >= 50, "{turns}");
}

#[test]
fn a_comparison_names_the_first_difference() {
    let desk = Desk::new();
    let inf = f64::INFINITY;
    let cpu = desk.vector(&[f64::NAN, inf, 1e6, 1.0]);
    let compare = async |gpu: &[f64], tolerance| desk.compare("f", &cpu, &desk.vector(gpu), tolerance).await;
    block_on(compare(&[f64::NAN, inf, 1e6 + 1e-4, 1.0], None)).unwrap();
    block_on(compare(&[f64::NAN, inf, 1e6, 1.5], Some(Tolerance { relative: 0.0, absolute: 0.5 }))).unwrap();
    refused(
        compare(&[f64::NAN, inf, 1e6, 1.5], None),
        Some("mismatch"),
        "element 3 is 1.0 on the CPU, and 1.5",
    );
    refused(compare(&[f64::NAN, 5.0, 0.0, 1.0], None), Some("mismatch"), "element 1 is inf");
    refused(compare(&[0.0, inf, 1e6, 1.0], None), Some("mismatch"), "element 0 is NaN");
    refused(compare(&[1.0], None), Some("mismatch"), "shape (4,), and the GPU (1,)");
    let [a, b] = [0, 1].map(|more| desk.op("full", &[Integer((1 << 60) + more)], &[0]));
    refused(desk.compare("f", &a, &b, None), Some("mismatch"), "is 1152921504606846976 on the CPU");
}
