use super::*;

const HERE: Call = Call { size: 1000, upload_bytes: 8000, download_bytes: 0 };

/// Makes calls, whose nanoseconds `cost` gives from the side and its number of calls so far. Returns their total,
/// and the calls of each side.
fn run(record: &mut Record, calls: u64, mut cost: impl FnMut(Side, u64) -> u64) -> (u64, [u64; 2]) {
    let (mut total, mut counts) = (0, [0; 2]);
    while counts[0] + counts[1] < calls {
        let choice = record.choose(HERE.size);
        let (time, times) = (cost(choice.side, counts[choice.side as usize]), 1 + u64::from(choice.repeats));
        if choice.waits {
            record.observe(choice, HERE.size, Duration::from_nanos(time), Arc::default());
        }
        counts[choice.side as usize] += times;
        total += time * times;
    }
    (total, counts)
}

fn fresh(call: Call) -> Record {
    Record::new(call, &BTreeMap::new(), true)
}

#[test]
fn trials_cost_a_few_percent_whatever_the_costs() {
    for cpu in [2_000, 40_000, 60_000, 1_000_000, 100_000_000] {
        for gpu in [30_000, 50_000, 5_000_000] {
            let calls = 5000 * cpu.max(gpu) / cpu.min(gpu);
            let (total, counts) =
                run(&mut fresh(HERE), calls.min(100_000), |side, _| [cpu, gpu][side as usize]);
            let best = cpu.min(gpu) * (counts[0] + counts[1]);
            assert!((total - 2 * cpu.max(gpu)) as f64 <= 1.025 * best as f64, "{cpu} and {gpu}: {counts:?}");
        }
    }
}

#[test]
fn compiling_and_outliers_do_not_decide() {
    let cost = |side, count| match (side, count) {
        (Side::Cpu, _) => 100_000,
        (Side::Gpu, 0) => 500_000_000,
        (Side::Gpu, count) if count % 3 == 2 => 20_000_000,
        (Side::Gpu, _) => 30_000,
    };
    let (_, [cpu, _]) = run(&mut fresh(HERE), 10_000, cost);
    assert!(cpu < 150, "{cpu}");
}

#[test]
fn a_change_of_costs_is_followed_both_ways() {
    let mut record = fresh(HERE);
    for (gpu, winner) in [(30_000, 1), (400_000, 0), (30_000, 1)] {
        let (_, counts) = run(&mut record, 20_000, |side, _| [100_000, gpu][side as usize]);
        assert!(counts[winner] > 18_000, "{counts:?}");
    }
}

#[test]
fn reading_a_result_later_counts_against_the_gpu() {
    let mut record = fresh(HERE);
    let on_gpu = |_: &u32| {
        let (choice, tab) = (record.choose(HERE.size), Arc::new(AtomicU64::new(0)));
        record.observe(
            choice,
            HERE.size,
            Duration::from_micros([500, 100][choice.side as usize]),
            tab.clone(),
        );
        tab.store([0, 900_000][choice.side as usize], Relaxed);
        choice.side == Side::Gpu
    };
    assert!((2..60).contains(&(0..1000).filter(on_gpu).count()));
}

#[test]
fn a_twin_that_never_finishes_is_seldom_tried() {
    let mut record = fresh(Call { download_bytes: 9000, ..HERE });
    let on_gpu = |_: &u32| {
        let choice = record.choose(HERE.size);
        if choice.side == Side::Cpu {
            record.observe(choice, HERE.size, Duration::from_millis(1), Arc::default());
        }
        choice.side == Side::Gpu
    };
    assert!((2..20).contains(&(0..1000).filter(on_gpu).count()));
}

#[test]
fn a_clear_winner_is_not_questioned_at_sizes_that_suit_it_better() {
    let mut record = fresh(HERE);
    run(&mut record, 100, |side, _| [10_000_000, 1_000_000][side as usize]);
    let known = BTreeMap::from([(Case::of(HERE), record)]);
    let on_cpu = |call| {
        run(&mut Record::new(call, &known, true), 100, |side, _| [10_000_000, 1_000_000][side as usize]).1[0]
    };
    assert_eq!([8000, 100].map(|size| on_cpu(Call { size, ..HERE })), [0, 2]);
}
