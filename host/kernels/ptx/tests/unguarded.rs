//! The scan of a module that is to run as written.

use std::cell::Cell;
use std::path::Path;

use warpbox_ptx::ir::Param;
use warpbox_ptx::{Meter, Module, Source, Unguarded};

const HEADER: &str = ".version 9.0\n.target sm_90a\n.address_size 64\n";
const HOPPER: &str = include_str!("../../../../tests/data/kernels/hopper.ptx");

fn scan(text: &str) -> Result<Unguarded, String> {
    let source = Source::new("test.ptx", text);
    Unguarded::scan(&source).map_err(|error| error.render(&source))
}

fn places(params: &[Param]) -> Vec<(u32, u32)> {
    params.iter().map(|param| (param.offset, param.layout.size)).collect()
}

#[test]
fn it_agrees_with_the_parser_on_the_corpus() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/data/corpus");
    let files = std::fs::read_dir(corpus).unwrap().map(|entry| entry.unwrap().path().join("kernel.ptx"));
    let mut kernels = 0;
    let mut variables = 0;
    for text in files.filter_map(|path| std::fs::read_to_string(path).ok()) {
        let scanned = scan(&text).unwrap();
        let parsed = Module::parse(&Source::new("", text)).unwrap();
        assert!(scanned.kernels().map(|(symbol, _)| symbol).eq(parsed.kernel_names()));
        for (symbol, params) in scanned.kernels() {
            let Ok(kernel) = parsed.link(symbol) else { continue };
            assert_eq!(places(params), places(&kernel.params));
            kernels += 1;
        }
        for variable in scanned.used_variables() {
            let by_parser = parsed.find_variables(&variable.symbol)[0];
            assert_eq!((variable.start, variable.size), (by_parser.start, by_parser.size));
            variables += 1;
        }
    }
    assert!(kernels >= 68 && variables > 0);
}

#[test]
fn it_reads_declarations_past_what_the_parser_cannot() {
    let text = format!(
        "\u{feff}{HEADER}
        .novel 7;
        .global .u32 idle, busy[3]; .const .f32 fixed = 1.5; .global .b8 $str[2] = {{104, 0}};
        .func (.param .b32 out) f() .pragma \"}}\"; {{ ret; }}
        .global .u64 table[4] = {{f}};
        .entry declared(.param .u32 n);
        // .entry hidden() {{}}
        .visible .entry k(.param .u8 a, .param .align 64 .b8 map[128], .param .u64 .ptr.global p) .maxntid 64 {{
            {{ teleport.b256 {{%x, busy}}, [fixed+4], $str; }} /* }} idle */
        }}\0"
    );
    let source = Source::new("test.ptx", text);
    let reason = Module::parse(&source).unwrap_err();
    let scanned = Unguarded::scan(&source).unwrap();
    let kernels: Vec<_> = scanned.kernels().map(|(symbol, params)| (symbol, places(params))).collect();
    assert_eq!(kernels, [("k", vec![(0, 1), (64, 128), (192, 8)])]);
    assert!(scanned.used_variables().map(|variable| &variable.symbol).eq(["busy", "fixed"]));
    assert_eq!((scanned.private_bytes(), scanned.target()), (32, "sm_90a"));
    assert!(scanned.text().starts_with(".version") && scanned.text().ends_with('}'));
    assert_eq!(scanned.signature("k").unwrap().1.kernel().bounds.max_threads, Some(64));
    assert_eq!(scanned.into_refused(&reason).link("k").unwrap_err().message(), reason.message());
}

#[test]
fn what_cannot_run_even_as_written_is_refused() {
    for (text, words) in [
        (".global .attribute(.managed) .u32 x;", "managed memory"),
        (".entry k() { .global .u32 x; }", "inside functions"),
        (".entry k() { .MACRO }", "macros"),
        ("#include \"other.ptx\"", "preprocessor"),
        (".entry k(.param .b8 all[32765]) {}", "up to 32764 bytes"),
        (".entry k(.param .b8 a[1099511627776], .param .b8 b[1099511627776]) {}", "up to 32764 bytes"),
        (".entry k(.param .b8 none[]) {}", "plain data"),
        (".entry k(.param .texref t) {}", "plain data"),
        (".entry k(.param .align 3 .b8 odd) {}", "power of two"),
        (".entry k() { {", "cut short"),
    ] {
        let error = scan(&format!("{HEADER}{text}")).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn mangled_text_gets_an_answer() {
    let mut accepted = [0, 0];
    for cut in (0..HOPPER.len()).step_by(13) {
        let (before, after) = HOPPER.split_at(cut);
        let insert = ["{", "}", "\"", "(", "[99999999999999999999]", ".entry ", "\0", "é", "/*"][cut % 9];
        for text in [before.into(), format!("{before}{insert}{after}")] {
            let scanned = scan(&text);
            if let Ok(module) = &scanned {
                for (name, _) in module.kernels() {
                    module.signature(name).unwrap();
                }
            }
            accepted[usize::from(scanned.is_ok())] += 1;
        }
    }
    assert!(accepted.iter().all(|count| *count > 100), "{accepted:?}");
}

/// Counts a scan's steps. It asks for memory once for each declaration that it reads and each name that it indexes.
#[derive(Default)]
struct Steps(Cell<usize>);

impl Meter for Steps {
    fn grant(&self, _bytes: usize) -> bool {
        self.0.set(self.0.get() + 1);
        true
    }
}

#[test]
fn its_steps_are_in_proportion_to_the_declarations_and_bodies_take_none() {
    const COUNT: usize = 200_000;
    let steps = |text: String| {
        let steps = Steps::default();
        let scanned = Unguarded::scan_within(&Source::new("", format!("{HEADER}{text}")), &steps).unwrap();
        (scanned, steps.0.get())
    };
    let nested = |depth: usize| format!(".entry k() {}{}", "{".repeat(depth), "}".repeat(depth));
    assert_eq!(steps(nested(1 << 21)).1, steps(nested(1)).1);

    let kernel = |index: usize| format!(".entry k{index}(.param .u64 p) {{ ret; }}");
    let (scanned, for_all) = steps((0..COUNT).map(kernel).collect());
    assert_eq!(scanned.kernels().count(), COUNT);
    assert!((COUNT..=COUNT * steps(kernel(0)).1).contains(&for_all), "{for_all}");

    let variable = |index: usize| format!(".global .u32 v{index}; .func f{index}() {{ use v{index}; }}");
    let (scanned, for_all) = steps((0..COUNT).map(variable).collect());
    assert_eq!(scanned.used_variables().len(), COUNT);
    assert!((COUNT..=COUNT * steps(variable(0)).1).contains(&for_all), "{for_all}");
}

#[test]
fn only_a_kernel_that_waits_for_its_grid_is_cooperative() {
    let rotate = include_str!("../../../../tests/data/forms/grid-sync-rotate/kernel.ptx");
    let text = format!("{rotate}\n.entry plain() {{ ret; }}");
    let scanned = Unguarded::scan(&Source::new("k.ptx", text)).unwrap();
    assert_eq!(["rotate", "plain"].map(|symbol| scanned.is_cooperative(symbol)), [true, false]);
}
