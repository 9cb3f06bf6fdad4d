//! Indexing, assignment, and what shares memory with what.

use warpbox::array::{Ellipsis, NewAxis, Step};
use warpbox::{Argument, Array, Buffer, ErrorCode, Result};

use super::{counting, is, of};
use crate::{fails, module, threads};

pub fn indexing() -> Result<()> {
    let x = counting(&[3, 4]);
    let rows = of([2, -3i64]);
    is(x.slice((&rows, 1..3)), [9, 10, 1, 2]);
    is(x.slice((rows.slice((.., NewAxis)), of([3, 0u8]))), [11, 8, 3, 0]);
    is(x.slice((of([true, false, true]), Step(.., -3))), [3, 0, 11, 8]);
    is(x.slice(x.gt(8)), [9, 10, 11]);
    is(x.slice((Ellipsis, -1)), [3, 7, 11]);
    let error = fails(x.slice(of([3])).to_vec(), ErrorCode::InvalidArgument, "3");
    assert_eq!(error.detail("kind"), Some("index"));

    let mut y = counting(&[2, 3]);
    y.set((0, 1..), of([-1, -2]))?;
    y.set(y.gt(4), 50)?;
    y.set((of([1, 1]), of([0, 0])), of([30, 31]))?;
    is(y.clone(), [0, -1, -2, 31, 4, 50]);
    fails(y.set(2, 0), ErrorCode::InvalidArgument, "2");

    let twice = of([0, 0, 2]);
    let mut z = of([1, 1, 1]);
    z.add_at(&twice, of([2, 3, 4]))?;
    z.mul_at(&twice, 2)?;
    z.sub_at(1, 5)?;
    is(z.clone(), [24, -4, 10]);
    z.minimum_at(&twice, of([9, 12, 11]))?;
    z.maximum_at(.., 0)?;
    is(z.clone(), [9, 0, 10]);
    z.bitor_at(&twice, of([2, 4, 1]))?;
    z.bitand_at(0, 6)?;
    z.bitxor_at(&twice, 1)?;
    is(z, [6, 0, 10]);
    Ok(())
}

pub fn values() -> Result<()> {
    let mut x = counting(&[2, 2]);
    x.wait()?;
    let clone = x.clone();
    let mut row = x.slice(0);
    let transposed = x.transpose();
    let doubled = &x * 2;
    let buffer = x.to_buffer()?;
    x.set((0, 1), 7)?;
    row.set(0, 8)?;
    is(x.clone(), [0, 7, 2, 3]);
    is(row, [8, 1]);
    is(clone, [0, 1, 2, 3]);
    is(transposed, [0, 2, 1, 3]);
    is(doubled, [0, 2, 4, 6]);
    assert_eq!(buffer.to_vec()?, [0, 1, 2, 3]);

    x.set(.., x.flip(0))?;
    is(x.with_slice(0, 9), [9, 9, 0, 7]);
    is(x, [2, 3, 0, 7]);

    let mut repeated = of([1, 2]).broadcast_to(&[2, 2]);
    repeated.set((0, 0), 5)?;
    is(repeated, [5, 2, 1, 2]);
    Ok(())
}

pub fn kernels() -> Result<()> {
    let add = module()?.kernel("add")?;
    let x = of([1, 2, 3]);
    let mut sum = x.clone();
    let before = &sum + 0;
    add.launch(threads(3), (&x, &mut sum))?;
    add.launch(threads(3), (x.flip(0) * 10, &mut sum))?;
    is(sum.clone(), [32, 24, 16]);
    is(before, [1, 2, 3]);

    let mut column = counting(&[3, 2]).slice((.., 1));
    let mut args: [&mut dyn Argument; 2] = [&mut &x, &mut column];
    add.launch(threads(3), &mut args[..])?;
    is(column, [2, 5, 8]);

    let error = fails(add.launch(threads(3), (&x, &sum)), ErrorCode::InvalidArgument, "given an array");
    assert_eq!(error.detail("kind"), Some("array-output"));
    fails(add.launch(threads(3), (&x, &mut x.cast::<f32>())), ErrorCode::InvalidArgument, "int32 elements");
    fails(add.launch(threads(3), (x.slice(9), &mut sum)), ErrorCode::InvalidArgument, "9");
    is(x, [1, 2, 3]);
    Ok(())
}

/// The quota has room for these 16 MiB only once.
pub fn in_place() -> Result<()> {
    let buffer = Buffer::<f32>::zeroed(4 << 20)?;
    buffer.write(2048, &[5.0])?;
    warpbox::store::put("weights", &buffer.slice(2048..2050)?)?;
    let stored = warpbox::store::get::<f32>("weights")?.expect("it was just put");
    let mut changed = Array::from_buffer(&stored);
    changed.set(1, 6.0)?;
    is(changed, [5.0, 6.0]);
    assert_eq!(stored.to_vec()?, [5.0, 0.0]);

    let read_only = buffer.read_only()?;
    drop(buffer);
    let weights = Array::from_buffer(&read_only).reshape(&[2048, 2048]);
    is(weights.clone().transpose().slice((0, ..2)), [0.0, 5.0]);
    assert_eq!(weights.slice(1..).to_buffer()?.get(0)?, 5.0);
    drop((weights, read_only));

    // Nor does an assignment copy the array, even from a slice of it.
    let mut large = Array::from(Buffer::<f32>::zeroed(4 << 20)?);
    for place in 1..4 {
        let before = large.slice(place - 1);
        large.set(place, &before + 1.0)?;
    }
    is(large.slice(..5), [0.0, 1.0, 2.0, 3.0, 0.0]);
    Ok(())
}
