//! A model is hostile input, and so are its inputs. Each refusal says why, and the tenant goes on working.

use std::pin::pin;
use std::task::{Context, Waker};

use warpbox_runtime::{Code, Limits};

use super::{Desk, integers, reals};
use crate::support::onnx::*;
use crate::support::rig::runtime;

fn of_x(initializers: &[Message], nodes: &[Message]) -> Message {
    model(graph(&[port("x", FLOAT, &[-1])], initializers, nodes, &[untyped("y")]))
}

#[track_caller]
fn refuses(desk: &Desk, onnx: impl AsRef<[u8]>, code: Code, words: &str) {
    let x = [reals("x", &[2], &[1.0, 2.0])];
    let error = desk.open(onnx).and_then(|model| desk.infer(&model, &x)).err().expect("it was not refused");
    assert!(error.code() == code && error.message().contains(words), "{error}");
    assert_eq!(desk.run(of_x(&[], &[node("Neg", "x", "y")]), &x), [[-1.0, -2.0]]);
}

#[test]
fn a_model_is_refused_with_all_that_it_lacks_by_name() {
    let branch = graph(&[], &[], &[node("Nested", "x", "z")], &[untyped("z")]);
    let nodes = [
        node("Unheard", "x", "a"),
        node("com.example.Fused\n\u{1b}[0m", "a", "b"),
        node("Cast", "b", "c").with_integer("to", 17),
        node("If", "c", "y").with_graph("then_branch", branch),
    ];
    let desk = Desk::new();
    refuses(
        &desk,
        of_x(&[], &nodes),
        Code::Unsupported,
        r"8-bit reals, Nested, Unheard, com.example.Fused\n\u{1b}[0m",
    );
    for opset in [6, 99] {
        let onnx =
            model_of_opset(graph(&[untyped("x")], &[], &[node("Neg", "x", "y")], &[untyped("y")]), opset);
        refuses(&desk, onnx, Code::Unsupported, &format!("opset {opset}"));
    }
}

#[test]
fn a_model_that_is_cut_anywhere_is_refused() {
    let whole = of_x(&[tensor("w", FLOAT, &[2, 40], &[1f32; 80])], &[node("MatMul", "x w", "y")]).0;
    let desk = Desk::new();
    for length in 0..whole.len() {
        let error = desk.open(&whole[..length]).err().unwrap_or_else(|| panic!("{length} bytes were taken"));
        assert_eq!(error.detail("kind"), Some("encoding"), "{error}");
    }
    refuses(&desk, "<!DOCTYPE html><title>404</title>", Code::InvalidArgument, "not a valid ONNX model");
    refuses(
        &desk,
        of_x(&[tensor("y", FLOAT, &[1 << 30], &[1f32; 80])], &[]),
        Code::InvalidArgument,
        "but has 320 bytes",
    );
}

#[test]
fn cycles_and_undefined_names_are_refused() {
    let desk = Desk::new();
    refuses(
        &desk,
        of_x(&[], &[node("Add", "x y", "a"), node("Neg", "a", "y")]),
        Code::InvalidArgument,
        "cycle",
    );
    let branch = graph(&[], &[], &[], &[untyped("y")]);
    refuses(
        &desk,
        of_x(&[], &[node("If", "x", "y").with_graph("then_branch", branch)]),
        Code::InvalidArgument,
        "cycle",
    );
    refuses(&desk, of_x(&[], &[node("Neg", "z", "y")]), Code::InvalidArgument, "`z`, which nothing defines");
    refuses(
        &desk,
        of_x(&[], &[node("Neg", "x", "y"), node("Abs", "x", "y")]),
        Code::InvalidArgument,
        "`y` twice",
    );
    let recursive = with_function(of_x(&[], &[node("local.f", "x", "y")]), "f", &[node("local.g", "x", "y")]);
    refuses(
        &desk,
        with_function(recursive, "g", &[node("local.f", "x", "y")]),
        Code::InvalidArgument,
        "calls itself",
    );
}

#[test]
fn deep_nesting_and_functions_that_multiply_are_refused_at_once() {
    let desk = Desk::new();
    let nest =
        |inner, _| graph(&[], &[], &[node("If", "x", "y").with_graph("then_branch", inner)], &[untyped("y")]);
    refuses(&desk, model((0..2000).fold(Message::default(), nest)), Code::QuotaExceeded, "more than 32 deep");

    let chain = |count: usize, calls: fn(&str) -> Vec<Message>| {
        let first = with_function(
            of_x(&[], &[node(&format!("local.f{count}"), "x", "y")]),
            "f0",
            &[node("Neg", "x", "y")],
        );
        (1..=count).fold(first, |onnx, level| {
            with_function(onnx, &format!("f{level}"), &calls(&format!("local.f{}", level - 1)))
        })
    };
    refuses(
        &desk,
        chain(5000, |inner| vec![node(inner, "x", "y")]),
        Code::QuotaExceeded,
        "more than 32 deep",
    );
    refuses(
        &desk,
        chain(30, |inner| vec![node(inner, "x", "a"), node(inner, "a", "y")]),
        Code::QuotaExceeded,
        "nodes",
    );
}

#[test]
fn what_a_model_takes_counts_towards_its_tenants_limits() {
    let mut limits = Limits::default();
    limits.gpu_memory = Some(16 << 20);
    limits.code_memory = 16 << 20;
    let desk = Desk::on(runtime(), limits);
    // Two bytes of the file are a whole node in memory.
    refuses(&desk, model(Message::default().each(1, vec![""; 1 << 20])), Code::QuotaExceeded, "code-memory");
    let expanded =
        |rows: i64| of_x(&[tensor("shape", INT64, &[2], &[rows, 2])], &[node("Expand", "x shape", "y")]);
    refuses(&desk, expanded(1 << 30), Code::QuotaExceeded, "gpu-memory");
    let fixed = graph(
        &[],
        &[tensor("shape", INT64, &[1], &[1i64 << 30])],
        &[node("ConstantOfShape", "shape", "y")],
        &[untyped("y")],
    );
    let error = pollster::block_on(desk.open(model(fixed)).unwrap().prepare(&desk.runner)).unwrap_err();
    assert_eq!(error.detail("limit"), Some("gpu-memory"));
    refuses(&desk, expanded(1 << 60), Code::InvalidArgument, "too large");
}

#[test]
fn an_endless_loop_keeps_giving_up_its_turn_and_so_can_be_stopped() {
    let body = graph(&["round", "going"].map(untyped), &[], &[], &[untyped("going")]);
    let desk = Desk::new();
    let model = desk
        .open(of_x(&[], &[node("Loop", "", "").with_graph("body", body), node("Neg", "x", "y")]))
        .unwrap();
    let mut call = pin!(model.infer(&desk.runner, vec![reals("x", &[1], &[1.0])]));
    assert!((0..1000).all(|_| call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()));
}

#[test]
fn indices_out_of_range_are_errors_whether_the_model_or_its_caller_gives_them() {
    let desk = Desk::new();
    let updates = tensor("updates", FLOAT, &[1], &[9f32]);
    let users = [
        ("Gather", "x i", 1),
        ("GatherElements", "x i", 1),
        ("GatherND", "x i", 2),
        ("ScatterElements", "x i updates", 1),
        ("ScatterND", "x i updates", 2),
    ];
    for (operator, inputs, rank) in users {
        let nodes = [node(operator, inputs, "y")];
        let given = desk
            .open(model(graph(
                &["x", "i"].map(untyped),
                std::slice::from_ref(&updates),
                &nodes,
                &[untyped("y")],
            )))
            .unwrap();
        let call = |index: i64| {
            desk.infer(
                &given,
                &[reals("x", &[2], &[1.0, 2.0]), integers("i", &vec![1; rank], &[index as f64])],
            )
        };
        assert!(call(-2).is_ok() && call(1).is_ok(), "{operator}");
        for index in [2, -3, 1 << 32, i64::MIN] {
            assert_eq!(call(index).err().unwrap().detail("kind"), Some("index"), "{operator} at {index}");
            let fixed = of_x(&[tensor("i", INT64, &vec![1; rank], &[index]), updates.clone()], &nodes);
            refuses(&desk, fixed, Code::InvalidArgument, "out of range for an axis of length 2");
        }
    }
}

#[test]
fn wrong_inputs_are_named_with_what_the_model_takes() {
    let desk = Desk::new();
    let model = desk
        .open(model(graph(&[port("x", FLOAT, &[-1, 2])], &[], &[node("Neg", "x", "y")], &[untyped("y")])))
        .unwrap();
    let x = reals("x", &[1, 2], &[1.0, 2.0]);
    for (inputs, words) in [
        (vec![], "the input `x` is missing"),
        (vec![x.clone(), x], "`x` is given twice"),
        (vec![reals("X", &[], &[1.0])], "no input `X`; this model's inputs are: `x`"),
        (vec![reals("x", &[2], &[1.0, 2.0])], "must be float32 (n1, 2), but is float32 (2,); reshape it"),
        (vec![integers("x", &[1, 2], &[1.0, 2.0])], "but is int64 (1, 2); convert it"),
    ] {
        let error = desk.infer(&model, &inputs).err().unwrap();
        assert!(error.message().contains(words), "{error}");
    }
}
