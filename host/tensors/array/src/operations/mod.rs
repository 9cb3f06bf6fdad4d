//! The operations of `apply` and `apply-many`, by name.
//!
//! Each family takes its operands and options, applies NumPy's rules for types, and calls the tensor compiler's
//! operation. It gives `None` for a name that is not its own.

mod arguments;
mod arithmetic;
mod creation;
mod decompositions;
mod linalg;
mod products;
mod rearranging;
mod reductions;
mod searching;
mod views;

use warpbox_runtime::{Code, Error, Result};
use warpbox_tensor::Tensor;

pub(crate) use self::arguments::Arguments;
pub use self::arguments::element_named;
pub(crate) use self::arithmetic::binary_operation;
use crate::operand::excerpt;
use crate::{Array, Arrays, Operand};

fn unknown(name: &str) -> Error {
    let name = excerpt(name);
    let message = if name.contains("fft") || name.contains("complex") {
        format!(
            "arrays have no {name:?}: complex numbers and FFTs are left out; keep the two parts in arrays of their own"
        )
    } else {
        format!("this host has no array operation {name:?} with such results; upgrade it")
    };
    Code::Unsupported.because(message)
}

impl Arrays {
    pub async fn apply(&self, name: &str, operands: &[Operand], options: &[i64]) -> Result<Array> {
        let mut arguments = Arguments::new(self, name, operands, options)?;
        if let Some(view) = self.view(&mut arguments).await? {
            arguments.finish()?;
            return Ok(view);
        }
        let result = self.operate(&mut arguments).await?;
        if self.watches_integers() {
            Box::pin(self.note_operation(name, operands, options, &result)).await?;
        }
        self.hand_out(result).await
    }

    /// For any operation with one result that is not a view.
    pub(crate) async fn operate(&self, arguments: &mut Arguments<'_>) -> Result<Tensor> {
        let mut result = self.on_elements(arguments).await?;
        for family in [creation::create, reductions::reduce, products::multiply] {
            if result.is_none() {
                result = family(arguments)?;
            }
        }
        // These may wait for the device. They are boxed, so that the future of a plain operation is small.
        if result.is_none() {
            result = Box::pin(self.rearrange(arguments)).await?;
        }
        if result.is_none() {
            result = Box::pin(self.search(arguments)).await?;
        }
        if result.is_none() {
            let results = Box::pin(self.linalg(arguments)).await?;
            result = results.filter(|results| results.len() == 1).and_then(|mut results| results.pop());
        }
        let result = result.ok_or_else(|| unknown(arguments.name))?;
        arguments.finish()?;
        Ok(result)
    }

    pub async fn apply_many(&self, name: &str, operands: &[Operand], options: &[i64]) -> Result<Vec<Array>> {
        let mut arguments = Arguments::new(self, name, operands, options)?;
        let mut results = self.search_for_several(&mut arguments).await?;
        if results.is_none() {
            results = self.linalg(&mut arguments).await?;
        }
        let results = results.ok_or_else(|| unknown(name))?;
        arguments.finish()?;
        self.hand_out_all(results).await
    }
}
