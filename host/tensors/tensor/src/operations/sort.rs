//! Sorting. Every type becomes unsigned keys of the same order, and a stable order is that of keys with their places
//! in the low bits. So the kernels sort nothing but unsigned integers.

use std::ops::Range;

use smallvec::smallvec;

use super::gather::counting_type;
use crate::error::{Result, invalid};
use crate::op::{DIGIT_BITS, DIGITS, Op, RadixPass, SHORT_SORT};
use crate::{Binary, Bounds, Element, Fold, Tensor, Unary};

/// A map from elements to keys. Integers that are known to lie in a small range get short keys, which take fewer passes.
struct Keys {
    element: Element,
    /// What an integer's key counts from.
    least: i128,
    bits: u32,
    is_descending: bool,
}

fn bits_to_hold(most: u64) -> u32 {
    u64::BITS - most.leading_zeros()
}

fn key_type(bits: u32) -> Element {
    if bits <= 32 { Element::Uint32 } else { Element::Uint64 }
}

fn ones(bits: u32) -> i128 {
    (1 << bits) - 1
}

impl Keys {
    fn of(tensor: &Tensor, is_descending: bool) -> Self {
        let element = tensor.element();
        match tensor.viewed().bounds() {
            Some(Bounds { least, most }) => {
                Self { element, least, bits: bits_to_hold((most - least) as u64).max(1), is_descending }
            }
            None => Self { element, least: 0, bits: element.bits(), is_descending },
        }
    }

    /// A negative real's bits are all flipped, and any other's sign. Every NaN becomes the same, positive one.
    fn encode(&self, tensor: &Tensor) -> Result<Tensor> {
        let keys = if self.element.is_real() {
            let canonical = tensor.only_where(&tensor.binary(Binary::Equal, tensor)?, f64::NAN)?;
            let bits = canonical.reinterpret(self.element.unsigned()).cast(key_type(self.bits));
            self.flipped(&bits, Binary::GreaterEqual)?
        } else {
            tensor.cast(key_type(self.bits)).with(Binary::Subtract, self.least)
        };
        Ok(self.directed(keys))
    }

    fn decode(&self, keys: Tensor) -> Result<Tensor> {
        let keys = self.directed(keys);
        if self.element.is_real() {
            return Ok(self
                .flipped(&keys, Binary::Less)?
                .cast(self.element.unsigned())
                .reinterpret(self.element));
        }
        let values = keys.cast(Element::Int64).with(Binary::Add, self.least);
        Ok(values.cast(self.element))
    }

    /// Flips all the bits where they compare thus with the sign bit, and elsewhere that alone.
    fn flipped(&self, bits: &Tensor, comparison: Binary) -> Result<Tensor> {
        let sign = 1i128 << (self.bits - 1);
        let mask = Tensor::constant(bits.element(), ones(self.bits))
            .only_where(&bits.with(comparison, sign), sign)?;
        bits.binary(Binary::Xor, &mask)
    }

    fn directed(&self, keys: Tensor) -> Tensor {
        if self.is_descending { keys.with(Binary::Xor, ones(self.bits)) } else { keys }
    }
}

impl Tensor {
    /// NaN is the greatest.
    pub fn sort(&self, axis: usize, is_descending: bool) -> Result<Self> {
        if self.shape()[axis] <= 1 || self.size() == 0 {
            return Ok(self.clone());
        }
        let last = self.rank() - 1;
        let keys = Keys::of(self, is_descending);
        let mut sorted = keys.decode(keys.encode(&self.move_axis(axis, last))?.sort_keys(0..keys.bits)?)?;
        if let Some(bounds) = self.viewed().bounds() {
            sorted = sorted.bounded(bounds);
        }
        Ok(sorted.move_axis(last, axis))
    }

    /// Equal elements keep their order.
    pub fn argsort(&self, axis: usize, is_descending: bool) -> Result<Self> {
        let length = self.shape()[axis];
        if length <= 1 || self.size() == 0 {
            return Self::full(Element::Int64, self.shape(), 0);
        }
        let last = self.rank() - 1;
        let mut lines = self.move_axis(axis, last);
        if self.element().is_real() {
            // The two zeros are equal, so they must have one key.
            lines = lines.with(Binary::Add, 0);
        }
        let keys = Keys::of(self, is_descending);
        let encoded = keys.encode(&lines)?;
        let place_bits = bits_to_hold(length - 1);
        let packed_type = key_type(keys.bits + place_bits);
        let places = Self::iota(&[length])?.cast(packed_type);

        // A key that does not fit beside its place is sorted in stages, from its low bits up.
        let stage_bits = packed_type.bits() - place_bits;
        let sort_stage = |encoded: &Self, low: u32| -> Result<Self> {
            let part = encoded.with(Binary::RightShift, u64::from(low)).cast(packed_type);
            let packed = part.with(Binary::LeftShift, u64::from(place_bits)).binary(Binary::Or, &places)?;
            let sorted = packed.sort_keys(place_bits..place_bits + stage_bits.min(keys.bits - low))?;
            Ok(sorted.with(Binary::And, ones(place_bits)).cast(Element::Int64))
        };
        let mut order = sort_stage(&encoded, 0)?;
        for low in (stage_bits..keys.bits).step_by(stage_bits as usize) {
            order =
                order.take_along_axis(last, &sort_stage(&encoded.take_along_axis(last, &order)?, low)?)?;
        }
        Ok(order.bounded(Bounds::below(length)).move_axis(last, axis))
    }

    /// The `count` greatest or least elements along the axis, the best first, and their places.
    pub fn top(&self, count: u64, axis: usize, wants_greatest: bool) -> Result<[Self; 2]> {
        let length = self.shape()[axis];
        if count > length {
            return Err(invalid(format!("the best {count} cannot be taken from an axis of length {length}")));
        }
        let places = self.argsort(axis, wants_greatest)?.narrow(axis, 0, count);
        Ok([self.take_along_axis(axis, &places)?, places])
    }

    /// Along the last axis. Keys that are equal in these bits must be in order already.
    fn sort_keys(&self, bits: Range<u32>) -> Result<Self> {
        let length = self.shape()[self.rank() - 1];
        if length <= SHORT_SORT {
            return Ok(Self::primitive(
                Op::SortRows { length },
                self.element(),
                self.shape(),
                smallvec![self.to_node()],
            ));
        }
        let mut keys = self.dense();
        for shift in bits.step_by(DIGIT_BITS as usize) {
            let pass = RadixPass { length, shift };
            let counts_shape = [self.size() / length, DIGITS * pass.tiles()];
            let counts = Self::checked_primitive(
                Op::CountDigits(pass),
                counting_type(length),
                &counts_shape,
                smallvec![keys.to_node()],
            )?;
            let operands = smallvec![keys.to_node(), counts.scan_axis(Fold::Sum, 1, true)?.to_node()];
            keys = Self::primitive(Op::Distribute(pass), self.element(), self.shape(), operands);
        }
        Ok(keys)
    }

    /// Whether each element is NaN, for any type.
    pub(super) fn is_nan(&self) -> Self {
        if self.element().is_real() {
            return self.unary(Unary::Isnan);
        }
        Self::constant(Element::Bool, false).filling(self.shape())
    }
}
