//! Decodes a tensor of the model's. The elements of a large one stay in their file.

use std::sync::Arc;

use warpbox_tensor::{Element, Literal, Shape, ShapeText, check_shape};

use super::Decoder;
use crate::error::{Code, Result, excerpt, malformed};
use crate::syntax::{Constant, Data, Origin, Weight, is_small};
use crate::wire::{Payload, Span};

#[derive(Default)]
struct Fields {
    name: String,
    lengths: Vec<i64>,
    code: i64,
    /// Those of all the lists of elements.
    data: Vec<Piece>,
    is_external: bool,
    location: String,
    offset: u64,
    length: Option<u64>,
}

enum Piece {
    /// Elements as they lie in memory.
    Raw(Span),
    /// Integers, or the bits of short reals, each as a number of varying length.
    Varints(Span),
    /// The bits of one element.
    Single(u64),
}

impl Decoder<'_> {
    /// With its name.
    pub(super) fn constant(&mut self, span: Span) -> Result<(String, Constant)> {
        let fields = self.constant_fields(span)?;
        let Some(element) = self.element(fields.code) else {
            // The model will be refused.
            let data = Data::Small(Arc::new(Literal(Vec::new())));
            return Ok((
                fields.name,
                Constant { element: Element::Uint8, shape: Shape::from_slice(&[0]), data },
            ));
        };
        let shape: Shape = fields.lengths.iter().map(|length| *length as u64).collect();
        let size = check_shape(&shape).map_err(|error| {
            malformed(format_args!("in `{}`, {}", excerpt(&fields.name), error.message()))
        })?;
        let check_bytes = |found: u64| {
            if found == size * element.bytes() {
                return Ok(());
            }
            let name = excerpt(&fields.name);
            Err(malformed(format_args!(
                "`{name}` is {element} of shape {}, but has {found} bytes",
                ShapeText(&shape)
            )))
        };
        let origin = match &fields.data[..] {
            _ if fields.is_external => {
                fields.length.map(check_bytes).transpose()?;
                Origin::File { external: Some(inner_path(&fields.location)?), offset: fields.offset }
            }
            [Piece::Raw(span)] if !is_small(element, size) => {
                check_bytes(span.end - span.start)?;
                Origin::File { external: None, offset: span.start }
            }
            pieces => {
                let bytes = self.elements(pieces, element)?;
                check_bytes(bytes.len() as u64)?;
                Origin::Memory(Arc::new(Literal(bytes)))
            }
        };
        let data = match origin {
            Origin::Memory(literal) if is_small(element, size) => Data::Small(literal),
            origin => {
                self.wire.take_memory(4 * size_of::<Weight>() as u64)?;
                self.weights.push(Weight { element, size, origin });
                Data::Weight(self.weights.len() - 1)
            }
        };
        Ok((fields.name, Constant { element, shape, data }))
    }

    fn constant_fields(&mut self, mut rest: Span) -> Result<Fields> {
        let mut fields = Fields::default();
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            match (number, payload) {
                (1, payload) => self.wire.integers(payload, &mut fields.lengths)?,
                (2, payload) => fields.code = payload.integer()?,
                (8, payload) => fields.name = self.wire.text(payload)?,
                (13, payload) => self.external_entry(payload.span()?, &mut fields)?,
                (14, payload) => fields.is_external = payload.integer()? == 1,
                // The lists of float32, of raw bytes and of float64; and then those of integers.
                (4 | 9 | 10, Payload::Span(span)) => fields.data.push(Piece::Raw(span)),
                (4, Payload::Fixed32(bits)) => fields.data.push(Piece::Single(bits.into())),
                (10, Payload::Fixed64(bits)) => fields.data.push(Piece::Single(bits)),
                (5 | 7 | 11, Payload::Span(span)) => fields.data.push(Piece::Varints(span)),
                (5 | 7 | 11, Payload::Varint(bits)) => fields.data.push(Piece::Single(bits)),
                _ => {}
            }
        }
        Ok(fields)
    }

    fn external_entry(&mut self, mut rest: Span, fields: &mut Fields) -> Result<()> {
        let mut key = String::new();
        let mut value = String::new();
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            match number {
                1 => key = self.wire.text(payload)?,
                2 => value = self.wire.text(payload)?,
                _ => {}
            }
        }
        let count = || {
            value.parse().map_err(|_| malformed(format_args!("the {key} of some external data is no number")))
        };
        match key.as_str() {
            "offset" => fields.offset = count()?,
            "length" => fields.length = Some(count()?),
            "location" => fields.location = value,
            _ => {}
        }
        Ok(())
    }

    fn elements(&mut self, pieces: &[Piece], element: Element) -> Result<Vec<u8>> {
        let width = element.bytes() as usize;
        let mut bytes = Vec::new();
        for piece in pieces {
            match piece {
                Piece::Raw(span) => bytes.append(&mut self.wire.bytes(span.clone())?),
                Piece::Single(bits) => bytes.extend(&bits.to_le_bytes()[..width]),
                Piece::Varints(span) => {
                    let mut rest = span.clone();
                    while !rest.is_empty() {
                        self.wire.take_memory(2 * element.bytes())?;
                        bytes.extend(&self.wire.varint(&mut rest)?.to_le_bytes()[..width]);
                    }
                }
            }
        }
        Ok(bytes)
    }
}

/// The plain form of a path that stays inside the model's folder.
fn inner_path(location: &str) -> Result<String> {
    // A model that was saved on Windows may have either separator.
    let segments: Vec<&str> =
        location.split(['/', '\\']).filter(|segment| !matches!(*segment, "" | ".")).collect();
    if location.starts_with(['/', '\\']) || segments.is_empty() || segments.contains(&"..") {
        return Err(Code::AccessDenied.because(format!(
            "this model's external data is at `{}`, which is outside its folder; save the data beside the model",
            excerpt(location)
        )));
    }
    Ok(segments.join("/"))
}
