//! Rearranging, reducing, sorting, counting and drawing.

use warpbox::array::{Generator, Interpolation, KeepAxes, Padding};
use warpbox::{Array, ErrorCode, Result};

use super::{counting, is, is_near, of};
use crate::fails;

pub fn shapes() -> Result<()> {
    let x = counting(&[2, 3]);
    let cube = counting(&[2, 3, 4]);
    assert_eq!(cube.permute(&[1, 2, 0]).shape()?, [3, 4, 2]);
    assert_eq!(cube.swap_axes(0, -2).shape()?, [3, 2, 4]);
    assert_eq!(cube.insert_axis(-2).shape()?, [2, 3, 1, 4]);
    assert_eq!(cube.flatten().ndim()?, 1);
    assert_eq!(
        fails(cube.insert_axis(4).shape(), ErrorCode::InvalidArgument, "axis 4").detail("kind"),
        Some("axis")
    );
    is(x.flip(-1), [2, 1, 0, 5, 4, 3]);
    is(x.diagonal(1), [1, 5]);
    is(x.windows(2, 1), [0, 1, 1, 2, 3, 4, 4, 5]);
    is(x.split(3, 1)?.remove(2), [2, 5]);
    is(x.split_at(&[1], -1)?.remove(1), [1, 2, 4, 5]);
    fails(x.split(2, 1), ErrorCode::InvalidArgument, "2 equal parts");

    let v = of([1, 2, 4]);
    is(Array::stack(&[&v, &-&v], -1), [1, -1, 2, -2, 4, -4]);
    is(v.tile(&[2]), [1, 2, 4, 1, 2, 4]);
    is(v.repeat(2, 0), [1, 1, 2, 2, 4, 4]);
    is(v.repeat(of([2, 0, 1]), 0), [1, 1, 4]);
    is(v.roll(-1, 0), [2, 4, 1]);
    is(v.diff(1, 0), [1, 2]);
    is(x.take_along_axis(&of([2, 0]).reshape(&[2, 1]), 1), [2, 3]);
    is(v.pad(&[(1, 2)], Padding::Constant(9)), [9, 1, 2, 4, 9, 9]);
    is(v.pad(&[(0, 2)], Padding::Edge), [1, 2, 4, 4, 4]);
    is(v.pad(&[(0, 2)], Padding::Reflect), [1, 2, 4, 2, 1]);
    is(v.pad(&[(0, 2)], Padding::Symmetric), [1, 2, 4, 4, 2]);
    is(v.pad(&[(0, 2)], Padding::Wrap), [1, 2, 4, 1, 2]);
    Ok(())
}

pub fn reductions() -> Result<()> {
    let x = of([3, 1, 4, 1, 5, 9i8]).reshape(&[2, 3]);
    is(x.product([0, 1]), [540]);
    is(x.min(0), [1, 1, 4]);
    is(&x - x.max(KeepAxes(1)), [-1, -3, 0, -8, -4, 0]);
    is(x.argmin(..), [1]);
    is(x.gt(4).any(1), [false, true]);
    is(x.gt(1).all(0), [false, false, true]);
    is(x.cumsum(1), [3, 4, 8, 1, 6, 15]);
    is(x.cumprod(0), [3, 1, 4, 3, 5, 36]);
    is(x.cummin(1), [3, 1, 1, 1, 1, 1]);
    is(x.cummax(-1), [3, 3, 4, 1, 5, 9]);
    is(of([true, false, true]).cumsum(0), [1, 1, 2]);

    let v = of([7.0, 1.0, 3.0, 5.0f32]);
    is(v.var(.., 0), [5.0]);
    is(of([1.0, 3.0, 5.0f32]).std(0, 1), [2.0]);
    is(v.norm(.., 1.0), [16.0]);
    is(v.norm(0, f64::INFINITY), [7.0]);
    is(v.median(0), [4.0]);
    is(v.quantile(of([0.0, 0.25]), 0, Interpolation::Linear), [1.0, 2.5]);
    is(v.quantile(0.25, 0, Interpolation::Lower), [1.0]);
    is(v.quantile(0.1, 0, Interpolation::Higher), [3.0]);
    is(v.quantile(0.6, 0, Interpolation::Nearest), [5.0]);
    is(v.quantile(0.25, 0, Interpolation::Midpoint), [2.0]);
    is_near(of([3.0, 4.0]).norm(.., 2.0), [5.0]);
    Ok(())
}

pub fn searches() -> Result<()> {
    let x = of([3, 0, 3, 1u16]);
    is(x.sorted(0), [0, 1, 3, 3]);
    is(x.sorted_descending(0), [3, 3, 1, 0]);
    is(x.argsort(0), [1, 3, 0, 2]);
    is(x.argsort_descending(0), [0, 2, 3, 1]);
    let (greatest, places) = x.top_k(3, 0);
    is(greatest, [3, 3, 1]);
    is(places, [0, 2, 3]);
    is(x.bottom_k(1, 0).1, [1]);
    fails(x.top_k(5, 0).1.to_vec(), ErrorCode::InvalidArgument, "5");

    let unique = x.unique();
    is(unique.values, [0, 1, 3]);
    is(unique.indices, [1, 3, 0]);
    is(unique.inverse, [2, 0, 2, 1]);
    is(unique.counts, [1, 1, 2]);
    is(x.reshape(&[2, 2]).nonzero()?.remove(1), [0, 0, 1]);
    is(x.sorted(0).search_sorted(&x), [2, 0, 2, 1]);
    is(x.sorted(0).search_sorted_right(3), [4]);

    let weights = of([0.5, 1.0, 2.0, 4.0f32]);
    is(x.bincount(5), [1, 1, 0, 2, 0]);
    is(x.bincount_weighted(&weights, 0), [1.0, 4.0, 0.0, 2.5]);
    is(x.histogram(3, 0.0, 3.0), [1, 1, 2]);
    is(x.histogram_between(&of([0.5, 1.5, 9.0])), [1, 2]);
    is(x.histogram_weighted(&of([0, 2, 3]), &weights), [5.0, 2.5]);
    fails(x.histogram(3, 1.0, 0.0).to_vec(), ErrorCode::InvalidArgument, "from 1 to 0");
    Ok(())
}

/// JavaScript's test expects the same numbers.
pub fn random() -> Result<()> {
    let mut generator = Generator::new(7);
    is(generator.integers(0..1000i64, &[4]), [397, 203, 304, 286]);
    is(generator.uniform::<f64>(&[]), [0.171_735_387_177_914_26]);
    is(generator.permutation(5), [3, 4, 1, 2, 0]);
    let normal = generator.normal::<f32>(&[4096]);
    assert!(normal.mean(..).item()?.abs() < 0.1);
    assert!((normal.std(.., 0).item()? - 1.0).abs() < 0.1);
    is(generator.integers(-1..=1i8, &[64]).unique().values, [-1, 0, 1]);
    is(generator.integers(u64::MAX.., &[]), [u64::MAX]);
    fails(generator.integers(0..0u8, &[1]).to_vec(), ErrorCode::InvalidArgument, "empty");
    Ok(())
}
