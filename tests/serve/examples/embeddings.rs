//! `examples/embeddings`, with the real model, against what sentence-transformers gives.

use std::fs;

use serde::Deserialize;
use serde_json::json;

use super::{deployed, is_refused};
use crate::rig::{Client, Reply};
use crate::support::data;

const PATH: &str = "/acme/embeddings";

#[derive(Deserialize)]
struct Reference {
    text: String,
    tokens: Vec<u32>,
    embedding: Vec<f64>,
}

#[derive(Deserialize)]
struct Answer {
    tokens: Vec<Vec<u32>>,
    embeddings: Vec<Vec<f64>>,
}

fn references() -> Vec<Reference> {
    let lines = fs::read_to_string(data().join("embeddings/reference.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn post_json(client: &Client, body: impl ToString) -> Reply {
    let body = body.to_string();
    let headers =
        format!("content-type: application/json; charset=utf-8\r\ncontent-length: {}\r\n", body.len());
    let mut connection = client.open("POST", PATH, &headers);
    connection.write(body);
    connection.reply()
}

#[track_caller]
fn assert_matches(reply: Reply, references: &[Reference]) {
    assert_eq!(reply.header("content-type"), "application/json", "{reply:#?}");
    let answer: Answer = serde_json::from_value(reply.json()).unwrap();
    assert_eq!([answer.tokens.len(), answer.embeddings.len()], [references.len(); 2]);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for ((tokens, ours), Reference { text, tokens: wanted, embedding: theirs }) in
        answer.tokens.iter().zip(&answer.embeddings).zip(references)
    {
        assert_eq!(tokens, wanted, "{text:?}");
        let cosine = dot(ours, theirs) / (dot(ours, ours) * dot(theirs, theirs)).sqrt();
        assert!(ours.len() == 384 && cosine >= 0.9999, "a cosine of {cosine} for {text:?}");
        // The cosine says nothing of the length, and forgives a slightly wrong activation.
        assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-5), "{text:?}");
    }
}

#[test]
fn texts_get_the_tokens_and_embeddings_of_the_reference() {
    let (_server, acme) = deployed("embeddings");
    let references = references();
    // The last is cut at 256 tokens. Padding the others to that would take long on the CPU device.
    let (short, long) = references.split_at(references.len() - 1);
    let texts: Vec<_> = short.iter().map(|reference| &reference.text).collect();
    assert_matches(post_json(&acme, json!({ "texts": texts })), short);
    for alone in [&short[..1], long] {
        assert_matches(acme.send("POST", PATH, &alone[0].text), alone);
    }
    wrong_requests_are_told_what_is_wrong(&acme);
}

fn wrong_requests_are_told_what_is_wrong(acme: &Client) {
    assert_eq!(acme.get(PATH).header("allow"), "POST");
    is_refused(acme.get(PATH), 405, "POST");
    is_refused(acme.send("POST", PATH, b"caf\xe9"), 400, "not UTF-8");
    is_refused(acme.send("POST", PATH, "a".repeat((1 << 20) + 1)), 413, "over 1048576 bytes");
    is_refused(post_json(acme, "{\"texts\": [\"cut"), 400, "line 1 column 15");
    is_refused(post_json(acme, json!({"text": "one"})), 400, "unknown field `text`");
    is_refused(post_json(acme, json!({"texts": ["one", 2]})), 400, "expected a string");
    is_refused(post_json(acme, json!({"texts": []})), 400, "at least one");
    is_refused(post_json(acme, json!({"texts": vec![""; 33]})), 413, "at most 32");
}
