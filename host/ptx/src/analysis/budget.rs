//! Keeps an analysis in proportion to its kernel.

/// Steps that an analysis may still take. One that runs out answers "checked".
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget(usize);

impl Budget {
    /// `each` steps for every one of `size` things, and enough that small kernels never run out.
    pub fn new(size: usize, each: usize) -> Self {
        Self(size.saturating_add(1024).saturating_mul(each))
    }

    pub fn charge(&mut self, steps: usize) {
        self.0 = self.0.saturating_sub(steps);
    }

    pub fn is_spent(self) -> bool {
        self.0 == 0
    }

    /// Charges, and gives `None` if nothing is left.
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.charge(steps);
        (!self.is_spent()).then_some(())
    }
}
