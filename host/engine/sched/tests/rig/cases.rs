//! What moves, and what stays, in cases that can be worked out by hand.

use warpbox_sched::fleet::*;
use warpbox_sched::*;

use super::job::Kind;
use super::{LOST, Rig};
use crate::check;

const LAUNCH: Kind = Kind::Launch { parts: 1, fails: false };

fn ample(devices: usize, has_peers: bool) -> Rig {
    Rig::new(&vec![1 << 20; devices], |_, _| has_peers, Policy::default())
}

/// Runs what is queued, and returns the bytes that were moved since the last call.
fn moved(rig: &mut Rig) -> u64 {
    rig.finish();
    rig.moves.drain(..).map(|(_, range, _)| range.end - range.start).sum()
}

fn end(mut rig: Rig) {
    for (buffer, size) in rig.sizes.clone() {
        rig.read(buffer, 0..size);
        rig.release(buffer);
    }
    rig.finish();
    check(rig);
}

#[test]
fn only_missing_bytes_move_and_twice_where_there_is_no_peer_link() {
    for (has_peers, hops) in [(true, 1), (false, 2)] {
        let mut rig = ample(2, has_peers);
        let buffer = rig.create(4096);
        for (device, range, mode, bytes) in [
            (0, 0..4096, Mode::Replace, 0),
            (1, 100..1100, Mode::Read, 1000),
            (1, 0..4096, Mode::Read, 3096),
            (0, 10..30, Mode::Update, 0),
            (1, 0..4096, Mode::Read, 20),
        ] {
            rig.submit(device, LAUNCH, vec![Need::new(buffer, range, mode)], false);
            assert_eq!(moved(&mut rig), hops * bytes);
        }
        end(rig);
    }
}

#[test]
fn read_only_data_is_replicated() {
    let mut rig = ample(4, true);
    let buffer = rig.create(4096);
    rig.park(buffer, 0..4096);
    for bytes in [4 * 4096, 0] {
        for device in 0..4 {
            rig.submit(device, LAUNCH, vec![Need::new(buffer, 0..4096, Mode::Read)], false);
        }
        assert_eq!(moved(&mut rig), bytes);
    }
    end(rig);
}

#[test]
fn a_copy_of_a_lost_copy_does_not_hide_a_good_one() {
    let mut rig =
        Rig::new(&[1 << 20; 4], |from, to| [(0, 1), (0, 2), (2, 3)].contains(&(from, to)), Policy::default());
    let buffer = rig.create(4096);
    let whole = |mode| vec![Need::new(buffer, 0..4096, mode)];
    rig.submit(0, LAUNCH, whole(Mode::Replace), false);
    rig.submit(1, LAUNCH, whole(Mode::Read), false);
    rig.finish();
    for device in [2, 3] {
        rig.submit(device, LAUNCH, whole(Mode::Read), false);
    }
    rig.lose(0);
    rig.submit(3, LAUNCH, whole(Mode::Read), false);
    rig.finish();
    let outcomes = rig.results[3..].iter().map(|seen| seen.clone().unwrap().0);
    assert_eq!(Vec::from_iter(outcomes), [Outcome::Inherited(LOST), Outcome::Done]);
    end(rig);
}

#[test]
fn a_split_stencil_moves_only_halos() {
    const ROW: u64 = 512;
    const BAND: u64 = 8 * ROW;
    let mut rig = ample(4, true);
    let grids = [(); 2].map(|()| rig.create(4 * BAND));
    rig.park(grids[0], 0..4 * BAND);
    for step in 0..8 {
        for band in 0..4 {
            let rows = band * BAND..(band + 1) * BAND;
            let with_halo = rows.start.saturating_sub(ROW)..(rows.end + ROW).min(4 * BAND);
            let needs = vec![
                Need::new(grids[step % 2], with_halo, Mode::Read),
                Need::new(grids[1 - step % 2], rows, Mode::Write),
            ];
            rig.submit(band as usize, LAUNCH, needs, true);
        }
        let bytes = moved(&mut rig);
        assert!(step < 2 || bytes == 6 * ROW, "step {step} moved {bytes}");
    }
    assert!(rig.stores.values().all(|store| store.window.end - store.window.start <= BAND + 2 * ROW));
    end(rig);
}

#[test]
fn paging_keeps_shared_data_and_overlaps_copies_with_kernels() {
    const BAND: u64 = 2048;
    let mut rig = Rig::new(&[4 * BAND], |_, _| true, Policy::default());
    let shared = rig.create(BAND);
    let large = rig.create(16 * BAND);
    rig.park(shared, 0..BAND);
    rig.park(large, 0..16 * BAND);
    for band in 0..16 {
        let needs = vec![
            Need::new(shared, 0..BAND, Mode::Read),
            Need::new(large, band * BAND..(band + 1) * BAND, Mode::Update),
        ];
        rig.submit(0, LAUNCH, needs, true);
    }
    let mut overlapped = 0;
    while let runnable @ [first, ..] = &rig.runnable()[..] {
        let mut is_kernel = |index: &usize| {
            matches!(rig.fleet.payload(rig.held[*index].ticket.op()), Some(Payload::Requested { .. }))
        };
        overlapped += usize::from(is_kernel(first) && !runnable.iter().all(is_kernel));
        rig.run(*first, false);
    }
    assert!(overlapped >= 8, "{overlapped} of 16 kernels had a copy beside them");
    assert_eq!(rig.moves.iter().filter(|(buffer, ..)| *buffer == shared).count(), 1);
    assert_eq!(rig.moves.iter().filter(|(.., purpose)| *purpose == Purpose::Evict).count(), 13);
    end(rig);
}

#[test]
fn a_short_launch_may_be_split_to_save_gathering_its_data() {
    const BAND: u64 = 200_000;
    for second_device in [0, 1] {
        let mut rig = ample(2, true);
        let buffer = rig.create(2 * BAND);
        for (device, band) in [(0, 0..BAND), (second_device, BAND..2 * BAND)] {
            rig.submit(device, LAUNCH, vec![Need::new(buffer, band, Mode::Replace)], true);
        }
        rig.finish();
        let cost = Cost { kind: 99, units: 1.0 };
        let needs = [Need::new(buffer, 0..2 * BAND, Mode::Read)];
        let device = rig.fleet.place(rig.now, &needs, cost).unwrap();
        assert_eq!(rig.fleet.may_pay_to_split(device, &needs, cost), second_device == 1);
    }
}

#[test]
fn scattered_writes_leave_few_pieces_to_track() {
    for devices in [1, 2] {
        let mut rig = ample(devices, true);
        let buffer = rig.create(8192);
        if devices == 2 {
            rig.submit(1, Kind::Write, vec![Need::new(buffer, 0..8192, Mode::Replace)], false);
        }
        for index in 0..1500 {
            rig.submit(
                0,
                Kind::Write,
                vec![Need::new(buffer, 2 * index..2 * index + 1, Mode::Replace)],
                false,
            );
            rig.finish();
        }
        assert!(rig.fleet.locate(buffer, 0..8192).len() <= 2);
        end(rig);
    }
}

#[test]
fn a_far_device_gets_only_work_that_pays_for_bringing_its_results_back() {
    let model = |first_alike, capacity, speed, link| Model {
        capacity,
        speed,
        first_alike,
        upload: link,
        download: link,
        peers: vec![None; 2],
    };
    let near = model(0, 1 << 22, 1e9, Link { latency: 1e-5, bytes_per_second: 1e10 });
    let far = model(1, 1 << 30, 1e12, Link { latency: 0.04, bytes_per_second: 1e6 });
    let mut fleet =
        Fleet::<super::Task>::new(vec![near, far], Policy::default(), 1 << 30, Default::default());
    let [small, large] = [1 << 20, 1 << 23].map(|size| fleet.create(size).unwrap());
    assert_eq!([small, large].map(|buffer| fleet.destination(buffer, 0..256)), [Some(0), Some(1)]);

    // The results take 1.09 s to come back, and the near device does 1e9 units in a second.
    let needs = [Need::new(small, 0..1 << 20, Mode::Replace)];
    let places =
        [1.0, 1e9, 1.2e9].map(|units| fleet.place(Default::default(), &needs, Cost { kind: 1, units }));
    assert_eq!(places, [Some(0), Some(0), Some(1)]);
    let half = |start: u64| [Need::new(small, start..start + (1 << 19), Mode::Replace)];
    let splits = [5e8, 5e9].map(|units| {
        let whole = Cost { kind: units as u64, units };
        let piece = Cost { kind: units as u64, units: units / 2.0 };
        let halves = [half(0), half(1 << 19)];
        let offers = [0, 1].map(|device| Offer { device, needs: &halves[device], cost: piece });
        fleet.pays_to_split(0, &needs, whole, &offers)
    });
    assert_eq!(splits, [false, true]);
}

#[test]
fn launches_that_share_a_small_input_spread_over_the_devices_that_have_their_large_ones() {
    let mut rig = ample(2, true);
    let [large, small] = [400_000, 100].map(|size| rig.create(size));
    let needs = [Need::new(large, 0..400_000, Mode::Read), Need::new(small, 0..100, Mode::Read)];
    rig.submit(0, Kind::Write, vec![Need::new(large, 0..400_000, Mode::Replace)], false);
    rig.submit(0, Kind::Write, vec![Need::new(small, 0..100, Mode::Replace)], false);
    rig.submit(1, LAUNCH, vec![needs[0].clone()], false);
    rig.finish();
    rig.now += std::time::Duration::from_secs(1);
    // The first device has both inputs, but now a queue too.
    rig.submit(0, LAUNCH, needs.to_vec(), false);
    assert_eq!(rig.fleet.place(rig.now, &needs, Cost { kind: 99, units: 1.0 }), Some(1));
}
