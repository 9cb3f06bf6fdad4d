//! Protocol Buffers' wire format, from a file that is read in place.
//!
//! The usual crates decode a whole message from memory, and allocate whatever it asks for. A model is mostly weights, which
//! must be skipped, and all that it takes of the host's memory must be charged first.

use std::io::{BufReader, Read, Seek};
use std::ops::Range;

use crate::error::{Code, Error, Result, malformed, too_large};

/// These two bound the time that reading takes.
const MAX_FIELDS: u64 = 1 << 24;
const MAX_HOST_BYTES: u64 = 1 << 30;
/// Memory is asked for this much at a time.
const CHARGE_STEP: u64 = 16 << 10;
/// What a field is taken to need, besides the contents of a text or a list. A vector may have room for twice its items.
const FIELD_BYTES: u64 = 64;
const MAX_TEXT_BYTES: u64 = 1 << 16;

pub(crate) trait Input: Read + Seek {}

impl<T: Read + Seek> Input for T {}

/// Some bytes of the file.
pub(crate) type Span = Range<u64>;

#[derive(Clone)]
pub(crate) enum Payload {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    /// A text, a packed list or a message.
    Span(Span),
}

pub(crate) struct Wire<'a> {
    input: BufReader<&'a mut dyn Input>,
    position: u64,
    fields: u64,
    host_bytes: u64,
    charged_bytes: u64,
    charge: &'a mut dyn FnMut(u64) -> Result<()>,
}

fn unreadable(error: std::io::Error) -> Error {
    Code::Other.because(format!("cannot read the model: {error}"))
}

fn cut_short() -> Error {
    malformed("it is cut short, or a length in it is wrong")
}

fn wrong_kind() -> Error {
    malformed("a field has the wrong kind of value")
}

impl Payload {
    pub fn integer(&self) -> Result<i64> {
        match self {
            Self::Varint(value) => Ok(*value as i64),
            _ => Err(wrong_kind()),
        }
    }

    pub fn real(&self) -> Result<f32> {
        match self {
            Self::Fixed32(bits) => Ok(f32::from_bits(*bits)),
            _ => Err(wrong_kind()),
        }
    }

    pub fn span(self) -> Result<Span> {
        match self {
            Self::Span(span) => Ok(span),
            _ => Err(wrong_kind()),
        }
    }
}

impl<'a> Wire<'a> {
    /// `input` must be at its start. `charge` is asked for the host's memory before that is taken.
    pub fn new(input: &'a mut dyn Input, charge: &'a mut dyn FnMut(u64) -> Result<()>) -> Self {
        Self { input: BufReader::new(input), position: 0, fields: 0, host_bytes: 0, charged_bytes: 0, charge }
    }

    pub fn take_memory(&mut self, bytes: u64) -> Result<()> {
        self.host_bytes = self.host_bytes.saturating_add(bytes);
        if self.host_bytes > MAX_HOST_BYTES {
            return Err(too_large("takes more than 1 GiB besides its raw weights"));
        }
        if self.host_bytes > self.charged_bytes {
            let more = (self.host_bytes - self.charged_bytes).max(CHARGE_STEP);
            (self.charge)(more)?;
            self.charged_bytes += more;
        }
        Ok(())
    }

    /// Fills `bytes` from the start of `rest`, and takes them off it.
    fn take(&mut self, rest: &mut Span, bytes: &mut [u8]) -> Result<()> {
        if bytes.len() as u64 > rest.end - rest.start {
            return Err(cut_short());
        }
        if rest.start != self.position {
            self.input.seek_relative(rest.start.wrapping_sub(self.position) as i64).map_err(unreadable)?;
        }
        self.input.read_exact(bytes).map_err(unreadable)?;
        rest.start += bytes.len() as u64;
        self.position = rest.start;
        Ok(())
    }

    fn take_array<const N: usize>(&mut self, rest: &mut Span) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.take(rest, &mut bytes)?;
        Ok(bytes)
    }

    pub fn varint(&mut self, rest: &mut Span) -> Result<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.take_array(rest)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(malformed("a number in it is too long"))
    }

    /// Takes the next field off the rest of a message, and gives its number and its value.
    pub fn field(&mut self, rest: &mut Span) -> Result<Option<(u64, Payload)>> {
        if rest.is_empty() {
            return Ok(None);
        }
        self.fields += 1;
        if self.fields > MAX_FIELDS {
            return Err(too_large(format_args!("has more than {MAX_FIELDS} fields")));
        }
        self.take_memory(FIELD_BYTES)?;
        let key = self.varint(rest)?;
        let payload = match key & 7 {
            _ if key >> 3 == 0 => return Err(malformed("it is not in ONNX's format")),
            0 => Payload::Varint(self.varint(rest)?),
            1 => Payload::Fixed64(u64::from_le_bytes(self.take_array(rest)?)),
            5 => Payload::Fixed32(u32::from_le_bytes(self.take_array(rest)?)),
            2 => {
                let length = self.varint(rest)?;
                let start = rest.start;
                rest.start =
                    start.checked_add(length).filter(|end| *end <= rest.end).ok_or_else(cut_short)?;
                Payload::Span(start..rest.start)
            }
            _ => return Err(malformed("it is not in ONNX's format")),
        };
        Ok(Some((key >> 3, payload)))
    }

    pub fn bytes(&mut self, mut span: Span) -> Result<Vec<u8>> {
        self.take_memory(span.end - span.start)?;
        let mut bytes = vec![0; (span.end - span.start) as usize];
        self.take(&mut span, &mut bytes)?;
        Ok(bytes)
    }

    pub fn text(&mut self, payload: Payload) -> Result<String> {
        let span = payload.span()?;
        if span.end - span.start > MAX_TEXT_BYTES {
            return Err(too_large("has a name or a text of more than 64 KiB"));
        }
        // Linking keeps up to two more copies of a name.
        self.take_memory(2 * (span.end - span.start))?;
        String::from_utf8(self.bytes(span)?).map_err(|_| malformed("a name in it is not UTF-8"))
    }

    /// One field of a list of integers, which has one of them or is packed with several.
    pub fn integers(&mut self, payload: Payload, list: &mut Vec<i64>) -> Result<()> {
        let Payload::Span(mut rest) = payload else {
            list.push(payload.integer()?);
            return Ok(());
        };
        while !rest.is_empty() {
            self.take_memory(2 * size_of::<i64>() as u64)?;
            list.push(self.varint(&mut rest)? as i64);
        }
        Ok(())
    }

    /// The same for reals.
    pub fn reals(&mut self, payload: Payload, list: &mut Vec<f32>) -> Result<()> {
        let Payload::Span(mut rest) = payload else {
            list.push(payload.real()?);
            return Ok(());
        };
        while !rest.is_empty() {
            self.take_memory(2 * size_of::<f32>() as u64)?;
            list.push(f32::from_le_bytes(self.take_array(&mut rest)?));
        }
        Ok(())
    }
}
