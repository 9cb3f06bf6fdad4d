//! `examples/embeddings`, with the real model, against what sentence-transformers gives.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::rig::{Client, Reply, Server};
use crate::support::{data, guest, on_device};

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

/// A GPU bundle is too small to hold it, so `run.sh` skips the tests that call this.
fn model() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("model");
    assert!(folder.join("model.safetensors").exists(), "run `cargo xtask model`");
    folder
}

fn serve(model: &Path) -> Server {
    let command =
        on_device("serve").arg(guest("embeddings")).arg("--dir").arg(format!("{}::.", model.display()));
    Server::launch(command, Arc::new(tempfile::tempdir().unwrap()))
}

fn post_json(client: &Client, body: impl ToString) -> Reply {
    let body = body.to_string();
    let headers =
        format!("content-type: application/json; charset=utf-8\r\ncontent-length: {}\r\n", body.len());
    let mut connection = client.open("POST", "/", &headers);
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
    let model = model();
    let server = serve(&model);
    let references = references();
    let app = server.anonymous();
    let texts: Vec<_> = references.iter().map(|reference| &reference.text).collect();
    assert_matches(post_json(&app, json!({ "texts": texts })), &references);
    // Later requests use the index that the first one stored.
    for alone in references.chunks(1).filter(|alone| alone[0].tokens.len() <= 8) {
        assert_matches(app.send("POST", "/", &alone[0].text), alone);
    }
}

#[test]
fn the_model_deploys_with_the_function() {
    let model = model();
    let server = Server::with_limits("");
    let acme = server.operator().empty_tenant("acme", json!({}));
    let mut deploy = server.cli(&acme, "deploy").arg(guest("embeddings"));
    for file in ["model.safetensors", "vocab.txt"] {
        deploy = deploy.arg("--file").arg(model.join(file));
    }
    deploy.run().succeeds();
    let first = &references()[..1];
    assert_matches(acme.send("POST", "/acme/embeddings", &first[0].text), first);
}

#[test]
fn a_wrong_request_is_told_what_is_wrong() {
    let empty = tempfile::tempdir().unwrap();
    let server = serve(empty.path());
    let app = server.anonymous();
    assert_eq!(app.get("/").header("allow"), "POST");
    for (reply, status, words) in [
        (app.get("/"), 405, "POST"),
        (app.send("POST", "/", b"caf\xe9"), 400, "not UTF-8"),
        (app.send("POST", "/", "a".repeat((1 << 20) + 1)), 413, "over 1048576 bytes"),
        (post_json(&app, "{\"texts\": [\"cut"), 400, "line 1 column 15"),
        (post_json(&app, json!({"text": "one"})), 400, "unknown field `text`"),
        (post_json(&app, json!({"texts": ["one", 2]})), 400, "expected a string"),
        (post_json(&app, json!({"texts": []})), 400, "at least one"),
        (post_json(&app, json!({"texts": vec![""; 33]})), 413, "at most 32"),
    ] {
        let body: Value = serde_json::from_str(&reply.text).unwrap_or_default();
        let says = body["error"].as_str().is_some_and(|error| error.contains(words));
        assert!(reply.status == status && says, "expected {status} and `{words}`: {reply:#?}");
    }
}

#[test]
fn a_wrong_model_is_named_in_the_log() {
    let model = model();
    let folder = tempfile::tempdir().unwrap();
    let server = serve(folder.path());
    let fails = |file: &str, words: &str| {
        assert_eq!(server.anonymous().send("POST", "/", "text").status, 500);
        server.logged(&[&format!("cannot use {file}"), words]);
    };
    fails("model.safetensors", "not-found");

    let weights = fs::read(model.join("model.safetensors")).unwrap();
    let mut renamed = weights[..1 << 16].to_vec();
    let name = renamed.windows(4).position(|bytes| bytes == b"word").unwrap();
    renamed[name] = b'l';
    for (bytes, words) in [
        (&b"version https://git-lfs.github.com/spec/v1"[..], "not a safetensors file"),
        (&renamed, "no tensor `embeddings.word_embeddings.weight`"),
        (&weights[..1 << 20], "cut short"),
    ] {
        fs::write(folder.path().join("model.safetensors"), bytes).unwrap();
        fails("model.safetensors", words);
    }

    fs::write(folder.path().join("model.safetensors"), weights).unwrap();
    fs::write(folder.path().join("vocab.txt"), "one\ntwo\n").unwrap();
    fails("vocab.txt", "2 lines");
}
