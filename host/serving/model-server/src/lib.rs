//! The function that `warpbox serve MODEL.onnx` and `warpbox deploy MODEL.onnx` run. It answers the HTTP form of the
//! Open Inference Protocol (KServe's v2), with Triton's extension for binary tensors.
//!
//! It is an ordinary guest. The variable `MODEL_FILE` names the model among its files, and `MODEL_NAME` is what clients
//! call it. It keeps nothing between requests, not even the model's handle, so the host can evict a model whose
//! instances are idle.
//!
//! The binary carries `model-server.wasm`, which `cargo xtask model-server` builds from this crate.

mod body;
mod datatype;
mod numbers;
mod refusal;
mod request;
mod response;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use warpbox::Model;
use warpbox::http::{Body, Method, Request, Response, StatusCode};
use warpbox::model::{Dimension, Port};

use crate::datatype::Datatype;
use crate::refusal::{Refusal, Result};
use crate::request::Call;

/// A function serves one model at a time, and clients of Triton expect a lone version to be called this.
const MODEL_VERSION: &str = "1";

warpbox::http::function!(handle);

fn handle(request: Request<Body>) -> warpbox::http::Result<Response<Vec<u8>>> {
    let served = Served { file: variable("MODEL_FILE")?, name: variable("MODEL_NAME")? };
    Ok(served.answer(request).unwrap_or_else(Refusal::into_response))
}

fn variable(name: &str) -> std::result::Result<String, String> {
    std::env::var(name).map_err(|_| format!("this function needs the variable {name}"))
}

struct Served {
    file: String,
    name: String,
}

enum Route {
    ServerMetadata,
    Live,
    Ready,
    ModelMetadata,
    Infer,
}

impl Served {
    fn answer(&self, request: Request<Body>) -> Result<Response<Vec<u8>>> {
        let route = self.route(request.uri().path())?;
        match (&route, request.method()) {
            (Route::Infer, &Method::POST) => {}
            (Route::Infer, _) => return Err(Refusal::wrong_method("POST")),
            (_, &Method::GET | &Method::HEAD) => {}
            _ => return Err(Refusal::wrong_method("GET, HEAD")),
        }
        let answer = match route {
            Route::Infer => return self.infer(request),
            Route::ServerMetadata => json!({
                "name": "warpbox",
                "version": env!("CARGO_PKG_VERSION"),
                "extensions": ["binary_tensor_data"],
            }),
            Route::Live => json!({"live": true}),
            Route::Ready => self.prepare()?,
            Route::ModelMetadata => self.metadata()?,
        };
        Ok(response::json(answer.to_string().into_bytes()))
    }

    fn route(&self, path: &str) -> Result<Route> {
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let unknown = || {
            Refusal::not_found(format!(
                "there is no such route; this is the Open Inference Protocol, so GET v2/models/{0} describes the model, \
                 and POST v2/models/{0}/infer runs it",
                self.name
            ))
        };
        let (name, version, rest) = match segments[..] {
            ["v2"] => return Ok(Route::ServerMetadata),
            ["v2", "health", "live"] => return Ok(Route::Live),
            ["v2", "health", "ready"] => return Ok(Route::Ready),
            ["v2", "models", name, "versions", version, ref rest @ ..] => (name, version, rest),
            ["v2", "models", name, ref rest @ ..] => (name, MODEL_VERSION, rest),
            _ => return Err(unknown()),
        };
        self.check_model(&percent_decode_str(name).decode_utf8_lossy(), version)?;
        match rest {
            [] => Ok(Route::ModelMetadata),
            ["ready"] => Ok(Route::Ready),
            ["infer"] => Ok(Route::Infer),
            _ => Err(unknown()),
        }
    }

    /// The model answers to its file's name too, since a function's name cannot spell all of those.
    fn check_model(&self, name: &str, version: &str) -> Result<()> {
        let stem = self.file.rsplit_once('.').map_or(self.file.as_str(), |(stem, _)| stem);
        if name != self.name && name != stem {
            return Err(Refusal::not_found(format!(
                "there is no model {name:?}; the one here is {:?}",
                self.name
            )));
        }
        if version != MODEL_VERSION {
            return Err(Refusal::not_found(format!(
                "the model has no version {version:?}; ask for {MODEL_VERSION}, or for none"
            )));
        }
        Ok(())
    }

    /// A model that cannot be opened is no fault of the request's.
    fn open(&self) -> Result<Model> {
        Model::open(&self.file).map_err(|error| Refusal::of_host(&error, StatusCode::INTERNAL_SERVER_ERROR))
    }

    /// The protocol says "not ready" with a status of 4xx.
    fn prepare(&self) -> Result<Value> {
        Model::open(&self.file)
            .and_then(|model| model.prepare())
            .map_err(|error| Refusal::of_host(&error, StatusCode::BAD_REQUEST))?;
        Ok(json!({"name": self.name, "live": true, "ready": true}))
    }

    fn metadata(&self) -> Result<Value> {
        let model = self.open()?;
        Ok(json!({
            "name": self.name,
            "versions": [MODEL_VERSION],
            "platform": "onnx_onnxv1",
            "inputs": model.inputs().iter().map(describe).collect::<Vec<_>>(),
            "outputs": model.outputs().iter().map(describe).collect::<Vec<_>>(),
        }))
    }

    fn infer(&self, request: Request<Body>) -> Result<Response<Vec<u8>>> {
        let (head, body) = request.into_parts();
        let bytes = body::read(&head.headers, body)?;
        let (json, binary) = body::split(&head.headers, &bytes)?;
        let call = Call::parse(json, binary)?;
        drop(bytes);
        let model = self.open()?;
        let wanted = call.wanted_outputs(model.outputs())?;
        let tensors = model.infer(&call.inputs)?;
        response::outputs(&self.name, call.id.as_deref(), &wanted, &tensors)
    }
}

/// The protocol has no way to say that the number of axes is unknown, so that shows as one free axis.
fn describe(port: &Port) -> Value {
    let length = |dimension: &Dimension| match dimension {
        Dimension::Fixed(length) => json!(length),
        Dimension::Free(_) => json!(-1),
    };
    let shape = match &port.shape {
        Some(dimensions) => dimensions.iter().map(length).collect(),
        None => vec![json!(-1)],
    };
    let datatype = Datatype::of_element(port.element).map_or("INVALID", Datatype::name);
    json!({"name": port.name, "datatype": datatype, "shape": shape})
}
