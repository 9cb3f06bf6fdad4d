//! Starts guests from templates, and builds them with their languages' tools.
//! Internal to Warpbox: this API may change in any release.

mod component;
mod compose;
mod create;
mod embedded;
mod exit;
mod files;
mod kernels;
mod languages;
mod manifest;
mod project;
mod tool;
mod world;

pub use create::create;
pub use files::{decode_text, io_error};
pub use languages::{LANGUAGES, Language};
pub use project::build;
use warpbox_device::{Code, Error, Result};
