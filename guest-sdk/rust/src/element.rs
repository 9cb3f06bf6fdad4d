//! The numbers by which the WIT's `typed-arg` names element types.

use std::any::TypeId;

/// For structures and arrays too, which any kernel takes.
const BYTES: u32 = 0;

pub(crate) fn element_code<T: 'static>() -> u32 {
    let codes = [
        (TypeId::of::<bool>(), 1),
        (TypeId::of::<i8>(), 2),
        (TypeId::of::<u8>(), 3),
        (TypeId::of::<i16>(), 4),
        (TypeId::of::<u16>(), 5),
        (TypeId::of::<i32>(), 6),
        (TypeId::of::<u32>(), 7),
        (TypeId::of::<i64>(), 8),
        (TypeId::of::<u64>(), 9),
        #[cfg(feature = "half")]
        (TypeId::of::<half::f16>(), 10),
        #[cfg(feature = "half")]
        (TypeId::of::<half::bf16>(), 11),
        (TypeId::of::<f32>(), 12),
        (TypeId::of::<f64>(), 13),
    ];
    codes.into_iter().find(|(id, _)| *id == TypeId::of::<T>()).map_or(BYTES, |(_, code)| code)
}
