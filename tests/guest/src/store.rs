//! The `store` interface, with a quota of 1 MiB. `data` is granted, and holds `out`, a link to a file beside it.

use std::fs;

use warpbox::ErrorCode::{AccessDenied, InvalidArgument, NotFound, QuotaExceeded};
use warpbox::{Buffer, store};

use crate::fails;

const MIB: u64 = 1 << 20;

fn load(path: &str) -> warpbox::Result<Buffer<u8>> {
    store::load_file(path, ..)
}

pub fn run() -> warpbox::Result<()> {
    fs::write("data/a", b"first").unwrap();
    assert_eq!(load("data/a")?.to_vec()?, b"first");
    fs::write("data/a", b"later").unwrap();
    assert_eq!(load("/data/./a")?.to_vec()?, b"later");
    assert_eq!(store::load_file::<u8>("data/a", 1..3)?.to_vec()?, b"at");
    assert!(store::load_file::<u8>("data/a", 5..)?.is_empty());

    fails(load("data/a")?.fill(0), AccessDenied, "read-only");
    fails(store::load_file::<u8>("data/a", 6..), InvalidArgument, "has 5 bytes");
    fails(store::load_file::<u8>("data/a", 2..u64::MAX), InvalidArgument, "has 5 bytes");
    fails(load("data"), InvalidArgument, "not a plain file");
    fails(load("data/missing"), NotFound, "data/missing");
    fails(load(&"a".repeat(1025)), InvalidArgument, "1024");
    for path in ["data/../canary", "data/out", "canary", "database"] {
        fails(load(path), AccessDenied, "--dir");
    }

    // Two copies would not fit, and one that is in use is not given up.
    fs::write("data/large", vec![7; MIB as usize * 3 / 4]).unwrap();
    let held = [load("data/large")?, load("data/large")?];
    fails(Buffer::<u8>::zeroed(MIB / 2), QuotaExceeded, "quota");
    drop(held);
    Buffer::<u8>::zeroed(MIB)?;

    let value = Buffer::from_slice(&[1u32, 2])?;
    store::put("key", &value)?;
    value.fill(0)?;
    assert_eq!(store::get::<u32>("key")?.unwrap().to_vec()?, [1, 2]);
    store::remove("key")?;
    assert!(store::get::<u32>("key")?.is_none());
    Ok(())
}
