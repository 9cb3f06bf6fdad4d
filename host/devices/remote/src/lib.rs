//! The link between a borrower and a lender, and the borrower's device. Internal to Warpbox: this API may
//! change in any release.
//!
//! [`message`]s are packed into [`frame`]s, which a [`link`] carries. Neither end trusts the other.

mod compression;
mod device;
pub mod frame;
mod key;
pub mod link;
pub mod message;

pub use compression::Compression;
pub use device::{Options, Remote};
pub use key::Key;
