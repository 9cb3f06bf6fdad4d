//! Data that stays on the GPU between requests, such as a model's weights.
//!
//! ```no_run
//! let weights = warpbox::store::load_file::<f32>("weights.bin", ..)?;
//! # Ok::<(), warpbox::Error>(())
//! ```

use std::ops::RangeBounds;

use bytemuck::Pod;

use crate::range::{end_of, length_between, start_of};
use crate::sys::{plans, store};
use crate::{Buffer, Plan, Result};

/// A read-only buffer with these `bytes` of a file that was deployed with the function, or is in a
/// directory that `--dir` granted. They never pass through the guest's memory, and later calls for
/// the same range share the copy on the GPU.
pub fn load_file<T: Pod>(path: &str, bytes: impl RangeBounds<u64>) -> Result<Buffer<T>> {
    let start = start_of(&bytes);
    let size = end_of(&bytes).map(|end| length_between(start, end));
    Buffer::from_raw(store::load_file(path, start, size.transpose()?)?)
}

/// Keeps a snapshot of `value` for later requests to this version of this function. It counts
/// towards the quota. This is a cache: the host may drop an entry at any time.
pub fn put<T: Pod>(key: &str, value: &Buffer<T>) -> Result<()> {
    Ok(store::put(key, value.raw())?)
}

/// A read-only view of what [`put`] kept, if the host still has it.
pub fn get<T: Pod>(key: &str) -> Result<Option<Buffer<T>>> {
    store::get(key)?.map(Buffer::from_raw).transpose()
}

/// Keeps a plan as [`put`] keeps a buffer, with a snapshot of the buffers that it has captured. It must not write
/// to those.
pub fn put_plan(key: &str, plan: &Plan) -> Result<()> {
    Ok(plans::put(key, &plan.0)?)
}

/// What [`put_plan`] kept, if the host still has it.
pub fn get_plan(key: &str) -> Result<Option<Plan>> {
    Ok(plans::get(key)?.map(Plan))
}

/// Drops the buffer and the plan that have this key.
pub fn remove(key: &str) -> Result<()> {
    Ok(store::remove(key)?)
}
