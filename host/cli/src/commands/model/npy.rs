//! A model's tensors as `.npy` files. NumPy has no bfloat16, so those are float32 there.

use std::path::Path;

use warpbox_model::{Element, HostTensor, Port, Runner, Tensor};
use warpbox_runtime::{Code, Result};

use crate::files;
use crate::npy::Array;

/// A smaller input stays on the host, where it can decide shapes without a wait.
const MAX_HOST_BYTES: u64 = 1 << 16;
/// NumPy starts the data at a multiple of this.
const HEADER_ALIGNMENT: usize = 64;

/// Such as `f4`.
fn type_code(element: Element) -> String {
    let kind = match element {
        Element::Bool => 'b',
        _ if element.is_real() => 'f',
        _ if element.is_signed() => 'i',
        _ => 'u',
    };
    format!("{kind}{}", element.bytes())
}

pub(super) async fn load(runner: &Runner, path: &Path, port: &Port) -> Result<Tensor> {
    let array = Array::open(path)?;
    let wants_bfloat16 = port.element == Some(Element::Bfloat16);
    let element = match Element::ALL.into_iter().find(|element| type_code(*element) == array.type_code) {
        // That is how NumPy saves the bfloat16 of `ml_dtypes`.
        None if wants_bfloat16 && array.type_code == "V2" => Element::Bfloat16,
        found => found.ok_or_else(|| {
            Code::InvalidArgument
                .because(format!("{path:?} does not have plain numbers; the input must be {port}"))
        })?,
    };
    let mut shape = array.shape.clone();
    if array.is_column_major {
        shape.reverse();
    }
    let buffer = array.upload(&runner.tenant).await?;
    let mut tensor = if array.size <= MAX_HOST_BYTES {
        HostTensor { element, shape: shape.into(), data: buffer.read(0, array.size).await? }.into_tensor()?
    } else {
        Tensor::of_source(element, &shape, runner.source(buffer))?
    };
    if array.is_column_major {
        tensor = tensor.transpose(&(0..tensor.rank()).rev().collect::<Vec<_>>()).dense();
    }
    Ok(if wants_bfloat16 && element == Element::Float32 { tensor.cast(Element::Bfloat16) } else { tensor })
}

pub(super) async fn save(runner: &Runner, path: &Path, tensor: &Tensor) -> Result<()> {
    let tensor =
        if tensor.element() == Element::Bfloat16 { tensor.cast(Element::Float32) } else { tensor.clone() };
    let order = if tensor.element().bytes() == 1 { '|' } else { '<' };
    let lengths: String = tensor.shape().iter().map(|length| format!("{length}, ")).collect();
    let fields = format!(
        "{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({lengths})}}",
        type_code(tensor.element())
    );
    // The magic, the version and this length come first, and a newline last.
    let length = (fields.len() + 11).next_multiple_of(HEADER_ALIGNMENT) - 10;
    let text = format!("{fields:width$}\n", width = length - 1);
    files::write(
        path,
        &[
            b"\x93NUMPY\x01\x00",
            &(length as u16).to_le_bytes(),
            text.as_bytes(),
            &runner.read(&tensor).await?,
        ],
    )
}
