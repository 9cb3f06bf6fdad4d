//! Where a model's bytes come from.

use std::io::{Cursor, Read, Seek};
use std::sync::Arc;

pub use futures_util::future::BoxFuture;
use warpbox_runtime::{Charge, Code, Error, Key, Result};

pub trait Reader: Read + Seek {}

impl<T: Read + Seek> Reader for T {}

/// A model's own file, which has no name here, and those of its external data, by their paths from its folder.
pub trait Files: Send + Sync + 'static {
    /// The same for the same bytes, wherever that is known, and different whenever the bytes may be. It refuses a file that
    /// the caller may not read.
    fn identify<'a>(&'a self, external: Option<&'a str>) -> BoxFuture<'a, Result<Key>>;

    /// It may block.
    fn open(&self, external: Option<&str>) -> Result<Box<dyn Reader>>;
}

/// A model that a guest has given as bytes.
pub(crate) struct InMemory {
    pub bytes: Arc<[u8]>,
    pub key: Key,
    pub _charge: Charge,
}

impl InMemory {
    fn check_own(external: Option<&str>) -> Result<()> {
        match external {
            None => Ok(()),
            Some(_) => Err(Code::AccessDenied
                .because("a model that is given as bytes cannot have external data; open it by its path")),
        }
    }
}

impl Files for InMemory {
    fn identify<'a>(&'a self, external: Option<&'a str>) -> BoxFuture<'a, Result<Key>> {
        Box::pin(async move { Self::check_own(external).map(|()| self.key) })
    }

    fn open(&self, external: Option<&str>) -> Result<Box<dyn Reader>> {
        Self::check_own(external)?;
        Ok(Box::new(Cursor::new(self.bytes.clone())))
    }
}

pub(crate) fn unreadable(error: std::io::Error) -> Error {
    Code::Other.because(format!("cannot read the model: {error}"))
}
