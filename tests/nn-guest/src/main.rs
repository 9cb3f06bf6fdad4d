//! Runs models through `wasi:nn` alone. It asserts what it expects, and then prints `done`. The folder /data is
//! tests/data.

#[allow(unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings {
    wit_bindgen::generate!({ path: "../../host/project/wasi/nn.wit", world: "ml" });
}

use bindings::wasi::nn::errors::{Error, ErrorCode};
use bindings::wasi::nn::graph::{ExecutionTarget, Graph, GraphEncoding, load, load_by_name};
use bindings::wasi::nn::tensor::{Tensor, TensorType};

const LOOKUP: &str = "/data/sdk-models/lookup.onnx";

fn main() {
    let onnx = std::fs::read(LOOKUP).unwrap();
    for encoding in [GraphEncoding::Onnx, GraphEncoding::Autodetect] {
        for target in [ExecutionTarget::Cpu, ExecutionTarget::Gpu, ExecutionTarget::Tpu] {
            looks_up(succeeds(load(std::slice::from_ref(&onnx), encoding, target)));
        }
    }
    looks_up(succeeds(load_by_name(LOOKUP)));
    looks_up(succeeds(load_by_name("/data/sdk-models/lookup")));
    agrees_with_onnx_runtime();
    wrong_models(onnx);
    wrong_inputs();
    println!("done");
}

#[track_caller]
fn succeeds<T>(result: Result<T, Error>) -> T {
    result.map_err(|error| (error.code(), error.data())).unwrap()
}

#[track_caller]
fn fails<T>(result: Result<T, Error>, code: ErrorCode, words: &str) {
    let error = result.err().expect("it should fail");
    let found = (error.code(), error.data());
    assert!(found.0 == code && found.1.contains(words), "expected {code:?} and `{words}`, got {found:?}");
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

/// The standard gives a single number the dimensions `[1]`, where the model's `gain` has none.
fn lookup_inputs(id: i64) -> Vec<(String, Tensor)> {
    vec![
        ("gain".into(), Tensor::new(&[1], TensorType::Fp32, &2f32.to_le_bytes())),
        ("ids".into(), Tensor::new(&[1], TensorType::I64, &id.to_le_bytes())),
        ("counts".into(), Tensor::new(&[1], TensorType::I32, &7i32.to_le_bytes())),
    ]
}

fn looks_up(graph: Graph) {
    let context = succeeds(graph.init_execution_context());
    drop(graph);
    for (id, row) in [(2, [10.0, 12.0]), (0, [2.0, 4.0])] {
        let outputs = succeeds(context.compute(lookup_inputs(id)));
        let forms: Vec<_> =
            outputs.iter().map(|(name, it)| (name.as_str(), it.ty(), it.dimensions())).collect();
        assert_eq!(forms, [("rows", TensorType::Fp32, vec![1, 2]), ("total", TensorType::I32, vec![1])]);
        assert_eq!(floats(&outputs[0].1.data()), row);
        assert_eq!(outputs[1].1.data(), 7i32.to_le_bytes());
    }
}

fn agrees_with_onnx_runtime() {
    const BERT: &str = "/data/models/bert-script";
    // The elements of a `.npy` file follow its first line.
    let elements = |name: &str| {
        let file = std::fs::read(format!("{BERT}/0/{name}.npy")).unwrap();
        file.splitn(2, |byte| *byte == b'\n').nth(1).unwrap().to_vec()
    };
    let input = |name: &str| (name.into(), Tensor::new(&[2, 7], TensorType::I64, &elements(name)));
    let context = succeeds(succeeds(load_by_name(BERT)).init_execution_context());
    let outputs = succeeds(context.compute(vec![input("input_ids"), input("attention_mask")]));

    let found = floats(&outputs[0].1.data());
    let expected = floats(&elements("output"));
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.into_iter().zip(expected) {
        assert!((found - expected).abs() <= 1e-4 + 1e-3 * expected.abs(), "{found} is not {expected}");
    }
}

fn wrong_models(onnx: Vec<u8>) {
    let load = |parts: &[Vec<u8>], encoding| load(parts, encoding, ExecutionTarget::Gpu);
    let cut = onnx[..onnx.len() / 2].to_vec();
    fails(load(&[onnx], GraphEncoding::Openvino), ErrorCode::InvalidEncoding, "ONNX");
    fails(load(&[cut], GraphEncoding::Onnx), ErrorCode::InvalidEncoding, "cut short");
    fails(load(&[], GraphEncoding::Onnx), ErrorCode::InvalidEncoding, "one part");
    fails(load_by_name("/data/absent.onnx"), ErrorCode::NotFound, "absent.onnx");
    fails(load_by_name("/data/sdk-models/unknown.onnx"), ErrorCode::UnsupportedOperation, "Twist");
}

fn wrong_inputs() {
    let context = succeeds(succeeds(load_by_name(LOOKUP)).init_execution_context());
    let with_counts = |counts: Tensor| {
        let mut inputs = lookup_inputs(0);
        inputs[2].1 = counts;
        context.compute(inputs)
    };
    fails(with_counts(Tensor::new(&[1], TensorType::Fp32, &[0; 4])), ErrorCode::InvalidArgument, "counts");
    fails(
        with_counts(Tensor::new(&[1], TensorType::I32, &[0; 3])),
        ErrorCode::InvalidArgument,
        "takes 4 bytes",
    );
    fails(with_counts(Tensor::new(&[u32::MAX; 4], TensorType::I32, &[])), ErrorCode::InvalidArgument, "");
    fails(context.compute(Vec::new()), ErrorCode::InvalidArgument, "ids");
    fails(context.compute(lookup_inputs(3)), ErrorCode::InvalidArgument, "");
    // The context is none the worse for those.
    succeeds(context.compute(lookup_inputs(0)));
}
