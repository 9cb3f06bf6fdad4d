//! The parts of these two SDKs that the conformance scenario and the templates leave out.

use std::fs;
use std::io::Read;

use crate::support::{PATIENT, Project, Served, on_device, repository};

fn shared(name: &str) -> String {
    fs::read_to_string(repository("tests/sdk/programs").join(name)).unwrap()
}

fn prints_what_is_expected(project: Project) {
    let project = project.write("kernels.cu", shared("kernels.cu")).write("data/abc.txt", "abc");
    let data = format!("{}::/data", project.root.join("data").display());
    let run = on_device("run --gpu-memory 64MiB --guest-memory 128MiB").arg(project.build());
    assert_eq!(run.arg("--dir").arg(data).run().succeeds().out, shared("expected.txt"));
}

#[test]
fn the_rest_of_c() {
    prints_what_is_expected(Project::new("c", false).overlay("tests/sdk/programs/c"));
}

#[test]
fn the_same_as_cpp() {
    let project = Project::new("c", false).write("main.cpp", shared("c/main.c"));
    fs::remove_file(project.root.join("main.c")).unwrap();
    // The SDK needs none of that library, which Zig would take a minute to compile.
    let manifest = project.read("warpbox-guest.toml")
        + "build-flags = [\"-std=c11\", \"-std=c++20\", \"-nostdlib++\"]\n";
    prints_what_is_expected(project.write("warpbox-guest.toml", manifest));
}

#[test]
fn the_rest_of_go() {
    prints_what_is_expected(Project::new("go", false).overlay("tests/sdk/programs/go"));
}

/// Given one argument, `source` exits with 42.
fn keeps_its_exit_code(language: &str, source: &str) {
    let project = Project::new(language, false).write(format!("main.{language}"), source);
    let run = on_device("run").args(PATIENT).arg(project.build()).arg("one").run();
    assert_eq!(run.status, Some(42), "{run:?}");
}

#[test]
fn c_keeps_its_exit_code() {
    keeps_its_exit_code("c", "int main(int count, char **args) { return 40 + count; }\n");
    keeps_its_exit_code("c", "int main(void) { return 42; }\n");
}

#[test]
fn go_keeps_its_exit_code() {
    keeps_its_exit_code(
        "go",
        "package main\n\nimport \"os\"\n\nfunc main() { os.Exit(40 + len(os.Args)) }\n",
    );
}

fn serves(language: &str) {
    let project = Project::new(language, true).overlay(format!("tests/sdk/programs/{language}-http"));
    let served = Served::new(&project.build());
    assert_eq!(served.ask("PATCH", "/a/b?c=%20", ""), (201, "PATCH /a/b?c=%20".into()));
    let whole = served.send("GET", "/", b"");
    assert_eq!([&whole.headers()["x-seen"], &whole.headers()["content-length"]], ["green", "5"]);
    assert_eq!(served.ask("GET", "/flush", ""), (201, "GET /flush".into()));
    assert_eq!(served.ask("GET", "/fail", ""), (500, String::new()));

    let body: Vec<u8> = (0..3_000_000).map(|i| (i % 251) as u8).collect();
    let mut echoed = Vec::new();
    served.send("POST", "/echo", &body).body_mut().as_reader().read_to_end(&mut echoed).unwrap();
    assert!(echoed == body);

    let broken = served
        .try_send("GET", "/flush-then-fail", b"")
        .and_then(|mut reply| reply.body_mut().read_to_string());
    assert!(broken.is_err(), "{broken:?}");
}

#[test]
fn c_serves() {
    serves("c");
}

#[test]
fn running_a_function_points_to_serve() {
    let project = Project::new("c", true);
    on_device("run").arg(project.build()).run().fails("invalid-argument", "start it with `warpbox serve`");
}

#[test]
fn go_serves() {
    serves("go");
}
