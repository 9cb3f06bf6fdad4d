//! Matrix products.

use warpbox_tensor::{Element, Tensor};

use super::arithmetic::Arithmetic;
use crate::call::Operator::{self, One};
use crate::call::{Call, required, shape_of};
use crate::error::Result;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(One(match name {
        "MatMul" => |call| call.numeric(0)?.matmul(call.like(1, call.tensor(0)?)?, call.target()),
        "Gemm" => gemm,
        "Einsum" => einsum,
        _ => return None,
    }))
}

fn gemm(call: &Call) -> Result<Tensor> {
    let first = call.numeric(0)?;
    let matrix = |place: usize, flag: &str| {
        let given = call.like(place, first)?;
        shape_of::<2>(given)?;
        Result::Ok(if call.flag(flag, false)? { given.transpose(&[1, 0]) } else { given.clone() })
    };
    let scaled = |tensor: &Tensor, name: &str| {
        let factor = call.real(name)?.unwrap_or(1.0);
        let is_exact = tensor.element().is_real() || factor == 1.0;
        Result::Ok(if is_exact { tensor.wide() } else { tensor.cast(Element::Float64) }.scaled(factor))
    };
    let mut result = scaled(&matrix(0, "transA")?.matmul(&matrix(1, "transB")?, call.target())?, "alpha")?;
    if let Some(bias) =
        call.optional_like(2, first)?.filter(|_| call.real("beta").is_ok_and(|beta| beta != Some(0.0)))
    {
        result = result.plus(&scaled(bias, "beta")?.broadcast_to(result.shape())?)?;
    }
    Ok(result.cast(first.element()))
}

fn einsum(call: &Call) -> Result<Tensor> {
    call.numeric(0)?;
    Tensor::einsum(required(call.text("equation")?, "equation")?, &call.all_alike()?, call.target())
}
