//! The example runs another example.

use std::path::Path;
use std::process::Command;

#[test]
fn it_runs_a_guest_that_launches_a_kernel() {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let target = scratch.parent().unwrap();
    let mut build = Command::new(env!("CARGO"));
    build
        .args("build --locked --release --target wasm32-wasip2 -p saxpy --target-dir".split(' '))
        .arg(target);
    assert!(build.status().unwrap().success());

    let mut host = Command::new(env!("CARGO_BIN_EXE_own-host"));
    host.env("WARPBOX_CACHE_DIR", scratch.join("cache")).arg(target.join("wasm32-wasip2/release/saxpy.wasm"));
    let output = host.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.stdout, b"3 * 1 + 2 = 5, 1000000 times\n");
}
