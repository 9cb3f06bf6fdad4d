//! A guest's resources, each of which counts towards its limit `handles`.

use std::sync::Arc;

/// Counts one handle towards the limit `handles`, until it is dropped.
pub(crate) struct HandlePermit {
    _count: Arc<()>,
}

impl HandlePermit {
    /// The handles are counted by the clones of `count`.
    pub fn new(count: &Arc<()>) -> Self {
        Self { _count: count.clone() }
    }
}

/// A resource of the guest's, which counts towards its limit.
pub struct Handle<T> {
    pub(crate) value: T,
    _permit: HandlePermit,
}

impl<T> Handle<T> {
    pub(crate) fn new(permit: HandlePermit, value: T) -> Self {
        Self { value, _permit: permit }
    }
}

/// Makes a resource only if there is a permit for it.
pub(crate) async fn with_permit<T>(
    permit: warpbox_runtime::Result<HandlePermit>,
    make: impl Future<Output = warpbox_runtime::Result<T>>,
) -> warpbox_runtime::Result<(HandlePermit, T)> {
    Ok((permit?, make.await?))
}
