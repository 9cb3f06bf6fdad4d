//! HTTP functions for `warpbox serve`, written as sequential code. The crate must be a `cdylib`.
//!
//! ```no_run
//! use warpbox::http::{Body, Request, Response, Result};
//!
//! warpbox::http::function!(greet);
//!
//! fn greet(request: Request<Body>) -> Result<Response<String>> {
//!     let name = request.into_body().into_string()?;
//!     Ok(Response::new(format!("Hello, {name}\n")))
//! }
//! ```
//!
//! A function is a standard `wasi:http` component, so any other library for those works too.

mod body;
mod convert;

pub use ::http::{HeaderMap, Method, Request, Response, StatusCode, Uri, header};
#[doc(hidden)]
pub use wasip2;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{IncomingRequest, OutgoingResponse, ResponseOutparam};

pub use self::body::Body;
#[doc(inline)]
pub use crate::__function as function;

/// Any error, so that `?` works on all of them.
pub type Error = Box<dyn std::error::Error>;
pub type Result<T> = std::result::Result<T, Error>;

/// Exports a `fn(Request<Body>) -> Result<Response<impl Into<Body>>>` as the component's handler.
/// An error that it returns goes to the log, and the caller gets a bare 500.
#[doc(hidden)]
#[macro_export]
macro_rules! __function {
    ($handler:path) => {
        #[allow(unsafe_code, dead_code, clippy::undocumented_unsafe_blocks)]
        const _: () = {
            use wasip2::http::types::{IncomingRequest, ResponseOutparam};
            use $crate::http::wasip2;

            struct Exported;

            impl wasip2::exports::http::incoming_handler::Guest for Exported {
                fn handle(request: IncomingRequest, out: ResponseOutparam) {
                    $crate::http::serve(request, out, $handler)
                }
            }

            #[cfg(target_family = "wasm")]
    wasip2::http::proxy::export!(Exported with_types_in wasip2);
        };
    };
}

#[doc(hidden)]
pub fn serve<B: Into<Body>>(
    request: IncomingRequest,
    out: ResponseOutparam,
    handler: impl FnOnce(Request<Body>) -> Result<Response<B>>,
) {
    let answer = convert::incoming_request(&request).and_then(handler);
    let (head, body) = answer.and_then(convert::outgoing_response).unwrap_or_else(|error| {
        eprintln!("{error}");
        let head = OutgoingResponse::new(wasip2::http::types::Fields::new());
        let _ = head.set_status_code(StatusCode::INTERNAL_SERVER_ERROR.as_u16());
        (head, Body::default())
    });
    let sink = head.body().expect("nothing else takes the body");
    ResponseOutparam::set(out, Ok(head));
    if let Err(error) = body.send(sink) {
        eprintln!("the response was broken off: {error}");
    }
}

/// Sends a request, and waits for the response's head. The host must be on the tenant's allow-list.
pub fn send(request: Request<impl Into<Body>>) -> Result<Response<Body>> {
    let (head, body) = convert::outgoing_request(request)?;
    let sink = head.body().expect("nothing else takes the body");
    let pending = outgoing_handler::handle(head, None)?;
    let sent = body.send(sink);
    pending.subscribe().block();
    // A refusal says more than the broken body that it causes.
    let response = pending.get().and_then(|outcome| outcome.ok()).ok_or("the host gave no response")??;
    if response.status() < 400 {
        sent?;
    }
    convert::incoming_response(&response)
}
