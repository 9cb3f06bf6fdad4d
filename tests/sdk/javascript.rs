//! The JavaScript SDK. The scenarios of `js/command` check themselves, and then print `done`.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::binary::json;
use crate::support::{PATIENT, Project, Ran, Served, Warpbox, eventually, grant, on_device, repository};

/// Built, and compiled into the cache, once.
static SCENARIOS: LazyLock<PathBuf> = LazyLock::new(|| {
    let project = Project::new("js", false).overlay("tests/sdk/js/command");
    // As Windows saves them.
    let saved = |name| format!("\u{feff}{}", project.read(name).replace('\n', "\r\n"));
    let app = saved("app.js");
    let programs = saved("programs.ts");
    let project = project.write("app.js", app).write("programs.ts", programs);
    let kept = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("js-scenarios.wasm");
    fs::copy(project.build(), &kept).unwrap();
    on_device("run").args(PATIENT).arg(&kept).args("-- handled").run().succeeds();
    kept
});

static FUNCTION: LazyLock<PathBuf> = LazyLock::new(|| {
    let project = Project::new("js", true).overlay("tests/sdk/js/function");
    let kept = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("js-function.wasm");
    fs::copy(project.build(), &kept).unwrap();
    // The first server compiles it for the others.
    Served::new(&kept);
    kept
});

fn scenario(flags: &str, name: &str) -> Warpbox {
    on_device("run").args(flags).arg(&*SCENARIOS).arg("--").arg(name)
}

#[track_caller]
fn passes(run: Warpbox) {
    assert_eq!(run.run().succeeds().out, "done\n");
}

macro_rules! scenarios {
    ($($test:ident: $name:literal $flags:literal,)*) => {$(
        #[test]
        fn $test() {
            passes(scenario($flags, $name));
        }
    )*};
}

scenarios! {
    buffers_take_every_kind_of_array: "elements" "",
    views_share_their_elements: "views" "",
    large_transfers_cross_in_chunks: "chunks" "",
    products_take_strides_and_batches: "products" "",
    numbers_must_fit_their_parameters: "numbers" "",
    pointers_and_structures_are_passed: "pointers" "",
    shapes_cover_their_threads: "shapes" "",
    modules_have_variables: "modules" "",
    cuda_takes_options: "cuda" "",
    disposal_gives_back_the_quota: "disposal" "--gpu-memory 64MiB",
    collected_buffers_give_back_the_quota: "collection" "--gpu-memory 64MiB",
    long_loops_keep_to_their_memory: "steadiness" "--guest-memory 64MiB --limit handles=50",
    arrays_have_shapes_and_types: "arrayBasics" "",
    arrays_come_from_buffers_and_in_chunks: "arrayTransfers" "",
    array_expressions_agree_with_javascript: "arrayExpressions" "",
    arrays_have_every_type: "arrayTypes" "",
    functions_of_elements_are_numpys: "arrayFunctions" "",
    arrays_are_indexed_and_assigned_to: "arrayIndexing" "",
    views_of_arrays_share_memory: "arrayViews" "",
    kernels_write_to_arrays: "arraysInKernels" "",
    an_array_of_a_read_only_buffer_is_that_buffer: "arraysInPlace" "--gpu-memory 24MiB",
    arrays_are_reshaped_and_rearranged: "arrayShapes" "",
    arrays_are_reduced_and_scanned: "arrayStatistics" "",
    arrays_are_sorted_and_counted: "arraySearches" "",
    products_and_network_parts_are_right: "arrayProducts" "",
    matrices_are_solved_and_factored: "arrayLinalg" "",
    a_seed_gives_the_same_numbers: "arrayRandom" "",
    a_compiled_function_is_traced_once_for_each_kind_of_call: "compiledTraces" "",
    compiled_functions_take_and_return_structures: "compiledForms" "",
    the_function_runs_where_a_twins_integers_wrap: "wrappingTwins" "",
    bigints_and_numbers_are_the_same_on_both_sides: "bigIntTwins" "",
    checked_and_compiled_twins_keep_no_handles: "steadyTwins" "--limit handles=25",
    callers_cannot_tell_auto: "callers" "--env WARPBOX_OFFLOAD=auto",
    callers_cannot_tell_the_cpu: "callers" "--env WARPBOX_OFFLOAD=cpu",
    callers_cannot_tell_the_gpu: "callers" "--env WARPBOX_OFFLOAD=gpu",
    callers_cannot_tell_a_check: "callers" "--env WARPBOX_OFFLOAD=check",
    a_check_finds_a_wrong_twin: "mismatches" "",
    unread_results_do_not_use_up_the_quota: "abandonment" "--gpu-memory 8MiB",
    bad_bytes_in_text_are_replaced: "texts" "",
    files_in_forms_keep_their_bytes: "forms" "",
    rejections_that_are_handled_are_not_told: "handles" "",
}

#[test]
fn files_are_loaded_and_limits_told() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bytes"), [1, 0, 2, 0, 3]).unwrap();
    let run = on_device("run --gpu-memory 64MiB --kernel-timeout 7s").arg("--dir");
    passes(run.arg(format!("{}::/data", folder.path().display())).arg(&*SCENARIOS).args("-- files"));
}

#[test]
fn models_take_plain_values_and_arrays() {
    let run = on_device("run --limit handles=25").arg(grant("tests/data", "/data"));
    passes(run.arg(&*SCENARIOS).args("-- models"));
}

#[test]
fn offloaded_results_stay_on_the_device() {
    let folder = tempfile::tempdir().unwrap();
    let stats = folder.path().join("stats.json");
    passes(on_device("run").arg("--stats").arg(&stats).arg(&*SCENARIOS).args("-- residence"));
    let stats = json(stats);
    assert_eq!([&stats["bytes_uploaded"], &stats["bytes_downloaded"]], [8000, 8000]);
}

#[test]
fn the_function_takes_the_place_of_a_twin_that_fails() {
    let ran = scenario("", "failingTwins").run().succeeds();
    assert_eq!(ran.out, "done\n");
    assert_eq!(ran.err.matches("warning: the GPU twin").count(), 3, "{}", ran.err);
    for (name, failure) in [
        ("throwing", "RangeError: no such thing"),
        ("refused", "error[invalid-argument]"),
        ("faulting", "error[kernel-fault]"),
    ] {
        let warning = format!("the GPU twin of `{name}` failed, so it ran on the CPU: {failure}");
        assert!(ran.err.contains(&warning), "{}", ran.err);
    }
}

#[test]
fn a_command_has_arguments_variables_input_and_an_exit_code() {
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, "one\r\n\nné").unwrap();
    let mut run = scenario("--env COLOUR=green", "echo").arg("two wörds");
    run.0.stdin(input.reopen().unwrap());
    let Ran { status, out, err } = run.run();
    assert_eq!(
        out,
        "[[\"echo\",\"two wörds\"],{\"COLOUR\":\"green\"},\"one\",\"\",\"né\",null]\ndone\nlate\n"
    );
    assert!(
        err.starts_with("Buffer<Int8Array>(2) RangeError: logged\n    at echo (programs.ts:5)\n"),
        "{err}"
    );
    assert_eq!(status, Some(42));
}

#[test]
fn what_nobody_catches_is_shown_with_its_line() {
    scenario("", "thrown").run().fails("access-denied", "\n    at thrown (programs.ts:18)\n");
    for name in ["dropped", "timer"] {
        let Ran { status, err, .. } = scenario("", name).run();
        assert!(err.starts_with("Uncaught TypeError: broken\n    at broken (programs.ts:14)\n"), "{err}");
        assert_eq!(status, Some(1));
    }
    assert_eq!(scenario("", "handled").run().succeeds().out, "caught\ndone\n");
}

#[test]
fn every_unhandled_rejection_is_told() {
    let ways = "kept callback method executor subclass chain resolved combined resolvers generator builtIn";
    for way in ways.split(' ') {
        let Ran { status, err, .. } = scenario("", "loses").arg(way).run();
        let error = if way == "method" { "SyntaxError" } else { "RangeError: lost" };
        assert!(status == Some(1) && err.starts_with(&format!("Uncaught {error}")), "{way}: {err}");
    }
}

#[test]
fn fetch_follows_redirects_within_the_allow_list() {
    let next = Served::new(&FUNCTION);
    let other = Served::new(&FUNCTION);
    let denied = TcpListener::bind("127.0.0.1:0").unwrap();
    denied.set_nonblocking(true).unwrap();
    let allowed = format!("--outbound {} --outbound {}", next.authority(), other.authority());
    let places = format!(
        "--env NEXT={} --env OTHER={} --env DENIED=http://{}",
        next.url,
        other.url,
        denied.local_addr().unwrap()
    );
    let caller = Served::start(on_device("serve").args(&allowed).args(&places).arg(&*FUNCTION));
    assert_eq!(caller.ask("GET", "/fetches", ""), (200, "checked".into()));
    assert!(denied.accept().is_err(), "a redirect led past the allow-list");
}

#[test]
fn a_body_that_fails_is_broken_off() {
    let served = Served::new(&FUNCTION);
    let flags = format!("--outbound {} --env NEXT={}", served.authority(), served.url);
    let proxy = Served::start(on_device("serve").args(&flags).arg(&*FUNCTION));
    assert_eq!(proxy.ask("GET", "/proxy/stream?end=close", ""), (200, "start".into()));
    assert_eq!(proxy.ask("PUT", "/proxy/piped", "sent"), (200, "sent".into()));
    assert_eq!(proxy.ask("GET", "/proxy/empty", ""), (204, String::new()));
    assert_eq!(proxy.ask("PUT", "/proxy/seen", "sent"), (200, r#"["PUT","sent",false,null,false]"#.into()));
    for end in ["error", "text", "exit"] {
        assert!(!served.is_whole(&format!("/stream?end={end}")), "{end}");
        assert!(!proxy.is_whole(&format!("/proxy/stream?end={end}")), "{end}");
    }
    eventually("the error is logged", || served.daemon.log().contains("Error: midway"));
}

#[test]
fn a_function_answers_and_keeps_its_errors_to_itself() {
    let served = Served::new(&FUNCTION);
    assert_eq!(served.ask("GET", "/throw", ""), (500, String::new()));
    assert_eq!(served.ask("GET", "/nothing", ""), (500, String::new()));
    let mut reply = served.send("PATCH", "/a/b?c", &[0, 255, 7]);
    assert_eq!((reply.status().as_u16(), reply.body_mut().read_to_vec().unwrap()), (201, vec![7, 255, 0]));
    assert_eq!(reply.headers()["x-seen"], "PATCH /a/b 2");
    assert_eq!(served.ask("GET", "/lose", ""), (200, "answered".into()));
    eventually("the rejection is logged", || served.daemon.log().contains("lost in a function"));

    let allowed = served.authority();
    let relay =
        on_device("serve").arg("--outbound").arg(allowed).arg("--env").arg(format!("NEXT={}", served.url));
    assert_eq!(Served::start(relay.arg(&*FUNCTION)).ask("POST", "/relay", "abc"), (201, "cba".into()));
}

#[test]
fn a_mistake_in_the_source_fails_the_build() {
    for (source, words) in [
        ("let x = ;", "app.js:1:9"),
        ("import './absent.js';", "./absent.js"),
        ("import 'absent';", "absent"),
        ("import { Bufer } from 'warpbox'; Bufer();", "Bufer"),
        ("import 'node:fs';", "does not run on Node"),
    ] {
        Project::new("js", false).write("app.js", source).builder().run().fails("compile-failed", words);
    }
    Project::new("js", false).write("app.ts", "").builder().run().fails("invalid-argument", "exactly one");
}

#[test]
fn the_package_packs_with_its_types() {
    let folder = tempfile::tempdir().unwrap();
    let mut npm = Command::new("npm");
    let packed =
        npm.args(["pack", "--json"]).arg(repository("guest-sdk/js")).current_dir(&folder).output().unwrap();
    let listing = String::from_utf8_lossy(&packed.stdout);
    for file in ["src/index.js", "types/index.d.ts", "text.d.ts"] {
        assert!(listing.contains(&format!("\"{file}\"")), "{packed:?}");
    }
    assert!(folder.path().join(format!("warpbox-{}.tgz", env!("CARGO_PKG_VERSION"))).exists());
}
