//! Products that do not fit their buffers.

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use warpbox_runtime::NumberType::F32;
use warpbox_runtime::{Buffer, Code, Limits, Matrix};

use super::case::{TYPES, product};
use super::runtime;
use crate::support::rig::{Rig, fails, words};
use crate::support::{among_others, device};

pub fn matrix(data: &Buffer, row_stride: u64, batch_stride: u64) -> Matrix<'_> {
    Matrix { data, transposed: false, row_stride, batch_stride }
}

#[test]
fn each_mistake_is_named_and_changes_nothing() {
    let rig = Rig::new();
    let stranger = super::runtime("cpu", |_| ()).tenant(Limits::default());
    let [a, b, c] = [(); 3].map(|()| rig.buffer(&[7; 64]));
    let foreign = block_on(stranger.zeroed(256)).unwrap();
    let read_only = c.read_only();
    let odd = a.slice(2, 200).unwrap();
    let short = b.slice(0, 63).unwrap();
    let tail = c.slice(60, 64).unwrap();
    let square = |data| matrix(data, 4, 16);
    let one = [4, 4, 4, 1];
    let invalid = Code::InvalidArgument;
    for (sizes, [a, b, c], code, words) in [
        ([1 << 31, 0, 0, 1], [&a, &b, &c].map(square), invalid, "m = 2147483648"),
        ([0, 0, 0, u32::MAX], [&a, &b, &c].map(square), invalid, "batches = 4294967295"),
        (one, [&odd, &b, &c].map(square), invalid, "`a` starts at byte 2"),
        (one, [&a, &short, &c].map(square), invalid, "`b` takes 64 bytes, and its buffer has 63"),
        ([4, 4, 4, 5], [&a, &b, &c].map(square), invalid, "5 times at a batch stride of 16"),
        (
            [4, 4, 5, 1],
            [&a, &b, &c].map(square),
            invalid,
            "rows of 5 elements, so its row stride cannot be 4",
        ),
        (
            [5, 4, 4, 1],
            [Matrix { transposed: true, ..square(&a) }, square(&b), square(&c)],
            invalid,
            "rows of 5",
        ),
        // These wrap round to small sizes in 64 bits.
        (
            [2, 4, 4, 1],
            [matrix(&a, 1 << 62, 0), square(&b), square(&c)],
            invalid,
            "`a` takes 18446744073709551632",
        ),
        ([4, 4, 4, 2], [square(&a), square(&b), matrix(&c, 4, u64::MAX)], invalid, "`c` takes"),
        ([4, 4, 4, 2], [square(&a), square(&b), matrix(&c, 4, 0)], invalid, "overlap itself"),
        ([4, 4, 4, 2], [square(&a), square(&b), matrix(&c, 4, 15)], invalid, "use at least 16"),
        ([4, 4, 4, 2], [square(&a), square(&b), matrix(&c, 7, 4)], invalid, "overlap itself"),
        ([4, 4, 4, 2], [square(&a), square(&b), matrix(&c, 8, 3)], invalid, "overlap itself"),
        (one, [&c, &b, &c].map(square), invalid, "overlaps `a`"),
        (one, [&a, &tail, &c].map(square), invalid, "overlaps `b`"),
        (one, [&a, &c, &tail].map(square), invalid, "overlaps `b`"),
        (one, [&a, &b, &read_only].map(square), Code::AccessDenied, "read-only"),
        (one, [&a, &foreign, &c].map(square), Code::AccessDenied, "another tenant"),
        (one, [&a, &b, &foreign].map(square), Code::AccessDenied, "another tenant"),
    ] {
        fails(block_on(rig.tenant.gemm(product(F32, sizes), a, b, c)), code, words);
    }
    assert_eq!((words(&c).unwrap(), rig.tenant.usage().launches), (vec![7; 64], 0));
}

/// The CPU device is lost if a product strays, and on any device the bytes around the views must stay.
#[test]
fn whatever_is_accepted_stays_inside_its_views() {
    const SIZES: [u32; 12] = [0, 1, 1, 1, 2, 2, 3, 5, 9, 1 << 16, i32::MAX as u32, u32::MAX];
    const STRIDES: [u64; 14] = [0, 1, 2, 3, 5, 9, 9, 32, 32, 1 << 31, 1 << 32, 1 << 61, 1 << 63, u64::MAX];
    let runtime = runtime(&device(), |_| ());
    let _turn = among_others();
    let tenant = runtime.tenant(Limits::default());
    let mut random = SmallRng::seed_from_u64(2);
    let all = block_on(tenant.buffer_from_bytes(&[0x3c; 4096])).unwrap();
    for _ in 0..30_000 {
        let views = [512, 1536, 2560].map(|at| all.slice(at + 2 * random.random_range(0..2), 508).unwrap());
        let [a, b, c] = views.each_ref().map(|data| {
            let [row_stride, batch_stride] = [(); 2].map(|()| *STRIDES.choose(&mut random).unwrap());
            Matrix { data, transposed: random.random(), row_stride, batch_stride }
        });
        let sizes = [(); 4].map(|()| *SIZES.choose(&mut random).unwrap());
        if let Err(error) =
            block_on(tenant.gemm(product(*TYPES.choose(&mut random).unwrap(), sizes), a, b, c))
        {
            assert_eq!(error.code(), Code::InvalidArgument, "{error}");
        }
    }
    let bytes = block_on(all.read(0, 4096)).unwrap();
    assert!(bytes[..2560].iter().chain(&bytes[3070..]).all(|byte| *byte == 0x3c));
    assert!(runtime.stats().products > 200 && bytes[2560..3070].iter().any(|byte| *byte != 0x3c));
}
