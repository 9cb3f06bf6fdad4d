//! Lenders that have the key, and say what ours never would.

use std::net::TcpListener;
use std::time::Duration;

use bytes::Bytes;
use pollster::block_on;
use warpbox_remote::link::{Channel, Link, Route};
use warpbox_remote::message::{Allowance, Failure, Ran, Reply, Request, Welcome};
use warpbox_remote::{Compression, Key};
use warpbox_runtime::{Arg, Code, Config, Runtime};

use crate::rig::Borrower;
use crate::support::rig::{config, fails, shape, words};

const PATIENCE: Duration = Duration::from_secs(60);

type Answer = fn(&Request, u64) -> Option<Vec<(Reply, Vec<u8>)>>;

fn finished(op: u64) -> (Reply, Vec<u8>) {
    (Reply::Finished { op, failure: None, ran: None }, Vec::new())
}

/// Serves one borrower. Whatever `answer` passes over is said to be done.
fn with_rogue(change: fn(&mut Welcome), answer: Answer, test: impl FnOnce(&Config)) {
    let folder = tempfile::tempdir().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut config = config(&format!("remote:{}", listener.local_addr().unwrap()));
    let path = folder.path().join("key");
    let key = Key::create(&path).and_then(|_| Key::read(&path)).unwrap();
    config.key_file = Some(path);
    let mut welcome = Welcome {
        name: "rogue".into(),
        capability: 80,
        multiprocessors: 1,
        max_shared_bytes: 48 << 10,
        memory_bytes: 1 << 30,
        accelerated: false,
        allowance: Allowance { modules: 0, module_bytes: u64::MAX, all_bytes: 0 },
        kept: Vec::new(),
    };
    change(&mut welcome);
    std::thread::spawn(move || {
        let (channel, ..) =
            Channel::accept(listener.accept().unwrap().0, &key, PATIENCE, |_| Ok(welcome)).unwrap();
        let link = Link::new(Compression::Off, PATIENCE).unwrap();
        link.run(channel, |mut frame, _| {
            while let Some((request, _)) = frame.take::<Request>()? {
                let op = match &request {
                    Request::Launch(launch) => launch.op,
                    Request::Read { op, .. } | Request::Fill { op, .. } => *op,
                    _ => continue,
                };
                for (reply, payload) in answer(&request, op).unwrap_or_else(|| vec![finished(op)]) {
                    link.send(Route::HOST, &reply, Bytes::from(payload));
                }
            }
            Ok(())
        });
    });
    test(&config);
}

fn launch_and_read(borrower: &Borrower) -> warpbox_runtime::Result<Vec<u32>> {
    let out = block_on(borrower.tenant.zeroed(4))?;
    let timing = block_on(borrower.kernel("set").launch_timed(shape(1, 1), &[Arg::I32(1), (&out).into()]))?;
    block_on(timing.elapsed()).and_then(|_| words(&out))
}

#[test]
fn an_impossible_device_is_refused() {
    let changes: [fn(&mut Welcome); 4] = [
        |welcome| welcome.multiprocessors = 0,
        |welcome| welcome.max_shared_bytes = 0,
        |welcome| welcome.memory_bytes = u64::MAX,
        |welcome| welcome.capability = 0,
    ];
    for change in changes {
        with_rogue(
            change,
            |_, _| None,
            |config| {
                fails(Runtime::new(config).map(drop), Code::Unsupported, "cannot exist");
            },
        );
    }
}

#[test]
fn answers_that_do_not_fit_the_questions_lose_the_device() {
    let cases: [(Answer, &str); 5] = [
        (|_, _| None, "fewer bytes than it had asked for"),
        (|_, op| Some(vec![finished(op + 1)]), "it had not asked"),
        (|_, op| Some(vec![finished(op), finished(op)]), "it had not asked"),
        (
            |request, op| {
                matches!(request, Request::Read { .. }).then(|| vec![(Reply::More(op), vec![0; 5])])
            },
            "more bytes than it had asked for",
        ),
        (
            |request, op| {
                matches!(request, Request::Launch(_)).then(|| vec![(Reply::More(op), vec![1; 1 << 20]); 5])
            },
            "more bytes than it had asked for",
        ),
    ];
    for (answer, said) in cases {
        with_rogue(
            |_| {},
            answer,
            |config| {
                fails(launch_and_read(&Borrower::new(config)), Code::DeviceLost, said);
            },
        );
    }
}

#[test]
fn wild_numbers_and_words_are_tamed() {
    let answer: Answer = |request, op| {
        let ran = Some(Ran { nanoseconds: u64::MAX, removed: [u32::MAX; 2], data: u64::MAX, is_cut: false });
        let code = "no-such-code".into();
        let message = format!("\x1b[2J{}", "x".repeat(100_000));
        let failure = Some(Failure { code, message, details: vec![("odd".into(), "\x07".into())] });
        match request {
            Request::Launch(_) => Some(vec![
                (Reply::More(op), vec![0xff; 1001]),
                (Reply::Finished { op, failure: None, ran }, vec![]),
            ]),
            Request::Read { .. } => Some(vec![(Reply::Finished { op, failure, ran }, vec![])]),
            _ => None,
        }
    };
    with_rogue(
        |_| {},
        answer,
        |config| {
            let borrower = Borrower::new(config);
            let error = fails(launch_and_read(&borrower), Code::Other, "?[2Jxxx");
            assert!(error.message().len() <= 4096 && error.details().count() == 0);
            let stats = borrower.runtime.stats();
            assert_eq!([stats.global_checks_kept, stats.global_checks_removed], [0, 1]);
        },
    );
}
