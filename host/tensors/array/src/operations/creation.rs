//! New arrays: constants, ranges, copies and random numbers.

use warpbox_runtime::Result;
use warpbox_tensor::{Binary, Bounds, Element, ErrorKind, Seed, Tensor, invalid};

use super::Arguments;
use super::arguments::element_named;

pub(super) fn create(arguments: &mut Arguments) -> Result<Option<Tensor>> {
    Ok(Some(match arguments.name {
        "full" => {
            let value = arguments.value()?;
            let element = match arguments.option()? {
                0 => value.element(),
                code => element_named(code)?,
            };
            value.converted(element)?.broadcast_to(&arguments.lengths()?)?
        }
        "arange" => {
            let start = arguments.tensor()?;
            let step = arguments.tensor()?;
            let element = arguments.element()?;
            let is_real = start.element().is_real() || step.element().is_real();
            let working = if is_real { Element::Float64 } else { Element::Int64 };
            let offsets = Tensor::iota(&[arguments.length()?])?
                .cast(working)
                .binary(Binary::Multiply, &step.cast(working))?;
            offsets.binary(Binary::Add, &start.cast(working))?.cast(element)
        }
        "copy" => arguments.tensor()?,
        "astype" => arguments.tensor()?.cast(arguments.element()?),
        "random.uniform" | "random.normal" => {
            let seed = seed(arguments)?;
            let element = arguments.element()?;
            if !element.is_real() {
                return Err(arguments.not_defined_for(element));
            }
            let shape = arguments.lengths()?;
            if arguments.name == "random.uniform" {
                seed.uniform(element, &shape)?
            } else {
                seed.normal(element, &shape)?
            }
        }
        "random.integers" => {
            let seed = seed(arguments)?;
            let bounds = Bounds::new(arguments.number()?.as_integer(), arguments.number()?.as_integer());
            let element = arguments.element()?;
            if element.is_real() {
                return Err(arguments.not_defined_for(element));
            }
            if !bounds.is_within(Bounds::of_type(element)) {
                let Bounds { least, most } = bounds;
                return Err(invalid(format!(
                    "integers from {least} to {most} are out of bounds for {element}"
                )));
            }
            seed.integers(element, &arguments.lengths()?, bounds)?
        }
        "random.permutation" => seed(arguments)?.permutation(arguments.length()?)?,
        _ => return Ok(None),
    }))
}

fn seed(arguments: &mut Arguments) -> Result<Seed> {
    let seed = arguments.tensor()?;
    let stream = arguments.tensor()?;
    if arguments.is_traced() && seed.as_constant().is_some() && stream.as_constant().is_some() {
        return Err(ErrorKind::Traced.because(
            "a compiled function would give the same random numbers in every call; make them outside, and pass them in",
        ));
    }
    Ok(Seed { seed, stream })
}
