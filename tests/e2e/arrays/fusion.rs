//! How many launches there are, what is proved of them, and what stays bounded.

use pollster::block_on;
use warpbox_array::Binary::*;
use warpbox_array::Element::*;
use warpbox_array::{Array, Operand, Reduction, Subscript, Unary};
use warpbox_runtime::{Arg, Code, Limits, Runtime, Split, Variant};

use super::{Desk, span};
use crate::support::rig::{config, runtime};
use crate::support::{device, on_gpu};

fn numbers(count: u64) -> Vec<f64> {
    (0..count).map(|index| (index * 7919 % 1009) as f64 / 1009.0).collect()
}

/// One of each kind of kernel, over 512 × 768 elements.
fn assortment(desk: &Desk) -> Vec<Vec<f64>> {
    let x = desk.put(Real64, &[512, 768], &numbers(512 * 768));
    let row = desk.part(&x, &[Subscript::At(3)]);
    let column = desk.part(&x, &[Subscript::Ellipsis, span(0, 1)]);
    let row = desk.vector(&desk.get(&row));
    let chain = || desk.one(Unary::Sqrt, &desk.two(Multiply, &desk.two(Add, &x, &row), &column));
    let shifted = desk.two(
        Subtract,
        &desk.part(&x, &[span(1, None), span(1, None)]),
        &desk.part(&x, &[span(0, -1), span(0, -1)]),
    );
    let backwards = desk.part(&x, &[Subscript::Span { start: None, stop: None, step: -2 }]);
    let updated = block_on(desk.with_slice(
        &x,
        &[span(1, None), span(1, None)],
        Operand::Array(&desk.by(Add, &shifted, 1.0)),
    ));
    let results = [
        chain(),
        desk.one(Unary::Cos, &backwards),
        updated.unwrap(),
        desk.along(Reduction::Sum, &chain(), None),
        desk.along(Reduction::Mean, &chain(), Some(&[0])),
        desk.along(Reduction::Argmax, &chain(), Some(&[1])),
    ];
    results.iter().map(|result| desk.get(result)).collect()
}

#[test]
fn kernels_lose_their_checks_and_split_and_page_with_the_same_bits() {
    let run = |device: String, split| {
        let mut config = config(&device);
        config.variant = Variant::Lean;
        config.split = split;
        let runtime = Runtime::new(&config).unwrap();
        (assortment(&Desk::on(&runtime, Limits::default())), runtime.stats())
    };
    let (wanted, stats) = run("cpu".into(), Split::Never);
    assert_eq!((stats.launches, stats.parts), (8, 8));
    assert_eq!((stats.global_checks_kept, stats.private_checks_kept), (0, 0));
    let (results, stats) = run(format!("{}/4", device()), Split::Always);
    assert!(results == wanted && stats.parts >= 6 * 4, "{stats:?}");
    if !on_gpu() {
        let (results, stats) = run("cpu,memory=1MiB".into(), Split::Never);
        assert!(results == wanted && stats.parts > stats.launches && stats.bytes_evicted > 0, "{stats:?}");
    }
}

#[test]
fn several_results_come_from_one_kernel_that_serves_any_numbers_and_sizes() {
    let mut limits = Limits::default();
    limits.modules = 1;
    let desk = Desk::on(runtime(), limits);
    for (round, count) in [5, 1000, 77].into_iter().enumerate() {
        let values = numbers(count);
        let factor = round as f64 + 0.5;
        let shared = desk.by(Multiply, &desk.vector(&values), factor);
        let results = [desk.by(Add, &shared, 3.0), desk.by(Less, &shared, 0.25)];
        block_on(desk.evaluate(&results)).unwrap();
        assert_eq!(desk.get(&results[0]), values.iter().map(|x| x * factor + 3.0).collect::<Vec<_>>());
        assert_eq!(
            desk.get(&results[1]),
            values.iter().map(|x| f64::from(x * factor < 0.25)).collect::<Vec<_>>()
        );
        assert_eq!(desk.launches(), round as u64 + 1);
    }
    assert_eq!(desk.get(&desk.one(Unary::Negative, &desk.vector(&[2.0]))), [-2.0], "an old kernel makes way");
}

#[test]
fn a_long_loop_runs_in_bounded_pieces() {
    let desk = Desk::new();
    let mut x = desk.vector(&[1.0]);
    let mut y = desk.vector(&[0.0]);
    let mut wanted = [1.0, 0.0];
    for _ in 0..2000 {
        x = desk.two(Subtract, &x, &desk.by(Multiply, &y, 0.01));
        y = desk.two(Add, &y, &desk.by(Multiply, &x, 0.01));
        wanted[0] -= wanted[1] * 0.01;
        wanted[1] += wanted[0] * 0.01;
    }
    assert_eq!([desk.get(&x)[0], desk.get(&y)[0]], wanted);
    for _ in 0..100_000 {
        x = desk.one(Unary::Negative, &x);
    }
    assert_eq!(desk.get(&x)[0], wanted[0]);
    assert!(desk.launches() < 500 && desk.tenant.usage().memory < 1 << 20, "{}", desk.launches());
}

#[test]
fn stencils_watched_loops_and_wide_sums_stay_small() {
    let desk = Desk::new();
    let mut wanted = numbers(200);
    let mut x = desk.vector(&wanted);
    for _ in 0..60 {
        x = desk.two(Add, &desk.part(&x, &[span(1, None)]), &desk.part(&x, &[span(0, -1)]));
        wanted = wanted.windows(2).map(|pair| pair[1] + pair[0]).collect();
    }
    assert_eq!(desk.get(&x), wanted);

    let before = desk.launches();
    let mut most = 1.0;
    let mut x = desk.vector(&[1.0, 0.5]);
    for _ in 0..40 {
        x = desk.by(Multiply, &x, 0.9);
        most *= 0.9;
        assert_eq!(desk.get(&desk.along(Reduction::Max, &x, None)), [most]);
    }
    assert!(
        desk.launches() - before > 70,
        "each step but the last few is stored, so that its kernels repeat"
    );

    let parts: Vec<Array> = (0..300).map(|index| desk.vector(&[index.into(), 1.0])).collect();
    let sum = parts.iter().cloned().reduce(|sum, part| desk.two(Add, &part, &sum)).unwrap();
    assert_eq!(desk.get(&sum), [44_850.0, 300.0]);
    assert_eq!(desk.get(&block_on(desk.concatenate(&parts, 0)).unwrap())[598..], [299.0, 1.0]);
}

#[test]
fn pending_work_does_not_hoard_the_quota() {
    let mut limits = Limits::default();
    limits.gpu_memory = Some(1 << 20);
    let desk = Desk::on(runtime(), limits);
    let chunk = vec![1.0; 1 << 14];
    let sum = (0..40).fold(desk.vector(&chunk), |sum, _| desk.two(Add, &sum, &desk.vector(&chunk)));
    assert_eq!(desk.get(&sum), vec![41.0; 1 << 14]);

    // An array that takes most of the quota can be updated, since that is done in place.
    drop(sum);
    let mut x = desk.vector(&vec![0.0; 100_000]);
    for index in 1..50 {
        let next = desk.by(Add, &desk.part(&x, &[Subscript::At(index - 1)]), 2.0);
        x = block_on(desk.with_slice(&x, &[Subscript::At(index)], Operand::Array(&next))).unwrap();
        drop(next);
        block_on(desk.evaluate(std::slice::from_ref(&x))).unwrap();
    }
    assert_eq!(desk.get(&x)[48..51], [96.0, 98.0, 0.0]);
}

#[test]
fn small_results_that_are_read_late_do_not_keep_their_sources() {
    let mut limits = Limits::default();
    limits.gpu_memory = Some(1 << 20);
    let desk = Desk::on(runtime(), limits);
    let summaries = |round: u32| {
        let x = desk.vector(&vec![round.into(); 1 << 13]);
        [desk.along(Reduction::Max, &desk.by(Add, &x, 1.0), None), desk.part(&x, &[Subscript::At(0)])]
    };
    for (round, pair) in (0..).zip((0..60).map(summaries).collect::<Vec<_>>()) {
        assert_eq!(pair.map(|one| desk.get(&one)[0]), [round + 1, round].map(f64::from));
    }
}

#[test]
fn an_array_is_a_value_whatever_happens_to_its_buffer() {
    let desk = Desk::new();
    let buffer = block_on(desk.tenant.buffer_from_bytes(&[0, 2, 0, 255])).unwrap();
    let view = buffer.slice(0, 4).unwrap();
    let sources =
        [block_on(desk.snapshot(Boolean, &[4], &buffer)), block_on(desk.take(Boolean, &[4], &view))];
    let counts = sources.map(|source| desk.along(Reduction::Sum, &source.unwrap(), None));
    block_on(buffer.fill(&[1])).unwrap();
    assert_eq!(counts.map(|count| desk.get(&count)), [[2.0], [2.0]]);

    let x = desk.vector(&[1.0; 8]);
    let lent = block_on(desk.buffer(&x)).unwrap();
    assert!(block_on(lent.fill(&[0])).is_err());
    let changed = block_on(desk.with_slice(&{ x }, &[Subscript::At(0)], Operand::Real(5.0))).unwrap();
    assert_eq!(desk.get(&changed)[..2], [5.0, 1.0]);
    assert_eq!(block_on(lent.read(0, 8)).unwrap(), 1f64.to_le_bytes());
}

#[test]
fn sums_lose_little_and_indices_pass_32_bits() {
    let desk = Desk::new();
    let count = 1 << 21;
    for (element, tenth, allowed) in [(Real32, 0.1f32.into(), 0.0), (Real64, 0.1, 1e-15)] {
        let tenths = block_on(desk.full(Some(element), &[count], Operand::Real(0.1))).unwrap();
        let sum = desk.get(&desk.along(Reduction::Sum, &tenths, None))[0];
        assert!((sum / (count as f64 * tenth) - 1.0).abs() <= allowed, "{sum}");
    }
    let all = block_on(desk.arange(Real64, 0.0, 1.0, 1 << 37)).unwrap();
    let sparse = desk.part(&all, &[Subscript::Span { start: Some(5), stop: None, step: 1 << 35 }]);
    assert_eq!(desk.get(&sparse), [0.0, 1.0, 2.0, 3.0].map(|index| index * 2f64.powi(35) + 5.0));
    assert_eq!(desk.get(&desk.along(Reduction::Max, &sparse, None)), [3.0 * 2f64.powi(35) + 5.0]);
}

#[test]
fn a_dropped_result_is_reused_unless_it_may_be_spoiled() {
    let desk = Desk::new();
    let x = desk.vector(&numbers(1 << 17));
    let doubled = || desk.get(&desk.by(Multiply, &x, 2.0));
    assert_eq!(doubled()[1], 2.0 * numbers(2)[1]);
    assert_eq!(desk.tenant.usage().memory, 2 << 20, "it is kept");
    let again = block_on(desk.buffer(&desk.by(Multiply, &x, 3.0))).unwrap();
    assert_eq!(desk.tenant.usage().memory, 2 << 20, "and used");

    let text = crate::support::rig::ptx("", "st.global.u32 [%mine], %t; trap;");
    let kernel =
        block_on(block_on(desk.tenant.module_from_ptx("k.ptx", &text)).unwrap().kernel("k")).unwrap();
    let buffer = block_on(desk.tenant.zeroed(again.size())).unwrap();
    block_on(kernel.launch(crate::support::rig::shape(1, 1), &[(&buffer).into(), Arg::U32(0)])).unwrap();
    let spoiled = desk.by(Add, &block_on(desk.take(Real64, &[1 << 17], &{ buffer })).unwrap(), 1.0);
    assert_eq!(
        block_on(block_on(desk.buffer(&{ spoiled })).unwrap().wait()).unwrap_err().code(),
        Code::KernelFault
    );
    assert_eq!(doubled()[1], 2.0 * numbers(2)[1]);
}

#[cfg(target_os = "linux")]
#[test]
fn nvidias_assembler_accepts_the_guarded_kernels() {
    let desk = Desk::new();
    assortment(&desk);
    for element in [Real32, Real64] {
        use Unary::*;
        let x = desk.put(element, &[3], &[0.5; 3]);
        let y = [Tan, Arccos, Cbrt, Expm1, Erf, Erfc, Log1p, Log10, Sinh, Round]
            .iter()
            .fold(x.clone(), |y, operation| desk.one(*operation, &y));
        let y =
            [Power, FloorDivide, Arctan2, Hypot].iter().fold(y, |y, operation| desk.two(*operation, &y, &x));
        let [i, j] = [&x, &y].map(|real| block_on(desk.cast(real, Int32)).unwrap());
        desk.get(
            &[Power, Remainder, RightShift, Less].iter().fold(j, |k, operation| desk.two(*operation, &k, &i)),
        );
    }
    let texts = desk.kernel_texts();
    drop(desk);
    assert!(texts.len() >= 10);
    for text in texts {
        let file = tempfile::Builder::new().suffix(".ptx").tempfile().unwrap();
        std::fs::write(&file, text).unwrap();
        let guarded = crate::support::warpbox("kernel check --emit").arg(file.path()).run().succeeds().out;
        crate::assembly::assemble(&guarded, 90).unwrap();
    }
}
