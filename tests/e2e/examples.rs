//! The examples, and the reports of a run.

use std::collections::HashMap;
use std::fs;

use serde_json::json;

use crate::support::{guest, json, on_device};

#[test]
fn saxpy_runs_and_is_counted() {
    let folder = tempfile::tempdir().unwrap();
    let stats = folder.path().join("stats.json");
    let ran = on_device("run --variant lean").arg(guest("saxpy")).arg("--stats").arg(&stats).run().succeeds();
    assert_eq!(ran.out, "3 * 1 + 2 = 5, 1000000 times\n");
    let wanted = json!({
        "launches": 1, "batched_launches": 0, "parts": 1, "products": 0, "library_products": 0,
        "global_checks_kept": 0, "global_checks_removed": 3,
        "private_checks_kept": 0, "private_checks_removed": 0, "bytes_uploaded": 8_000_000,
        "bytes_downloaded": 4_000_000, "bytes_between_devices": 0, "bytes_evicted": 0,
        "wire_bytes_sent": 0, "wire_bytes_received": 0, "round_trips": 0,
    });
    assert_eq!(json(stats), wanted);
}

#[test]
fn the_overrun_is_caught_and_the_program_carries_on() {
    let out = on_device("run").arg(guest("overrun")).run().succeeds().out;
    for words in [
        "offset 4000 of argument 1",
        "squares.cu:4",
        "block (3,0,0), thread (232,0,0)",
        "still holds 7.",
        "is 998001.",
    ] {
        assert!(out.contains(words), "{out}");
    }
}

#[test]
fn the_pipeline_forks_joins_and_draws_its_picture() {
    let folder = tempfile::tempdir().unwrap();
    let [trace, graph] = ["trace.json", "graph.dot"].map(|name| folder.path().join(name));
    let command = on_device("run")
        .arg(guest("image-pipeline"))
        .arg("--dir")
        .arg(format!("{}::.", folder.path().display()));
    command.arg("--trace").arg(&trace).arg("--graph").arg(&graph).run().succeeds();

    let file = std::io::BufReader::new(fs::File::open(folder.path().join("picture.png")).unwrap());
    let mut pixels = vec![0; 768 * 480 * 4];
    png::Decoder::new(file).read_info().unwrap().next_frame(&mut pixels).unwrap();
    let means = [0, 1, 2, 3].map(|channel| {
        pixels.iter().skip(channel).step_by(4).map(|&value| f64::from(value)).sum::<f64>() / (768.0 * 480.0)
    });
    for (mean, wanted) in means.into_iter().zip([45.7, 56.1, 67.2, 255.0]) {
        assert!((mean - wanted).abs() < 0.5, "{means:?}");
    }

    let graph = fs::read_to_string(graph).unwrap();
    let names: HashMap<&str, &str> =
        graph.lines().filter_map(|line| line.trim().strip_suffix("\"];")?.split_once(" [label=\"")).collect();
    let edges: Vec<(&str, &str)> =
        graph.lines().filter_map(|line| line.trim().strip_suffix(';')?.split_once(" -> ")).collect();
    let mut between_kernels: Vec<String> =
        edges.iter().map(|(from, to)| format!("{}>{}", names[from], names[to])).collect();
    between_kernels.sort();
    let wanted = "blur>blur blur>blur blur>compose blur>edges compose>read draw>blur draw>blur draw>compose edges>compose edges>largest largest>compose";
    assert_eq!(between_kernels.join(" "), wanted);

    // In the timeline, nothing starts before what it depends on has ended.
    let trace = json(trace);
    let runs =
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["args"]["operation"].is_u64());
    let spans: HashMap<String, [f64; 2]> = runs
        .map(|run| {
            (format!("n{}", run["args"]["operation"]), ["ts", "dur"].map(|key| run[key].as_f64().unwrap()))
        })
        .collect();
    assert_eq!(spans.len(), names.len());
    for (from, to) in edges {
        assert!(
            spans[from][0] + spans[from][1] <= spans[to][0] + 2.0,
            "{from} {:?}, {to} {:?}",
            spans[from],
            spans[to]
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_ptx_that_guests_carry_is_that_of_their_sources() {
    let repository = crate::support::repository();
    let compiler = crate::support::rig::config("cpu").compiler();
    for stem in [
        "examples/saxpy/src/saxpy",
        "examples/overrun/src/squares",
        "examples/image-pipeline/src/pipeline",
        "tests/guest/src/kernels",
        "tests/guest/src/refused",
        "benches/guest/src/kernels",
        "benches/python/by_hand",
        "benches/workloads/src/kernels",
        "benches/workloads/src/classifiers",
    ] {
        let [source, ptx] = ["cu", "ptx"]
            .map(|extension| fs::read_to_string(repository.join(stem).with_extension(extension)).unwrap());
        let name = format!("{}.cu", stem.rsplit('/').next().unwrap());
        assert!(
            compiler.compile(&name, &source, &Default::default(), 75).unwrap().ptx == ptx,
            "{stem}.ptx is stale; run `cargo xtask ptx`"
        );
    }
}
