//! The types that operations give, and the calls that are refused.

use std::pin::pin;
use std::task::{Context, Waker};

use pollster::block_on;
use warpbox_array::Binary::*;
use warpbox_array::Element::*;
use warpbox_array::Operand::{self, Integer, Real};
use warpbox_array::{Reduction, Subscript, Tolerance, Unary};
use warpbox_runtime::{Code, Result};

use super::{Desk, span};

#[track_caller]
fn refused<T>(call: impl Future<Output = Result<T>>, kind: Option<&str>, words: &str) {
    let error = block_on(call).err().expect("it must fail");
    assert!(error.detail("kind") == kind && error.message().contains(words), "{error}");
}

#[test]
fn numbers_are_weak_and_types_combine_as_in_numpy() {
    let desk = Desk::new();
    let arrays = [Boolean, Int32, Real32, Real64].map(|element| desk.put(element, &[], &[1.0]));
    let [flag, whole, single, double] = [0, 1, 2, 3].map(|index| Operand::Array(&arrays[index]));
    for (operation, a, b, element, value) in [
        (Add, flag, flag, Boolean, 1.0),
        (Add, flag, Integer(2), Int32, 3.0),
        (Add, Real(0.1), flag, Real64, 1.1),
        (Add, whole, Real(0.5), Real64, 1.5),
        (Add, whole, single, Real64, 2.0),
        (Add, single, Real(0.1), Real32, 1.1f32.into()),
        (Add, flag, single, Real32, 2.0),
        (Multiply, double, Integer(1 << 40), Real64, 2f64.powi(40)),
        (Divide, whole, Integer(1 << 40), Real64, 2f64.powi(-40)),
        (Less, whole, Integer(1 << 40), Boolean, 1.0),
        (Power, flag, Integer(2), Int32, 1.0),
        (LogicalAnd, single, Real(1e-300), Boolean, 1.0),
        (FloorDivide, Integer(-7), Integer(2), Int32, -4.0),
    ] {
        let result = block_on(desk.binary(operation, a, b)).unwrap();
        assert_eq!((result.element(), desk.get(&result)), (element, vec![value]), "{operation:?}");
    }
    let types = |operation| arrays.each_ref().map(|array| desk.one(operation, array).element());
    assert_eq!(types(Unary::Sqrt), [Real32, Real64, Real32, Real64]);
    assert_eq!(types(Unary::Floor), [Boolean, Int32, Real32, Real64]);
}

#[test]
fn mistakes_are_named() {
    let desk = Desk::new();
    let x = desk.put(Int32, &[2, 2], &[0.0; 4]);
    let three = desk.vector(&[0.0; 3]);
    let [a, b] = [&x, &three].map(Operand::Array);
    refused(desk.binary(Add, a, b), None, "shapes (2, 2) and (3,) cannot be broadcast");
    refused(desk.binary(Add, a, Integer(1 << 31)), Some("overflow"), "2147483648 is out of bounds");
    refused(desk.binary(Power, a, Integer(-1)), None, "negative integer power");
    refused(desk.unary(Unary::Invert, b), Some("type"), "not defined for float64");
    refused(
        desk.index(&x, &[Subscript::At(i64::MIN)]),
        Some("index"),
        "out of bounds for axis 0 with size 2",
    );
    refused(desk.index(&x, &[Subscript::At(0); 3]), Some("index"), "too many");
    refused(desk.index(&x, &[Subscript::NewAxis; 15]), None, "17 axes");
    refused(desk.reshape(&x, &[-1, -1]), None, "cannot be reshaped");
    refused(desk.reshape(&x, &[i64::MIN, i64::MAX]), None, "too large");
    refused(desk.transpose(&x, Some(&[0, -2])), None, "named twice");
    refused(desk.reduce(&x, Reduction::Sum, Some(&[i32::MIN]), false), Some("axis"), "out of bounds");
    refused(desk.matmul(&x, &three), None, "2 columns, and the second 3 rows");
    refused(desk.with_mask(&x, &x, Integer(0)), Some("index"), "must be of bool");
    refused(desk.with_slice(&x, &[], b), None, "cannot be broadcast to (2, 2)");
    refused(desk.concatenate(&[x.clone(), three.clone()], 0), None, "cannot be concatenated");
    refused(desk.upload(Real64, &[2], &[0; 8]), None, "takes 16 bytes");
    refused(desk.full(None, &[0, u64::MAX, u64::MAX], Real(0.0)), None, "too large");
    let [tall, wide] = [[1 << 38, 1, 1, 1], [1, 1 << 38, 1, 1]]
        .map(|shape| block_on(desk.full(None, &shape, Real(0.0))).unwrap());
    refused(desk.matmul(&tall, &wide), None, "too large");
    refused(desk.elements(&x, u64::MAX, 2), Some("index"), "not all in an array of 4");
    let far = Subscript::Span { start: Some(i64::MAX), stop: Some(i64::MIN), step: i64::MIN };
    assert_eq!(desk.part(&x, &[far]).shape(), [1, 2]);
}

#[test]
fn a_guest_cannot_note_operations_without_end() {
    let desk = Desk::new();
    let mut held = Vec::new();
    let error = loop {
        match block_on(desk.binary(Add, Real(1.0), Real(2.0))) {
            Ok(array) => held.push(array),
            Err(error) => break error,
        }
    };
    assert!(error.code() == Code::QuotaExceeded && (80_000..90_000).contains(&held.len()), "{error}");
    held.truncate(10);
    assert_eq!(desk.get(&desk.by(Add, &held[0], 1.0)), [4.0]);
}

#[test]
fn each_part_of_a_pending_concatenation_counts_as_an_operation() {
    let desk = Desk::new();
    let parts = vec![block_on(desk.full(None, &[1], Real(1.0))).unwrap(); 63];
    let joined = std::iter::repeat_with(|| block_on(desk.concatenate(&parts, 0))).map_while(Result::ok);
    assert_eq!(joined.take(5000).collect::<Vec<_>>().len(), (1 << 18) / 64 - 1);
}

#[test]
fn a_long_call_that_waits_for_nothing_lets_others_run() {
    let desk = Desk::new();
    let x = desk.vector(&[0.0; 1000]);
    let slices: Vec<_> = (1..1000).map(|length| desk.part(&x, &[span(0, length)])).collect();
    let mut call = pin!(desk.evaluate(&slices));
    let mut context = Context::from_waker(Waker::noop());
    let turns = (0..).take_while(|_| call.as_mut().poll(&mut context).is_pending()).count();
    assert!(turns >= 50 && desk.launches() == 0, "{turns}");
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
}
