//! What a node says of itself.

use crate::NodeId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    pub node: NodeId,
    /// Its place on the ring, which outlasts a restart.
    pub seat: u64,
    /// Zero while it runs no calls.
    pub cells: u16,
    /// Nodes without one run calls only while no node has one.
    pub has_gpu: bool,
    pub load: f32,
}
