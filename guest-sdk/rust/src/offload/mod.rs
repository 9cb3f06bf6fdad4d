//! Pairs a function with a twin on the GPU. See [`offload!`](crate::offload!).

mod data;
mod passing;

use std::cell::Cell;

pub use self::data::Data;
pub use self::passing::{Input, Output};
use crate::Result;
use crate::array::{AnyArray, evaluate, handles};
use crate::sys::offload::{self, Call, Plan, Side, Tolerance};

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
/// If the twin fails, the function runs as written, and the first failure is reported on standard error. In
/// [`Mode::Gpu`] and [`Mode::Check`] it panics instead.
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

/// How large a call's arguments are, and where.
#[doc(hidden)]
#[derive(Default)]
pub struct Arguments<'a> {
    /// The fields of a `Call`.
    sizes: [u64; 3],
    arrays: Vec<&'a dyn AnyArray>,
}

#[doc(hidden)]
pub struct Function {
    name: &'static str,
    tolerance: Option<f64>,
    /// So many calls with these sizes may run on the CPU without asking.
    lease: Cell<([u64; 3], u32)>,
    has_complained: Cell<bool>,
}

impl Function {
    pub fn new(name: &'static str, tolerance: Option<f64>) -> Self {
        Self { name, tolerance, lease: Cell::default(), has_complained: Cell::new(false) }
    }

    pub fn call<R: Output>(
        &self,
        arguments: &Arguments,
        cpu: impl Fn() -> R,
        gpu: impl Fn() -> Result<R::Twin>,
    ) -> R {
        let result = match (MODE.get(), self.lease.get()) {
            (Mode::Cpu, _) => return cpu(),
            (Mode::Auto, (sizes, left @ 1..)) if sizes == arguments.sizes => {
                self.lease.set((sizes, left - 1));
                return cpu();
            }
            (Mode::Auto, _) => self.choose(arguments, &cpu, gpu).or_else(|error| {
                if !self.has_complained.replace(true) {
                    eprintln!(
                        "warning: the GPU twin of `{}` failed, so it ran on the CPU: {error}",
                        self.name
                    );
                }
                Ok(cpu())
            }),
            (Mode::Gpu, _) => gpu().and_then(|twin| fetch(&twin)),
            (Mode::Check, _) => self.check(cpu(), gpu),
        };
        result.unwrap_or_else(|error| panic!("{error}"))
    }

    fn choose<R: Output>(
        &self,
        arguments: &Arguments,
        cpu: impl Fn() -> R,
        gpu: impl Fn() -> Result<R::Twin>,
    ) -> Result<R> {
        let [size, upload_bytes, download_bytes] = arguments.sizes;
        let call = Call { size, upload_bytes, download_bytes };
        let Plan { side, ticket, repeats } = offload::begin(self.name, call, &handles(&arguments.arrays)?)?;
        self.lease.set((arguments.sizes, repeats));
        if side == Side::Cpu {
            let result = cpu();
            offload::finish(ticket, &[])?;
            return Ok(result);
        }
        let twin = gpu()?;
        let result = fetch(&twin)?;
        offload::finish(ticket, &handles(&R::arrays(&twin))?)?;
        Ok(result)
    }

    fn check<R: Output>(&self, result: R, gpu: impl Fn() -> Result<R::Twin>) -> Result<R> {
        let (wanted, twin) = (result.to_twin(), gpu()?);
        let tolerance = self.tolerance.map(|both| Tolerance { relative: both, absolute: both });
        for (wanted, got) in R::arrays(&wanted).into_iter().zip(R::arrays(&twin)) {
            offload::compare(self.name, wanted.raw()?, &got.raw()?.reshape(&[-1])?, tolerance)?;
        }
        Ok(result)
    }
}

fn fetch<R: Output>(twin: &R::Twin) -> Result<R> {
    evaluate(&R::arrays(twin))?;
    R::from_twin(twin)
}
