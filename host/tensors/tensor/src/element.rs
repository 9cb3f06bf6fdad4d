//! The types of elements, and single numbers.

use std::fmt;

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Bool,
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Float16,
    Bfloat16,
    Float32,
    Float64,
}

use Element::*;

/// A number of no particular type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    pub fn as_real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    /// A real is cut towards zero.
    pub fn as_integer(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            Self::Real(value) => value as i128,
        }
    }
}

macro_rules! numbers_from_integers {
    ($($integer:ty)*) => {$(
        impl From<$integer> for Number {
            fn from(value: $integer) -> Self {
                Self::Integer(value.into())
            }
        }
    )*};
}

numbers_from_integers!(bool i32 i64 u64 i128);

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Real(value) => write!(f, "{value:?}"),
        }
    }
}

impl Element {
    /// Each comes before any that it can be widened to.
    pub const ALL: [Self; 13] =
        [Bool, Int8, Uint8, Int16, Uint16, Int32, Uint32, Int64, Uint64, Float16, Bfloat16, Float32, Float64];

    pub fn bytes(self) -> u64 {
        match self {
            Bool | Int8 | Uint8 => 1,
            Int16 | Uint16 | Float16 | Bfloat16 => 2,
            Int32 | Uint32 | Float32 => 4,
            Int64 | Uint64 | Float64 => 8,
        }
    }

    pub fn bits(self) -> u32 {
        8 * self.bytes() as u32
    }

    pub fn is_real(self) -> bool {
        matches!(self, Float16 | Bfloat16 | Float32 | Float64)
    }

    /// Whether it is one of the two reals of 16 bits.
    pub fn is_half(self) -> bool {
        matches!(self, Float16 | Bfloat16)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Int8 | Int16 | Int32 | Int64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Uint8 | Uint16 | Uint32 | Uint64)
    }

    /// The unsigned type of the same size.
    pub fn unsigned(self) -> Self {
        match self.bytes() {
            1 => Uint8,
            2 => Uint16,
            4 => Uint32,
            _ => Uint64,
        }
    }

    /// The type of 32 bits or more in which a kernel holds it.
    pub fn widened(self) -> Self {
        match self {
            Bool | Int8 | Uint8 | Int16 | Uint16 => Int32,
            Float16 | Bfloat16 => Float32,
            _ => self,
        }
    }

    /// Of an integer or a bool.
    pub fn least(self) -> i128 {
        if self.is_signed() { -(1 << (self.bits() - 1)) } else { 0 }
    }

    /// Of an integer or a bool.
    pub fn most(self) -> i128 {
        if self == Bool { 1 } else { (1 << self.bits()) - 1 + self.least() }
    }

    /// The significant bits of a real.
    pub fn digits(self) -> u32 {
        match self {
            Bfloat16 => bf16::MANTISSA_DIGITS,
            Float16 => f16::MANTISSA_DIGITS,
            Float32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        }
    }

    /// Whether NumPy calls a cast from `other` to this safe.
    fn holds(self, other: Self) -> bool {
        match (self.is_real(), other.is_real()) {
            _ if self == other || self == Float64 => true,
            (true, _) => self.bytes() > other.bytes(),
            (false, true) => false,
            (false, false) => self.least() <= other.least() && self.most() >= other.most(),
        }
    }

    /// The type in which NumPy combines the two.
    pub fn promoted(self, other: Self) -> Self {
        let candidates = [self, other].into_iter().chain(Self::ALL);
        let mut holding = candidates.filter(|candidate| candidate.holds(self) && candidate.holds(other));
        holding.next().unwrap_or(Float64)
    }

    /// The bits that it is stored as. An integer that does not fit wraps round.
    pub fn encode(self, number: Number) -> u64 {
        let real = number.as_real();
        match (self, number) {
            (Bool, _) => (real != 0.0).into(),
            (Float16, _) => f16::from_f64(real).to_bits().into(),
            (Bfloat16, _) => bf16::from_f32(real as f32).to_bits().into(),
            (Float32, _) => (real as f32).to_bits().into(),
            (Float64, _) => real.to_bits(),
            _ => number.as_integer() as u64 & (u64::MAX >> (64 - self.bits())),
        }
    }

    pub fn decode(self, bits: u64) -> Number {
        let unused = 64 - self.bits();
        match self {
            Bool => (bits != 0).into(),
            Float16 => f16::from_bits(bits as u16).to_f64().into(),
            Bfloat16 => bf16::from_bits(bits as u16).to_f64().into(),
            Float32 => f64::from(f32::from_bits(bits as u32)).into(),
            Float64 => f64::from_bits(bits).into(),
            _ if self.is_signed() => ((bits << unused) as i64 >> unused).into(),
            _ => bits.into(),
        }
    }

    /// Little-endian data with these elements.
    pub fn encode_all(self, numbers: &[Number]) -> Vec<u8> {
        let bytes_of =
            |number: &Number| self.encode(*number).to_le_bytes().into_iter().take(self.bytes() as usize);
        numbers.iter().flat_map(bytes_of).collect()
    }

    /// Each element of some little-endian data.
    pub fn decode_all(self, data: &[u8]) -> impl Iterator<Item = Number> {
        data.chunks_exact(self.bytes() as usize).map(move |bytes| {
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            self.decode(u64::from_le_bytes(padded))
        })
    }
}

/// As NumPy spells it.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_combine_as_in_numpy() {
        for (a, b, both) in [
            (Bool, Uint8, Uint8),
            (Int8, Uint8, Int16),
            (Int8, Uint32, Int64),
            (Int8, Uint64, Float64),
            (Uint16, Int32, Int32),
            (Uint8, Float16, Float16),
            (Int8, Bfloat16, Bfloat16),
            (Int16, Float16, Float32),
            (Int32, Float32, Float64),
            (Float16, Bfloat16, Float32),
        ] {
            assert_eq!([a.promoted(b), b.promoted(a)], [both; 2], "{a} and {b}");
        }
    }

    #[test]
    fn the_ends_of_each_integer_type_survive_encoding() {
        for element in Element::ALL.into_iter().filter(|element| !element.is_real()) {
            for end in [element.least(), element.most()] {
                assert_eq!(element.decode(element.encode(end.into())), Number::Integer(end), "{element}");
            }
        }
        assert_eq!([Int16.least(), Int16.most(), Uint64.most()], [-32768, 32767, u64::MAX.into()]);
    }
}
