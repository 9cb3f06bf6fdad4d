//! Checks a product against its buffers. A library is not guarded, so this is all that confines it.

use warpbox_device::{Code, Error, Gemm, Layout, NumberType, Product, Result};

use super::Matrix;
use crate::Buffer;
use crate::context::Context;

const MAX_SIZE: u32 = i32::MAX as u32;

/// Returns the product in its plainest form, with its buffers, unless it has nothing to do.
pub(super) fn check<'a>(
    context: &Context,
    mut product: Product,
    [a, b, c]: [Matrix<'a>; 3],
) -> Result<Option<(Gemm, [&'a Buffer; 3])>> {
    let Product { element, m, n, k, batches, .. } = product;
    for (name, size) in [("m", m), ("n", n), ("k", k), ("batches", batches)] {
        if size > MAX_SIZE {
            let message = format!("a matrix product cannot have {name} = {size}; the most is {MAX_SIZE}");
            return Err(Code::InvalidArgument.because(message));
        }
    }
    let stored = |name, matrix, sides| Stored::new(context, name, matrix, sides, &product);
    let [mut a, mut b, mut c] = [stored("a", a, [m, k])?, stored("b", b, [k, n])?, stored("c", c, [m, n])?];
    c.check_output(batches, [&a, &b])?;
    if c.span == 0 {
        return Ok(None);
    }

    if c.layout.transposed {
        // The transpose of `c` is the product of the inputs' transposes, in the other order.
        std::mem::swap(&mut a, &mut b);
        std::mem::swap(&mut product.m, &mut product.n);
        for matrix in [&mut a, &mut b, &mut c] {
            matrix.layout.transposed = !matrix.layout.transposed;
        }
    }
    if element != NumberType::F64 {
        product.alpha = (product.alpha as f32).into();
        product.beta = (product.beta as f32).into();
    }
    if product.alpha == 0.0 || k == 0 {
        product.alpha = 0.0;
        product.k = 0;
    }
    Ok(Some((
        Gemm { product, result: element, layouts: [a.layout, b.layout, c.layout], tile: 1 },
        [a.data, b.data, c.data],
    )))
}

/// A matrix that lies inside its buffer. A stride that leads to no element has been made harmless.
struct Stored<'a> {
    name: &'static str,
    data: &'a Buffer,
    layout: Layout,
    /// As it is stored.
    rows: u64,
    columns: u64,
    /// The bytes from its first element to the end of its last.
    span: u64,
}

fn invalid(name: &'static str, complaint: String) -> Error {
    Code::InvalidArgument.because(format!("matrix `{name}` {complaint}")).with("matrix", name)
}

impl<'a> Stored<'a> {
    fn new(
        context: &Context,
        name: &'static str,
        Matrix { data, transposed, row_stride, batch_stride }: Matrix<'a>,
        [rows, columns]: [u32; 2],
        &Product { element, batches, .. }: &Product,
    ) -> Result<Self> {
        data.check_owner(context).map_err(|error| error.with("matrix", name))?;
        let [rows, columns] = if transposed { [columns, rows] } else { [rows, columns] }.map(u64::from);
        let size = element.size();
        if rows == 0 || columns == 0 || batches == 0 {
            let layout = Layout { transposed, row_stride: 0, batch_stride: 0 };
            return Ok(Self { name, data, layout, rows, columns, span: 0 });
        }
        let row_stride = if rows == 1 { columns } else { row_stride };
        let batch_stride = if batches == 1 { 0 } else { batch_stride };
        if !data.offset().is_multiple_of(size) {
            let offset = data.offset();
            return Err(invalid(
                name,
                format!(
                    "starts at byte {offset} of its buffer; use a multiple of its elements' {size} bytes"
                ),
            ));
        }
        if row_stride < columns {
            return Err(invalid(
                name,
                format!("is stored in rows of {columns} elements, so its row stride cannot be {row_stride}"),
            ));
        }
        // Each term is below 2^96.
        let steps = |count: u64, stride: u64| u128::from(count - 1) * u128::from(stride);
        let elements = steps(batches.into(), batch_stride) + steps(rows, row_stride) + u128::from(columns);
        let needed = elements * u128::from(size);
        let length = data.size();
        let Some(span) = u64::try_from(needed).ok().filter(|span| *span <= length) else {
            let batch = format!(", {batches} times at a batch stride of {batch_stride}");
            let complaint = format!(
                "takes {needed} bytes, and its buffer has {length}: it is stored as {rows} rows of {columns} \
                 elements of {size} bytes, at a row stride of {row_stride}{}",
                if batches > 1 { &batch } else { "" }
            );
            return Err(invalid(name, complaint).with("size", needed).with("length", length));
        };
        Ok(Self { name, data, layout: Layout { transposed, row_stride, batch_stride }, rows, columns, span })
    }

    fn check_output(&self, batches: u32, inputs: [&Self; 2]) -> Result<()> {
        let Self { name, data, layout: Layout { row_stride, batch_stride, .. }, rows, columns, span } = *self;
        if !data.writable {
            let message = "matrix `c` is a read-only view; pass the buffer that it was made from";
            return Err(Code::AccessDenied.because(message).with("matrix", name));
        }
        if span == 0 {
            return Ok(());
        }
        let one = (rows - 1) * row_stride + columns;
        let are_interleaved =
            batch_stride >= columns && u64::from(batches - 1) * batch_stride + columns <= row_stride;
        if batches > 1 && batch_stride < one && !are_interleaved {
            return Err(invalid(
                name,
                format!(
                    "may overlap itself at a batch stride of {batch_stride}; use at least {one}, or lay the \
                     batch's rows of {columns} side by side within the row stride of {row_stride}"
                ),
            ));
        }
        let meets = |input: &&Self| {
            input.span > 0
                && input.data.storage_id() == data.storage_id()
                && input.data.offset() < data.offset() + span
                && data.offset() < input.data.offset() + input.span
        };
        if let Some(input) = inputs.into_iter().find(meets) {
            return Err(invalid(
                name,
                format!("overlaps `{}`; write the product to other bytes", input.name),
            ));
        }
        Ok(())
    }
}
