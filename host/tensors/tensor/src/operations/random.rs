//! Random numbers that depend only on a seed, a stream and each element's place. So they are the same on every device,
//! however the work is split.

use std::f64::consts::TAU;

use crate::error::{Result, invalid};
use crate::function::Function;
use crate::{Binary, Bounds, Element, Tensor, Unary};

/// An element's later draws use places this far apart, which is more than any tensor has.
const DRAW_STEP: u64 = 1 << 40;
/// The remainder of 64 bits by no more than this is biased by less than 2^-24.
const MAX_PLAIN_RANGE: u64 = 1 << 40;
/// For a larger range, a draw that would be biased is replaced. At least half are not.
const WIDE_RANGE_DRAWS: u64 = 24;

/// Two single integers.
pub struct Seed {
    pub seed: Tensor,
    pub stream: Tensor,
}

impl Seed {
    fn bits(&self, shape: &[u64], draw: u64) -> Result<Tensor> {
        let places = Tensor::iota(shape)?.cast(Element::Uint64).with(Binary::Add, draw * DRAW_STEP);
        let seed = self.seed.cast(Element::Uint64).reshape(&[])?;
        let stream = self.stream.cast(Element::Uint64).reshape(&[])?;
        Tensor::map(Function::Philox, Element::Uint64, &[&seed, &stream, &places])
    }

    /// Reals from 0, up to but without 1.
    pub fn uniform(&self, element: Element, shape: &[u64]) -> Result<Tensor> {
        Ok(fraction(&self.bits(shape, 0)?, element))
    }

    /// Reals from the standard normal distribution, by the method of Box and Muller.
    pub fn normal(&self, element: Element, shape: &[u64]) -> Result<Tensor> {
        let real = element.widened();
        let first = self.bits(shape, 0)?;
        let second =
            if real == Element::Float64 { self.bits(shape, 1)? } else { first.with(Binary::LeftShift, 32) };
        let above_zero = fraction(&first, real).unary(Unary::Negative).with(Binary::Add, 1);
        let radius = above_zero.unary(Unary::Log).with(Binary::Multiply, -2).unary(Unary::Sqrt);
        let angle = fraction(&second, real).with(Binary::Multiply, TAU);
        Ok(radius.binary(Binary::Multiply, &angle.unary(Unary::Cos))?.cast(element))
    }

    /// The bounds must be within the type's.
    pub fn integers(&self, element: Element, shape: &[u64], bounds: Bounds) -> Result<Tensor> {
        let Bounds { least, most } = bounds;
        if least > most {
            return Err(invalid(format!("no integer is at least {least} and at most {most}")));
        }
        let mut bits = self.bits(shape, 0)?;
        if let Ok(range) = u64::try_from(most - least + 1) {
            let last_fair = u64::MAX - range.wrapping_neg() % range;
            if range > MAX_PLAIN_RANGE && last_fair < u64::MAX {
                for draw in 1..WIDE_RANGE_DRAWS {
                    bits = bits.with(Binary::LessEqual, last_fair).select(&bits, &self.bits(shape, draw)?)?;
                }
            }
            bits = bits.with(Binary::Remainder, range);
        }
        Ok(bits.with(Binary::Add, least).cast(element).bounded(bounds))
    }

    pub fn permutation(&self, length: u64) -> Result<Tensor> {
        self.bits(&[length], 0)?.argsort(0, false)
    }
}

/// As many of the top bits as the type holds exactly.
fn fraction(bits: &Tensor, element: Element) -> Tensor {
    let digits = element.digits();
    let whole = bits.with(Binary::RightShift, u64::from(64 - digits)).cast(element.widened());
    whole.with(Binary::Multiply, 0.5f64.powi(digits as i32)).cast(element)
}
