//! What can be known about a kernel before any launch.

pub(crate) mod budget;
pub(crate) mod convergence;
pub(crate) mod flow;
mod graph;
pub(crate) mod origin;
pub(crate) mod reach;
mod temporaries;
pub(crate) mod work;
