//! What can be known about a kernel before any launch.

pub(crate) mod origin;
pub(crate) mod reach;
mod temporaries;
