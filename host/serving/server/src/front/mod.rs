//! The front door: what happens to a call between its connection and its cell.
//!
//! Every request has an [`Exchange`], which logs and counts it. A [`call`] must also find its [`Target`] and pass
//! [`Admission`]. The other modules keep what a client or a function says in headers from reaching too far.

mod admission;
pub mod call;
mod cookie;
mod exchange;
mod forwarded;
mod line;
mod origin;
mod places;
mod preflight;
mod target;

pub use admission::Admission;
pub use exchange::{Exchange, REQUEST_ID, RequestIds};
pub use line::{forwarded_call_meter, log_for_app};
pub use target::{Target, serving};
