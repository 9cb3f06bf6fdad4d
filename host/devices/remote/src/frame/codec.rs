//! Compresses and expands the bytes of one frame.

use std::borrow::Cow;

use warpbox_device::Result;

use super::Header;
use crate::message::refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Lz4,
    /// With its level.
    Zstd(i32),
}

impl Codec {
    pub(super) fn number(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Lz4 => 1,
            Self::Zstd(_) => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Method {
    pub codec: Codec,
    /// With 2, 4 or 8, the first bytes of all numbers of that size come first, then the second bytes, and so on.
    /// That puts the exponents of floats together.
    pub planes: u8,
}

impl Method {
    pub const NONE: Self = Self::of(Codec::None);

    pub const fn of(codec: Codec) -> Self {
        Self { codec, planes: 1 }
    }
}

/// Bytes after the last whole number stay at the end.
fn regroup<const N: usize>(bytes: &[u8]) -> Vec<u8> {
    let (numbers, rest) = bytes.as_chunks::<N>();
    let mut planes = vec![0; bytes.len()];
    let (whole, end) = planes.split_at_mut(N * numbers.len());
    for (index, plane) in whole.chunks_exact_mut(numbers.len().max(1)).enumerate() {
        for (byte, number) in plane.iter_mut().zip(numbers) {
            *byte = number[index];
        }
    }
    end.copy_from_slice(rest);
    planes
}

fn ungroup<const N: usize>(planes: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; planes.len()];
    let (numbers, end) = bytes.as_chunks_mut::<N>();
    let (whole, rest) = planes.split_at(N * numbers.len());
    for (index, plane) in whole.chunks_exact(numbers.len().max(1)).enumerate() {
        for (byte, number) in plane.iter().zip(&mut *numbers) {
            number[index] = *byte;
        }
    }
    end.copy_from_slice(rest);
    bytes
}

#[derive(Default)]
pub(super) struct Compressor(zstd::bulk::Compressor<'static>);

impl Compressor {
    /// The result follows `gap` spare bytes. `None` if it would be no smaller.
    pub fn compress(&mut self, method: Method, plain: &[u8], gap: usize) -> Option<Vec<u8>> {
        let input = match (method.codec, method.planes) {
            (Codec::None, _) => return None,
            (_, 2) => Cow::Owned(regroup::<2>(plain)),
            (_, 4) => Cow::Owned(regroup::<4>(plain)),
            (_, 8) => Cow::Owned(regroup::<8>(plain)),
            _ => Cow::Borrowed(plain),
        };
        let mut out = vec![0; gap + lz4_flex::block::get_maximum_output_size(input.len())];
        let mut end = gap;
        if let Codec::Zstd(level) = method.codec {
            self.0.set_compression_level(level).ok()?;
            // Each plane is a zstd frame of its own, and so has its own table of codes.
            for plane in input.chunks(input.len().div_ceil(method.planes.into()).max(1)) {
                end += self.0.compress_to_buffer(plane, &mut out[end..]).ok()?;
            }
        } else {
            end += lz4_flex::block::compress_into(&input, &mut out[end..]).ok()?;
        }
        out.truncate(end);
        (end - gap < plain.len()).then_some(out)
    }
}

#[derive(Default)]
pub(super) struct Expander(Option<zstd::bulk::Decompressor<'static>>);

impl Expander {
    /// Into a buffer of the stated size, whatever the stored bytes claim.
    pub fn expand(&mut self, header: Header, stored: Vec<u8>) -> Result<Vec<u8>> {
        let size = header.size as usize;
        let mut plain = if header.codec == 0 { Vec::new() } else { vec![0; size] };
        let length = match header.codec {
            0 => {
                plain = stored;
                Ok(plain.len())
            }
            1 => lz4_flex::block::decompress_into(&stored, &mut plain).map_err(|error| error.to_string()),
            2 => (self.0.get_or_insert_default().decompress_to_buffer(&stored, &mut plain[..]))
                .map_err(|error| error.to_string()),
            other => return Err(refusal(format!("a garbled frame, with the unknown codec {other}"))),
        };
        if length != Ok(size) {
            let why = length.map_or_else(|why| why, |length| format!("it has {length}"));
            return Err(refusal(format!(
                "a chunk that does not expand to its stated size of {size} bytes ({why})"
            )));
        }
        match header.planes {
            1 => Ok(plain),
            2 => Ok(ungroup::<2>(&plain)),
            4 => Ok(ungroup::<4>(&plain)),
            8 => Ok(ungroup::<8>(&plain)),
            other => Err(refusal(format!("a garbled frame, with {other} planes"))),
        }
    }
}
