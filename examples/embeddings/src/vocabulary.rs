//! The word pieces, as an automaton that is searched where it lies, so that opening it costs nothing.

use std::collections::BTreeMap;

use anyhow::Result;
use fst::raw::{Fst, Output};

pub struct Vocabulary<'a>(Fst<&'a [u8]>);

impl<'a> Vocabulary<'a> {
    /// Makes the table for [`new`](Self::new) from `vocab.txt`, where a piece's id is its line, from 0.
    pub fn prepare(lines: &str) -> Result<Vec<u8>> {
        let sorted: BTreeMap<&str, u64> = lines.lines().zip(0..).collect();
        Ok(Fst::from_iter_map(sorted)?.into_inner())
    }

    pub fn new(table: &'a [u8]) -> Result<Self> {
        Ok(Self(Fst::new(table)?))
    }

    /// The id of the longest piece that is `mark` and then a start of `text`, and that start's length.
    pub fn longest(&self, mark: &str, text: &str) -> Option<(u32, usize)> {
        let mut node = self.0.root();
        let mut output = Output::zero();
        let mut longest = None;
        for (index, byte) in mark.bytes().chain(text.bytes()).enumerate() {
            let Some(step) = node.find_input(byte).map(|edge| node.transition(edge)) else { break };
            node = self.0.node(step.addr);
            output = output.cat(step.out);
            if node.is_final() && index >= mark.len() {
                longest = Some((output.cat(node.final_output()).value() as u32, index + 1 - mark.len()));
            }
        }
        longest
    }
}
