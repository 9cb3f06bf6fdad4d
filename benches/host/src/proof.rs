//! What proofs cost on the host, and how the front end's time grows with the kernel.

use std::fmt::Write;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use warpbox_ptx::{
    Binding, Claims, DEFAULT_LOCAL_BYTES, Guarded, LaunchParams, Memo, Module, Source, Target, Valid,
};

use crate::sample::{interleave, seconds};

fn timed<T>(work: impl FnOnce() -> T) -> Result<f64> {
    seconds(|| {
        black_box(work());
        Ok(())
    })
}

fn validate(module: &Module, entry: &str) -> Option<Valid> {
    module.link(entry).and_then(|kernel| Valid::new(kernel, DEFAULT_LOCAL_BYTES)).ok()
}

fn parse(ptx: &str) -> Result<Module> {
    let source = Source::new("kernel.ptx", ptx);
    Module::parse(&source).map_err(|error| anyhow!(error.render(&source)))
}

fn launch_params<'a>(
    params: &'a [u8],
    bindings: &'a [Binding],
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
) -> LaunchParams<'a> {
    LaunchParams { params, bindings, grid, block, shared_bytes, first_block: [0; 3], blocks: grid }
}

/// The parameters of a corpus case, with each buffer at an address of its own.
fn arguments(valid: &Valid, folder: &Path, args: &[Value]) -> Result<(Vec<u8>, Vec<Binding>)> {
    let mut params = vec![0; valid.kernel().param_bytes()];
    let mut bindings = Vec::new();
    for (param, arg) in valid.kernel().params.iter().zip(args) {
        let mut bytes =
            arg.as_object().and_then(|arg| arg.values().next()?.as_i64()).unwrap_or(0).to_le_bytes().to_vec();
        if let Some(name) = arg["buffer"].as_str() {
            let file = std::fs::read(folder.join(name))?;
            let position = param.offset;
            let size = (file.len() - 10 - usize::from(u16::from_le_bytes([file[8], file[9]]))) as u64;
            let address = u64::from(position + 1) << 32;
            let writable = valid.effect(Target::Argument(position)).writes;
            bindings.push(Binding { position, address, size, writable });
            bytes = address.to_le_bytes().into();
        } else if let Some(text) = arg["bytes"].as_str() {
            bytes = hex::decode(text)?;
        }
        params[param.bytes()].copy_from_slice(&bytes[..param.bytes().len()]);
    }
    Ok((params, bindings))
}

pub fn corpus(corpus: &Path) -> Result<()> {
    let mut fresh = Vec::new();
    let mut repeated = Vec::new();
    let mut proved = 0;
    let mut cases = 0;
    for folder in std::fs::read_dir(corpus)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
    {
        let case: Value = serde_json::from_slice(&std::fs::read(folder.join("case.json"))?)?;
        let module = parse(&std::fs::read_to_string(folder.join("kernel.ptx"))?)?;
        cases += 1;
        let Some(valid) = validate(&module, case["entry"].as_str().context("no entry")?).map(Arc::new) else {
            continue;
        };
        let (params, bindings) =
            arguments(&valid, &folder, case["args"].as_array().context("no arguments")?)?;
        let [grid, block] = ["grid", "block"].map(|key| serde_json::from_value(case[key].clone()));
        let launch =
            launch_params(&params, &bindings, grid?, block?, serde_json::from_value(case["shared"].clone())?);
        let memo = Memo::new(valid.clone());
        let proof = valid.prove(&launch);
        ensure!(memo.prove(&launch).touched == proof.touched, "the remembered proof differs");
        proved += usize::from(valid.removed(&proof.claims).global == valid.global_accesses());

        let mut empty = (0..).map(|_| (0..10).map(|_| Memo::new(valid.clone())).collect::<Vec<_>>());
        let mut miss = || {
            let memos = empty.next().unwrap_or_default();
            let seconds = timed(|| {
                for memo in &memos {
                    black_box(memo.prove(&launch));
                }
            })?;
            Ok(seconds * 1e6 / 10.0)
        };
        let mut hit = || {
            let seconds = timed(|| {
                for _ in 0..1000 {
                    black_box(memo.prove(black_box(&launch)));
                }
            })?;
            Ok(seconds * 1e6 / 1000.0)
        };
        let [miss, hit] = interleave([&mut miss, &mut hit])?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        fresh.push((miss.median(), name.clone()));
        repeated.push((hit.median(), name));
    }
    println!("proof: every global access is proved in {proved} of the corpus's {cases} cases");
    for (what, mut times) in [("a new launch", fresh), ("a repeated launch", repeated)] {
        times.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [low, median, high] = [1, 2, 3].map(|quarter| times[times.len() * quarter / 4].0);
        let (most, name) = &times[times.len() - 1];
        println!(
            "proof of {what}: {median:.3} ({low:.3}-{high:.3}) µs over the cases; the slowest is {name}, at {most:.3}"
        );
    }
    Ok(())
}

/// Pieces that a large kernel is made of. `#` stands for the piece's number.
const PIECES: [(&str, &str); 4] = [
    (
        "straight code",
        "add.s32 %a#, %i, #; mul.wide.s32 %p#, %a#, 4; add.s64 %p#, %p#, %out; ld.global.u32 %a#, [%p#]; add.s32 %sum, %sum, %a#;",
    ),
    (
        "early exits",
        "add.s32 %a#, %i, #; setp.ge.s32 %c#, %a#, %n; @%c# bra end; mad.wide.s32 %p#, %a#, 4, %out; st.global.u32 [%p#], %sum;",
    ),
    (
        "branches",
        "setp.lt.s32 %c#, %at, #; @%c# bra L#; mad.wide.s32 %p#, %at, 4, %out; st.global.u32 [%p#], %sum; L#: max.s32 %at, %at, 1;",
    ),
    (
        "loops",
        "mov.u32 %a#, %i; L#: mad.wide.s32 %p#, %a#, 4, %out; st.global.u32 [%p#], %sum; add.s32 %a#, %a#, 1024; \
         setp.lt.s32 %c#, %a#, %n; @%c# bra L#;",
    ),
];

fn large_kernel(piece: &str, instructions: usize) -> String {
    let count = instructions / piece.matches(';').count();
    let mut ptx = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 out, .param .u32 n) {{
        .reg .b32 %i, %n, %at, %sum, %a<{count}>; .reg .b64 %out, %p<{count}>; .reg .pred %c<{count}>;
        ld.param.u64 %out, [out]; ld.param.u32 %n, [n]; mad.lo.s32 %i, %ctaid.x, %ntid.x, %tid.x; mov.u32 %at, %i;\n"
    );
    for number in 0..count {
        let _ = writeln!(ptx, "{}", piece.replace('#', &number.to_string()));
    }
    ptx + "end: ret; }"
}

pub fn scaling() -> Result<()> {
    let bindings = [Binding { position: 0, address: 1 << 32, size: 1 << 20, writable: true }];
    let params = [&(1u64 << 32).to_le_bytes()[..], &20_000u32.to_le_bytes()].concat();
    let launch = launch_params(&params, &bindings, [64, 1, 1], [256, 1, 1], 0);
    for (name, piece) in PIECES {
        let mut totals = Vec::new();
        for size in [10_000, 100_000] {
            let ptx = large_kernel(piece, size);
            let module = parse(&ptx)?;
            let valid = validate(&module, "k").context("it is refused")?;
            let proved = valid.removed(&valid.prove(&launch).claims).global;
            let times = interleave([
                &mut || seconds(|| parse(&ptx).map(drop)),
                &mut || seconds(|| validate(&module, "k").map(drop).context("it is refused")),
                &mut || timed(|| valid.prove(&launch)),
                &mut || timed(|| Guarded::new(&valid, &Claims::default()).text()),
            ])?;
            let [parse, analyse, prove, guard] = times.map(|time| time.median() * 1e3);
            println!(
                "scaling, {name}, {size} instructions: parse {parse:.1}, analyse {analyse:.1}, prove {prove:.1}, \
                 guard {guard:.1} ms; {proved} of {} accesses proved",
                valid.global_accesses()
            );
            totals.push(parse + analyse + prove + guard);
        }
        println!("scaling, {name}: ten times the kernel takes {:.1} times as long", totals[1] / totals[0]);
    }
    Ok(())
}
