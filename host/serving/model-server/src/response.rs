//! Responses.

use warpbox::http::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use warpbox::http::{Response, StatusCode};
use warpbox::model::Tensor;

use crate::MODEL_VERSION;
use crate::body::JSON_LENGTH;
use crate::datatype::{Datatype, write_value};
use crate::refusal::{Refusal, Result};
use crate::request::Wanted;

fn with_type(body: Vec<u8>, content_type: &'static str) -> Response<Vec<u8>> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub fn json(body: Vec<u8>) -> Response<Vec<u8>> {
    with_type(body, "application/json")
}

/// The answer to an inference request. It is written piece by piece, so that no element becomes a value in a tree.
pub fn outputs(
    model: &str,
    id: Option<&str>,
    wanted: &[Wanted],
    tensors: &[Tensor],
) -> Result<Response<Vec<u8>>> {
    let mut body = br#"{"model_name":"#.to_vec();
    write_value(model, &mut body);
    body.extend(br#","model_version":"#);
    write_value(MODEL_VERSION, &mut body);
    if let Some(id) = id {
        body.extend(br#","id":"#);
        write_value(id, &mut body);
    }
    body.extend(br#","outputs":["#);
    for (position, output) in wanted.iter().enumerate() {
        if position > 0 {
            body.push(b',');
        }
        write_output(output, &tensors[output.index], &mut body)?;
    }
    body.extend(b"]}");
    if !wanted.iter().any(|output| output.is_binary) {
        return Ok(json(body));
    }

    let json_length = body.len();
    for output in wanted.iter().filter(|output| output.is_binary) {
        body.extend_from_slice(&tensors[output.index].data);
    }
    let mut response = with_type(body, "application/octet-stream");
    response.headers_mut().insert(JSON_LENGTH, json_length.into());
    Ok(response)
}

fn write_output(output: &Wanted, tensor: &Tensor, body: &mut Vec<u8>) -> Result<()> {
    let datatype = Datatype::of_element(tensor.element).ok_or_else(|| {
        let message = format!("the protocol has no datatype for the output {:?}", output.name);
        Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "unsupported", message)
    })?;
    body.extend(br#"{"name":"#);
    write_value(output.name, body);
    body.extend(br#","datatype":"#);
    write_value(datatype.name(), body);
    body.extend(br#","shape":"#);
    write_value(&tensor.shape, body);
    if output.is_binary {
        body.extend(br#","parameters":{"binary_data_size":"#);
        write_value(tensor.data.len(), body);
        body.push(b'}');
    } else {
        body.extend(br#","data":"#);
        datatype.write_json(&tensor.data, body);
    }
    body.push(b'}');
    Ok(())
}
