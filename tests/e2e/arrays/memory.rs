//! What arrays share, what they copy, and what they keep.

use pollster::block_on;
use warpbox_array::Element::*;
use warpbox_array::Operand::Real;
use warpbox_array::Subscript::{self, At};
use warpbox_runtime::{Arg, Code, Kernel};

use super::{Desk, code, numbers, of, span};
use crate::support::rig::{ptx, shape};

const MIB: u64 = 1 << 20;

fn kernel(desk: &Desk, body: &str) -> Kernel {
    block_on(block_on(desk.tenant.module_from_ptx("k.ptx", &ptx("", body))).unwrap().kernel("k")).unwrap()
}

#[test]
fn views_see_assignments_and_results_do_not() {
    let desk = Desk::new();
    let table = desk.put(Int32, &[3, 2], &[1.0; 6]);
    let column = desk.with("reshape", &desk.part(&table, &[span(None, None), At(1)]), &[-1, 1]);
    let earlier = [desk.one("copy", &table), desk.one("positive", &column)];
    let lent = block_on(desk.buffer(&table)).unwrap();
    desk.set(&column, &[], Real(5.0));
    assert_eq!(desk.get(&table), [1.0, 5.0, 1.0, 5.0, 1.0, 5.0]);
    assert_eq!(earlier.map(|array| desk.get(&array).iter().sum::<f64>()), [6.0, 3.0]);
    assert_eq!(block_on(lent.read(4, 4)).unwrap(), 1i32.to_le_bytes());
    assert!(block_on(lent.fill(&[0])).is_err());
}

#[test]
fn an_array_that_takes_most_of_the_quota_is_changed_in_place() {
    let desk = Desk::with_quota(MIB);
    let x = desk.put(Float64, &[1000, 100], &numbers(100_000));
    let mut wanted = numbers(100_000);
    let mut sums = Vec::new();
    for row in 1..200 {
        // Each swap reads a row from before it, and each sum is read only at the end.
        let saved = desk.one("copy", &desk.part(&x, &[At(row)]));
        sums.push(desk.along("max", &saved, &[0]));
        desk.set(&x, &[At(row)], of(&desk.part(&x, &[At(0)])));
        desk.set(&x, &[At(0)], of(&saved));
    }
    let places = desk.put(Int64, &[3], &[7.0, 7.0, -1.0]);
    block_on(desk.assign(&x, &[At(999), Subscript::Array(places)], &Real(1.0), Some("add"))).unwrap();
    wanted[..20_000].rotate_right(100);
    wanted[99_907] = wanted[99_907] + 1.0 + 1.0;
    wanted[99_999] += 1.0;
    assert!(desk.get(&x) == wanted);
    assert_eq!(desk.get(&sums[4]), [numbers(600)[500..].iter().copied().fold(0.0, f64::max)]);
}

#[test]
fn a_call_that_lacks_room_midway_can_be_made_again() {
    let desk = Desk::with_quota(MIB);
    let x = desk.vector(&vec![1.0; 50_000]);
    let ballast = block_on(desk.tenant.zeroed(MIB / 2)).unwrap();
    block_on(desk.assign(&x, &[Subscript::Array(desk.put(Int64, &[1], &[0.0]))], &Real(1.0), Some("add")))
        .unwrap();
    let doubled = desk.by("multiply", &{ x }, 2.0);
    let error = desk.bytes(&doubled).unwrap_err();
    assert!(error.code() == Code::QuotaExceeded && error.message().contains("gpu-memory"), "{error}");
    drop(ballast);
    assert_eq!(desk.get(&doubled)[..2], [4.0, 2.0]);
}

#[test]
fn pending_work_does_not_hoard_the_quota() {
    let desk = Desk::with_quota(MIB);
    let chunk = vec![1.0; 1 << 14];
    let sum = (0..40).fold(desk.vector(&chunk), |sum, _| desk.two("add", &sum, &desk.vector(&chunk)));
    assert_eq!(desk.get(&sum), vec![41.0; 1 << 14]);

    let summaries = |round: u32| {
        let x = desk.vector(&vec![round.into(); 1 << 13]);
        [desk.along("max", &desk.by("add", &x, 1.0), &[0]), desk.one("copy", &desk.part(&x, &[At(0)]))]
    };
    for (round, pair) in (0..).zip((0..60).map(summaries).collect::<Vec<_>>()) {
        assert_eq!(pair.map(|one| desk.get(&one)[0]), [round + 1, round].map(f64::from));
    }
}

#[test]
fn only_a_writable_buffer_is_copied() {
    let desk = Desk::with_quota(MIB);
    let buffer = block_on(desk.tenant.buffer_from_bytes(&[0, 2, 0, 255])).unwrap();
    let sources = [
        block_on(desk.of_buffer(Bool, &[4], &buffer)).unwrap(),
        block_on(desk.take_buffer(Bool, &[4], &buffer.clone())).unwrap(),
        block_on(desk.of_buffer(Bool, &[4], &buffer.read_only())).unwrap(),
    ];
    let before = sources.each_ref().map(|source| desk.along("sum", source, &[0]));
    block_on(buffer.fill(&[1])).unwrap();
    assert_eq!(before.map(|count| desk.get(&count)[0]), [2.0; 3]);
    assert_eq!(sources.map(|source| desk.get(&desk.along("sum", &source, &[0]))[0]), [2.0, 2.0, 4.0]);

    let weights = block_on(desk.tenant.zeroed(MIB * 3 / 4)).unwrap().into_final();
    let layers = [0; 4].map(|_| block_on(desk.of_buffer(Float32, &[MIB * 3 / 16], &weights)).unwrap());
    assert_eq!(layers.map(|layer| desk.get(&desk.along("sum", &layer, &[0]))[0]), [0.0; 4]);
}

#[test]
fn a_kernel_writes_to_an_array_and_to_nothing_that_was_made_from_it() {
    let desk = Desk::new();
    let numbering = kernel(&desk, "st.global.u32 [%mine], %t;");
    let x = desk.op("full", &[Real(-1.0)], &[code(Int32), 6]);
    let earlier = desk.one("negative", &x);
    let halves = [span(0, 3), span(3, 6)].map(|half| (0, desk.part(&x, &[half])));
    for buffer in block_on(desk.kernel_buffers(&numbering, &halves)).unwrap() {
        block_on(numbering.launch(shape(1, 3), &[(&buffer).into(), Arg::U32(0)])).unwrap();
    }
    assert_eq!(desk.get(&earlier), [1.0; 6]);
    assert_eq!(desk.get(&desk.with("sort", &x, &[0, 0])), [0.0, 0.0, 1.0, 1.0, 2.0, 2.0]);
    let backwards = [(0, desk.with("flip", &x, &[0]))];
    let error = block_on(desk.kernel_buffers(&numbering, &backwards)).err().unwrap();
    assert!(error.message().contains("not row-major"), "{error}");
}

#[test]
fn a_dropped_result_is_reused_unless_it_may_be_spoiled() {
    let desk = Desk::new();
    let x = desk.vector(&numbers(1 << 17));
    let doubled = || desk.get(&desk.by("multiply", &x, 2.0));
    assert_eq!(doubled()[1], 2.0 * numbers(2)[1]);
    assert_eq!(desk.tenant.usage().memory, 2 * MIB, "it is kept");
    let again = block_on(desk.buffer(&desk.by("multiply", &x, 3.0))).unwrap();
    assert_eq!(desk.tenant.usage().memory, 2 * MIB, "and used");

    let buffer = block_on(desk.tenant.zeroed(again.size())).unwrap();
    let faulty = kernel(&desk, "st.global.u32 [%mine], %t; trap;");
    block_on(faulty.launch(shape(1, 1), &[(&buffer).into(), Arg::U32(0)])).unwrap();
    let spoiled = desk.by("add", &block_on(desk.take_buffer(Float64, &[1 << 17], &{ buffer })).unwrap(), 1.0);
    assert_eq!(desk.bytes(&{ spoiled }).unwrap_err().code(), Code::KernelFault);
    assert_eq!(doubled()[1], 2.0 * numbers(2)[1]);
}
