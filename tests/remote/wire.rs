//! What crosses the link, and what is waited for.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use pollster::block_on;
use warpbox_runtime::{Arg, Compression};

use crate::rig::proxy::{DOWN, Shaping, UP};
use crate::rig::{Borrower, Lender, eventually, many_rounds, payloads};
use crate::support::rig::{shape, words};

/// The link carries one way at a time, so that round trips can be counted with no trust in the borrower.
#[test]
fn a_thousand_writes_and_launches_and_a_read_take_one_round_trip_after_the_handshake() {
    let lender = Lender::start("--limit link-silence=10m");
    let proxy = lender.proxy(Shaping::NONE);
    let mut config = lender.config(proxy.address);
    config.link_silence = Duration::from_secs(600);
    let borrower = Borrower::new(&config);
    let [up, down] = &proxy.directions;
    down.is_held.store(true, SeqCst);

    let step = borrower.buffer(&[0; 256]);
    let sum = borrower.buffer(&[0; 256]);
    for number in 1..=1000u32 {
        block_on(step.write(0, bytemuck::cast_slice(&[number; 256]))).unwrap();
        borrower.add(&step, &sum).unwrap();
    }
    let heard = down.given.load(SeqCst);
    std::thread::scope(|scope| {
        let read = scope.spawn(|| words(&sum));
        eventually("the borrower waits", || borrower.runtime.stats().round_trips == 2);
        // Once all is sent, only heartbeats of 30 bytes at most follow, five a second.
        eventually("it has sent all", || {
            assert_eq!(proxy.connections.load(SeqCst), 1);
            let before = up.given.load(SeqCst);
            std::thread::sleep(Duration::from_millis(700));
            (1..=4 * 30).contains(&(up.given.load(SeqCst) - before))
        });
        assert_eq!((down.given.load(SeqCst), read.is_finished()), (heard, false));
        up.is_held.store(true, SeqCst);
        down.is_held.store(false, SeqCst);
        assert_eq!(read.join().unwrap().unwrap(), [500_500; 256]);
    });
    assert_eq!((borrower.runtime.stats().round_trips, proxy.connections.load(SeqCst)), (2, 1));

    up.is_held.store(false, SeqCst);
    for _ in 0..5 {
        down.is_held.store(true, SeqCst);
        let before = borrower.runtime.stats().round_trips;
        std::thread::scope(|scope| {
            scope.spawn(|| borrower.check());
            eventually("a read is counted", || borrower.runtime.stats().round_trips == before + 1);
            down.is_held.store(false, SeqCst);
        });
    }
}

#[test]
fn a_large_read_starts_to_cross_before_the_borrower_has_heard_anything() {
    let lender = Lender::start("--limit link-silence=10m");
    let proxy = lender.proxy(Shaping::NONE);
    let mut config = lender.config(proxy.address);
    config.link_silence = Duration::from_secs(600);
    config.compression = Compression::Off;
    let borrower = Borrower::new(&config);
    let down = &proxy.directions[DOWN];
    let size = 9 << 20;
    down.is_held.store(true, SeqCst);
    let buffer = block_on(borrower.tenant.zeroed(size)).unwrap();
    block_on(buffer.fill(&[7])).unwrap();
    let read = std::thread::spawn(move || block_on(buffer.read(0, size)));
    eventually("the lender sends the bytes", || down.taken.load(SeqCst) > 100 << 10);
    down.is_held.store(false, SeqCst);
    assert!(read.join().unwrap().unwrap() == vec![7; size as usize]);
}

#[test]
fn small_work_passes_large_transfers_but_not_what_it_depends_on() {
    let lender = Lender::start("");
    // The large buffer would take two minutes each way.
    let proxy = lender.proxy(Shaping::new(2.0, 0));
    let borrower = Borrower::new(&lender.config(proxy.address));
    let noise = payloads::make("random", 32 << 20);

    // A fill and a small write must not overtake the launch that reads the upload that they overwrite.
    let medium = block_on(borrower.tenant.buffer_from_bytes(&noise[..64 << 10])).unwrap();
    let sum = borrower.buffer(&[0; 64]);
    let end = medium.slice((64 << 10) - 256, 256).unwrap();
    borrower.add(&end, &sum).unwrap();
    block_on(end.fill(&[0])).unwrap();
    block_on(end.write(0, &[1, 0, 0, 0])).unwrap();
    assert_eq!(block_on(sum.read(0, 256)).unwrap(), noise[(64 << 10) - 256..64 << 10]);
    assert_eq!(words(&end).unwrap()[..2], [1, 0]);

    let large = block_on(borrower.tenant.buffer_from_bytes(&noise)).unwrap();
    let busy = borrower.spin(many_rounds());
    eventually("the upload is under way", || proxy.directions[UP].given.load(SeqCst) > 200 << 10);
    borrower.check();
    assert!(proxy.directions[UP].given.load(SeqCst) < 16 << 20 && !block_on(large.pending()).is_over());
    drop(busy);
}

#[test]
fn a_small_read_passes_a_large_one() {
    let lender = Lender::start("");
    let proxy = lender.proxy(Shaping::new(2.0, 0));
    let mut config = lender.config(proxy.address);
    config.compression = Compression::Off;
    let borrower = Borrower::new(&config);
    let large = block_on(borrower.tenant.zeroed(8 << 20)).unwrap();
    block_on(large.fill(&[3])).unwrap();
    let reader = std::thread::spawn(move || block_on(large.read(0, 8 << 20)));
    eventually("the download is under way", || proxy.directions[DOWN].given.load(SeqCst) > 100 << 10);
    borrower.check();
    assert!(!reader.is_finished());
}

#[test]
fn every_compression_is_lossless_and_shrinks_what_it_can_both_ways() {
    const SIZE: usize = (2 << 20) + 4;
    let lender = Lender::start("");
    for kind in payloads::KINDS {
        let payload = payloads::make(kind, SIZE);
        let ratios = |compression, shaping| {
            let proxy = lender.proxy(shaping);
            let mut config = lender.config(proxy.address);
            config.compression = compression;
            let borrower = Borrower::new(&config);
            let buffer = block_on(borrower.tenant.buffer_from_bytes(&payload)).unwrap();
            assert!(block_on(buffer.read(1, SIZE as u64 - 2)).unwrap() == payload[1..SIZE - 1]);
            let stats = borrower.runtime.stats();
            let carried = proxy.directions.each_ref().map(|direction| direction.given.load(SeqCst));
            for (counted, carried) in
                [stats.wire_bytes_sent, stats.wire_bytes_received].into_iter().zip(carried)
            {
                assert!(counted.abs_diff(carried) < 1000, "{counted} bytes were counted, of {carried}");
            }
            carried.map(|bytes| SIZE as f64 / bytes as f64)
        };
        let [off, lz4, zstd] =
            [Compression::Off, Compression::Lz4, Compression::Zstd].map(|codec| ratios(codec, Shaping::NONE));
        let auto = ratios(Compression::Auto, Shaping::new(if kind == "activations" { 4.0 } else { 20.0 }, 0));
        // Only regrouping gets the weights past 1.1.
        let least = match kind {
            "photo" => [0.99, 1.02, 1.02],
            "weights" => [0.99, 1.06, 1.12],
            "activations" => [3.0, 5.0, 5.0],
            _ => [0.99; 3],
        };
        for (ratios, least) in [lz4, zstd, auto].into_iter().zip(least) {
            assert!(ratios.iter().all(|ratio| *ratio > least), "{kind}: {lz4:?} {zstd:?} {auto:?}");
        }
        assert!(off.iter().all(|ratio| (0.99..1.0).contains(ratio)), "{kind}: {off:?}");
    }
}

#[test]
fn nothing_readable_crosses_the_link() {
    let lender = Lender::start("");
    let proxy = lender.proxy(Shaping::NONE);
    for direction in &proxy.directions {
        *direction.tap.lock().unwrap() = Some(Vec::new());
    }
    let mut config = lender.config(proxy.address);
    config.compression = Compression::Off;
    let borrower = Borrower::new(&config);
    let secret = b"a secret".repeat(100);
    borrower.check();
    let buffer = block_on(borrower.tenant.buffer_from_bytes(&secret)).unwrap();
    assert_eq!(block_on(buffer.read(0, 800)).unwrap(), secret);
    for direction in &proxy.directions {
        let seen = String::from_utf8_lossy(direction.tap.lock().unwrap().as_ref().unwrap()).into_owned();
        assert!(seen.len() > 800 && seen.starts_with("WARPBOX\n"));
        assert!(["a secret", ".entry", "threads"].iter().all(|word| !seen.contains(word)));
    }
}

#[test]
fn a_slow_link_is_measured_briefly_and_work_stays_off_it() {
    let lender = Lender::start("");
    let proxy = lender.proxy(Shaping::new(1.0, 40));
    let mut config = lender.config(proxy.address);
    // The lender has the more free memory.
    config.devices.push("cpu,memory=64MiB".parse().unwrap());
    let borrower = Borrower::new(&config);
    let probes = borrower.runtime.stats();
    assert!(
        probes.wire_bytes_sent + probes.wire_bytes_received < 100 << 10 && probes.round_trips == 3,
        "{probes:?}"
    );

    let numbers: Vec<u32> = bytemuck::pod_collect_to_vec(&payloads::make("random", 1 << 20));
    for _ in 0..4 {
        let from = borrower.buffer(&numbers);
        let to = block_on(borrower.tenant.zeroed(1 << 20)).unwrap();
        let args = [Arg::I32(0), (&from).into(), (&to).into()];
        block_on(borrower.kernel("shifted").launch(shape(1 << 10, 256), &args)).unwrap();
        assert!(words(&to).unwrap() == numbers);
    }
    // Nor do small writes and fills go there, or launches that read nothing.
    for _ in 0..4 {
        borrower.check();
        let [filled, set] = [(); 2].map(|()| block_on(borrower.tenant.zeroed(256)).unwrap());
        block_on(filled.fill(&[7, 0, 0, 0])).unwrap();
        block_on(borrower.kernel("set").launch(shape(1, 64), &[Arg::I32(7), (&set).into()])).unwrap();
        assert_eq!([words(&filled).unwrap(), words(&set).unwrap()], [[7; 64]; 2]);
    }
    let stats = borrower.runtime.stats();
    assert!(
        stats.wire_bytes_sent < probes.wire_bytes_sent + (32 << 10) && stats.round_trips == 3,
        "{stats:?}"
    );
}
