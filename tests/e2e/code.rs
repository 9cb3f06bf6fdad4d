//! What the host makes of a module's code: its memory, its header, and its names.

use std::fs;

use crate::support::{case, warpbox};

const HEADER: &str = ".version 8.1\n.target sm_89\n.address_size 64\n";

/// A case that launches one warp of `k(out, n)`, with `n` at zero.
fn case_of(declarations: &str, body: &str) -> tempfile::TempDir {
    let folder = case::copy("faults/bad-gather");
    fs::write(folder.path().join("kernel.ptx"), crate::support::rig::ptx(declarations, body)).unwrap();
    case::edit(folder.path(), |case| {
        case["block"] = serde_json::json!([32, 1, 1]);
        case["args"] = serde_json::json!([{"buffer": "a.npy", "as": "bytes"}, {"i32": 0}]);
    });
    folder
}

fn check(text: &str, flags: &str) -> crate::support::Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), text).unwrap();
    warpbox("kernel check").args(flags).arg(folder.path().join("k.ptx")).run()
}

#[test]
fn a_kernel_that_inlines_past_code_memory_is_refused() {
    let mut functions = ".func f0() { ret; }".to_owned();
    for level in 1..=12 {
        functions += &format!(".func f{level}() {{ call f{0}; call f{0}; ret; }}\n", level - 1);
    }
    let folder = case_of(&functions, "call f12;");
    let run = |limit: &str| {
        case::run(folder.path(), &folder.path().join("out"), &format!("--limit code-memory={limit}"))
    };
    run("2MiB").fails("quota-exceeded", "`code-memory`");
    run("256MiB").succeeds();
}

/// A copy of no bytes touches nothing, but a matrix with a stride of zero does.
#[test]
fn a_stride_that_may_be_zero_keeps_its_check() {
    let store = "wmma.store.d.sync.aligned.row.m16n16k16.global.f32";
    for stride in [
        "setp.ne.u32 %p1, %n, 0; selp.b32 %r1, 16, 0, %p1;",
        "setp.eq.u32 %p1, %n, 0; selp.b32 %r1, 0, 16, %p1;",
    ] {
        let body = format!("{stride} {store} [%out+1048576], {{%n, %n, %n, %n, %n, %n, %n, %n}}, %r1;");
        let folder = case_of("", &body);
        let report = warpbox("kernel check").arg(folder.path().join("case.json")).run().succeeds().out;
        assert!(report.contains("proved: 0 of 1 global accesses"), "{report}");
        let ran = case::run(folder.path(), &folder.path().join("out"), "--variant lean");
        assert_eq!(ran.outcome(), "kernel-fault", "{ran:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_kernel_that_only_decodes_fp8_assembles() {
    let text = format!(
        "{HEADER}.entry k(.param .u64 data) {{ .reg .b16 %h; .reg .b32 %r; .reg .b64 %d; ld.param.u64 %d, [data];
        ld.global.b16 %h, [%d]; cvt.rn.f16x2.e4m3x2 %r, %h; st.global.b32 [%d], %r; ret; }}"
    );
    let guarded = check(&text, "--emit").succeeds().out;
    for capability in [89, 90] {
        crate::assembly::assemble(&guarded, capability).unwrap();
    }
}

#[test]
fn each_of_many_kernels_is_checked_with_its_own_variables() {
    const KERNELS: usize = 20_000;
    let mut text = HEADER.to_owned();
    for index in 0..KERNELS {
        text += &format!(".global .u32 v{index}; .entry k{index}() {{ st.global.u32 [v{index}], 1; ret; }} ");
    }
    let report = check(&text, "").succeeds().out;
    assert_eq!(report.matches(": accepted").count(), KERNELS);
    assert_eq!(report.matches("variable").count(), KERNELS);
    let (_, last) = report.rsplit_once("kernel `").unwrap();
    assert!(last.starts_with("k19999`") && last.contains("`v19999`"), "{last}");
}

#[test]
fn an_untraceable_address_counts_for_the_variables_between_those_that_are_named() {
    let text = format!(
        "{HEADER}.global .u64 before, first, between, last, after;
        .entry k() {{ .reg .b64 %d, %e; ld.global.u64 %d, [first]; mov.u64 %e, last; st.u64 [%d], %e; ret; }}"
    );
    let report = check(&text, "").succeeds().out;
    let is_listed = |name| report.contains(&format!("`{name}`"));
    assert_eq!(
        ["before", "first", "between", "last", "after"].map(is_listed),
        [false, true, true, true, false]
    );
}
