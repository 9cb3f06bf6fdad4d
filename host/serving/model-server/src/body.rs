//! A request's body, which is JSON that binary tensors may follow, all of it perhaps compressed.
//!
//! `tritonclient` writes the headers that say so into its caller's dictionary. One who keeps a key there sends them again
//! with later requests, so each is passed over where the body shows that it cannot apply.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use warpbox::http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use warpbox::http::{Body, HeaderMap, StatusCode};

use crate::refusal::{Refusal, Result};

/// The length of the JSON, in a request or a response that has binary tensors.
pub const JSON_LENGTH: &str = "inference-header-content-length";

/// The server's `body-size` bounds only the compressed bytes. This is its default.
const MAX_DECOMPRESSED_BYTES: u64 = 256 << 20;
/// The most that is set aside on the word of `Content-Length` alone.
const MAX_RESERVED_BYTES: usize = 16 << 20;

pub fn read(headers: &HeaderMap, mut body: Body) -> Result<Vec<u8>> {
    let length = headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    let mut bytes = Vec::with_capacity(MAX_RESERVED_BYTES.min(length.unwrap_or(0)));
    body.read_to_end(&mut bytes).map_err(|_| Refusal::invalid("the request's body broke off"))?;
    // Neither gzip nor zlib can start with a brace.
    let Some(encoding) = headers.get(CONTENT_ENCODING).filter(|_| !bytes.starts_with(b"{")) else {
        return Ok(bytes);
    };
    match &encoding.as_bytes().to_ascii_lowercase()[..] {
        b"identity" => Ok(bytes),
        b"gzip" => decompress(MultiGzDecoder::new(&bytes[..])),
        b"deflate" => decompress(ZlibDecoder::new(&bytes[..])),
        _ => Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "unsupported",
            "`Content-Encoding` must be gzip or deflate, or be left out",
        )),
    }
}

fn decompress(decoder: impl Read) -> Result<Vec<u8>> {
    let too_large = |message: String| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "quota-exceeded", message);
    let mut bytes = Vec::new();
    match decoder.take(MAX_DECOMPRESSED_BYTES).read_to_end(&mut bytes) {
        Ok(size) if (size as u64) < MAX_DECOMPRESSED_BYTES => Ok(bytes),
        Ok(_) => Err(too_large(format!(
            "a compressed body must hold less than {} MiB; send less at a time",
            MAX_DECOMPRESSED_BYTES >> 20
        ))),
        Err(error) if error.kind() == std::io::ErrorKind::OutOfMemory => {
            Err(too_large("the body does not fit in `guest-memory`; send less at a time".into()))
        }
        Err(error) => Err(Refusal::invalid(format!("the body is not what `Content-Encoding` says: {error}"))),
    }
}

/// The JSON, and the binary tensors after it.
pub fn split<'a>(headers: &HeaderMap, bytes: &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
    const SIZE_PARAMETER: &[u8] = b"binary_data_size";
    let has_binary_input = || bytes.windows(SIZE_PARAMETER.len()).any(|word| word == SIZE_PARAMETER);
    let Some(value) = headers.get(JSON_LENGTH).filter(|_| has_binary_input()) else {
        return Ok((bytes, &[]));
    };
    let length = value.to_str().ok().and_then(|text| text.parse().ok()).filter(|length| *length > 0);
    length.and_then(|length| bytes.split_at_checked(length)).ok_or_else(|| {
        Refusal::invalid(format!(
            "`Inference-Header-Content-Length` must be the length of the JSON that starts the body, which has {} bytes",
            bytes.len()
        ))
    })
}
