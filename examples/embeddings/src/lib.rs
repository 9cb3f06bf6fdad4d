//! Turns text into embeddings with all-MiniLM-L6-v2. See the README.

mod request;

use std::sync::OnceLock;
use std::time::Instant;

use serde::Serialize;
use serde_json::json;
use tokenizers::{EncodeOptions, Tokenizer, TruncationParams};
use warpbox::array::{KeepAxes, NewAxis};
use warpbox::http::{Body, Method, Request, Response, Result, StatusCode, header};
use warpbox::{Array, Model};

const MOST_TOKENS: usize = 256;
/// Texts are padded to a multiple of this. With fewer shapes, more requests can run as one.
const LENGTH_STEP: usize = 16;

warpbox::http::function!(handle);

#[derive(Serialize)]
struct Answer<'a> {
    embeddings: Vec<&'a [f32]>,
    tokens: &'a [Vec<u32>],
}

fn handle(request: Request<Body>) -> Result<Response<Vec<u8>>> {
    if request.method() == Method::GET && request.uri().path() == "/ready" {
        tokenizer()?;
        Model::open("model.onnx")?.prepare()?;
        return respond(StatusCode::OK, &json!({ "ready": true }));
    }
    let texts = match request::texts(request) {
        Ok(texts) => texts,
        Err(refusal) => return respond(refusal.status, &json!({ "error": refusal.reason })),
    };
    let start = Instant::now();
    let tokens = tokenize(texts)?;
    let tokenizing = start.elapsed();
    let values = embed(&tokens)?;
    let embedding = start.elapsed() - tokenizing;

    let embeddings = values.chunks(values.len() / tokens.len()).collect();
    let mut response = respond(StatusCode::OK, &Answer { embeddings, tokens: &tokens })?;
    let [tokenizing, embedding] = [tokenizing, embedding].map(|time| time.as_secs_f64() * 1e3);
    let timings = format!("tokenize;dur={tokenizing:.3}, embed;dur={embedding:.3}");
    response.headers_mut().insert("server-timing", timings.parse()?);
    Ok(response)
}

/// A warm instance reads the file once.
fn tokenizer() -> Result<&'static Tokenizer> {
    static TOKENIZER: OnceLock<tokenizers::Result<Tokenizer>> = OnceLock::new();
    let loaded = TOKENIZER.get_or_init(|| tokenizers::from_file("tokenizer.json"));
    loaded.as_ref().map_err(|error| format!("cannot use tokenizer.json: {error}").into())
}

fn tokenize(texts: Vec<String>) -> Result<Vec<Vec<u32>>> {
    let mut truncation = TruncationParams::default();
    truncation.max_length = MOST_TOKENS;
    let options = EncodeOptions::default().without_padding().with_truncation(truncation);
    let encodings = tokenizer()?.encode(texts, &options).wait().map_err(|error| error.to_string())?;
    Ok(encodings.iter().map(|encoding| encoding.ids().to_vec()).collect())
}

/// A row for each text: the sum of its tokens' vectors, scaled to a length of 1.
fn embed(tokens: &[Vec<u32>]) -> warpbox::Result<Vec<f32>> {
    let length = tokens.iter().map(Vec::len).max().unwrap_or(0).next_multiple_of(LENGTH_STEP);
    let mut ids = Vec::new();
    let mut mask = Vec::new();
    for text in tokens {
        ids.extend((0..length).map(|place| text.get(place).map_or(0, |id| i64::from(*id))));
        mask.extend((0..length).map(|place| i64::from(place < text.len())));
    }
    let ids = Array::from_slice(&ids).reshape(&[-1, length as i64]);
    let mask = Array::from_slice(&mask).reshape(&[-1, length as i64]);
    let types = Array::<i64>::zeros(&ids.shape()?);

    let model = Model::open("model.onnx")?;
    let outputs = model.run(&[("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)])?;
    let vectors = outputs.get::<f32>("last_hidden_state");

    let sums = (vectors * mask.cast::<f32>().slice((.., .., NewAxis))).sum(1);
    (&sums / sums.square().sum(KeepAxes(1)).sqrt()).to_vec()
}

fn respond(status: StatusCode, value: &impl Serialize) -> Result<Response<Vec<u8>>> {
    let mut body = serde_json::to_vec(value)?;
    body.push(b'\n');
    let head = Response::builder().status(status).header(header::ALLOW, "POST");
    Ok(head.header(header::CONTENT_TYPE, "application/json").body(body)?)
}
