//! The array type, and the calls to the host through which every operation goes.
//!
//! The host's arrays are views of shared memory, but an [`Array`] is a value. Two rules make it so. No two handles
//! share memory, because each view is at once replaced by its `copy`, which is free until one side is assigned to.
//! And clones, which do share a handle, take their own before they change it.

use std::cell::OnceCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::elements::Element;
use crate::sys::tensors;
use crate::{Error, Result};

/// Elements on the device, with a shape.
///
/// It is a value, as a `Vec` is: only `&mut` changes it, and no clone or slice sees the change. But a clone, a slice
/// or a transpose copies nothing until one of the two is changed.
#[derive(Clone, Debug)]
pub struct Array<T> {
    handle: Result<Rc<Handle>>,
    element: PhantomData<T>,
}

#[derive(Debug)]
struct Handle {
    raw: tensors::Array,
    /// Asked of the host when it is first needed.
    shape: OnceCell<Vec<u64>>,
}

/// An [`Array`] of any type.
pub trait AnyArray {
    /// The handle, or the error that the array holds.
    fn raw(&self) -> Result<&tensors::Array>;
}

impl<T> AnyArray for Array<T> {
    fn raw(&self) -> Result<&tensors::Array> {
        Ok(&self.handle()?.raw)
    }
}

pub(crate) fn handles<'a>(list: &[&'a dyn AnyArray]) -> Result<Vec<&'a tensors::Array>> {
    list.iter().map(|array| array.raw()).collect()
}

/// An operand, or the error that it holds.
pub(super) type RawOperand<'a> = Result<tensors::Operand<'a>>;

pub(super) fn apply<'a>(
    operation: &str,
    operands: impl IntoIterator<Item = RawOperand<'a>>,
    options: &[i64],
) -> Result<tensors::Array> {
    let operands: Vec<_> = operands.into_iter().collect::<Result<_>>()?;
    Ok(tensors::apply(operation, &operands, options)?)
}

/// For an operation with `N` results. If it fails, each of them is the error.
pub(super) fn apply_many<const N: usize>(
    operation: &str,
    operand: RawOperand<'_>,
    options: &[i64],
) -> [Result<tensors::Array>; N] {
    let results = operand.and_then(|operand| Ok(tensors::apply_many(operation, &[operand], options)?));
    let mut results = results.map(Vec::into_iter);
    std::array::from_fn(|_| match &mut results {
        Ok(results) => Ok(results.next().expect("the interface says how many results there are")),
        Err(error) => Err(error.clone()),
    })
}

fn copy(raw: &tensors::Array) -> Result<tensors::Array> {
    apply("copy", [Ok(tensors::Operand::Array(raw))], &[])
}

/// A length as an option. One that is too large saturates, and the host then refuses it.
pub(super) fn signed(length: u64) -> i64 {
    length.try_into().unwrap_or(i64::MAX)
}

impl<T> Array<T> {
    /// The handle must have elements of type `T`, and share its memory with no other.
    pub(crate) fn new(raw: Result<tensors::Array>) -> Self {
        let handle = raw.map(|raw| Rc::new(Handle { raw, shape: OnceCell::new() }));
        Self { handle, element: PhantomData }
    }

    /// The array that `build` gives, or one that holds its error.
    pub(super) fn attempt(build: impl FnOnce() -> Result<Self>) -> Self {
        build().unwrap_or_else(|error| Self::new(Err(error)))
    }

    /// The result of an operation that gives elements of type `T`, and no view.
    pub(super) fn apply<'a>(
        operation: &str,
        operands: impl IntoIterator<Item = RawOperand<'a>>,
        options: &[i64],
    ) -> Self {
        Self::new(apply(operation, operands, options))
    }

    pub(super) fn of_view(view: Result<tensors::Array>) -> Self {
        Self::new(view.and_then(|view| copy(&view)))
    }

    fn handle(&self) -> Result<&Rc<Handle>> {
        self.handle.as_ref().map_err(Error::clone)
    }

    /// The handle, for a change that no clone may see.
    pub(crate) fn raw_mut(&mut self) -> Result<&tensors::Array> {
        if Rc::strong_count(self.handle()?) > 1 {
            let own = copy(self.raw()?)?;
            *self = Self::new(Ok(own));
        }
        self.raw()
    }

    pub(crate) fn lengths(&self) -> Result<&[u64]> {
        let handle = self.handle()?;
        Ok(handle.shape.get_or_init(|| handle.raw.shape()))
    }

    pub fn shape(&self) -> Result<Vec<u64>> {
        Ok(self.lengths()?.to_vec())
    }

    /// How many axes it has.
    pub fn ndim(&self) -> Result<usize> {
        Ok(self.lengths()?.len())
    }

    /// How many elements it has.
    pub fn size(&self) -> Result<u64> {
        Ok(self.lengths()?.iter().product())
    }
}

impl<T: Element> Array<T> {
    /// The array that a handle is now. Its elements must be of this type.
    pub fn from_raw(raw: tensors::Array) -> Self {
        Self::copy_of(&raw)
    }

    pub(crate) fn copy_of(raw: &tensors::Array) -> Self {
        if raw.element() != T::code() {
            let message = format!("the array's elements are not {}", std::any::type_name::<T>());
            return Self::new(Err(Error::invalid(message)));
        }
        Self::new(copy(raw))
    }

    /// The result of an operation whose type, by NumPy's rules, may not be `T`.
    pub(super) fn converted(raw: Result<tensors::Array>) -> Self {
        match raw {
            Ok(raw) if raw.element() != T::code() => {
                Self::apply("astype", [Ok(tensors::Operand::Array(&raw))], &[T::code().into()])
            }
            same => Self::new(same),
        }
    }
}
