//! Compiled functions.

use std::cell::Cell;

use warpbox::{Array, ErrorCode, Result, compile};

use super::{is, of};
use crate::fails;

pub fn run() -> Result<()> {
    traces()?;
    values()?;
    failures()
}

fn traces() -> Result<()> {
    let runs = Cell::new(0);
    let offsets = of([10, 20]);
    let scaled = compile(|x: Array<i32>, factor: i32| {
        runs.set(runs.get() + 1);
        Ok(x * factor + &offsets)
    });
    is(scaled.call(of([1, 2]), 2)?, [12, 24]);
    is(scaled.call(of([3, 4]).flip(0), 2)?, [18, 26]);
    assert_eq!(runs.get(), 1);
    is(scaled.call(of([1]), 2)?, [12, 22]);
    is(scaled.call(of([1]), 3)?, [13, 23]);
    assert_eq!(runs.get(), 3);

    let twice = compile(|x: Array<i32>| scaled.call(scaled.call(x, 2)?, 2));
    is(twice.call(of([1, 2]))?, [34, 68]);
    is(twice.call(&offsets)?, [70, 140]);
    assert_eq!(runs.get(), 5, "inside a trace it just runs");

    for factor in 100..164 {
        scaled.call(&offsets, factor)?;
    }
    scaled.call(&offsets, 100)?;
    assert_eq!(runs.get(), 69);
    scaled.call(&offsets, 2)?;
    assert_eq!(runs.get(), 70, "only the last 64 traces are kept");
    Ok(())
}

/// Arguments and results are values, as they are for the plain function.
fn values() -> Result<()> {
    let mixed = compile(|mut first: Array<i32>, rest: Vec<Array<i32>>| {
        first.set(0, rest[0].sum(..).cast())?;
        Ok((first.clone(), first, rest[0].clone(), rest.len()))
    });
    let x = of([1, 2]);
    let (mut changed, twin, mut same, count) = mixed.call(&x, vec![x.clone()])?;
    changed.set(1, 8)?;
    same.set(1, 9)?;
    is(changed, [3, 8]);
    is(twin, [3, 2]);
    is(same, [1, 9]);
    is(x, [1, 2]);
    assert_eq!(count, 1);
    Ok(())
}

fn failures() -> Result<()> {
    let reads = compile(|x: Array<i32>| Ok(&x + x.item()?));
    let error = fails(reads.call(of([1])), ErrorCode::InvalidArgument, "");
    assert_eq!(error.detail("kind"), Some("traced"));

    let pick = compile(|x: Array<i32>, at: Array<i64>| Ok(x.slice(at)));
    is(pick.call(of([5, 6]), of([1]))?, [6]);
    let error = fails(pick.call(of([5, 6]), of([2])), ErrorCode::InvalidArgument, "");
    assert_eq!(error.detail("kind"), Some("index"));
    fails(pick.call(of([5]).reshape(&[2]), of([0])), ErrorCode::InvalidArgument, "shape");
    Ok(())
}
