//! `examples/chat`, against what transformers gives. Its files are built into the components of the Python tests.

use serde_json::{Value, json};

use crate::binary::json;
use crate::python::{COMMAND, FUNCTION};
use crate::support::{Served, grant, on_device, repository, with_tools};

const TINY: &str = "tests/data/chat/tiny";

fn network_agrees(model: &str, recorded: &str) {
    let run = on_device("run").arg("--env").arg(format!("RECORDED=/recorded/{recorded}"));
    let run = run.arg(grant(model, "/model")).arg(grant("tests/data/chat", "/recorded"));
    let ran = run.arg(&*COMMAND).arg("test_chat").run().succeeds();
    assert!(ran.err.ends_with("\nOK\n"), "{}", ran.err);
}

fn post(served: &Served, body: Value) -> (u16, String) {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    let request = config.new_agent().post(&served.url).content_type("application/json");
    let mut reply = request.send(body.to_string()).unwrap();
    (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
}

fn answers_as_recorded(served: &Served, recorded: &str) {
    let recorded = json(repository("tests/data/chat").join(recorded));
    let messages = json!([{"role": "user", "content": recorded["question"]}]);
    let answer = post(served, json!({"messages": messages, "temperature": 0, "max_tokens": 12}));
    assert_eq!(answer, (200, recorded["answer"].as_str().unwrap().into()));
}

#[test]
fn a_tiny_llama_has_the_tokens_and_logits_of_the_reference() {
    network_agrees(TINY, "tiny.json");
}

#[test]
fn the_function_answers_as_the_reference_does_or_says_what_is_wrong() {
    let served = Served::start(on_device("serve --warm --env CHAT=1").arg(grant(TINY, ".")).arg(&*FUNCTION));
    answers_as_recorded(&served, "tiny.json");

    let messages = json!([{"role": "system", "content": ""}, {"role": "user", "content": "Hello"}]);
    let drawn = |seed: u32| {
        post(&served, json!({"messages": messages, "temperature": 2, "max_tokens": 8, "seed": seed}))
    };
    assert_eq!(drawn(1), drawn(1));
    assert_ne!(drawn(1), drawn(2));

    for (answer, status, words) in [
        (served.ask("GET", "/ready", ""), 204, ""),
        (served.ask("GET", "/", ""), 405, "POST"),
        (served.ask("POST", "/", &"7".repeat(500)), 413, "no room"),
        (served.ask("POST", "/", &"7".repeat(40_000)), 413, "over 32768 bytes"),
        (post(&served, json!({"prompt": "Hello"})), 400, "some of messages"),
        (post(&served, json!({})), 400, "at least one"),
        (post(&served, json!({"messages": [{"role": "tool", "content": ""}]})), 400, "`role`"),
        (post(&served, json!({"messages": messages, "temperature": -1})), 400, "`temperature`"),
    ] {
        assert!(
            answer.0 == status && answer.1.contains(words),
            "expected {status} and `{words}`: {answer:?}"
        );
    }
}

#[test]
#[ignore = "it takes minutes; run `cargo xtask test-chat`"]
fn smollm2_agrees_with_the_reference() {
    network_agrees("examples/chat/model", "smollm2.json");
    let serve = with_tools("serve --device").arg(crate::binary::device()).arg(repository("examples/chat"));
    answers_as_recorded(&Served::start(serve), "smollm2.json");
}
