//! Converts a number to the type of its parameter.

use std::fmt;

use half::{bf16, f16};
use warpbox_ptx::ir::Param;
use warpbox_ptx::{ElementType, Scalar};

use super::Arg;

/// From here on, a float cannot tell one integer from the next.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// A number for a typed launch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Number {
    Integer(i128),
    /// It never becomes an integer.
    Real(f64),
    /// From a language with one kind of number. A whole one below 2^53 can become an integer.
    Either(f64),
    /// A number of a stated type, in the low bits.
    Stated {
        element: ElementType,
        bits: u64,
    },
}

/// Why a number cannot be passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Misfit {
    /// It is outside the range of the parameter's type.
    Overflow,
    /// It is a float, and the parameter an integer.
    Fraction,
    /// It is a float too large to stand for one integer.
    Inexact,
    /// The parameter is a pointer.
    Pointer,
    /// Nothing shows the parameter's type.
    Untyped,
}

impl Number {
    /// The nearest number of a float type, unless `value` is too large for it.
    pub fn float(element: ElementType, value: f64) -> Option<Self> {
        rounded(value, element).map(|bits| Self::Stated { element, bits })
    }

    /// Unlike `==`, this tells zero from minus zero, and finds a NaN the same as itself.
    pub(crate) fn is_identical(self, other: Self) -> bool {
        match (self, other) {
            (Self::Real(a), Self::Real(b)) | (Self::Either(a), Self::Either(b)) => a.to_bits() == b.to_bits(),
            _ => self == other,
        }
    }

    /// The argument for a parameter that takes `scalar`.
    pub(super) fn convert(self, param: &Param, scalar: Scalar) -> Result<Arg<'static>, Misfit> {
        let size = param.layout.size;
        if let Self::Stated { element, bits } = self
            && element.bytes() == size
            && is_taken_as_bits(element, param, scalar)
        {
            return Ok(unsigned(bits, size));
        }
        let plain = self.plain();
        match scalar {
            Scalar::Float(element) => float(plain.real(), element),
            Scalar::Integer | Scalar::Word => integer(plain.integer(size)?, size),
            Scalar::Unread => Ok(unsigned(0, size)),
            Scalar::Pointer if plain.integer(size) == Ok(0) => Ok(Arg::Null),
            Scalar::Pointer => Err(Misfit::Pointer),
            // Zero has the same bits in every type.
            Scalar::Unknown if plain.real().to_bits() == 0 && matches!(size, 1 | 2 | 4 | 8) => {
                Ok(unsigned(0, size))
            }
            Scalar::Unknown => Err(Misfit::Untyped),
        }
    }

    /// The same number, without its stated type.
    fn plain(self) -> Self {
        let Self::Stated { element, bits } = self else { return self };
        let unused = 64 - 8 * element.bytes();
        match element {
            ElementType::Float16 => Self::Real(f16::from_bits(bits as u16).into()),
            ElementType::Bfloat16 => Self::Real(bf16::from_bits(bits as u16).into()),
            ElementType::Float32 => Self::Real(f32::from_bits(bits as u32).into()),
            ElementType::Float64 => Self::Real(f64::from_bits(bits)),
            _ if element.is_signed_integer() => Self::Integer((((bits << unused) as i64) >> unused).into()),
            _ => Self::Integer(((bits << unused) >> unused).into()),
        }
    }

    fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) | Self::Either(value) => value,
            Self::Stated { .. } => self.plain().real(),
        }
    }

    fn integer(self, size: u32) -> Result<i128, Misfit> {
        match self {
            Self::Integer(value) => Ok(value),
            Self::Either(value) if value.fract() == 0.0 && value.abs() < EXACT_INTEGERS => Ok(value as i128),
            Self::Either(value) if value.fract() == 0.0 && size == 8 => Err(Misfit::Inexact),
            // An integer of more than 64 bits can come only as a float.
            Self::Real(value) | Self::Either(value) if value.abs() >= i64::MAX as f64 => {
                Err(Misfit::Overflow)
            }
            Self::Either(value) if value.fract() == 0.0 => Err(Misfit::Overflow),
            Self::Real(_) | Self::Either(_) => Err(Misfit::Fraction),
            Self::Stated { .. } => self.plain().integer(size),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(value) => write!(f, "the integer {value}"),
            Self::Real(value) => write!(f, "the float {value:?}"),
            Self::Either(value) if value.abs() < EXACT_INTEGERS && value.fract() == 0.0 => {
                write!(f, "the number {value}")
            }
            Self::Either(value) => write!(f, "the number {value:?}"),
            Self::Stated { .. } => self.plain().fmt(f),
        }
    }
}

/// Whether a number of a stated type goes unconverted to a parameter of its size.
fn is_taken_as_bits(given: ElementType, param: &Param, scalar: Scalar) -> bool {
    let is_declared_float = param.ty.is_some_and(|ty| ty.is_float());
    let is_unsigned = !given.is_float() && !given.is_signed_integer();
    match scalar {
        Scalar::Unknown | Scalar::Word | Scalar::Unread => true,
        // The guard stops a kernel that follows such an address.
        Scalar::Pointer => !given.is_float(),
        // Some compilers declare a 16-bit float as an integer.
        Scalar::Integer => !given.is_float() || given.bytes() == 2,
        // An unsigned integer is how a language without 16-bit floats holds one.
        Scalar::Float(element) if element.bytes() == 2 => given == element || is_unsigned,
        Scalar::Float(_) => is_unsigned && !is_declared_float,
    }
}

fn unsigned(bits: u64, size: u32) -> Arg<'static> {
    match size {
        1 => Arg::U8(bits as u8),
        2 => Arg::U16(bits as u16),
        4 => Arg::U32(bits as u32),
        _ => Arg::U64(bits),
    }
}

/// PTX does not say whether an integer has a sign, so a value in either range fits.
fn integer(value: i128, size: u32) -> Result<Arg<'static>, Misfit> {
    let bits = 8 * size.clamp(1, 8);
    let range = -(1i128 << (bits - 1))..1i128 << bits;
    if range.contains(&value) { Ok(unsigned(value as u64, size)) } else { Err(Misfit::Overflow) }
}

fn float(value: f64, element: ElementType) -> Result<Arg<'static>, Misfit> {
    let bits = rounded(value, element).ok_or(Misfit::Overflow)?;
    Ok(match element {
        ElementType::Float32 => Arg::F32(f32::from_bits(bits as u32)),
        ElementType::Float64 => Arg::F64(f64::from_bits(bits)),
        _ => Arg::U16(bits as u16),
    })
}

/// The bits of the nearest value of a float type. Only an infinity may become one.
fn rounded(value: f64, element: ElementType) -> Option<u64> {
    let bits = match element {
        ElementType::Float16 => f16::from_f64(value).to_bits().into(),
        ElementType::Bfloat16 => bf16::from_f64(value).to_bits().into(),
        ElementType::Float32 => (value as f32).to_bits().into(),
        ElementType::Float64 => value.to_bits(),
        _ => return None,
    };
    let has_overflowed = value.is_finite() && Number::Stated { element, bits }.real().is_infinite();
    (!has_overflowed).then_some(bits)
}
