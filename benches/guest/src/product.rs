//! The square matrices that the guest and the native baseline both multiply, and the check of a result.

use half::{bf16, f16};

pub trait Real: Copy + Into<f64> {
    /// The most that a result may be off, as a share of a typical one.
    const TOLERANCE: f64;
    fn of(value: f32) -> Self;
}

macro_rules! reals {
    ($($real:ty, $of:path, $tolerance:literal;)*) => {$(
        impl Real for $real {
            const TOLERANCE: f64 = $tolerance;

            fn of(value: f32) -> Self {
                $of(value)
            }
        }
    )*};
}

// That of `f32` is too tight for TF32.
reals! {
    f16, f16::from_f32, 3e-3;
    bf16, bf16::from_f32, 2e-2;
    f32, f32::from, 5e-5;
    f64, f64::from, 1e-12;
}

/// Seeded values between -1 and 1.
pub fn inputs<T: Real>(side: u32) -> [Vec<T>; 2] {
    let mut state = 1u64;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        T::of((state >> 40) as f32 / (1 << 23) as f32 - 1.0)
    };
    [(); 2].map(|()| (0..side * side).map(|_| next()).collect())
}

/// Whether 512 elements from all over `c` are those of `a * b`.
pub fn is_right<T: Real>(side: u32, [a, b]: &[Vec<T>; 2], c: &[T]) -> bool {
    let side = side as usize;
    (0..512).all(|sample| {
        let row = side - 1 - sample * 1237 % side;
        let column = side - 1 - sample * 2749 % side;
        let wanted: f64 = (0..side).map(|i| a[row * side + i].into() * b[i * side + column].into()).sum();
        (c[row * side + column].into() - wanted).abs() <= T::TOLERANCE * (side as f64).sqrt() / 3.0
    })
}
