//! What the standard's tests of single nodes leave out: opsets, functions, loops, sequences and short reals in whole graphs.

use pollster::block_on;
use warpbox_model::Element;

use super::{Desk, input, integers, reals, values};
use crate::support::onnx::*;

fn vector_model(initializers: &[Message], nodes: &[Message]) -> Message {
    model(graph(&[port("x", FLOAT, &[-1])], initializers, nodes, &[untyped("y")]))
}

#[test]
fn an_older_opset_keeps_its_meaning() {
    let x = [reals("x", &[1, 2, 2], &[0.0, 0.0, 0.0, 0.0])];
    let of = |opset, node| model_of_opset(graph(&[untyped("x")], &[], &[node], &[untyped("y")]), opset);
    let desk = Desk::new();
    assert_eq!(desk.run(of(12, node("Softmax", "x", "y")), &x), [[0.25; 4]]);
    assert_eq!(desk.run(of(13, node("Softmax", "x", "y")), &x), [[0.5; 4]]);

    let x = [reals("x", &[4], &[1.0, 2.0, 3.0, 4.0])];
    let slice = node("Slice", "x", "y").with_integers("starts", &[1]).with_integers("ends", &[-1]);
    assert_eq!(desk.run(of(9, slice), &x), [[2.0, 3.0]]);
    assert_eq!(desk.run(of(7, node("Pad", "x", "y").with_integers("pads", &[1, -2])), &x), [[0.0, 1.0, 2.0]]);
}

#[test]
fn nodes_may_come_in_any_order_and_functions_may_call_each_other() {
    let main = vector_model(&[], &[node("local.fourth", "negated", "y"), node("Neg", "x", "negated")]);
    let main =
        with_function(main, "fourth", &[node("local.square", "x", "s"), node("local.square", "s", "y")]);
    let main = with_function(main, "square", &[node("Mul", "x x", "y")]);
    // A function that nothing calls may lack what it likes.
    let main = with_function(main, "unused", &[node("Unheard", "x", "y")]);
    assert_eq!(Desk::new().run(main, &[reals("x", &[2], &[2.0, -3.0])]), [[16.0, 81.0]]);
}

#[test]
fn a_loop_goes_on_for_as_long_as_its_elements_say() {
    // It doubles `x` until the sum is 100 or more, and collects each sum.
    let body = graph(
        &["round", "going", "before"].map(untyped),
        &[],
        &[
            node("Add", "before before", "after"),
            node("ReduceSum", "after", "sum").with_integer("keepdims", 0),
            node("Less", "sum limit", "again"),
        ],
        &["again", "after", "sum"].map(untyped),
    );
    let initializers = [tensor("limit", FLOAT, &[], &[100f32]), tensor("yes", BOOL, &[], &[1u8])];
    let nodes = [node("Loop", "_ yes x", "y sums").with_graph("body", body)];
    let onnx = model(graph(&[port("x", FLOAT, &[-1])], &initializers, &nodes, &["y", "sums"].map(untyped)));
    let desk = Desk::new();
    assert_eq!(desk.run(&onnx, &[reals("x", &[2], &[10.0, 20.0])]), [vec![40.0, 80.0], vec![60.0, 120.0]]);
    assert_eq!(desk.run(&onnx, &[reals("x", &[2], &[1.0, 99.0])]), [vec![2.0, 198.0], vec![200.0]]);
    // These are too many for the host to work out.
    assert_eq!(desk.run(&onnx, &[reals("x", &[8192], &[1.0 / 512.0; 8192])])[1], [32.0, 64.0, 128.0]);
}

#[test]
fn a_loop_too_long_for_one_plan_is_computed_in_parts() {
    let body = graph(
        &["round", "going", "before"].map(untyped),
        &[],
        &[node("Add", "before x", "after")],
        &["going", "after"].map(untyped),
    );
    let onnx = vector_model(
        &[tensor("rounds", INT64, &[], &[70_000i64])],
        &[node("Loop", "rounds _ x", "y").with_graph("body", body)],
    );
    assert_eq!(Desk::new().run(onnx, &[reals("x", &[128], &[2.0; 128])]), [[140_002.0; 128]]);
}

#[test]
fn sequences_are_split_changed_and_joined() {
    let nodes = [
        node("SplitToSequence", "x", "parts"),
        node("SequenceAt", "parts first", "head"),
        node("SequenceErase", "parts first", "tail"),
        node("SequenceInsert", "tail head", "turned"),
        node("ConcatFromSequence", "turned", "y").with_integer("axis", 0),
    ];
    let onnx = vector_model(&[tensor("first", INT64, &[], &[0i64])], &nodes);
    assert_eq!(Desk::new().run(onnx, &[reals("x", &[3], &[1.0, 2.0, 3.0])]), [[2.0, 3.0, 1.0]]);
}

#[test]
fn arithmetic_on_shapes_launches_nothing_and_one_plan_serves_each_shape() {
    let nodes = [
        node("Shape", "x", "shape"),
        node("Div", "shape two", "half"),
        node("Concat", "half two", "pairs").with_integer("axis", 0),
        node("Reshape", "x pairs", "table"),
        node("ReduceSum", "table one", "y"),
    ];
    let onnx =
        vector_model(&[tensor("one", INT64, &[1], &[1i64]), tensor("two", INT64, &[1], &[2i64])], &nodes);
    let desk = Desk::new();
    for x in [&[1.0, 2.0, 3.0, 4.0][..], &[5.0, 6.0], &[0.0, 1.0, 1.0, 1.0]] {
        let before = desk.tenant().usage().launches;
        let sums: Vec<f64> = x.chunks(2).map(|pair| pair[0] + pair[1]).collect();
        assert_eq!(desk.run(&onnx, &[reals("x", &[x.len() as u64], x)]), [sums]);
        assert_eq!(desk.tenant().usage().launches - before, 1);
    }
}

#[test]
fn short_reals_run_and_keep_their_type() {
    for (code, element) in [(FLOAT16, Element::Float16), (BFLOAT16, Element::Bfloat16)] {
        let weights: Vec<_> = (0..32 * 16).map(|place| f64::from(place % 3 - 1).into()).collect();
        let nodes = [node("MatMul", "x w", "product"), node("Relu", "product", "y")];
        let onnx = model(graph(
            &[port("x", code, &[-1, 32])],
            &[tensor("w", code, &[32, 16], &element.encode_all(&weights))],
            &nodes,
            &[untyped("y")],
        ));
        let x: Vec<f64> = (0..64).map(|place| f64::from(place % 5)).collect();
        let desk = Desk::new();
        let outputs = desk.infer(&desk.open(onnx).unwrap(), &[input("x", element, &[2, 32], &x)]).unwrap();
        let sum = |place: usize| {
            (0..32).map(|k| x[place / 16 * 32 + k] * weights[k * 16 + place % 16].as_real()).sum::<f64>()
        };
        assert_eq!(outputs[0].element, element);
        assert_eq!(values(&outputs[0]), (0..32).map(|place| sum(place).max(0.0)).collect::<Vec<_>>());
    }
}

#[test]
fn random_numbers_differ_from_run_to_run() {
    let desk = Desk::new();
    let model = desk.open(vector_model(&[], &[node("RandomNormalLike", "x", "y")])).unwrap();
    let draw = || values(&desk.infer(&model, &[reals("x", &[4096], &[0.0; 4096])]).unwrap()[0]);
    let first = draw();
    let variance = first.iter().map(|value| value * value).sum::<f64>() / 4096.0;
    assert!(first != draw() && (0.8..1.2).contains(&variance), "{variance}");
}

#[test]
fn outputs_on_the_device_feed_the_next_call_and_may_be_inputs_or_weights() {
    let weights = [7f32; 100];
    let outputs = ["y", "x", "w"].map(untyped);
    let onnx = model(graph(
        &[port("x", INT64, &[-1])],
        &[tensor("w", FLOAT, &[100], &weights)],
        &[node("Add", "x x", "y")],
        &outputs,
    ));
    let desk = Desk::new();
    let model = desk.open(onnx).unwrap();
    let first = block_on(model.run(&desk.runner, vec![integers("x", &[2], &[1.0, 2.0])])).unwrap();
    let second = desk.infer(&model, &[("x".into(), first[0].clone())]).unwrap();
    assert_eq!(
        second.iter().map(values).collect::<Vec<_>>(),
        [vec![4.0, 8.0], vec![2.0, 4.0], vec![7.0; 100]]
    );
}

#[test]
fn a_recurrent_layer_takes_sequences_too_long_for_one_plan() {
    // With these weights, each direction's state is the running sum of its inputs.
    let ones = [1f32; 2];
    let initializers = [tensor("w", FLOAT, &[2, 1, 1], &ones), tensor("r", FLOAT, &[2, 1, 1], &ones)];
    let text = |name: &str| Message::default().bytes(1, name);
    let layer = node("RNN", "x w r", "y")
        .bytes(5, text("direction").bytes(4, "bidirectional").integer(20, 3))
        .bytes(5, text("activations").each(9, ["Relu", "Relu"]).integer(20, 8));
    let onnx = model(graph(&[untyped("x")], &initializers, &[layer], &[untyped("y")]));
    let desk = Desk::new();
    for steps in [3u16, 5000] {
        let sums = (0..steps).flat_map(|step| [step + 1, steps - step].map(f64::from)).collect::<Vec<_>>();
        assert!(desk.run(&onnx, &[reals("x", &[steps.into(), 1, 1], &vec![1.0; steps.into()])]) == [sums]);
    }
}
