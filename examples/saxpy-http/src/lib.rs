//! `curl -d '1 2 3' localhost:8080` answers `5 8 11`: 3x + 2 for each number.

use warpbox::http::{Body, Request, Response, Result, StatusCode};
use warpbox::{Buffer, Module, Shape};

warpbox::http::function!(handle);

fn handle(request: Request<Body>) -> Result<Response<String>> {
    let text = request.into_body().into_bytes()?;
    let numbers = String::from_utf8_lossy(&text).split_whitespace().map(str::parse).collect();
    let Ok::<Vec<f32>, _>(x) = numbers else {
        let advice = "send numbers with spaces between them\n";
        return Ok(Response::builder().status(StatusCode::BAD_REQUEST).body(advice.into())?);
    };
    let n = x.len() as u32;

    let saxpy = Module::from_ptx(include_str!("saxpy.ptx"))?.kernel("saxpy")?;
    let x = Buffer::from_slice(&x)?;
    let y = Buffer::from_slice(&vec![2.0f32; n as usize])?;
    saxpy.launch(Shape::covering(n), (n, 3.0f32, &x, &y))?;

    let y: Vec<String> = y.read(..)?.iter().map(f32::to_string).collect();
    Ok(Response::new(y.join(" ") + "\n"))
}
