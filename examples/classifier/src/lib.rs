//! Says what a JPEG shows, with ResNet-18. See the README.

use std::io::{Cursor, Read};

use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use serde_json::{Value, json};
use warpbox::http::{Body, Method, Request, Response, Result, StatusCode, header};
use warpbox::{Array, Model};

const MOST_BYTES: usize = 16 << 20;
const MOST_PIXELS: u64 = 64_000_000;
/// Scaling up a narrower strip would take a great deal of memory.
const MOST_ASPECT_RATIO: u32 = 16;
const LABELS_SHOWN: u64 = 5;

// As timm prepares a picture for this model: it scales the shorter side, and takes a square from the middle.
const SCALED_SIDE: u32 = 235;
const SIDE: u32 = 224;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

warpbox::http::function!(handle);

fn handle(request: Request<Body>) -> Result<Response<String>> {
    if request.method() == Method::GET && request.uri().path() == "/ready" {
        Model::open("model.onnx")?.prepare()?;
        return respond(StatusCode::OK, json!({ "ready": true }));
    }
    if request.method() != Method::POST {
        return respond(StatusCode::METHOD_NOT_ALLOWED, json!({ "error": "send the JPEG in a POST" }));
    }
    let mut jpeg = Vec::new();
    request.into_body().take(MOST_BYTES as u64 + 1).read_to_end(&mut jpeg)?;
    if jpeg.len() > MOST_BYTES {
        let reason = format!("the body is over {MOST_BYTES} bytes; send a smaller picture");
        return respond(StatusCode::PAYLOAD_TOO_LARGE, json!({ "error": reason }));
    }
    match decode(&jpeg) {
        Ok(picture) => respond(StatusCode::OK, classify(&middle_of(&picture))?),
        Err(error) => respond(
            StatusCode::BAD_REQUEST,
            json!({ "error": format!("cannot use the body as a JPEG: {error}") }),
        ),
    }
}

/// The picture, turned upright.
fn decode(jpeg: &[u8]) -> Result<RgbImage> {
    let mut decoder = ImageReader::with_format(Cursor::new(jpeg), ImageFormat::Jpeg).into_decoder()?;
    let (width, height) = decoder.dimensions();
    let is_too_large = u64::from(width) * u64::from(height) > MOST_PIXELS;
    if is_too_large || width.max(height) >= MOST_ASPECT_RATIO * width.min(height) {
        return Err(format!("{width} by {height} pixels is too large or too narrow; scale or crop it").into());
    }
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_rgb8())
}

fn middle_of(picture: &RgbImage) -> RgbImage {
    let shorter = picture.width().min(picture.height());
    let [width, height] = [picture.width(), picture.height()].map(|side| side * SCALED_SIDE / shorter);
    let scaled = imageops::resize(picture, width, height, FilterType::CatmullRom);
    let [left, top] = [width, height].map(|side| (f64::from(side - SIDE) / 2.0).round_ties_even() as u32);
    imageops::crop_imm(&scaled, left, top, SIDE, SIDE).to_image()
}

fn classify(square: &RgbImage) -> Result<Value> {
    let pixels = Array::from_slice(square.as_raw()).reshape(&[1, SIDE.into(), SIDE.into(), 3]);
    let pixels = (pixels.cast::<f32>() / 255.0 - Array::from_slice(&MEAN)) / Array::from_slice(&DEVIATION);

    let model = Model::open("model.onnx")?;
    let logits = model.run(&[("pixel_values", &pixels.permute(&[0, 3, 1, 2]))])?.get::<f32>("logits");
    let (probabilities, classes) = logits.softmax(-1).top_k(LABELS_SHOWN, -1);

    let labels = std::fs::read_to_string("labels.txt").map_err(|error| format!("labels.txt: {error}"))?;
    let labels: Vec<&str> = labels.lines().collect();
    let best = classes.to_vec()?.into_iter().zip(probabilities.to_vec()?);
    let describe = |(class, probability): (i64, f32)| json!({ "class": class, "label": labels.get(class as usize), "probability": probability });
    Ok(best.map(describe).collect())
}

fn respond(status: StatusCode, value: Value) -> Result<Response<String>> {
    let head = Response::builder().status(status).header(header::ALLOW, "POST");
    Ok(head.header(header::CONTENT_TYPE, "application/json").body(format!("{value}\n"))?)
}
