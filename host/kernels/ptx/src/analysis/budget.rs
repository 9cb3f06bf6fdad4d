//! Keeps an analysis in proportion to its kernel.

use crate::Interrupt;
use crate::ir::Kernel;

/// The steps between two looks at the interrupt. A step takes some nanoseconds, so this is well
/// under a millisecond, and reading the clock that often costs nothing that can be measured.
const INSTALMENT: usize = 1 << 14;

/// For the analyses that run once. They visit a statement of ordinary code a few times, so only code that was
/// built to be slow comes near this.
const STEPS_PER_STATEMENT: usize = 32;

/// Steps that an analysis may still take. One that runs out gives no result, and so the kernel keeps its checks.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    /// What is left of the current instalment. It is zero only when the whole budget is spent.
    instalment: usize,
    reserve: usize,
    whole: usize,
    interrupt: Option<Interrupt>,
}

impl Budget {
    /// `each` steps for every one of `size` things, and enough that small kernels never run out.
    pub fn new(size: usize, each: usize) -> Self {
        let reserve = size.saturating_add(1024).saturating_mul(each);
        let mut budget = Self { instalment: 0, reserve, whole: reserve, interrupt: None };
        budget.take_instalment(0);
        budget
    }

    /// For an analysis that runs once for a kernel.
    pub fn for_kernel(kernel: &Kernel) -> Self {
        Self::new(kernel.body.len(), STEPS_PER_STATEMENT)
    }

    /// The same budget, which runs out early if `interrupt` is raised.
    pub fn until(self, interrupt: Option<&Interrupt>) -> Self {
        Self { interrupt: interrupt.cloned(), ..self }
    }

    pub fn charge(&mut self, steps: usize) {
        if steps < self.instalment {
            self.instalment -= steps;
        } else {
            self.take_instalment(steps);
        }
    }

    #[cold]
    fn take_instalment(&mut self, steps: usize) {
        let is_interrupted = self.interrupt.as_ref().is_some_and(Interrupt::is_raised);
        let left = if is_interrupted { 0 } else { (self.instalment + self.reserve).saturating_sub(steps) };
        self.instalment = left.min(INSTALMENT);
        self.reserve = left - self.instalment;
    }

    pub fn is_spent(&self) -> bool {
        debug_assert!(self.instalment > 0 || self.reserve == 0, "an instalment is renewed as it runs out");
        self.instalment == 0
    }

    pub fn is_above_half(&self) -> bool {
        self.instalment + self.reserve > self.whole / 2
    }

    /// Charges, and gives `None` if nothing is left.
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.charge(steps);
        (!self.is_spent()).then_some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps_allowed(mut budget: Budget) -> usize {
        std::iter::from_fn(|| budget.spend(1)).count()
    }

    #[test]
    fn instalments_add_up_to_the_whole() {
        assert_eq!(steps_allowed(Budget::new(0, 100)), 102_399);
    }

    #[test]
    fn an_interrupt_ends_it_within_an_instalment() {
        let interrupt = Interrupt::default();
        let budget = Budget::new(0, 100).until(Some(&interrupt));
        interrupt.raise();
        assert_eq!(steps_allowed(budget), INSTALMENT - 1);
    }
}
