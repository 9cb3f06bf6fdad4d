//! Array functions that are traced once, and then run as one plan. See [`compile`].

mod trace;
mod traced;

use std::borrow::Borrow;
use std::cell::RefCell;
use std::collections::VecDeque;

use self::trace::{Trace, is_tracing};
use self::traced::Description;
pub use self::traced::Traced;
use crate::Result;

/// How many traces a function keeps. Past that, the one that was used longest ago goes.
const MOST_TRACES: usize = 64;

/// Wraps an array function of one to eight arguments, so that a call costs about as much as one launch.
///
/// ```no_run
/// use warpbox::Array;
///
/// let weights = Array::<f32>::identity(4);
/// let layer = warpbox::compile(|x: Array<f32>, gain: f32| Ok((x.matmul(&weights) * gain).gelu()));
/// let y = layer.call(Array::ones(&[8, 4]), 2.0)?;
/// let z = layer.call(&y, 2.0)?; // The closure does not run again.
/// # Ok::<(), warpbox::Error>(())
/// ```
///
/// The function runs once for each set of shapes and of other arguments, on arrays whose elements cannot be read. So
/// pass a number that often changes as an array. Called by a function that is being traced, it just runs.
pub fn compile<'f, A, R>(function: impl Function<A, R> + 'f) -> Compiled<'f, A, R> {
    Compiled { function: Box::new(move |arguments| function.run(arguments)), traces: RefCell::default() }
}

/// A function from [`Traced`] arguments, whose types are the tuple `A`, to a `Result` of a [`Traced`] value.
pub trait Function<A, R> {
    #[doc(hidden)]
    fn run(&self, arguments: A) -> Result<R>;
}

/// From [`compile`]. Its method `call` takes each argument by value or by reference.
pub struct Compiled<'f, A, R> {
    function: Box<dyn Fn(A) -> Result<R> + 'f>,
    /// By their keys, with the last that was used first.
    traces: RefCell<VecDeque<(Vec<u64>, Trace<R>)>>,
}

impl<A: Traced, R: Traced> Compiled<'_, A, R> {
    fn call_with(&self, arguments: A) -> Result<R> {
        if is_tracing() {
            return (self.function)(arguments);
        }
        let Description { key, arrays } = Description::of(&arguments)?;
        let mut traces = self.traces.borrow_mut();
        let place = traces.iter().position(|(known, _)| *known == key);
        let trace = match place.and_then(|place| traces.remove(place)) {
            Some((_, trace)) => trace,
            None => Trace::record(&self.function, &arguments)?,
        };
        let result = trace.replay(&arrays);
        traces.push_front((key, trace));
        traces.truncate(MOST_TRACES);
        result
    }
}

macro_rules! arities {
    ($(($($name:ident: $ty:ident),*))*) => {$(
        impl<Fun, R: Traced, $($ty: Traced),*> Function<($($ty,)*), R> for Fun
        where
            Fun: Fn($($ty),*) -> Result<R>,
        {
            fn run(&self, ($($name,)*): ($($ty,)*)) -> Result<R> {
                self($($name),*)
            }
        }

        impl<R: Traced, $($ty: Traced),*> Compiled<'_, ($($ty,)*), R> {
            /// Queues the function's work, and traces it first if these arguments are of a new kind.
            #[allow(clippy::too_many_arguments)]
            pub fn call(&self, $($name: impl Borrow<$ty>),*) -> Result<R> {
                self.call_with(($($name.borrow().clone(),)*))
            }
        }
    )*};
}

arities! {
    (a: A)
    (a: A, b: B)
    (a: A, b: B, c: C)
    (a: A, b: B, c: C, d: D)
    (a: A, b: B, c: C, d: D, e: E)
    (a: A, b: B, c: C, d: D, e: E, f: F)
    (a: A, b: B, c: C, d: D, e: E, f: F, g: G)
    (a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H)
}
