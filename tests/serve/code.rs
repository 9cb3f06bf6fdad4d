//! The host memory that a tenant's code takes, and its turns among the compilers.

use rustix::process::Signal;
use serde_json::json;

use crate::rig::process::children;
use crate::rig::{Bystander, Client, Raw, Reply, Server, component, eventually, hash, process};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// A short module whose kernels each inline a binary tree of calls.
fn call_tree(kernels: usize, depth: usize) -> String {
    let mut text = format!("{HEADER}.func f0() {{ .reg .b32 %r; mov.u32 %r, %tid.x; ret; }}\n");
    for level in 1..=depth {
        text += &format!(".func f{level}() {{ call f{0}; call f{0}; ret; }}\n", level - 1);
    }
    for index in 0..kernels {
        text += &format!(".entry k{index}() {{ call f{depth}; ret; }}\n");
    }
    text
}

/// CUDA C++ that keeps the compiler busy until it is stopped, in little memory.
fn endless_source(salt: usize) -> String {
    // The kernel's type is a tree with 2^60 leaves, which the compiler walks.
    let types: String =
        (1..=60).map(|level| format!("typedef P<T{0}, T{0}> T{level};\n", level - 1)).collect();
    format!(
        "template <class A, class B> struct P {{}}; typedef int T0;\n{types}
        template <class T> __global__ void k(T*) {{}} template __global__ void k<T60>(T60*); // {salt}"
    )
}

fn post(client: &Client, route: &str, body: &str) -> Reply {
    client.send("POST", &client.route(route), body)
}

fn begin_post(client: &Client, path: &str, body: &str) -> Raw {
    let mut request = client.open("POST", path, &format!("content-length: {}\r\n", body.len()));
    request.write(body);
    request
}

#[test]
fn code_past_the_limit_is_refused_and_what_is_dropped_is_given_back() {
    let server = Server::with_limits("code-memory = '32MiB'");
    let _good = Bystander::on(&server);
    let bad = server.operator().tenant("bad", json!({}));
    let sparse = format!("{HEADER}.global .b8 table[2][100000000] = {{{{1}}, {{1}}}};");
    let long = format!("{HEADER}//{}", "x".repeat(33 << 20));
    for text in [call_tree(10, 11), call_tree(1, 15), sparse, long] {
        post(&bad, "ptx?keep=1", &text).met("quota-exceeded").met("`code-memory`");
        assert_eq!(bad.call("check?seed=1").ok(), "ok 1");
    }
    // The same kernels fit one at a time, and all at once under a limit of the tenant's own.
    assert_eq!(post(&bad, "ptx", &call_tree(10, 11)).ok(), "10");
    let rich = server.operator().tenant("rich", json!({"limits": {"code-memory": "1GiB"}}));
    assert_eq!(post(&rich, "ptx?keep=1", &call_tree(10, 11)).ok(), "10");
}

#[test]
fn a_component_counts_as_code() {
    let server = Server::with_limits("");
    let _good = Bystander::on(&server);
    let poor = server.operator().empty_tenant("poor", json!({"limits": {"code-memory": "64KiB"}}));
    poor.upload(component()).ok();
    poor.deploy("f", json!({})).refused(413, "quota-exceeded", "`code-memory`");

    let lowered = server.operator().tenant("lowered", json!({}));
    server.operator().api("PATCH", "tenants/lowered", json!({"limits": {"code-memory": "64KiB"}})).ok();
    lowered.call("hello").refused(500, "quota-exceeded", "`code-memory`");
}

#[test]
fn large_modules_push_out_only_their_own_tenants_code() {
    let folder = Server::with_limits("code-memory = '64MiB'").folder.clone();
    let command = Server::command().env("WARPBOX_LOG", "info,warpbox_runtime::module_code=debug");
    let server = Server::launch(command, folder);
    let good = Bystander::on(&server);
    let bad = server.operator().tenant("bad", json!({}));
    let small = call_tree(1, 1);
    let large = |salt: usize| format!("{HEADER}// {salt} {}", "x".repeat(17 << 20));
    assert_eq!(post(&good.client, "ptx", &small).ok(), "1");
    for salt in 0..5 {
        assert_eq!(post(&bad, "ptx", &large(salt)).ok(), "0");
    }
    assert_eq!(post(&good.client, "ptx", &small).ok(), "1");
    assert_eq!(post(&bad, "ptx", &large(0)).ok(), "0");

    let parses = |text: &str| server.log().matches(&format!("parsed {} bytes", text.len())).count();
    eventually("the first large module is parsed again", || parses(&large(0)) == 6);
    assert_eq!(parses(&small), 1);
}

#[test]
fn a_backlog_of_compilations_delays_nobody_else_and_ends_with_its_requests() {
    let server = Server::with_limits("compile-time = '1h'");
    let good = Bystander::on(&server);
    let bad = server.operator().tenant("bad", json!({}));
    let cell = server.operator().cell("shared");
    let backlog: Vec<Raw> =
        (0..16).map(|salt| begin_post(&bad, &bad.route("cuda"), &endless_source(salt))).collect();
    bad.wait_for("compiling", 16);
    // Text of its own keeps it out of the cache.
    let fresh = format!("__global__ void k() {{}} // {}", server.folder.path().display());
    assert_eq!(post(&good.client, "cuda", &fresh).ok(), "compiled");
    // On a busy machine, the backlog's own compilers may be slow to start.
    eventually("the backlog has its compilers", || children(cell).len() >= 2);
    assert!((2..=4).contains(&children(cell).len()));
    // Its guests only wait, so this is its compilers' time.
    eventually("the compilers' time is charged", || bad.used("cpu_seconds") > 1.0);

    drop(backlog);
    bad.becomes_idle();
    eventually("no compiler is left", || children(cell).is_empty());
    assert_eq!(post(&bad, "cuda", &fresh).ok(), "compiled");
}

#[test]
fn a_compilation_that_two_requests_share_lasts_until_both_have_left() {
    let server = Server::with_limits("compile-time = '1h'");
    let _good = Bystander::on(&server);
    let twice = server.operator().tenant("twice", json!({}));
    let cell = server.operator().cell("shared");
    let begin = || begin_post(&twice, &twice.route("cuda"), &endless_source(0));
    let first = begin();
    eventually("a compiler runs", || children(cell).len() == 1);
    let compiler = children(cell);
    let second = begin();
    twice.wait_for("compiling", 2);

    drop(first);
    eventually("the first request is over", || twice.used("running") == 1.0);
    let before = twice.used("cpu_seconds");
    eventually("the compiler goes on", || twice.used("cpu_seconds") > before + 0.2);
    assert_eq!(children(cell), compiler);
    drop(second);
    eventually("the compiler is killed", || children(cell).is_empty());
}

#[test]
fn a_deployment_that_is_abandoned_stops_compiling_and_delays_no_other() {
    let server = Server::with_limits("compile-time = '1h'\nspares = 0");
    let _good = Bystander::on(&server);
    let bad = server.operator().empty_tenant("bad", json!({}));
    // A custom section makes it new to the cache. The compiler is paused, so it never gets there.
    let fresh = [component(), b"\0\x0a\x09abandoned"].concat();
    bad.upload(&fresh).ok();
    let cells = children(server.pid());
    let deployment = json!({"component": hash(&fresh)}).to_string();
    let request = begin_post(&bad, &bad.own("functions/f/versions"), &deployment);
    let mut compiler = None;
    eventually("a compiler runs", || {
        compiler = children(server.pid()).into_iter().find(|pid| !cells.contains(pid));
        compiler.is_some()
    });
    let compiler = compiler.unwrap();
    process::signal(compiler, Signal::STOP);

    assert_eq!(server.operator().tenant("other", json!({})).call("hello").ok(), "hello");
    drop(request);
    eventually("the compiler is killed", || !process::is_alive(compiler));
}
