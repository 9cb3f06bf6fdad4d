//! ONNX models. The folder /data is tests/data.

use warpbox::model::{Dimension, Tensor};
use warpbox::{Array, ErrorCode, Model, Result};

use crate::fails;

const LOOKUP: &str = "/data/sdk-models/lookup.onnx";

pub fn run() -> Result<()> {
    on_arrays()?;
    on_tensors()?;
    fails(Model::open("/data/absent.onnx"), ErrorCode::NotFound, "absent.onnx");
    let error = fails(Model::open("/data/sdk-models/unknown.onnx"), ErrorCode::Unsupported, "Twist");
    assert!(error.detail("operators").is_some_and(|names| names.contains("Fold")), "{error}");
    Ok(())
}

fn on_arrays() -> Result<()> {
    let model = Model::open(LOOKUP)?;
    let names: Vec<&str> = model.inputs().iter().map(|port| port.name.as_str()).collect();
    assert_eq!(names, ["ids", "gain", "counts"]);
    let shape = model.outputs()[0].shape.as_deref();
    assert!(matches!(shape, Some([Dimension::Free(name), Dimension::Fixed(2)]) if name == "n"), "{shape:?}");
    model.prepare()?;

    let gain = Array::<f32>::full(&[], 2.0);
    let counts = Array::from_slice(&[3i32, 4]);
    let run = |ids: Array<i64>| model.run(&[("counts", &counts), ("gain", &gain), ("ids", &ids)]);
    let outputs = run(Array::from_slice(&[2, 0]))?;
    let mut rows = outputs.get::<f32>("rows");
    rows.set(0, 0.0)?;
    assert_eq!(rows.to_vec()?, [0.0, 0.0, 2.0, 4.0]);
    assert_eq!(outputs.get::<f32>(0).to_vec()?, [10.0, 12.0, 2.0, 4.0]);
    assert_eq!(outputs.get::<i32>(1).item()?, 7);

    fails(outputs.get::<f32>("total").item(), ErrorCode::InvalidArgument, "not f32");
    fails(outputs.get::<f32>("logits").item(), ErrorCode::InvalidArgument, r#"are ["rows", "total"]"#);
    fails(outputs.get::<f32>(2).item(), ErrorCode::InvalidArgument, "no output 2");
    fails(model.run(&[("gain", &gain)]), ErrorCode::InvalidArgument, "ids");
    let error = fails(run(Array::from_slice(&[0, 3])), ErrorCode::InvalidArgument, "");
    assert_eq!(error.detail("kind"), Some("index"));
    Ok(())
}

fn on_tensors() -> Result<()> {
    let model = Model::from_bytes(&std::fs::read(LOOKUP).unwrap())?;
    let outputs = model.infer(&[
        ("ids".into(), Tensor::new(&[1], &[1i64])),
        ("gain".into(), Tensor::new(&[], &[0.5f32])),
        ("counts".into(), Tensor::new(&[1], &[9i32])),
    ])?;
    let [rows, total] = <[Tensor; 2]>::try_from(outputs).unwrap();
    assert_eq!(rows.shape, [1, 2]);
    assert_eq!(rows.into_vec::<f32>()?, [1.5, 2.0]);
    fails(total.into_vec::<f32>(), ErrorCode::InvalidArgument, "not f32");
    Ok(())
}
