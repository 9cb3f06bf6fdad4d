//! Turns text into embeddings with sentence-transformers/all-MiniLM-L6-v2. See the README.

mod encoder;
pub mod layout;
mod model;
mod request;
pub mod tokenizer;
mod vocabulary;

use std::time::Instant;

use serde::Serialize;
use serde_json::json;
use warpbox::http::{Body, Request, Response, Result, StatusCode, header};

use crate::model::Model;

warpbox::http::function!(handle);

#[derive(Serialize)]
struct Answer<'a> {
    embeddings: Vec<&'a [f32]>,
    tokens: &'a [Vec<u32>],
}

fn handle(request: Request<Body>) -> Result<Response<Vec<u8>>> {
    let texts = match request::texts(request) {
        Ok(texts) => texts,
        Err(refusal) => return respond(refusal.status, &json!({ "error": refusal.reason })),
    };
    let mut since = Instant::now();
    let mut timings = Vec::new();
    let mut lap = |name: &str| {
        let last = std::mem::replace(&mut since, Instant::now());
        timings.push(format!("{name};dur={:.3}", (since - last).as_secs_f64() * 1e3));
    };
    let model = Model::open()?;
    let vocabulary = model.vocabulary()?;
    lap("open");
    let tokens: Vec<_> = texts.iter().map(|text| tokenizer::tokenize(&vocabulary, text)).collect();
    lap("tokenize");
    let queued = encoder::encode(&model.weights, &model.layout, &tokens)?;
    lap("queue");
    let values = queued.read(..)?;
    lap("wait");
    let embeddings = values.iter().map(|embedding| &embedding[..]).collect();
    let mut response = respond(StatusCode::OK, &Answer { embeddings, tokens: &tokens })?;
    lap("encode");
    response.headers_mut().insert("server-timing", timings.join(", ").parse()?);
    Ok(response)
}

fn respond(status: StatusCode, value: &impl Serialize) -> Result<Response<Vec<u8>>> {
    let mut body = serde_json::to_vec(value)?;
    body.push(b'\n');
    let head = Response::builder().status(status).header(header::ALLOW, "POST");
    Ok(head.header(header::CONTENT_TYPE, "application/json").body(body)?)
}
