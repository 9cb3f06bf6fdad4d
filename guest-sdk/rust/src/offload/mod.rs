//! Pairs a function with a twin on the GPU. See [`offload!`](crate::offload!).
//!
//! The host chooses the side, from the times that it has measured. In [`Mode::Auto`] a call tells it the sizes of
//! the arguments (`begin`), runs the side that it is given, and reports the end (`finish`). For a very short
//! function the host also grants a lease: a number of equal calls that may run on the CPU without asking.
//!
//! The function as written is the reference. It runs at most once in a call, and in `Auto` it takes the place of
//! a twin that fails.

mod data;
mod passing;

use std::cell::Cell;

pub use self::data::Data;
pub use self::passing::{Input, Output};
use crate::Result;
use crate::array::{AnyArray, evaluate, handles};
use crate::sys::offloading::{self, Call, Plan, Side, Tolerance};
use crate::sys::tensors;

/// Defines a function that runs either as written or as its twin, whichever has been faster for calls like this one.
///
/// ```no_run
/// use warpbox::Array;
///
/// warpbox::offload! {
///     #[twin(norm_on_gpu)]
///     pub fn norm(x: &[f64], scale: f64) -> f64 {
///         x.iter().map(|x| x * x).sum::<f64>().sqrt() * scale
///     }
/// }
///
/// fn norm_on_gpu(x: Array<f64>, scale: f64) -> warpbox::Result<Array<f64>> {
///     Ok(x.square().sum(..).sqrt() * scale)
/// }
/// ```
///
/// The twin gets an [`Array`](crate::Array) for each slice or `&`[`Data`], and numbers as they are. It returns an
/// array for each `Vec`, `Data` or number of the result. `#[twin(name, tolerance = 1e-6)]` is for [`Mode::Check`].
///
/// Both sides have the same types, and integers wrap on both, as in a release build. So for `x.iter().sum::<i32>()`
/// write `x.sum(..).cast()`, and for a real's `as i32`, [`saturating_cast`](crate::Array::saturating_cast). Where the
/// function would panic, the twin need not: an integer divided by zero is 0 there.
///
/// If the twin returns an error, or its results cannot be computed, the function runs as written, and the first
/// such failure is reported on standard error. In [`Mode::Gpu`] and [`Mode::Check`] the call panics instead.
#[macro_export]
macro_rules! offload {
    ($(
        $(#[doc = $doc:expr])*
        #[twin($twin:path $(, tolerance = $tolerance:expr)?)]
        $visibility:vis fn $name:ident($($argument:ident: $ty:ty),* $(,)?) -> $result:ty $body:block
    )*) => {$(
        $(#[doc = $doc])*
        $visibility fn $name($($argument: $ty),*) -> $result {
            #[inline(never)]
            fn as_written($($argument: $ty),*) -> $result $body

            ::std::thread_local! {
                static FUNCTION: $crate::offload::Function = $crate::offload::Function::new(
                    ::std::concat!(::std::module_path!(), "::", ::std::stringify!($name)),
                    None$(.or(Some($tolerance)))?,
                );
            }
            let mut arguments = $crate::offload::Arguments::default();
            $($crate::offload::Input::note(&$argument, &mut arguments);)*
            let cpu = || as_written($($argument),*);
            FUNCTION.with(|function| function.call(&arguments, cpu, || $twin($($crate::offload::Input::twin(&$argument)),*)))
        }
    )*};
}

/// Which side runs. At first it is what the variable `WARPBOX_OFFLOAD` says, or `Auto`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    Auto,
    Cpu,
    Gpu,
    /// Runs both, panics if they disagree, and returns the CPU's result.
    Check,
}

thread_local! {
    static MODE: Cell<Mode> = Cell::new(match std::env::var("WARPBOX_OFFLOAD").as_deref() {
        Err(_) | Ok("" | "auto") => Mode::Auto,
        Ok("cpu") => Mode::Cpu,
        Ok("gpu") => Mode::Gpu,
        Ok("check") => Mode::Check,
        Ok(other) => panic!("WARPBOX_OFFLOAD is {other:?}; expected `auto`, `cpu`, `gpu` or `check`"),
    });
}

/// Returns the mode that it replaces.
pub fn set_mode(mode: Mode) -> Mode {
    MODE.replace(mode)
}

/// The fields of the host's `Call`, in a form that can be compared.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Sizes {
    elements: u64,
    upload_bytes: u64,
    download_bytes: u64,
}

/// How large a call's arguments are, and where.
#[doc(hidden)]
#[derive(Default)]
pub struct Arguments<'a> {
    sizes: Sizes,
    /// The arguments that are on the device already.
    arrays: Vec<&'a dyn AnyArray>,
}

/// The host's permission to run some calls of these sizes on the CPU without asking.
#[derive(Clone, Copy, Default)]
struct Lease {
    sizes: Sizes,
    calls_left: u32,
}

/// What an offloaded function keeps between calls.
#[doc(hidden)]
pub struct Function {
    name: &'static str,
    tolerance: Option<f64>,
    lease: Cell<Lease>,
    has_warned: Cell<bool>,
}

impl Function {
    pub fn new(name: &'static str, tolerance: Option<f64>) -> Self {
        Self { name, tolerance, lease: Cell::default(), has_warned: Cell::new(false) }
    }

    pub fn call<R: Output>(
        &self,
        arguments: &Arguments,
        cpu: impl Fn() -> R,
        gpu: impl Fn() -> Result<R::Twin>,
    ) -> R {
        let result = match MODE.get() {
            Mode::Cpu => return cpu(),
            Mode::Auto => return self.auto(arguments, cpu, gpu),
            Mode::Gpu => gpu().and_then(|twin| fetch(&twin)),
            Mode::Check => self.check(cpu(), gpu),
        };
        result.unwrap_or_else(|error| panic!("{error}"))
    }

    fn auto<R: Output>(
        &self,
        arguments: &Arguments,
        cpu: impl Fn() -> R,
        gpu: impl Fn() -> Result<R::Twin>,
    ) -> R {
        let lease = self.lease.get();
        if lease.calls_left > 0 && lease.sizes == arguments.sizes {
            self.lease.set(Lease { calls_left: lease.calls_left - 1, ..lease });
            return cpu();
        }
        match self.run_chosen_side(arguments, &cpu, gpu) {
            Ok(result) => result,
            Err(error) => {
                if !self.has_warned.replace(true) {
                    let name = self.name;
                    eprintln!("warning: the GPU twin of `{name}` failed, so it ran on the CPU: {error}");
                }
                cpu()
            }
        }
    }

    /// After an error, `cpu` has not run.
    fn run_chosen_side<R: Output>(
        &self,
        arguments: &Arguments,
        cpu: impl Fn() -> R,
        gpu: impl Fn() -> Result<R::Twin>,
    ) -> Result<R> {
        let Sizes { elements, upload_bytes, download_bytes } = arguments.sizes;
        let call = Call { size: elements, upload_bytes, download_bytes };
        let Plan { side, ticket, repeats } =
            offloading::begin(self.name, call, &handles(&arguments.arrays)?)?;
        self.lease.set(Lease { sizes: arguments.sizes, calls_left: repeats });
        if side == Side::Cpu {
            let result = cpu();
            // The result is good even if the host could not record its time.
            let _ = offloading::finish(ticket, &[]);
            return Ok(result);
        }
        let twin = gpu()?;
        let result = fetch(&twin)?;
        offloading::finish(ticket, &handles(&R::arrays(&twin))?)?;
        Ok(result)
    }

    fn check<R: Output>(&self, result: R, gpu: impl Fn() -> Result<R::Twin>) -> Result<R> {
        let wanted = result.to_twin();
        let twin = gpu()?;
        let tolerance = self.tolerance.map(|both| Tolerance { relative: both, absolute: both });
        for (wanted, got) in R::arrays(&wanted).into_iter().zip(R::arrays(&twin)) {
            let flat = tensors::apply("reshape", &[tensors::Operand::Array(got.raw()?)], &[-1])?;
            offloading::compare(self.name, wanted.raw()?, &flat, tolerance)?;
        }
        Ok(result)
    }
}

fn fetch<R: Output>(twin: &R::Twin) -> Result<R> {
    evaluate(&R::arrays(twin))?;
    R::from_twin(twin)
}
