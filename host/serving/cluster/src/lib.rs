//! What joins the nodes of `warpbox serve --cluster`: NATS. It knows nothing of tenants or cells.
//! Internal to Warpbox: this API may change in any release.
//!
//! The [`Store`] keeps records and files in JetStream. [`Peers`] carry calls over core NATS, which never
//! delivers a message twice.

mod error;
mod link;
mod login;
mod peers;
mod store;
mod turns;

pub use error::{Error, ErrorKind, Result};
pub use link::Link;
pub use login::{Login, Options};
pub use peers::{Body, Call, Job, Member, Miss, Peers, Problem, Profile, Worker};
pub use store::{Changes, Charter, Download, Entry, Position, Store};
pub use turns::{Share, Turn, Turns};

/// For ids that must differ between processes.
pub fn random() -> Result<u64> {
    getrandom::u64().map_err(|error| ErrorKind::Other.because(format!("no random numbers: {error}")))
}
