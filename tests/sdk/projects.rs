//! `warpbox new` and `warpbox build`, whatever the language. C builds fastest, so it stands for all.

use std::fs;

use crate::support::{Project, component, on_device, repository, warpbox, with_tools};

const MANIFEST: &str = "warpbox-guest.toml";
const WITH_HEADER: &str = "#include \"parts/scale.cuh\"
__global__ void saxpy(unsigned n, float a, const float* x, float* y) {
    if (threadIdx.x < n) y[threadIdx.x] += SCALE * a * x[threadIdx.x];
}
";

fn output(project: &Project) -> String {
    on_device("run").arg(project.build()).run().succeeds().out
}

#[test]
fn new_overwrites_nothing() {
    let project = Project::new("c", false).write("main.c", "mine");
    warpbox("new --lang c").arg(&project.root).run().fails("invalid-argument", "already exists");
    warpbox("new --lang go")
        .arg(project.root.join("main.c"))
        .run()
        .fails("invalid-argument", "already exists");
    assert_eq!(project.read("main.c"), "mine");
    assert_eq!(warpbox("new --lang cobol").arg(project.root.join("a")).run().status, Some(2));
    assert!(!project.root.join("a").exists());
}

#[test]
fn new_takes_a_folder_that_has_only_hidden_things() {
    let folder = tempfile::tempdir().unwrap();
    let ignored = folder.path().join(".gitignore");
    fs::create_dir(folder.path().join(".venv")).unwrap();
    fs::write(&ignored, "mine").unwrap();
    let mut new = warpbox("new . --lang c");
    new.0.current_dir(folder.path());
    assert!(new.run().succeeds().out.contains("Next:\n    warpbox build\n"));
    assert_eq!(fs::read_to_string(ignored).unwrap(), "mine\n/build/\n");
}

#[test]
fn an_odd_name_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let name = "-3 \"d\" it's $(ü) {{name}}";
    let within = |args| {
        let mut command = with_tools(args);
        command.0.current_dir(folder.path());
        command
    };
    let advice = within("new --lang C --").arg(name).run().succeeds().out;
    assert!(advice.contains(r#"cd './-3 "d" it'\''s $(ü) {{name}}'"#), "{advice}");
    let built = component(within("build --").arg(name).run());
    assert!(
        built.ends_with("build/app-3-d-it-s-name.wasm") && advice.contains("build/app-3-d-it-s-name.wasm")
    );
    assert_eq!(on_device("run").arg(built).run().succeeds().out, "3x + 2 = 5 8 11\n");
}

#[test]
fn an_edited_kernel_or_header_is_compiled_again_and_never_used_stale() {
    let mut project = Project::new("c", false)
        .write("parts/scale.cuh", "#include \"../factor.h\"\n#include \"more.cuh\"\n")
        .write("parts/more.cuh", "#pragma once\n#include \"more.cuh\"\n#define SCALE (FACTOR + EXTRA)\n")
        .write("factor.h", "#define FACTOR 2\n#ifndef EXTRA\n#define EXTRA 0\n#endif\n");
    let flags = project.read(MANIFEST) + "cuda-flags = [\"-DEXTRA=1\", \"-arch=sm_80\"]\n";
    let factor = project.read("factor.h").replace('2', "3");
    for (path, text, expected) in [
        ("kernels.cu", WITH_HEADER, "8 14 20"),
        ("factor.h", &factor, "11 20 29"),
        (MANIFEST, &flags, "14 26 38"),
    ] {
        // Of the same age as before, as a checkout or an archive may leave it.
        let age = fs::metadata(project.root.join(path)).unwrap().modified().unwrap();
        project = project.write(path, text);
        fs::File::open(project.root.join(path)).unwrap().set_modified(age).unwrap();
        project.builder_without_nvrtc().run().fails("unsupported", "pip install nvidia-cuda-nvrtc");
        assert_eq!(output(&project), format!("3x + 2 = {expected}\n"));
    }
    assert!(project.read("kernels.ptx").contains(".target sm_80"));
    project.builder_without_nvrtc().run().succeeds();

    let project = project.write("parts/more.cuh", "oops\n");
    project.builder().run().fails("compile-failed", "more.cuh(1)");
    project.builder().run().fails("compile-failed", "more.cuh(1)");
}

#[test]
fn a_checkout_as_windows_makes_it_needs_no_compiler() {
    let mut project = Project::new("c", false);
    for path in ["kernels.cu", "kernels.ptx", "main.c", MANIFEST] {
        let text = format!("\u{feff}{}\r\n\r\n", project.read(path).replace('\n', " \r\n"));
        project = project.write(path, text);
    }
    fs::remove_dir_all(project.root.join(".warpbox")).unwrap();
    let built = component(project.builder_without_nvrtc().run());
    assert_eq!(on_device("run").arg(built).run().succeeds().out, "3x + 2 = 5 8 11\n");
}

#[test]
fn the_templates_ptx_is_what_its_source_compiles_to() {
    let project = Project::new("c", false);
    let shipped = project.read("kernels.ptx");
    fs::remove_file(project.root.join("kernels.ptx")).unwrap();
    project.build();
    assert_eq!(project.read("kernels.ptx"), shipped, "run `cargo xtask ptx`");
}

#[test]
fn ptx_is_neither_orphaned_nor_lost() {
    let project = Project::new("c", false);
    fs::rename(project.root.join("kernels.cu"), project.root.join("other.cu")).unwrap();
    project.builder().run().fails("invalid-argument", "a .cu file that is gone");
    fs::rename(project.root.join("other.cu"), project.root.join("kernels.cu")).unwrap();
    let project = project.write("kernels.ptx", ".version 8.0 // mine\n");
    project.builder().run().fails("invalid-argument", "written by hand");
    assert_eq!(project.read("kernels.ptx"), ".version 8.0 // mine\n");
}

#[test]
fn what_is_wrong_with_a_project_is_named() {
    let empty = tempfile::tempdir().unwrap();
    warpbox("build").arg(empty.path()).run().fails("not-found", "warpbox new");
    warpbox("build").arg(empty.path().join("absent")).run().fails("not-found", "absent");
    let mut project = Project::new("c", false);
    let good = project.read(MANIFEST);
    for (from, to, words) in [
        ("format = 1", "format = 2\nnovelty = 1", "upgrade Warpbox"),
        ("http", "htpp", "unknown field `htpp`"),
        ("\"c\"", "\"cobol\"", "rust, python, js, c, go"),
        ("name = \"", "name = \"../", "a file's name"),
        ("format", "cuda-flags = [\"-I/\"]\nformat", "is not allowed"),
    ] {
        project = project.write(MANIFEST, good.replace(from, to));
        project.builder().run().fails("invalid-argument", words);
    }
    let project = project.write(MANIFEST, good).write("main.c", "int main(void) { return oops; }\n");
    let failed = project.builder().run().fails("compile-failed", "main.c:1:25");
    assert_eq!(failed.out, "");
}

#[test]
fn a_project_can_bring_its_own_sdk() {
    let project = Project::new("c", false);
    let manifest = project.read(MANIFEST) + "sdk = \"mine\"\n";
    let project = project.write(MANIFEST, manifest);
    project.builder().run().fails("not-found", "holds no SDK");
    fs::rename(project.root.join(".warpbox/sdk"), project.root.join("mine")).unwrap();
    let header = project.read("mine/include/warpbox.h") + "#define printf(...) puts(\"mine\")\n";
    assert_eq!(output(&project.write("mine/include/warpbox.h", header)), "mine\n");
}

#[test]
fn the_rust_sdk_has_the_workspaces_version() {
    let manifest = fs::read_to_string(repository("guest-sdk/rust/Cargo.toml")).unwrap();
    assert!(manifest.contains(&format!("\nversion = \"{}\"\n", env!("CARGO_PKG_VERSION"))));
}
