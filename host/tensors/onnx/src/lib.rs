//! ONNX, as a front end of the tensor compiler. Internal to Warpbox: this API may change in any release.
//!
//! A model is hostile input. Like the compiler, this crate knows no device, and it reads none of the weights.
//!
//! 1. [`Model::read`] decodes a file's description of its graphs, and notes where each weight lies (`wire`, `decode`).
//!    It then puts the nodes in order, and finds what each one is (`link`).
//! 2. [`Model::lower`] walks the nodes for inputs of given shapes (`walk`), and each of the `operators` adds to one lazy
//!    expression. Arithmetic on shapes is done on the way, on the host. Where a shape depends on elements, the walk asks
//!    its [`Machine`] to compute them.

// No module uses a later one, but that `syntax` names the type of an operator.
mod error;
mod syntax;
mod value;
mod wire;

mod call;
mod decode;
mod operators;
mod patterns;

mod link;
mod walk;

mod model;

pub use error::excerpt;
pub use model::{MAX_OPSET, MIN_OPSET, Model};
pub use syntax::{Dimension, Origin, Port, Weight};
pub use walk::{Lowered, Machine, RELIEF_OPERATIONS};
