//! Arrays, and compiled and offloaded functions.

mod algebra;
mod compiled;
mod elements;
mod memory;
mod offload;
mod operations;

use std::fmt::Debug;

use warpbox::array::Element;
use warpbox::{Array, Result};

pub fn run(scenario: &str) -> Result<()> {
    match scenario {
        "basics" => elements::basics()?,
        "types" => elements::types()?,
        "functions" => elements::functions()?,
        "indexing" => memory::indexing()?,
        "values" => memory::values()?,
        "kernels" => memory::kernels()?,
        "in-place" => memory::in_place()?,
        "shapes" => operations::shapes()?,
        "reductions" => operations::reductions()?,
        "searches" => operations::searches()?,
        "random" => operations::random()?,
        "products" => algebra::products(),
        "linalg" => algebra::linalg()?,
        "compile" => compiled::run()?,
        "offload-chain" => offload::chain(),
        "offload-check" => offload::checked(),
        "offload-choice" => offload::choice()?,
        "offload-broken" => offload::broken_twin_once(),
        "offload-same" => offload::same_answers(),
        other => panic!("no scenario is called {other}"),
    }
    Ok(())
}

fn of<T: Element, const N: usize>(values: [T; N]) -> Array<T> {
    Array::from_slice(&values)
}

/// The integers from 0, in this shape.
fn counting(shape: &[i64]) -> Array<i32> {
    Array::arange(0.0, 1.0, shape.iter().product::<i64>() as u64).reshape(shape)
}

/// The elements, in row-major order, are exactly these.
#[track_caller]
fn is<T: Element + PartialEq + Debug, const N: usize>(actual: Array<T>, expected: [T; N]) {
    assert_eq!(actual.to_vec().unwrap(), expected);
}

/// For results that are rounded.
#[track_caller]
fn is_near<const N: usize>(actual: Array<f64>, expected: [f64; N]) {
    let actual = actual.to_vec().unwrap();
    let agrees = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-12 || (a.is_nan() && b.is_nan());
    assert!(actual.len() == N && actual.iter().zip(&expected).all(agrees), "{actual:?} is not {expected:?}");
}
