//! Assignment. It costs only as much as the elements that it sets.

use super::elements::{Bits, Element, Number};
use super::operand::Operand;
use super::subscripts::Subscripts;
use super::value::Array;
use crate::Result;

impl<T: Element> Array<T> {
    fn assign(&mut self, at: impl Subscripts, value: impl Operand<T>, combine: Option<&str>) -> Result<()> {
        Ok(self.raw_mut()?.assign(&at.subscripts()?, &value.operand()?, combine)?)
    }

    /// NumPy's `a[at] = value`. `value` is broadcast, and of indices that repeat, the last counts.
    pub fn set(&mut self, at: impl Subscripts, value: impl Operand<T>) -> Result<()> {
        self.assign(at, value, None)
    }

    /// A new array, as [`set`](Self::set) would leave this one.
    pub fn with_slice(&self, at: impl Subscripts, value: impl Operand<T>) -> Self {
        Self::attempt(|| {
            let mut changed = self.clone();
            changed.set(at, value)?;
            Ok(changed)
        })
    }
}

macro_rules! combining {
    ($($name:ident $operation:literal),*) => {$(
        #[doc = concat!("NumPy's `", $operation, ".at`: an index that repeats counts each time.")]
        pub fn $name(&mut self, at: impl Subscripts, value: impl Operand<T>) -> Result<()> {
            self.assign(at, value, Some($operation))
        }
    )*};
}

impl<T: Number> Array<T> {
    combining!(add_at "add", sub_at "subtract", mul_at "multiply", minimum_at "minimum", maximum_at "maximum");
}

impl<T: Bits> Array<T> {
    combining!(bitand_at "bitwise_and", bitor_at "bitwise_or", bitxor_at "bitwise_xor");
}
