//! HTTP/1.1 over TCP or TLS, with a bound on all that a client can hold.
//!
//! The `listener` accepts connections up to a limit, and closes `idle` ones to make room. Each `connection` is one
//! task, in which hyper drives a `socket`. Every wait for a client has a time limit.

mod connection;
mod idle;
mod inbound;
mod listener;
mod socket;
mod stall;

pub use inbound::Inbound;
pub use listener::Listener;
pub use socket::WriteStall;
