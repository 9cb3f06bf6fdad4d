//! A short run of each fuzzer, and the audit over every kernel of the tests.

use warpbox_fuzz::{Audit, Counts, FrameFuzzer, Fuzzer, KernelFuzzer, ModelFuzzer, ParserFuzzer};
use warpbox_ptx::{DEFAULT_LOCAL_BYTES, Module, Source, Valid};

fn run(mut fuzzer: impl Fuzzer, rounds: u64, least: &[(&str, usize)]) {
    let mut counts = Counts::new();
    for seed in 0..rounds {
        fuzzer.round(seed, &mut counts).unwrap_or_else(|finding| panic!("{finding}\nseed {seed}"));
    }
    assert!(least.iter().all(|(name, least)| counts[name] >= *least), "too little was tested: {counts:?}");
}

#[test]
fn mangled_compiler_output_is_refused_or_contained() {
    run(ParserFuzzer::default(), 3000, &[("accepted kernels", 500)]);
}

#[test]
fn random_kernels_stay_in_their_ranges_and_their_variants_agree() {
    let least = [
        ("launches that succeed", 2000),
        ("launches that fault", 1000),
        ("checks removed", 20_000),
        ("polls removed", 2000),
        ("runs of plans that succeed", 500),
        ("runs of plans that fault", 500),
        ("launches in segments", 2000),
    ];
    run(KernelFuzzer::default(), 1500, &least);
}

#[test]
fn mangled_frames_are_refused_or_stay_within_their_size() {
    let fates = ["compressed frames", "decoded", "garbled", "oversized", "of the wrong size"];
    run(FrameFuzzer::default(), 3000, &fates.map(|fate| (fate, 1000)));
}

#[test]
fn mangled_models_are_refused_or_compile() {
    let fates =
        ["refused as they were read", "refused as they were walked", "compiled", "compiled as batches"];
    run(ModelFuzzer::default(), 10_000, &fates.map(|fate| (fate, 500)));
}

fn audits(texts: &[String]) -> Vec<Audit> {
    let kernels = |text: &String| {
        let module = Module::parse(&Source::new("kernel.ptx", text)).unwrap();
        let validate = |name| Valid::new(module.link(name).ok()?, DEFAULT_LOCAL_BYTES).ok();
        module.kernel_names().filter_map(validate).map(|valid| Audit::new(&valid)).collect::<Vec<_>>()
    };
    texts.iter().flat_map(kernels).collect()
}

#[test]
fn every_access_and_cycle_of_the_corpus_passes_the_audit() {
    let tallies: Vec<_> = audits(ParserFuzzer::default().texts())
        .iter()
        .map(|audit| audit.run().unwrap_or_else(|flaw| panic!("{flaw}")))
        .collect();
    let checks: usize = tallies.iter().map(|tally| tally.checks).sum();
    let polls: usize = tallies.iter().map(|tally| tally.polls).sum();
    assert!(
        tallies.len() >= 85 && checks > 1000 && polls > 50,
        "{} kernels, {checks} checks, {polls} polls",
        tallies.len()
    );
}

/// Changes one line, or gives `None` for a line that it does not suit.
type Sabotage<'a> = &'a dyn Fn(&str) -> Option<String>;

#[test]
fn the_audit_notices_each_check_that_is_removed_or_weakened() {
    let unpredicated = |line: &str| {
        let (_, rest) = line.strip_prefix("\t@")?.split_once(' ')?;
        let is_access = ["ld.", "st.", "atom.", "red.", "cp.async.c", "wmma."]
            .iter()
            .any(|opcode| rest.starts_with(opcode));
        (is_access && !rest.contains("volatile")).then(|| rest.to_owned())
    };
    let replaced = |from: &'static str, to: &'static str| {
        move |line: &str| line.contains(from).then(|| line.replace(from, to))
    };
    let sabotages: [(&str, Sabotage); 5] = [
        ("no predicate", &unpredicated),
        ("a signed bound", &replaced("setp.lt.and.u64", "setp.lt.and.s64")),
        ("a bound that is one too large", &replaced("setp.lt.and.u64", "setp.le.and.u64")),
        ("a poll that a cache can answer", &replaced("ld.volatile.global.v2.u64", "ld.global.v2.u64")),
        ("a poll of the wrong word", &|line| {
            line.contains("ld.volatile.global.v2.u64").then(|| line.replace(']', "+16]"))
        }),
    ];
    // In these, no address is a constant, which would need no check.
    let names =
        "saxpy spmv_csr histogram_shared float4_leaky_relu hash_table_cas transpose wmma_f16_gemm mandelbrot";
    let read = |name| {
        std::fs::read_to_string(format!("{}/../data/corpus/{name}/kernel.ptx", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let audits = audits(&names.split(' ').map(read).collect::<Vec<_>>());
    for (name, sabotage) in sabotages {
        let mut tried = 0;
        for audit in &audits {
            let lines: Vec<&str> = audit.text.lines().collect();
            for (index, changed) in
                lines.iter().enumerate().filter_map(|(index, line)| Some((index, sabotage(line)?)))
            {
                let text = [&lines[..index], &[&changed[..]], &lines[index + 1..]].concat().join("\n");
                assert!(audit.of(&text).is_err(), "{name} goes unnoticed: {changed}");
                tried += 1;
            }
        }
        assert!(tried >= 8, "{name} was tried only {tried} times");
    }
}
