//! An input's `data`: a flat or nested list of numbers, which may come before the `datatype` that they are for.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, SeqAccess, Unexpected, Visitor};

/// The words that Python writes for numbers which JSON lacks.
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

#[derive(Clone, Copy)]
pub enum Number {
    Boolean(bool),
    Negative(i64),
    Natural(u64),
    Real(f64),
}

impl Number {
    /// A real counts if it is whole, and too small to have been rounded when it was read.
    pub fn integer(self) -> Option<i128> {
        const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        match self {
            Self::Negative(value) => Some(value.into()),
            Self::Natural(value) => Some(value.into()),
            Self::Real(value) if value.fract() == 0.0 && value.abs() < EXACT_BELOW => Some(value as i128),
            Self::Real(_) | Self::Boolean(_) => None,
        }
    }

    pub fn real(self) -> Option<f64> {
        match self {
            Self::Negative(value) => Some(value as f64),
            Self::Natural(value) => Some(value as f64),
            Self::Real(value) => Some(value),
            Self::Boolean(_) => None,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(f),
            Self::Negative(value) => value.fmt(f),
            Self::Natural(value) => value.fmt(f),
            Self::Real(value) => write!(f, "{value:?}"),
        }
    }
}

#[derive(Default)]
pub struct Numbers {
    /// In row-major order.
    pub values: Vec<Number>,
    /// The length of the lists at each depth. It is `None` until the first of them has ended.
    lengths: Vec<Option<u64>>,
    /// How deep the numbers lie, once there has been one.
    depth: Option<usize>,
}

impl Numbers {
    /// The shape that its lists have.
    pub fn nesting(&self) -> Vec<u64> {
        self.lengths.iter().flatten().copied().collect()
    }
}

impl<'de> Deserialize<'de> for Numbers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut numbers = Self::default();
        Reader { numbers: &mut numbers, depth: 0 }.deserialize(deserializer)?;
        Ok(numbers)
    }
}

/// Reads one number or list, which lies in `depth` lists. serde_json bounds that depth.
struct Reader<'a> {
    numbers: &'a mut Numbers,
    depth: usize,
}

fn ragged<E: Error>() -> E {
    E::custom("the lists in `data` differ in length or depth")
}

impl Reader<'_> {
    fn push<E: Error>(self, number: Number) -> Result<(), E> {
        let Self { numbers, depth } = self;
        if *numbers.depth.get_or_insert(depth) != depth {
            return Err(ragged());
        }
        if numbers.values.try_reserve(1).is_err() {
            return Err(E::custom("`data` does not fit in `guest-memory`; send it as binary data"));
        }
        numbers.values.push(number);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("numbers or booleans in `data`, or \"NaN\", \"Infinity\" or \"-Infinity\"")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.push(Number::Boolean(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.push(Number::Negative(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.push(Number::Natural(value))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.push(Number::Real(value))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        match text {
            "NaN" => self.visit_f64(f64::NAN),
            "Infinity" => self.visit_f64(f64::INFINITY),
            "-Infinity" => self.visit_f64(f64::NEG_INFINITY),
            _ => Err(E::invalid_type(Unexpected::Other("text"), &self)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { numbers, depth } = self;
        if numbers.lengths.len() == depth {
            numbers.lengths.push(None);
        }
        let mut length = 0;
        while items.next_element_seed(Reader { numbers, depth: depth + 1 })?.is_some() {
            length += 1;
        }
        if *numbers.lengths[depth].get_or_insert(length) != length {
            return Err(ragged());
        }
        Ok(())
    }
}

/// Puts quotes around each bare `NaN` and `Infinity`, so that Python's output is JSON. `None` if there is none.
pub fn quote_not_finite(json: &[u8]) -> Option<Vec<u8>> {
    let mut quoted = Vec::new();
    let mut copied = 0;
    let mut at = 0;
    let mut is_in_string = false;
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => at += 1,
            b'N' | b'I' | b'-' if !is_in_string => {
                if let Some(word) = NOT_FINITE.iter().find(|word| json[at..].starts_with(word.as_bytes())) {
                    quoted.extend_from_slice(&json[copied..at]);
                    quoted.push(b'"');
                    quoted.extend_from_slice(word.as_bytes());
                    quoted.push(b'"');
                    at += word.len();
                    copied = at;
                    continue;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if quoted.is_empty() {
        return None;
    }
    quoted.extend_from_slice(&json[copied..]);
    Some(quoted)
}
