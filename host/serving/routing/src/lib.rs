//! Which node of a cluster a call goes to. It has no threads, clock or I/O, so servers and the
//! simulator drive the same code. Internal to Warpbox: this API may change in any release.
//!
//! Every node places a function at the same point of a [`Ring`], so its calls meet its weights. The node
//! that took a call in makes [`Offer`]s along the ring, and each node's own [`Gate`] decides, against
//! the mean load in its [`Roster`]. No node needs to know another's load of the moment.
//!
//! Times are since any fixed moment. A load is the recent average of calls under way.

mod gate;
mod report;
mod ring;
mod roster;
mod search;

pub use gate::Gate;
pub use report::Report;
pub use ring::Ring;
pub use roster::Roster;
pub use search::{Offer, Router, Search};

/// One run of one node's process.
pub type NodeId = u64;

/// Stands for a function, and is the same on every node.
pub type Key = u64;

/// SplitMix64's finish. Nodes must agree on it, so it can change only with the protocol's version.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
