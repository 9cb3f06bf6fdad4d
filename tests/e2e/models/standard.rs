//! The standard's own tests of its operators, which `cargo xtask test` installs with the `onnx` package.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use warpbox_model::{Element, HostTensor, Port, Tensor};
use warpbox_runtime::Code;

use super::batches::check_batches;
use super::{Desk, compare};
use crate::support::{complaints, repository};

/// What a model lacks if it is of types that we do not have.
const OTHER_TYPES: [&str; 6] = [
    "strings",
    "complex numbers",
    "8-bit reals",
    "4-bit numbers",
    "2-bit integers",
    "inputs and outputs that are not plain tensors",
];

fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1;
    let value = bytes[..length].iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f));
    *bytes = &bytes[length..];
    value
}

/// A `TensorProto`, decoded apart from the reader that is being tested.
fn read_tensor(path: &Path) -> HostTensor {
    use Element::*;
    let file = std::fs::read(path).unwrap();
    let mut rest = &file[..];
    let mut tensor = HostTensor { element: Float32, shape: Default::default(), data: Vec::new() };
    while !rest.is_empty() {
        let key = varint(&mut rest);
        let number = varint(&mut rest);
        let mut data = if key & 7 == 2 { rest.split_off(..number as usize).unwrap() } else { &[] };
        match key >> 3 {
            1 => tensor.shape.push(number),
            2 => {
                let codes = [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16];
                let elements = [
                    Float32, Uint8, Int8, Uint16, Int16, Int32, Int64, Bool, Float16, Float64, Uint32,
                    Uint64, Bfloat16,
                ];
                tensor.element = elements[codes.iter().position(|code| *code == number).unwrap()];
            }
            4 | 9 | 10 => tensor.data.extend(data),
            5 | 7 | 11 => {
                while !data.is_empty() {
                    tensor.data.extend(&varint(&mut data).to_le_bytes()[..tensor.element.bytes() as usize]);
                }
            }
            _ => {}
        }
    }
    tensor
}

fn cases(suite: &str) -> Vec<PathBuf> {
    let data = match std::env::var_os("WARPBOX_ONNX_TESTS") {
        Some(data) => PathBuf::from(data),
        None => Path::new(env!("CARGO_TARGET_TMPDIR")).join("../numpy/onnx/backend/test/data"),
    };
    let folder = std::fs::read_dir(data.join(suite)).expect("use `cargo xtask test`");
    let mut cases: Vec<PathBuf> = folder.map(|entry| entry.unwrap().path()).collect();
    cases.sort();
    cases
}

/// Those of the standard's own runner, and one unit in the last place for the short reals, which its references round at each step.
fn tolerances(element: Element) -> [f64; 2] {
    match element {
        Element::Bfloat16 => [1e-2, 1.0 / 64.0],
        Element::Float16 => [1e-3, 2e-3],
        _ => [1e-6, 1e-3],
    }
}

/// The same input with its elements moved along. A few numbers are more likely a shape than data, and stay.
fn rotated((name, tensor): &(String, Tensor), places: usize) -> (String, Tensor) {
    let mut data = tensor.viewed().literal().unwrap().0.clone();
    if tensor.size() > 8 {
        data.rotate_left(places * tensor.element().bytes() as usize);
    }
    (
        name.clone(),
        HostTensor { element: tensor.element(), shape: tensor.shape().into(), data }.into_tensor().unwrap(),
    )
}

#[derive(Default)]
struct Tally {
    passed: usize,
    refused: usize,
    missing: BTreeSet<String>,
}

fn check(case: &Path, tally: &Mutex<Tally>) -> Result<(), String> {
    let name = case.file_name().unwrap().to_string_lossy();
    let onnx = std::fs::read(case.join("model.onnx")).unwrap();
    let described = warpbox_onnx::Model::read(Cursor::new(&onnx), onnx.len() as u64, |_| Ok(()))
        .map_err(|error| error.to_string())?;
    if described.missing().iter().any(|missing| OTHER_TYPES.contains(&missing.as_str())) {
        return Ok(());
    }
    let file =
        |kind: &str, place: usize| read_tensor(&case.join(format!("test_data_set_0/{kind}_{place}.pb")));
    let desk = Desk::new();
    let named =
        |(place, port): (usize, &Port)| (port.name.clone(), file("input", place).into_tensor().unwrap());
    let inputs: Vec<_> = described.inputs().iter().enumerate().map(named).collect();
    let outputs = desk.open(&onnx).and_then(|model| desk.infer(&model, &inputs));
    let outputs = match outputs {
        Err(error) if error.code() == Code::Unsupported => {
            let mut tally = tally.lock();
            tally.refused += 1;
            tally
                .missing
                .extend(described.missing().iter().filter(|name| !name.starts_with("opset")).cloned());
            return Ok(());
        }
        outputs => outputs.map_err(|error| error.to_string())?,
    };
    for (place, output) in outputs.iter().enumerate() {
        // These have one draw of NumPy's as their answer, so any zeros and ones are right.
        let tolerances =
            if name.starts_with("test_bernoulli") { [1.0, 0.0] } else { tolerances(output.element) };
        compare(output, &file("output", place), tolerances)
            .map_err(|why| format!("output {place}: {why}"))?;
    }
    // Every operator must also be right in a batch. The functions' expansions use only those that have tests of their own.
    if !name.contains("_expanded") && !name.starts_with("test_bernoulli") {
        let calls: Vec<_> =
            (0..5).map(|turn| inputs.iter().map(|input| rotated(input, turn)).collect()).collect();
        check_batches(&desk, &desk.open(&onnx).unwrap(), &calls)
            .map_err(|why| format!("in a batch: {why}"))?;
    }
    tally.lock().passed += 1;
    Ok(())
}

fn run(suite: &str) -> Tally {
    let filter = std::env::var("WARPBOX_ONNX_FILTER").unwrap_or_default();
    let mut cases = cases(suite);
    cases.retain(|case| case.to_string_lossy().contains(&filter));
    let tally = Mutex::default();
    let wrong = complaints(&cases, |case| {
        check(case, &tally).map_err(|why| format!("{}: {why}", case.file_name().unwrap().display()))
    });
    let tally = tally.into_inner();
    println!(
        "{suite}: {} passed and {} were refused, for lack of {:?}",
        tally.passed, tally.refused, tally.missing
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    tally
}

#[test]
fn the_standards_node_tests_pass_or_are_refused_for_an_operator_that_the_docs_name() {
    let Tally { passed, refused, missing } = run("node");
    assert!(passed >= 1400 && passed >= 9 * refused, "{passed} passed, and {refused} were refused");
    if crate::support::on_gpu() {
        return;
    }
    let docs = std::fs::read_to_string(repository().join("docs/models.md")).unwrap();
    for name in missing {
        let domain = name.rsplit_once('.').map_or(name.as_str(), |(domain, _)| domain);
        assert!(docs.contains(&format!("`{domain}`")), "docs/models.md does not say that {name} is refused");
    }
}
