//! The types of a buffer's elements, and sets of them.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

/// The type of a number, or of a buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ElementType {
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

use ElementType::*;

impl ElementType {
    const ALL: [Self; 13] =
        [Bool, Int8, Uint8, Int16, Uint16, Int32, Uint32, Int64, Uint64, Float16, Bfloat16, Float32, Float64];

    /// As NumPy spells it.
    pub fn name(self) -> &'static str {
        match self {
            Bool => "bool",
            Int8 => "int8",
            Uint8 => "uint8",
            Int16 => "int16",
            Uint16 => "uint16",
            Int32 => "int32",
            Uint32 => "uint32",
            Int64 => "int64",
            Uint64 => "uint64",
            Float16 => "float16",
            Bfloat16 => "bfloat16",
            Float32 => "float32",
            Float64 => "float64",
        }
    }

    /// The type that has this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|element| element.name() == name)
    }

    pub fn bytes(self) -> u32 {
        match self {
            Bool | Int8 | Uint8 => 1,
            Int16 | Uint16 | Float16 | Bfloat16 => 2,
            Int32 | Uint32 | Float32 => 4,
            Int64 | Uint64 | Float64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Float16 | Bfloat16 | Float32 | Float64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Int8 | Int16 | Int32 | Int64)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of element types, with a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Elements(u32);

impl Elements {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << ElementType::ALL.len()) - 1);

    pub fn of(element: ElementType) -> Self {
        Self(1 << element as u32)
    }

    /// The signed integer of this size, which stands for both integers of it.
    pub fn integer(bytes: u32) -> Self {
        Self::of(match bytes {
            1 => Int8,
            2 => Int16,
            4 => Int32,
            _ => Int64,
        })
    }

    pub fn filter(self, keeps: impl Fn(ElementType) -> bool) -> Self {
        self.iter().filter(|element| keeps(*element)).map(Self::of).fold(Self::NONE, Self::bitor)
    }

    pub fn iter(self) -> impl Iterator<Item = ElementType> {
        ElementType::ALL.into_iter().filter(move |element| self.contains(*element))
    }

    pub fn contains(self, element: ElementType) -> bool {
        self.0 & Self::of(element).0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Its member, if it has exactly one.
    pub fn only(self) -> Option<ElementType> {
        self.iter().next().filter(|_| self.0.is_power_of_two())
    }

    /// Adds the types in which programs keep these. Integers pass with either sign. Languages that lack a 16-bit
    /// float keep its bits in `uint16`, and PyTorch's users view a `bfloat16` as `int16`.
    pub fn with_stand_ins(self) -> Self {
        let mut all = self;
        for element in self.iter() {
            all |= match element {
                Float16 => Self::of(Uint16),
                Bfloat16 => Self::of(Uint16) | Self::of(Int16),
                Float32 | Float64 => Self::NONE,
                _ => Self::ALL.filter(|other| !other.is_float() && other.bytes() == element.bytes()),
            };
        }
        all
    }
}

impl BitOr for Elements {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Elements {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
