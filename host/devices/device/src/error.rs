//! The error that guests see.

mod advice;

use std::fmt;
use std::sync::Arc;

use warpbox_ptx::{Diagnostic, Source, Verdict};

pub type Result<T> = std::result::Result<T, Error>;

/// Defines [`Code`] from one list of its variants and their names.
macro_rules! codes {
    ($($variant:ident = $name:literal,)*) => {
        /// The `error-code` of the WIT, which describes each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Code {
            $($variant,)*
        }

        impl Code {
            /// As the WIT spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The code that the WIT spells so. One that is not known is `other`.
            #[doc(hidden)]
            pub fn named(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Other,
                }
            }
        }
    };
}

codes! {
    InvalidArgument = "invalid-argument",
    NotFound = "not-found",
    CompileFailed = "compile-failed",
    KernelRejected = "kernel-rejected",
    KernelFault = "kernel-fault",
    TimedOut = "timed-out",
    QuotaExceeded = "quota-exceeded",
    OutOfMemory = "out-of-memory",
    DeviceLost = "device-lost",
    Unsupported = "unsupported",
    AccessDenied = "access-denied",
    Cancelled = "cancelled",
    Other = "other",
}

impl Code {
    /// An error with this code.
    pub fn because(self, message: impl Into<String>) -> Error {
        let message = advice::for_reader(message.into());
        Error(Arc::new(Inner { code: self, message, details: Vec::new(), size: None }))
    }
}

/// A code, a message for people, and facts for programs. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Error(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    code: Code,
    message: String,
    details: Vec<(&'static str, String)>,
    size: Option<u64>,
}

impl Error {
    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn details(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.details.iter().map(|(name, value)| (*name, value.as_str()))
    }

    pub fn detail(&self, name: &str) -> Option<&str> {
        self.details().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Adds a detail.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        Arc::make_mut(&mut self.0).details.push((name, value.to_string()));
        self
    }

    /// Says which step of a plan it is the error of.
    #[doc(hidden)]
    pub fn in_step(mut self, step: u32) -> Self {
        Arc::make_mut(&mut self.0).message +=
            &format!("\n = note: this is step {step} of a plan, counted from 0");
        self.with("step", step)
    }

    /// Says how many bytes were asked for: to the host by [`Self::size`], and to the guest as the detail `size`.
    #[doc(hidden)]
    pub fn with_size(mut self, bytes: u64) -> Self {
        Arc::make_mut(&mut self.0).size = Some(bytes);
        self.with("size", bytes)
    }

    /// The bytes that there was no room for, if a lack of memory caused this.
    #[doc(hidden)]
    pub fn size(&self) -> Option<u64> {
        self.0.size
    }

    #[doc(hidden)]
    pub fn from_diagnostic(diagnostic: &Diagnostic, source: &Source) -> Self {
        let code = match diagnostic.verdict() {
            Verdict::Invalid => Code::CompileFailed,
            Verdict::Rejected => Code::KernelRejected,
        };
        code.because(diagnostic.render(source)).with("ptx-line", diagnostic.line(source))
    }
}

impl From<warpbox_compile::Error> for Error {
    fn from(error: warpbox_compile::Error) -> Self {
        use warpbox_compile::Error::*;
        let message = error.to_string();
        match error {
            Invalid(_) => Code::InvalidArgument.because(message),
            Failed(_) => Code::CompileFailed.because(message),
            Unavailable(_) => Code::Unsupported.because(message),
            QuotaExceeded(_) => Code::QuotaExceeded.because(message).with("limit", "code-memory"),
            Abandoned => Code::Cancelled.because(message),
            Crashed => Code::Other.because(message),
        }
    }
}

/// Two errors are equal if one is a clone of the other: the same failure, not just the same words.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", self.code().name(), self.message())
    }
}

impl std::error::Error for Error {}
