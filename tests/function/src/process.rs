//! Routes that use the guest's own time, memory, output and connections.

use std::hint::black_box;
use std::io::{self, Read};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use warpbox::http::{Body, HeaderMap, Method, Request, Response, Result, Uri};

use crate::gpu;
use crate::query::Query;

/// Never ends. With `gpu=1`, nor does a kernel that it starts first.
pub fn spin(query: &Query) -> Result<String> {
    let _busy = if query.flag("gpu") { Some(gpu::endless()?) } else { None };
    println!("spinning");
    loop {
        black_box(());
    }
}

/// `ms`: waits in a host call. With `gpu=1`, an endless kernel runs meanwhile.
pub fn sleep(query: &Query) -> Result<String> {
    let _busy = if query.flag("gpu") { Some(gpu::endless()?) } else { None };
    println!("sleeping");
    std::thread::sleep(Duration::from_millis(query.number("ms", 3_600_000)));
    Ok("slept".into())
}

pub fn recurse(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { black_box(recurse(black_box(depth + 1))) + 1 }
}

pub fn grow() -> Result<String> {
    loop {
        std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
    }
}

/// How many requests this instance has had.
pub fn visits() -> u32 {
    static VISITS: AtomicU32 = AtomicU32::new(0);
    VISITS.fetch_add(1, Relaxed) + 1
}

/// Prints `text`, and then the variable named by `env`, `count` times. With `stderr=1` it goes there.
pub fn log(query: &Query) -> Result<String> {
    let line = format!("{}{}", query.text("text"), std::env::var(query.text("env")).unwrap_or_default());
    for _ in 0..query.number("count", 1) {
        if query.flag("stderr") { eprintln!("{line}") } else { println!("{line}") }
    }
    Ok("logged".into())
}

/// `url`: answers the status and the body that it gives.
pub fn fetch(query: &Query) -> Result<String> {
    let response = warpbox::http::send(Request::get(query.text("url")).body(())?)?;
    Ok(format!("{} {}", response.status().as_u16(), response.into_body().into_string()?))
}

/// The request's line, and then a line for each header.
pub fn describe(method: &Method, uri: &Uri, headers: &HeaderMap) -> String {
    let headers =
        headers.iter().map(|(name, value)| format!("{name}: {}\n", value.as_bytes().escape_ascii()));
    format!("{method} {uri}\n{}", headers.collect::<String>())
}

/// An empty response, with each line of the request's body as a header.
pub fn with_headers(lines: Body) -> Result<Response<Body>> {
    let mut response = Response::builder();
    for (name, value) in lines.into_string()?.lines().filter_map(|line| line.split_once(": ")) {
        response = response.header(name, value);
    }
    Ok(response.body(String::new().into())?)
}

/// The length of the request's body.
pub fn count(mut body: Body) -> Result<String> {
    Ok(io::copy(&mut body, &mut io::sink())?.to_string())
}

/// `bytes` of `x`, by default without end. With `panic=1`, the guest traps after the last, and with
/// `exit=1` it exits as if all were well.
pub fn stream(query: &Query) -> Body {
    struct Ending {
        panics: bool,
        exits: bool,
    }
    impl Read for Ending {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            assert!(!self.panics, "as asked");
            if self.exits {
                std::process::exit(0);
            }
            Ok(0)
        }
    }
    let ending = Ending { panics: query.flag("panic"), exits: query.flag("exit") };
    Body::from_reader(io::repeat(b'x').take(query.number("bytes", u64::MAX)).chain(ending))
}
