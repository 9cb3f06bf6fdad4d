//! Each factorisation gives its matrix back, for hard ones too.

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_array::Element::Float64;
use warpbox_array::{Array, Subscript};

use super::{Desk, of};

/// Dense, of low rank, nearly diagonal with equal values, and with rows of very different sizes.
fn matrices(desk: &Desk, rows: u64, columns: u64) -> Array {
    let mut random = SmallRng::seed_from_u64(rows * columns);
    let mut values = Vec::new();
    for kind in 0..32 {
        for (row, column) in (0..rows * columns).map(|place| (place / columns, place % columns)) {
            let noise = random.random_range(-1.0..1.0);
            values.push(match kind % 4 {
                0 => noise,
                1 => ((row + kind) * (column % 2)) as f64,
                2 => f64::from(row == column) + noise * 0.1f64.powi(kind as i32 / 2),
                _ => noise * 0.1f64.powi((row + column) as i32),
            });
        }
    }
    desk.put(Float64, &[32, rows, columns], &values)
}

#[track_caller]
fn assert_near(desk: &Desk, got: &Array, wanted: &Array) {
    let errors = desk.get(&desk.one("absolute", &desk.two("subtract", got, wanted)));
    let worst = errors.into_iter().max_by(f64::total_cmp).unwrap();
    assert!(worst < 1e-11, "{worst} for {:?}", wanted.shape());
}

fn transposed(desk: &Desk, matrices: &Array) -> Array {
    desk.with("transpose", matrices, &[0, 2, 1])
}

#[track_caller]
fn assert_orthonormal(desk: &Desk, columns: &Array) {
    let count = columns.shape()[2];
    let identity: Vec<f64> = (0..count * count).map(|place| f64::from(place % (count + 1) == 0)).collect();
    assert_near(
        desk,
        &desk.two("matmul", &transposed(desk, columns), columns),
        &desk.put(Float64, &[count, count], &identity),
    );
}

#[test]
fn factors_multiply_back_to_their_matrices() {
    let desk = Desk::new();
    let factors =
        |name: &str, a: &Array, options: &[i64]| block_on(desk.apply_many(name, &[of(a)], options)).unwrap();
    let scaled = |columns: &Array, values: &Array| {
        desk.two("multiply", columns, &desk.part(values, &[super::span(None, None), Subscript::NewAxis]))
    };
    for [rows, columns] in [[1, 1], [2, 2], [3, 3], [7, 4], [4, 7], [12, 12]] {
        let a = matrices(&desk, rows, columns);
        for is_full in [0, 1] {
            let qr = factors("linalg.qr", &a, &[is_full]);
            assert_near(&desk, &desk.two("matmul", &qr[0], &qr[1]), &a);
            assert_orthonormal(&desk, &qr[0]);
            let svd = factors("linalg.svd", &a, &[is_full]);
            assert_orthonormal(&desk, &svd[0]);
            assert_orthonormal(&desk, &transposed(&desk, &svd[2]));
        }
        let svd = factors("linalg.svd", &a, &[0]);
        assert_near(&desk, &desk.two("matmul", &scaled(&svd[0], &svd[1]), &svd[2]), &a);

        let symmetric = desk.two("matmul", &a, &transposed(&desk, &a));
        let symmetric = desk.by("divide", &symmetric, 1000.0);
        let eigen = factors("linalg.eigh", &symmetric, &[]);
        assert_orthonormal(&desk, &eigen[1]);
        assert_near(
            &desk,
            &desk.two("matmul", &scaled(&eigen[1], &eigen[0]), &transposed(&desk, &eigen[1])),
            &symmetric,
        );
    }
}

#[test]
fn a_system_is_solved_and_a_singular_one_is_refused() {
    let desk = Desk::new();
    let a = desk.put(Float64, &[2, 2], &[4.0, 2.0, 2.0, 10.0]);
    let b = desk.put(Float64, &[2, 1], &[8.0, 22.0]);
    assert_eq!(desk.get(&desk.two("linalg.solve", &a, &b)), [1.0, 2.0]);
    assert_eq!(desk.get(&desk.one("linalg.cholesky", &a)), [2.0, 0.0, 1.0, 3.0]);
    assert_eq!(desk.get(&desk.one("linalg.det", &a)), [36.0]);
    let error =
        block_on(desk.apply("linalg.inv", &[of(&desk.put(Float64, &[2, 2], &[1.0; 4]))], &[])).err().unwrap();
    assert_eq!(error.detail("kind"), Some("linalg"), "{error}");
}
