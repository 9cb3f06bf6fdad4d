//! `warpbox run`, with the scenarios of `tests/guest`.

use std::fs;

use crate::support::{Warpbox, device, guest, json, on_device, warpbox};

fn scenario(args: &str) -> Warpbox {
    on_device("run").arg(guest("test-guest")).args(args)
}

#[track_caller]
fn passes(command: Warpbox) {
    assert_eq!(command.run().succeeds().out, "done\n");
}

macro_rules! scenarios {
    ($($name:ident: $args:literal,)*) => {$(
        #[test]
        fn $name() {
            passes(scenario($args));
        }
    )*};
}

scenarios! {
    buffers_and_views_behave_as_arrays: "buffers",
    large_transfers_arrive_whole: "large-transfers",
    transfers_work_when_pinned_memory_runs_out: "large-transfers --limit pinned-memory=10MiB",
    every_kind_of_argument_arrives: "arguments",
    each_module_has_its_own_variables: "variables",
    kernels_can_be_timed_and_polled: "timing",
    a_deep_queue_gives_the_sequential_result: "flood",
    a_full_queue_makes_calls_wait: "flood --limit queued-operations=8 --limit queued-bytes=10KiB",
    wrong_calls_get_errors_and_change_nothing: "wrong-calls",
    a_fault_spoils_only_what_depends_on_it: "fault",
    the_quota_is_exact: "quota --gpu-memory 1MiB",
    handles_and_modules_are_limited: "counts --limit handles=100 --limit modules=2",
}

#[cfg(target_os = "linux")]
scenarios! {
    a_guest_can_bring_cuda_cpp: "cuda",
}

#[test]
fn a_slow_kernel_times_out_and_holds_up_nothing_else() {
    assert_eq!(scenario("timeout --kernel-timeout 1s").run_alone().succeeds().out, "done\n");
}

#[test]
fn cancelling_and_copying_get_through_while_every_stream_is_busy() {
    assert_eq!(scenario("busy --kernel-timeout 500ms").run_alone().succeeds().out, "done\n");
}

#[test]
fn a_full_device_says_so_and_goes_on() {
    passes(
        warpbox("run")
            .arg(guest("test-guest"))
            .args(&format!("out-of-memory --limit evicted-memory=8MiB --device {},memory=8MiB", device())),
    );
}

#[test]
fn without_nvrtc_ptx_works_and_cuda_cpp_says_how_to_get_it() {
    let nowhere = tempfile::tempdir().unwrap();
    let cache = tempfile::tempdir().unwrap();
    for name in ["no-compiler", "variables"] {
        passes(scenario(name).env("WARPBOX_CUDA", nowhere.path()).env("WARPBOX_CACHE_DIR", cache.path()));
    }
    assert!(
        warpbox("doctor")
            .env("WARPBOX_CUDA", nowhere.path())
            .run()
            .succeeds()
            .out
            .contains("pip install nvidia-cuda-nvrtc")
    );
}

#[test]
fn failures_that_the_guest_never_saw_are_reported_at_its_exit() {
    assert_eq!(scenario("unseen").run().fails("kernel-fault", "without looking").out, "done\n");
    scenario("leave-work --kernel-timeout 200ms").run().fails("timed-out", "kernel `spin`");
}

#[test]
fn a_guest_is_stopped_at_its_limits() {
    scenario("loop --timeout 1500ms").run().fails("timed-out", "--timeout");
    scenario("sleep --timeout 200ms").run().fails("timed-out", "--timeout");
    scenario("recurse").run().fails("other", "the guest stopped");
    scenario("grow --guest-memory 32MiB").run().fails("quota-exceeded", "--guest-memory");
    passes(scenario("grow --guest-memory 100MiB"));
}

#[test]
fn a_guest_keeps_its_exit_code() {
    let ran = scenario("fail").run();
    assert_eq!((ran.status, &ran.err[..]), (Some(1), ""));
}

#[test]
fn a_guest_gets_only_what_it_is_granted() {
    let echo = scenario("echo --env A=1=2 --env B --env UNSET -- --flag x").env("B", "b").env("SECRET", "s");
    assert_eq!(echo.run().succeeds().out, "[\"--flag\", \"x\"] [(\"A\", \"1=2\"), (\"B\", \"b\")]\ndone\n");

    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("granted")).unwrap();
    fs::write(root.path().join("granted/inside"), "yes").unwrap();
    fs::write(root.path().join("outside"), "no").unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink("../outside", root.path().join("granted/link")).unwrap();
    let grant = format!("{}::/data", root.path().join("granted").display());
    let cat = scenario("cat /data/inside /data/../outside /data/link")
        .arg(root.path().join("outside"))
        .arg("--dir")
        .arg(grant);
    assert_eq!(cat.run().succeeds().out, "Some(\"yes\")\nNone\nNone\nNone\ndone\n");
}

#[test]
fn compiled_code_is_cached_and_a_damaged_entry_is_rebuilt() {
    let cache = tempfile::tempdir().unwrap();
    let run = || {
        scenario("variables")
            .env("WARPBOX_CACHE_DIR", cache.path())
            .env("WARPBOX_LOG", "warpbox=debug")
            .run()
            .succeeds()
            .err
    };
    run();
    let entries: Vec<_> =
        fs::read_dir(cache.path().join("compiled")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!entries.is_empty());
    let second = run();
    for entry in &entries {
        assert!(second.contains(&format!("cache hit: {}", entry.display())), "{second}");
        let mut bytes = fs::read(entry).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(entry, bytes).unwrap();
    }
    assert_eq!(run().matches("rebuilding the damaged").count(), entries.len());
    assert!(!run().contains("damaged"));
}

#[test]
fn reports_are_written_even_when_the_run_fails() {
    let folder = tempfile::tempdir().unwrap();
    let [stats, graph] = ["stats.json", "graph.dot"].map(|name| folder.path().join(name));
    scenario("unseen")
        .arg("--stats")
        .arg(&stats)
        .arg("--graph")
        .arg(&graph)
        .run()
        .fails("kernel-fault", "set");
    assert_eq!(json(stats)["launches"], 1);
    assert!(fs::read_to_string(graph).unwrap().contains("[label=\"set\\nkernel-fault\", color=red]"));
}

#[cfg(unix)]
#[test]
fn files_load_from_granted_directories_only() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    fs::create_dir(&data).unwrap();
    fs::write(folder.path().join("canary"), "secret").unwrap();
    std::os::unix::fs::symlink("../canary", data.join("out")).unwrap();
    passes(scenario("store --gpu-memory 1MiB --dir").arg(format!("{}::data", data.display())));
}

#[test]
fn an_interface_that_the_host_lacks_fails_only_when_it_is_called() {
    let ran = scenario("replaced").run();
    assert!(
        ran.err.contains("`warpbox:gpu/arrays@0.1.0`, which this host lacks; build it again"),
        "{}",
        ran.err
    );
}
