//! Which bytes are spoiled, and by what failure.

use rustc_hash::FxHashMap;

use crate::ranges::RangeMap;
use crate::{Access, BufferId, Mode};

/// Holds only buffers with spoiled bytes, so it is empty while nothing fails.
pub(crate) struct Spoilage<E>(FxHashMap<BufferId, RangeMap<E>>);

impl<E: Clone> Spoilage<E> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any buffer that these name has spoiled bytes.
    pub fn concerns(&self, accesses: &[Access]) -> bool {
        !self.is_empty() && accesses.iter().any(|access| self.0.contains_key(&access.buffer))
    }

    pub fn forget(&mut self, buffer: BufferId) {
        self.0.remove(&buffer);
    }

    /// The failure that an operation with these accesses would compute from.
    pub fn inherited(&self, accesses: &[Access]) -> Option<E> {
        let mut reads = accesses.iter().filter(|access| matches!(access.mode, Mode::Read | Mode::Update));
        reads.find_map(|access| {
            Some(self.0.get(&access.buffer)?.overlapping(access.range.clone()).next()?.1.clone())
        })
    }

    /// Takes in an operation that has retired, with its error if it has one.
    pub fn retire(&mut self, accesses: &[Access], error: Option<&E>) {
        // The spoiled segments of a copy's source, as offsets from its start.
        let mut carried = Vec::new();
        for Access { buffer, range, mode } in accesses {
            match (mode, error) {
                (Mode::Source, None) => {
                    let Some(spoiled) = self.0.get(buffer) else { continue };
                    for (segment, error) in spoiled.overlapping(range.clone()) {
                        carried.push((segment.start - range.start..segment.end - range.start, error.clone()));
                    }
                }
                (Mode::Replace, None) if self.0.contains_key(buffer) || !carried.is_empty() => {
                    let spoiled = self.0.entry(*buffer).or_default();
                    spoiled.clear(range.clone());
                    for (segment, error) in carried.drain(..) {
                        spoiled.insert(range.start + segment.start..range.start + segment.end, error);
                    }
                    if spoiled.len() == 0 {
                        self.forget(*buffer);
                    }
                }
                (_, Some(error)) if mode.writes() && !range.is_empty() => {
                    let spoiled = self.0.entry(*buffer).or_default();
                    spoiled.clear(range.clone());
                    spoiled.insert(range.clone(), error.clone());
                }
                _ => {}
            }
        }
    }
}
