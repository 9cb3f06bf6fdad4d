//! The protocol's types of elements, and their values in JSON and as bytes.

use half::{bf16, f16};
use serde::Serialize;

use crate::numbers::Number;
use crate::refusal::{Refusal, Result};

/// Each has the number that the WIT's `element` gives it.
#[derive(Clone, Copy)]
pub enum Datatype {
    Bool = 1,
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Fp16,
    Bf16,
    Fp32,
    Fp64,
}

/// Each type's name and size, in the order of their numbers.
const DATATYPES: [(Datatype, &str, usize); 13] = [
    (Datatype::Bool, "BOOL", 1),
    (Datatype::Int8, "INT8", 1),
    (Datatype::Uint8, "UINT8", 1),
    (Datatype::Int16, "INT16", 2),
    (Datatype::Uint16, "UINT16", 2),
    (Datatype::Int32, "INT32", 4),
    (Datatype::Uint32, "UINT32", 4),
    (Datatype::Int64, "INT64", 8),
    (Datatype::Uint64, "UINT64", 8),
    (Datatype::Fp16, "FP16", 2),
    (Datatype::Bf16, "BF16", 2),
    (Datatype::Fp32, "FP32", 4),
    (Datatype::Fp64, "FP64", 8),
];

impl Datatype {
    pub fn named(name: &str) -> Result<Self> {
        match DATATYPES.iter().find(|(_, known, _)| *known == name) {
            Some((datatype, ..)) => Ok(*datatype),
            None => {
                let names = DATATYPES.map(|(_, known, _)| known).join(", ");
                Err(Refusal::invalid(format!("no model takes the datatype {name:?}; they are {names}")))
            }
        }
    }

    pub fn of_element(element: u32) -> Option<Self> {
        DATATYPES.iter().map(|(datatype, ..)| *datatype).find(|datatype| datatype.element() == element)
    }

    pub fn element(self) -> u32 {
        self as u32
    }

    pub fn name(self) -> &'static str {
        DATATYPES[self as usize - 1].1
    }

    /// In bytes.
    pub fn size(self) -> usize {
        DATATYPES[self as usize - 1].2
    }

    /// A real is rounded to the type. Any other number that the type cannot hold is refused.
    pub fn encode(self, numbers: &[Number]) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(numbers.len() * self.size());
        for (index, number) in numbers.iter().enumerate() {
            let Some(bits) = self.bits(*number) else {
                let name = self.name();
                return Err(Refusal::invalid(format!(
                    "element {index} is {number}, which {name} cannot hold"
                )));
            };
            bytes.extend_from_slice(&bits.to_le_bytes()[..self.size()]);
        }
        Ok(bytes)
    }

    fn bits(self, number: Number) -> Option<u64> {
        let width = 8 * self.size();
        let within = |least: i128, end: i128| {
            number.integer().filter(|value| (least..end).contains(value)).map(|value| value as u64)
        };
        match self {
            Self::Bool => match number {
                Number::Boolean(value) => Some(value.into()),
                _ => within(0, 2),
            },
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => {
                within(-1 << (width - 1), 1 << (width - 1))
            }
            Self::Uint8 | Self::Uint16 | Self::Uint32 | Self::Uint64 => within(0, 1 << width),
            Self::Fp16 | Self::Bf16 | Self::Fp32 | Self::Fp64 => {
                let real = number.real()?;
                let bits = match self {
                    Self::Fp16 => f16::from_f64(real).to_bits().into(),
                    Self::Bf16 => bf16::from_f64(real).to_bits().into(),
                    Self::Fp32 => (real as f32).to_bits().into(),
                    _ => real.to_bits(),
                };
                let has_overflowed = real.is_finite() && !self.real(bits).is_finite();
                (!has_overflowed).then_some(bits)
            }
        }
    }

    /// The value of an element of a floating-point type.
    fn real(self, bits: u64) -> f64 {
        match self {
            Self::Fp16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::Fp32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// Appends the elements to `json`, as a flat list.
    pub fn write_json(self, bytes: &[u8], json: &mut Vec<u8>) {
        json.push(b'[');
        for (index, element) in bytes.chunks_exact(self.size()).enumerate() {
            if index > 0 {
                json.push(b',');
            }
            let bits = element.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
            self.write_element(bits, json);
        }
        json.push(b']');
    }

    /// JSON has no numbers that are not finite. They become the strings that Protobuf's JSON has for them, which NumPy
    /// and JavaScript both turn back into numbers.
    fn write_element(self, bits: u64, json: &mut Vec<u8>) {
        match self {
            Self::Bool => write_value(bits != 0, json),
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => {
                let unused_bits = 64 - 8 * self.size();
                write_value((bits << unused_bits).cast_signed() >> unused_bits, json);
            }
            Self::Uint8 | Self::Uint16 | Self::Uint32 | Self::Uint64 => write_value(bits, json),
            Self::Fp16 | Self::Bf16 | Self::Fp32 | Self::Fp64 => match self.real(bits) {
                real if real.is_nan() => write_value("NaN", json),
                f64::INFINITY => write_value("Infinity", json),
                f64::NEG_INFINITY => write_value("-Infinity", json),
                real if matches!(self, Self::Fp64) => write_value(real, json),
                // This is exact, and gives the shortest digits.
                real => write_value(real as f32, json),
            },
        }
    }
}

pub fn write_value(value: impl Serialize, json: &mut Vec<u8>) {
    serde_json::to_writer(json, &value).expect("a vector takes any plain value");
}
