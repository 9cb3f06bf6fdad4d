//! Arrays without kernels.
//!
//! ```no_run
//! use warpbox::Array;
//!
//! let x = Array::from_slice(&[1.0f32, 2.0, 3.0]);
//! let mut y = (&x * 2.0 + 1.0).sqrt(); // Nothing has run yet.
//! y.set(x.lt(2.0), 0.0)?;
//! assert!(y.sum(..).item()? > 4.8);
//! # Ok::<(), warpbox::Error>(())
//! ```
//!
//! An operation only notes what is to be computed, and the host compiles all that leads to a result. One that is
//! wrong, such as adding shapes that do not broadcast, gives an array that holds the error. So does everything made
//! from that, and whatever reads it returns the error.
//!
//! Methods and operators have Rust's names and meanings where Rust has them, and else NumPy's. Integers wrap, and
//! nothing is cast implicitly. Complex numbers and FFTs are left out.

mod axes;
mod create;
mod elements;
mod elementwise;
mod linalg;
mod network;
mod operand;
mod operators;
mod products;
mod random;
mod read;
mod rearrange;
mod reductions;
mod search;
mod shapes;
mod subscripts;
mod update;
mod value;

pub use self::axes::{Axes, KeepAxes};
pub use self::elements::{Bits, Element, Integer, Number, Precise, Real};
pub use self::linalg::{Eigh, Qr, Svd};
pub use self::network::ConvAxis;
pub use self::operand::Operand;
pub use self::products::Overlap;
pub use self::random::Generator;
pub use self::read::evaluate;
pub use self::rearrange::Padding;
pub use self::reductions::Interpolation;
pub use self::search::Unique;
pub use self::subscripts::{Ellipsis, NewAxis, Step, Subscript, Subscripts};
pub(crate) use self::value::handles;
pub use self::value::{AnyArray, Array};
