//! Work that runs to its end even if the caller leaves.

use crate::error::{Failure, Outcome};

/// For what waits for the disk.
pub async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> Outcome<T> + Send + 'static) -> Outcome<T> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::internal)?
}

/// For what waits for anything else.
pub async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Outcome<T>> + Send + 'static,
) -> Outcome<T> {
    tokio::spawn(work).await.map_err(Failure::internal)?
}
