//! Modules and stored files are sent once by each borrower.

use std::path::Path;

use pollster::block_on;
use warpbox_runtime::{Arg, Code, Compression, Limits, Runtime};

use crate::rig::{Borrower, KERNELS, Lender, payloads};
use crate::support::rig::{fails, ptx, shape, words};

#[test]
fn a_borrower_sends_a_module_and_a_stored_file_once_and_another_borrower_sends_its_own() {
    let lender = Lender::start("");
    let file = payloads::make("random", 9 << 20);
    let homes = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let run = |home: &Path, tenant: &str| {
        let mut config = lender.config(lender.address);
        config.cache_directory = Some(home.into());
        config.compression = Compression::Off;
        let borrower = Borrower::new(&config);
        let sent = || borrower.runtime.stats().wire_bytes_sent as usize;
        borrower.check();
        let for_module = sent();
        let tenant = borrower.runtime.named_tenant(tenant, Limits::default());
        let buffer = block_on(tenant.zeroed(file.len() as u64)).unwrap();
        let stored = file.clone();
        let read = move |offset: u64, piece: &mut [u8]| {
            piece.copy_from_slice(&stored[offset as usize..][..piece.len()]);
            Ok(())
        };
        block_on(buffer.write_stored(read)).unwrap();
        assert!(block_on(buffer.read(0, buffer.size())).unwrap() == file);
        [for_module > KERNELS.len(), sent() - for_module > file.len() / 100]
    };
    assert_eq!(run(homes[0].path(), "ann"), [true, true]);
    assert_eq!(run(homes[0].path(), "ann"), [false, false]);
    assert_eq!(run(homes[1].path(), "ann"), [true, true]);
    assert_eq!(run(homes[0].path(), "bob"), [false, true]);
}

#[test]
fn a_guest_that_loads_a_file_again_in_a_later_run_does_not_send_it() {
    let lender = Lender::start("");
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("weights"), payloads::make("random", 1 << 20)).unwrap();
    let stats = folder.path().join("stats.json");
    let dir = format!("{}::.", folder.path().display());
    let sent = || {
        let command = lender.command("run").arg(crate::support::guest("test-guest")).args("load weights");
        command.arg("--dir").arg(&dir).arg("--stats").arg(&stats).run().succeeds();
        crate::support::json(&stats)["wire_bytes_sent"].as_u64().unwrap()
    };
    assert!(sent() > 1 << 20 && sent() < 8 << 10);
}

/// A shared cache of compiled code would tell, by its speed, what another borrower has sent.
#[test]
fn no_two_borrowers_share_compiled_code() {
    let text = |realm| {
        let module =
            warpbox_ptx::Module::parse(&warpbox_ptx::Source::in_realm("k", ptx("", ""), realm)).unwrap();
        let valid = warpbox_ptx::Valid::new(module.link("k").unwrap(), 0).unwrap();
        warpbox_ptx::Guarded::new(&valid, &Default::default()).text()
    };
    assert!(text(Some(1)) == text(Some(1)) && text(Some(1)) != text(Some(2)) && text(Some(1)) != text(None));
}

#[test]
fn modules_past_the_lenders_limit_take_turns_and_one_too_large_is_refused() {
    let lender = Lender::start("--limit modules=2 --limit ptx-size=64KiB --limit local-memory=1KiB");
    let runtime = Runtime::new(&lender.config(lender.address)).unwrap();
    let tenant = runtime.tenant(Limits::default());
    let load =
        |text: &str| block_on(async { tenant.module_from_ptx("k.ptx", text).await?.kernel("k").await });
    let adding = |number| {
        format!("ld.global.u32 %r0, [%mine]; add.u32 %r0, %r0, {number}; st.global.u32 [%mine], %r0;")
    };
    let padding = |number: usize| format!("/* {} */", "x".repeat(10_000 * number));
    let kernels: Vec<_> =
        (1..=5).map(|number| load(&ptx(&padding(number), &adding(number))).unwrap()).collect();
    let sum = block_on(tenant.zeroed(4)).unwrap();
    let launch = |kernel: &warpbox_runtime::Kernel| {
        block_on(kernel.launch(shape(1, 1), &[(&sum).into(), Arg::U32(0)]))
    };
    for kernel in kernels.iter().cycle().take(15) {
        launch(kernel).unwrap();
    }
    assert_eq!(words(&sum).unwrap(), [45]);

    fails(load(&ptx(&padding(7), "")).map(drop), Code::QuotaExceeded, "is 64.0 KiB (`ptx-size`)");
    let body =
        ".local .b32 cells[1024]; mad.wide.u32 %d0, %n, 4, 0; mov.u64 %d1, cells; add.u64 %d0, %d0, %d1;
        ld.local.u32 %r0, [%d0]; st.global.u32 [%mine], %r0;";
    launch(&load(&ptx("", body)).unwrap()).unwrap();
    fails(words(&sum), Code::KernelRejected, "on the lender");
}

#[test]
fn kernels_past_the_lenders_code_memory_take_turns_and_one_too_large_is_refused() {
    // Each kernel is charged a quarter of this, for its proofs.
    let lender = Lender::start("--limit code-memory=1MiB");
    let runtime = Runtime::new(&lender.config(lender.address)).unwrap();
    let tenant = runtime.tenant(Limits::default());
    let sum = block_on(tenant.zeroed(4)).unwrap();
    let load = |body: &str| {
        block_on(async { tenant.module_from_ptx("k.ptx", &ptx("", body)).await?.kernel("k").await }).unwrap()
    };
    let run = |kernel: &warpbox_runtime::Kernel| {
        block_on(kernel.launch(shape(1, 1), &[(&sum).into(), Arg::U32(0)])).unwrap();
        words(&sum)
    };
    let kernels: Vec<_> =
        (1..=8).map(|number| load(&format!("red.global.add.u32 [%mine], {number};"))).collect();
    for kernel in kernels.iter().cycle().take(16) {
        run(kernel).unwrap();
    }
    assert_eq!(words(&sum).unwrap(), [72]);
    fails(run(&load(&"st.global.u32 [%mine], 1;".repeat(10_000))), Code::QuotaExceeded, "`code-memory`");
}
