//! HTTP/1.1 over TCP or TLS, with a bound on all that a client can hold.

mod connection;
mod inbound;
mod listener;
mod lobby;
pub mod reply;
mod socket;
mod stall;

pub use inbound::Inbound;
pub use listener::Listener;
