//! Links that drop, lenders that die, and borrowers that are turned away.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use pollster::block_on;
use warpbox_remote::message::VERSION;
use warpbox_runtime::{Arg, Code, Limits, Policy, Runtime, Split};

use crate::rig::proxy::{DOWN, Shaping, UP};
use crate::rig::{Borrower, Lender, eventually, many_rounds, payloads};
use crate::support::rig::{fails, shape, words};
use crate::support::{data, warpbox};

#[test]
fn a_link_that_is_cut_again_and_again_resumes_with_nothing_run_twice() {
    let lender = Lender::start("");
    let proxy = lender.proxy(Shaping::new(400.0, 2));
    let noise = payloads::make("photo", 1 << 20);
    let borrower = Borrower::new(&lender.config(proxy.address));
    let one = borrower.buffer(&[1; 64]);
    let sum = borrower.buffer(&[0; 64]);
    for round in 1..=12 {
        // In the middle of a record, one way or the other; and besides, wherever it happens to be.
        proxy.directions[round % 2].cut_after.store(150_000 + 7919 * round as u64, SeqCst);
        proxy.directions[1 - round % 2].cut_after.store(0, SeqCst);
        let large = block_on(borrower.tenant.buffer_from_bytes(&noise)).unwrap();
        for launch in 0..100 {
            borrower.add(&one, &sum).unwrap();
            if launch == 8 * round {
                proxy.cut();
            }
        }
        assert!(block_on(large.read(0, large.size())).unwrap() == noise);
        assert_eq!(words(&sum).unwrap(), [100 * round as u32; 64]);
    }
    assert!(proxy.connections.load(SeqCst) > 40);
    drop((one, sum, borrower));
    assert_eq!(lender.logged("a borrower left")["launches"], 1200);
}

/// The lender keeps the time, so a stall is no reason for a kernel to time out.
#[test]
fn a_stalled_link_is_replaced_and_times_nothing_out() {
    let lender = Lender::start("--limit link-silence=1m");
    let mut limits = Limits::default();
    let proxy = lender.proxy(Shaping::NONE);
    let mut config = lender.config(proxy.address);
    limits.kernel_timeout = Duration::from_secs(2);
    config.link_silence = Duration::from_secs(15);
    let borrower = Borrower::with_limits(&config, limits);
    borrower.check();
    proxy.directions[DOWN].is_held.store(true, SeqCst);
    let out = borrower.spin(10);
    eventually("it tries another connection", || proxy.connections.load(SeqCst) > 1);
    proxy.directions[DOWN].is_held.store(false, SeqCst);
    assert_eq!(words(&out).unwrap(), [1]);
}

#[test]
fn a_long_cut_fails_only_its_own_borrower_in_time_and_frees_its_memory() {
    let flags = "--limit link-silence=3s --limit evicted-memory=1KiB --kernel-timeout 1h";
    let lender = Lender::launch(Arc::new(tempfile::tempdir().unwrap()), ",memory=64MiB", flags);
    let proxy = lender.proxy(Shaping::NONE);
    let bystander = lender.borrow();
    let mut config = lender.config(proxy.address);
    config.link_silence = Duration::from_secs(3);
    let take_most = |borrower: &Borrower| {
        let buffer = block_on(borrower.tenant.zeroed(40 << 20))?;
        block_on(buffer.fill(&[7])).and_then(|()| block_on(buffer.read(0, 1))).map(|_| buffer)
    };
    let victim = Borrower::new(&config);
    let hoard = take_most(&victim).unwrap();
    let busy = victim.spin(many_rounds());
    fails(take_most(&bystander).map(drop), Code::OutOfMemory, "on the lender");

    proxy.is_down.store(true, SeqCst);
    proxy.cut();
    let start = Instant::now();
    fails(block_on(hoard.read(0, 1)), Code::DeviceLost, "silent for 3s, which is the limit (`link-silence`)");
    assert!(start.elapsed() < Duration::from_secs(10), "the default limit was used");
    fails(victim.try_sum(), Code::DeviceLost, "is lost");
    drop(busy);
    assert_eq!(lender.logged("silent too long")["bytes_held"], 0);
    take_most(&bystander).unwrap();
    bystander.check();
}

#[test]
fn when_one_of_two_lenders_is_killed_only_what_it_alone_held_fails() {
    let mut doomed = Lender::start("");
    let spared = doomed.twin("");
    let mut config = doomed.config(doomed.address);
    config.devices.extend(spared.config(spared.address).devices);
    config.policy = Policy::RoundRobin;
    config.split = Split::Never;
    config.link_silence = Duration::from_secs(3);
    let borrower = Borrower::new(&config);
    let set = |value| {
        let buffer = block_on(borrower.tenant.zeroed(256)).unwrap();
        block_on(borrower.kernel("set").launch(shape(1, 64), &[Arg::I32(value), (&buffer).into()])).unwrap();
        buffer
    };
    // In turn: on the first, the second, the first, and the second, which so gets a copy of `shared`.
    let alone = set(1);
    let other = set(2);
    let shared = set(3);
    borrower.add(&shared, &other).unwrap();
    block_on(borrower.tenant.synchronize()).unwrap();

    doomed.daemon.kill();
    fails(words(&alone), Code::DeviceLost, &doomed.address.to_string());
    assert_eq!([words(&other).unwrap(), words(&shared).unwrap()], [[5; 64], [3; 64]]);
    borrower.add(&alone, &other).unwrap();
    fails(words(&other), Code::DeviceLost, &doomed.address.to_string());
    block_on(alone.fill(&[4, 0, 0, 0])).unwrap();
    borrower.add(&shared, &alone).unwrap();
    assert_eq!(words(&alone).unwrap(), [7; 64]);
    for _ in 0..4 {
        borrower.check();
    }
}

#[test]
fn a_lender_that_stops_or_starts_again_says_so_at_once() {
    let mut lender = Lender::start("");
    let mut config = lender.config(lender.address);
    config.link_silence = Duration::from_secs(600);
    let borrower = Borrower::new(&config);
    borrower.check();
    lender.daemon.kill();
    let mut lender = lender.twin(&format!("--listen {}", lender.address));
    fails(borrower.try_sum(), Code::DeviceLost, "this session is gone");

    let borrower = Borrower::new(&config);
    borrower.check();
    let pid = rustix::process::Pid::from_child(&lender.daemon.child);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert!(lender.daemon.child.wait().unwrap().success());
    fails(borrower.try_sum(), Code::DeviceLost, "the lender has stopped");
}

#[test]
fn a_lender_that_loses_its_device_tells_its_borrowers_and_starts_again() {
    // No kernel stops as soon as this.
    let lender = Lender::start("--limit cancel-grace=1ns --kernel-timeout 100ms");
    let culprit = lender.borrow();
    let bystander = lender.borrow();
    eventually("the device is lost", || {
        words(&culprit.spin(many_rounds())).unwrap_err().code() == Code::DeviceLost
    });
    lender.logged("starting again");
    fails(bystander.try_sum(), Code::DeviceLost, "cancel-grace");
    eventually("it lends again", || Runtime::new(&lender.config(lender.address)).is_ok());
    lender.borrow().check();
}

#[test]
fn strangers_are_turned_away_while_borrowers_carry_on() {
    let lender = Lender::start("--limit borrowers=2");
    let bystander = lender.borrow();
    let try_at = |address, key: &std::path::Path| {
        let command = warpbox(&format!("kernel run --device remote:{address} --key-file")).arg(key);
        command.arg(data().join("corpus/saxpy/case.json")).arg("--out").arg(lender.folder.path()).run()
    };
    let other_key = lender.folder.path().join("other");
    try_at(lender.address, &other_key).fails("not-found", "copy it from the lender");
    std::fs::write(&other_key, "0123456789abcdef".repeat(4)).unwrap();
    try_at(lender.address, &other_key).fails("access-denied", "the lender has another key");
    lender.logged("the borrower has another key");

    // Each side tells its version, and the other finds the words.
    let greeting = |version: u16| [&b"WARPBOX\n"[..], &version.to_be_bytes()].concat();
    for (said, logged) in
        [(greeting(999), "speaks version 999"), (b"GET / HTTP/1.1\r\n\r\n".into(), "not a Warpbox")]
    {
        let mut stream = TcpStream::connect(lender.address).unwrap();
        let mut answer = Vec::new();
        stream.write_all(&said).unwrap();
        stream.read_to_end(&mut answer).unwrap();
        assert!(answer.starts_with(&greeting(VERSION)));
        drop(stream);
        lender.logged(logged);
    }
    let newer = TcpListener::bind("127.0.0.1:0").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut stream, _) = newer.accept().unwrap();
            stream.write_all(&greeting(999)).and_then(|()| stream.read_to_end(&mut Vec::new()))
        });
        try_at(newer.local_addr().unwrap(), &lender.key_file()).fails("unsupported", "speaks version 999");
    });

    let mute: Vec<_> = (0..200).map(|_| TcpStream::connect(lender.address).unwrap()).collect();
    let second = lender.borrow();
    second.check();
    try_at(lender.address, &lender.key_file()).fails("quota-exceeded", "(`borrowers`)");
    drop((second, mute));
    eventually("its place is free", || try_at(lender.address, &lender.key_file()).outcome() == "ok");
    bystander.check();
}

#[test]
fn bytes_that_are_changed_on_the_way_end_that_session_alone() {
    let lender = Lender::start("");
    let noise = payloads::make("random", 1 << 20);
    let bystander = lender.borrow();
    for (direction, who) in [(UP, "the lender says: refused"), (DOWN, "this borrower refused")] {
        let proxy = lender.proxy(Shaping::NONE);
        let borrower = Borrower::new(&lender.config(proxy.address));
        proxy.directions[direction].garbles.store(true, SeqCst);
        let read =
            block_on(async { borrower.tenant.buffer_from_bytes(&noise).await?.read(0, 1 << 20).await });
        fails(read.map(drop), Code::DeviceLost, &format!("{who} a garbled frame"));
    }
    bystander.check();
}
