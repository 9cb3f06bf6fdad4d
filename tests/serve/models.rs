//! Models as functions: the Open Inference Protocol, and models that are hostile.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Bystander, Client, Reply, Server, hash};
use crate::support::onnx::*;
use crate::support::{Ran, data, device, on_device, repository, warpbox};

fn of_x(initializers: &[Message], nodes: &[Message]) -> Message {
    model(graph(&[port("x", FLOAT, &[2])], initializers, nodes, &[untyped("y")]))
}

fn adding(amount: f32) -> Message {
    of_x(&[tensor("w", FLOAT, &[], &[amount])], &[node("Add", "x w", "y")])
}

/// Adds elements 10 and 20 of the weight `w`.
fn adding_two_of(weight: Message) -> Message {
    let weights = [weight, tensor("i", INT64, &[2], &[10i64, 20])];
    of_x(&weights, &[node("Gather", "w i", "v"), node("Add", "x v", "y")])
}

/// The same, from a file of 10,000 numbers.
fn adding_from(location: &str) -> Message {
    adding_two_of(external("w", FLOAT, &[10_000], location, 0))
}

/// As the function `f`.
fn deploy(server: &Server, tenant: &Client, onnx: impl AsRef<[u8]>) -> Ran {
    fs::write(server.path("f.onnx"), onnx).unwrap();
    server.cli(tenant, "deploy f.onnx").run()
}

fn infer(tenant: &Client, body: impl AsRef<[u8]>) -> Reply {
    tenant.send("POST", &tenant.route("v2/models/f/infer"), body)
}

fn with_x(tenant: &Client) -> Reply {
    infer(
        tenant,
        json!({"inputs": [{"name": "x", "shape": [2], "datatype": "FP32", "data": [1, 2]}]}).to_string(),
    )
}

#[track_caller]
fn first_output(reply: Reply) -> Value {
    reply.json()["outputs"][0]["data"].take()
}

#[track_caller]
fn assert_refused(reply: Reply, status: u16, words: &str) {
    let body: Value = serde_json::from_str(&reply.text).unwrap_or_default();
    let says = body["error"].as_str().is_some_and(|message| message.contains(words));
    assert!(reply.status == status && says, "expected {status} and `{words}`: {reply:#?}");
}

#[test]
fn tritonclient_gets_right_answers_from_a_deployed_model() {
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    let bert = data().join("models/bert-script");
    server.cli(&acme, "deploy --name bert").arg(bert.join("model.onnx")).run().succeeds();

    // The standard's numbers for all the types that the protocol has, but for text.
    let elements = [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16];
    let inputs = elements.map(|element| port(&format!("t{element}"), element, &[-element]));
    let nodes = elements.map(|element| node("Identity", &format!("t{element}"), &format!("t{element}-out")));
    let outputs = elements.map(|element| untyped(&format!("t{element}-out")));
    fs::write(server.path("Echo.onnx"), model(graph(&inputs, &[], &nodes, &outputs))).unwrap();
    server.cli(&acme, "deploy Echo.onnx").run().succeeds();

    let mut python = Command::new("python3");
    python.env("PYTHONPATH", Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tritonclient"));
    python.arg(repository().join("tests/serve/triton.py"));
    python.arg(format!("{}/acme", server.url.trim_start_matches("http://"))).arg(acme.key()).arg(bert);
    let output = python.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.stdout == b"all agree\n", "`cargo xtask test` installs tritonclient\n{errors}");
}

/// A lone server of a model `f`, whose outputs are its matrix `x` transposed and its bytes `b`.
fn transposer() -> Server {
    const UINT8: i64 = 2;
    let inputs = [port("x", FLOAT, &[-1, -2]), port("b", UINT8, &[-3])];
    let nodes = [node("Transpose", "x", "y"), node("Identity", "b", "c")];
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("f.onnx"), model(graph(&inputs, &[], &nodes, &["y", "c"].map(untyped))))
        .unwrap();
    Server::launch(on_device("serve f.onnx"), folder.into())
}

/// A request for [`transposer`], with these fields for `x` and these numbers for `b`.
fn request(x: &str, b: &str) -> String {
    format!(
        r#"{{"inputs": [{{"name": "x", {x}}}, {{"data": [{b}], "name": "b", "shape": [1], "datatype": "UINT8"}}]}}"#
    )
}

fn matrix(shape: &str, data: &str) -> String {
    request(&format!(r#""datatype": "FP32", "shape": {shape}, "data": {data}"#), "7")
}

#[test]
fn json_may_be_flat_or_nested_and_hold_what_is_not_finite() {
    let server = transposer();
    let client = server.anonymous();
    for data in ["[1, 2, 3, 4, 5, 6]", "[[1, 2.0, 3], [4, 5, 6e0]]"] {
        let wanted = json!({"model_name": "f", "model_version": "1", "outputs": [
            {"name": "y", "datatype": "FP32", "shape": [3, 2], "data": [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]},
            {"name": "c", "datatype": "UINT8", "shape": [1], "data": [7]},
        ]});
        assert_eq!(infer(&client, matrix("[2, 3]", data)).json(), wanted);
    }
    let special = format!("\u{feff}{}\r\n", matrix("[1, 4]", r#"[NaN, -Infinity, "Infinity", -0.1]"#));
    let special = special.replacen('{', r#"{"id": "\" NaN", "#, 1);
    let answer = infer(&client, special).json();
    assert_eq!(answer["outputs"][0]["data"], json!(["NaN", "-Infinity", "Infinity", -0.1]));
    assert_eq!(answer["id"], "\" NaN");
    assert_eq!(first_output(infer(&client, matrix("[2, 0]", "[[], []]"))), json!([]));
    let only_c = matrix("[1, 1]", "[0]").replacen('{', r#"{"outputs": [{"name": "c"}], "id": null, "#, 1);
    assert_eq!(first_output(infer(&client, only_c)), json!([7]));
}

#[test]
fn a_wrong_request_is_told_what_is_wrong() {
    let server = transposer();
    let client = server.anonymous();
    let one = r#""datatype": "FP32", "shape": [1, 1], "data": [0]"#;
    let adding_field = |field: &str| request(one, "7").replacen('{', &format!("{{{field}, "), 1);
    for (body, words) in [
        ("{".into(), "not the JSON of an inference request"),
        (r#"{"instances": []}"#.into(), "missing field `inputs`"),
        (r#"{"inputs": []}"#.into(), "`x` is missing"),
        (matrix("[2, 2]", "[1, 2, 3]"), "has 3 elements, and the shape [2, 2] has 4"),
        (matrix("[2, 3]", "[[1, 2], [3, 4], [5, 6]]"), "nested as [3, 2]"),
        (matrix("[2, 2]", "[[1], [2, 3, 4]]"), "differ in length"),
        (matrix("[1, 2]", "[1, [2]]"), "differ in length"),
        (matrix("[1, 1]", &"[".repeat(100_000)), "recursion limit"),
        (matrix("[1, 1]", "[null]"), "expected numbers"),
        (matrix("[1, 1]", "[1e39]"), "FP32 cannot hold"),
        (matrix("[-1, 1]", "[1]"), "-1"),
        (matrix("[4294967296, 4294967296]", "[]"), "has 0 elements"),
        (matrix("[1]", "[1]"), "reshape it"),
        (request(one, "256"), "the input \"b\": element 0 is 256, which UINT8 cannot hold"),
        (request(one, "-1"), "UINT8 cannot hold"),
        (request(one, "1.5"), "UINT8 cannot hold"),
        (request(&one.replace("FP32", "FP64"), "7"), "convert it"),
        (request(&one.replace("FP32", "BYTES"), "7"), "no model takes the datatype \"BYTES\""),
        (request(r#""datatype": "FP32", "shape": [1, 1]"#, "7"), "either `data` or"),
        (request(one, "7").replace("\"b\"", "\"x\""), "\"x\" twice"),
        (adding_field(r#""outputs": [{"name": "z"}]"#), "no output \"z\""),
        (
            adding_field(r#""outputs": [{"name": "y", "parameters": {"classification": 3}}]"#),
            "`classification`",
        ),
    ] {
        assert_refused(infer(&client, body), 400, words);
    }

    let with_headers = |headers: String, body: String| {
        let headers = format!("content-length: {}\r\n{headers}", body.len());
        let mut raw = client.open("POST", "/v2/models/f/infer", &headers);
        raw.write(body);
        raw.reply()
    };
    let binary =
        request(r#""datatype": "FP32", "shape": [1, 1], "parameters": {"binary_data_size": 4}"#, "7");
    let length = |bytes: usize| format!("inference-header-content-length: {bytes}\r\n");
    assert_eq!(first_output(with_headers(length(binary.len()), format!("{binary}\0\0\0@"))), json!([2.0]));
    for (headers, body, status, words) in [
        (length(binary.len()), format!("{binary}abc"), 400, "the body has 3 left"),
        (length(binary.len()), format!("{binary}abcdef"), 400, "2 bytes more"),
        (length(binary.len()), format!("{binary}abcde").replace("4}", "5}"), 400, "takes 4 bytes"),
        (length(1 << 40), binary.clone(), 400, "must be the length of the JSON"),
        (String::new(), format!("{binary}abcd"), 400, "give the JSON's length"),
        (
            "content-encoding: gzip\r\n".into(),
            "not compressed at all".into(),
            400,
            "not what `Content-Encoding` says",
        ),
        ("content-encoding: br\r\n".into(), "brotli".into(), 415, "gzip or deflate"),
    ] {
        assert_refused(with_headers(headers, body), status, words);
    }
    assert_refused(client.get("/v2/models/g"), 404, "the one here is \"f\"");
    assert_refused(client.get("/"), 404, "v2/models/f/infer");
    assert_refused(client.get("/v2/models/f/infer"), 405, "POST");
}

#[test]
fn a_model_is_loaded_with_its_external_data_by_the_time_that_it_is_deployed() {
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    fs::create_dir(server.path("data")).unwrap();
    let numbers: Vec<u8> = (0..10_000u16).flat_map(|number| f32::from(number).to_le_bytes()).collect();
    fs::write(server.path("data/w.bin"), numbers).unwrap();
    deploy(&server, &acme, adding_from("./data/w.bin")).succeeds();
    let loaded = acme.used("uploaded_bytes");
    assert!(loaded >= 40_000.0 && acme.used("gpu_memory_bytes") >= 40_000.0);
    assert_eq!(first_output(with_x(&acme)), json!([11.0, 22.0]));

    // Another function with the same files shares the weights.
    server.cli(&acme, "deploy f.onnx --name g").run().succeeds();
    assert!(acme.used("uploaded_bytes") < loaded + 40_000.0);

    let app = Server::launch(on_device("serve f.onnx"), server.folder.clone());
    assert_eq!(first_output(with_x(&app.anonymous())), json!([11.0, 22.0]));
    let server = server.restart();
    assert_eq!(first_output(with_x(&acme.at(&server.url))), json!([11.0, 22.0]));
}

#[test]
fn a_hostile_model_is_refused_while_the_old_version_and_a_bystander_are_served() {
    let server = Server::with_limits("");
    let _bystander = Bystander::on(&server);
    let limits = json!({"gpu-memory": "16MiB", "code-memory": "32MiB"});
    let evil = server.operator().empty_tenant("evil", json!({"limits": limits}));
    deploy(&server, &evil, adding(1.0)).succeeds();
    let version = evil.get(&evil.own("functions")).json()[0].take();

    let nest =
        |inner, _| graph(&[], &[], &[node("If", "x", "y").with_graph("then_branch", inner)], &[untyped("y")]);
    let heavy = tensor("w", FLOAT, &[5 << 20], &vec![0f32; 5 << 20]);
    let far_index = [tensor("i", INT64, &[1], &[2i64])];
    let private = server.path("private.bin");
    fs::write(&private, [0; 40_000]).unwrap();
    for (onnx, code, words) in [
        (Message(adding(2.0).0[..40].into()), "invalid-argument", "not a valid ONNX model"),
        (of_x(&[], &[node("Add", "x y", "a"), node("Neg", "a", "y")]), "invalid-argument", "cycle"),
        (model((0..2000).fold(Message::default(), nest)), "quota-exceeded", "deep"),
        (of_x(&[], &[node("Unheard", "x", "a"), node("Unseen", "a", "y")]), "unsupported", "Unheard, Unseen"),
        (adding_two_of(heavy), "quota-exceeded", "`gpu-memory`"),
        (of_x(&far_index, &[node("Gather", "x i", "y")]), "invalid-argument", "out of range"),
        (adding_from("../../../private.bin"), "access-denied", "outside its folder"),
        (adding_from(private.to_str().unwrap()), "access-denied", "outside its folder"),
        (adding_from("absent.bin"), "not-found", "absent.bin"),
    ] {
        deploy(&server, &evil, &onnx).fails(code, words);
        // A client of the admin API need not make the command's own checks.
        deploy_directly(&evil, &version, &onnx).refused(400, code, words);
        assert_eq!(first_output(with_x(&evil)), json!([2.0, 3.0]));
    }
    let million_nodes = model(Message::default().each(1, vec![""; 1 << 20]));
    deploy_directly(&evil, &version, &million_nodes).refused(400, "quota-exceeded", "`code-memory`");

    fs::create_dir(server.path("download")).unwrap();
    std::os::unix::fs::symlink(private, server.path("download/w.bin")).unwrap();
    fs::write(server.path("download/f.onnx"), adding_from("w.bin")).unwrap();
    server.cli(&evil, "deploy download/f.onnx").run().fails("access-denied", "link out of its folder");
}

/// Deploys a copy of a version of `f`, with another model.
fn deploy_directly(tenant: &Client, version: &Value, onnx: &Message) -> Reply {
    tenant.upload(onnx).ok();
    let files = json!({"f.onnx": hash(onnx)});
    let ready = "/v2/health/ready";
    tenant.deploy(
        "f",
        json!({"component": version["component"], "files": files, "env": version["env"], "ready": ready}),
    )
}

#[test]
fn a_call_that_would_pass_a_limit_fails_alone() {
    let server = Server::with_limits("");
    let _bystander = Bystander::on(&server);
    let operator = server.operator();
    let evil = operator.empty_tenant("evil", json!({"limits": {"gpu-memory": "16MiB"}}));
    let with_n = |n: i64| {
        infer(
            &evil,
            json!({"inputs": [{"name": "n", "shape": [1], "datatype": "INT64", "data": [n]}]}).to_string(),
        )
    };
    let deploy_of_n = |nodes: &[Message]| {
        let seven = [tensor("w", FLOAT, &[1], &[7f32])];
        deploy(&server, &evil, model(graph(&[port("n", INT64, &[1])], &seven, nodes, &[untyped("y")])))
            .succeeds();
    };

    deploy_of_n(&[node("Expand", "w n", "y")]);
    assert_refused(with_n(1 << 30), 413, "`gpu-memory`");
    assert_eq!(first_output(with_n(2)), json!([7.0, 7.0]));

    deploy_of_n(&[node("Gather", "w n", "y")]);
    assert_refused(with_n(1), 400, "out of range");
    assert_eq!(first_output(with_n(-1)), json!([7.0]));

    let body = graph(&["round", "going"].map(untyped), &[], &[], &[untyped("going")]);
    deploy_of_n(&[node("Loop", "n _", "").with_graph("body", body), node("Neg", "w", "y")]);
    assert_eq!(first_output(with_n(3)), json!([-7.0]));
    operator.api("PATCH", "tenants/evil", json!({"limits": {"request-timeout": "1s"}})).ok();
    assert_refused(with_n(i64::MAX), 504, "`request-timeout`");
}

#[test]
fn more_tenants_models_than_fit_are_all_answered() {
    const ELEMENTS: usize = 1 << 18;
    let folder = tempfile::tempdir().unwrap();
    // With nowhere to copy a buffer to, only dropping cold weights can make room.
    let config = format!("devices = ['{},memory=6MiB']\n[limits]\nevicted-memory = '0'", device());
    fs::write(folder.path().join("warpbox.toml"), config).unwrap();
    let server = Server::launch(warpbox("serve --config warpbox.toml"), folder.into());
    let add_tenant = |number: u8| {
        let tenant = server.operator().empty_tenant(&format!("t{number}"), json!({}));
        let weight = tensor("w", FLOAT, &[ELEMENTS as i64], &vec![f32::from(number); ELEMENTS]);
        deploy(&server, &tenant, adding_two_of(weight)).succeeds();
        tenant
    };
    let tenants: Vec<Client> = (0..9).map(add_tenant).collect();
    std::thread::scope(|scope| {
        for first in 0..3 {
            let tenants = &tenants;
            scope.spawn(move || {
                for number in (first..first + 30).map(|call| 2 * call % tenants.len()) {
                    let wanted = json!([number as f64 + 1.0, number as f64 + 2.0]);
                    assert_eq!(first_output(with_x(&tenants[number])), wanted);
                }
            });
        }
    });
}
