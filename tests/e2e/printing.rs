//! A kernel's `printf`.

use std::io::Write;
use std::sync::{Arc, Mutex};

use pollster::block_on;
use warpbox_runtime::Code::{KernelFault, KernelRejected};
use warpbox_runtime::{Arg, CudaOptions, Kernel, Result};

use crate::support::case;
use crate::support::rig::{Rig, each_variant, fails, shape};

#[derive(Clone, Default)]
struct Captured(Arc<Mutex<Vec<u8>>>);

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Captured {
    fn of(rig: &Rig) -> Self {
        let captured = Self::default();
        rig.tenant.set_output(captured.clone());
        captured
    }

    fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.0.lock().unwrap())).unwrap()
    }
}

fn source(body: &str) -> String {
    format!(
        "#include <assert.h>\nextern \"C\" __global__ void k(unsigned *out, unsigned n) {{ int t = threadIdx.x; {body} }}"
    )
}

fn compile(rig: &Rig, body: &str, flag: &str) -> Result<Kernel> {
    let options = CudaOptions { compiler_flags: vec![flag.into()], ..CudaOptions::default() };
    block_on(async { rig.tenant.module_from_cuda("k.cu", &source(body), options).await?.kernel("k").await })
}

#[test]
fn values_are_formatted_as_c_would() {
    let body = r#"printf("%d %5u|%-4x|%#o %+lld %hhd %c %%\n", -(int)n, n, n, n, -5000000000LL, 200, 'A' + t);
        printf("%.2f %8.3e %g %a|%*d|%-*.*f|%p\n", n / 7.f, 1234.5, 1e-7, 0.5, 4, 7, 6, 1, 2.25, (void *)0);
        printf("%s|%6s|%.2s|%s|%s|%q %\n", n ? "yes" : "no", "ab", "héllo" + 3, (char *)0, (char *)out);
        if (n > 3) printf("large %u\n", n); else printf("small\n");
        out[0] = printf("%d %d\n", 1, 2);"#;
    each_variant(|| {
        for flag in ["-w", "-G"] {
            let rig = Rig::new();
            let text = Captured::of(&rig);
            let kernel = compile(&rig, body, flag).unwrap();
            assert_eq!(rig.launch(&kernel, shape(1, 1), &[0], 26).unwrap(), [2]);
            let wanted = "-26    26|1a  |032 -5000000000 -56 A %\n3.71 1.234e+03 1e-07 0x1p-1|   7|2.2   |(nil)\n\
                yes|    ab|ll|(null)|(not a constant)|%q %\nlarge 26\n1 2\n";
            assert_eq!(text.take(), wanted);
        }
    });
}

#[test]
fn each_tenant_gets_its_own_lines_whole() {
    let rigs = [Rig::new(), Rig::new()];
    let texts = rigs.each_ref().map(Captured::of);
    for (number, rig) in (0..).zip(&rigs) {
        let kernel = compile(rig, r#"printf("%u: %d of %d\n", n, t, blockIdx.x);"#, "-w").unwrap();
        let out = rig.buffer(&[0]);
        for _ in 0..3 {
            block_on(kernel.launch(shape(5, 70), &[Arg::from(&out), Arg::U32(number)])).unwrap();
        }
    }
    for (number, (rig, text)) in rigs.iter().zip(texts).enumerate() {
        block_on(rig.tenant.synchronize()).unwrap();
        let mut wanted: Vec<String> =
            (0..3 * 350).map(|index| format!("{number}: {} of {}", index % 70, index / 70 % 5)).collect();
        let mut lines: Vec<String> = text.take().lines().map(String::from).collect();
        wanted.sort();
        lines.sort();
        assert_eq!(lines, wanted);
    }
}

#[test]
fn a_flood_is_cut_with_a_notice() {
    let rig = Rig::new();
    let text = Captured::of(&rig);
    for call in [r#"printf("%d\n", i % 10)"#, r#"printf("%999999999d\n", i)"#] {
        let kernel =
            compile(&rig, &format!("for (int i = 0; i < n; ++i) {call}; out[0] = 7;"), "-w").unwrap();
        assert_eq!(rig.launch(&kernel, shape(4, 64), &[0], 1000).unwrap(), [7]);
        let flood = text.take();
        assert!(
            (100_000..(1 << 20) + 200).contains(&flood.len()) && flood.ends_with("(`printf-output`)]\n"),
            "{}",
            flood.len()
        );
        rig.launch(&kernel, shape(1, 1), &[0], 1).unwrap();
        assert_eq!(text.take().trim_start(), "0\n");
    }
}

#[test]
fn a_failed_launch_is_heard_but_not_one_that_read_its_results() {
    let rig = Rig::new();
    let text = Captured::of(&rig);
    let out = rig.buffer(&[0]);
    let kernel = compile(&rig, r#"printf("saw %u\n", out[0]); out[0] = 5; assert(n);"#, "-w").unwrap();
    for n in [1, 0, 1] {
        block_on(kernel.launch(shape(1, 1), &[Arg::from(&out), Arg::U32(n)])).unwrap();
    }
    fails(block_on(rig.tenant.synchronize()), KernelFault, "assertion");
    assert_eq!(text.take(), "saw 0\nsaw 5\n");
}

#[test]
fn a_format_must_be_a_literal() {
    let rig = Rig::new();
    fails(compile(&rig, "printf((const char *)out, n);", "-w").map(drop), KernelRejected, "not a constant");
    let shifted = compile(&rig, r#"printf("ab %d" + n, n);"#, "-w").unwrap();
    fails(rig.launch(&shifted, shape(1, 1), &[0], 1), KernelFault, "whole string literal");
}

#[test]
fn the_command_prints_to_its_standard_output() {
    let folder = case::copy("corpus/saxpy");
    std::fs::remove_file(folder.path().join("kernel.ptx")).unwrap();
    std::fs::write(folder.path().join("kernel.cu"), source(r#"printf("n is %u\n", n);"#)).unwrap();
    let launch =
        serde_json::json!({"entry": "k", "grid": 1, "block": 2, "args": [{"null": true}, {"u32": 9}]});
    case::edit(folder.path(), |case| *case = launch);
    let run = |flags| case::run(folder.path(), &folder.path().join("out"), flags).succeeds().out;
    assert_eq!(run(""), "n is 9\nn is 9\n");
    assert!(run("--limit printf-output=10B").starts_with("n is 9\nn i\n[kernel output was cut"));
}
