//! Frames: some messages of one owner with their payloads, perhaps compressed. Each frame is compressed on its
//! own, so its size says nothing about how one tenant's bytes resemble another's.
//!
//! A frame is a [`Header`] and its stored bytes. Expanded, they are `count` times: a message and the
//! length of its payload, in postcard's encoding, and then that payload.

mod choice;
mod codec;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use warpbox_device::{Owner, Result};

pub use self::choice::{Encoder, FAST_LINK};
pub use self::codec::{Codec, Method};
use crate::message::refusal;

/// The largest payload of one message, and the most that a frame expands to.
pub const MAX_PAYLOAD: usize = 1 << 20;
pub const MAX_FRAME: usize = MAX_PAYLOAD + (256 << 10);
/// About what a receiver keeps for a message, beyond its bytes.
const MESSAGE_COST: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub codec: u8,
    pub planes: u8,
    pub owner: Owner,
    pub count: u32,
    pub size: u32,
    pub stored: u32,
}

impl Header {
    pub const BYTES: usize = 26;

    pub fn to_bytes(self) -> Vec<u8> {
        let numbers = [self.owner.weight, self.count, self.size, self.stored].map(u32::to_le_bytes);
        [&[self.codec, self.planes][..], &self.owner.id.to_le_bytes(), numbers.as_flattened()].concat()
    }

    /// Checks it, before any memory is set aside for the frame.
    fn parse(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let (head, rest) =
            bytes.split_first_chunk::<{ Self::BYTES }>().ok_or_else(|| refusal("a frame with no header"))?;
        let number = |at: usize| u32::from_le_bytes(std::array::from_fn(|index| head[at + index]));
        let id = u64::from_le_bytes(std::array::from_fn(|index| head[2 + index]));
        let header = Self {
            codec: head[0],
            planes: head[1],
            owner: Owner { id, weight: number(10) },
            count: number(14),
            size: number(18),
            stored: number(22),
        };
        let largest = header.size.max(header.stored);
        if largest as usize > MAX_FRAME {
            return Err(refusal(format!("an oversized frame of {largest} bytes; the most is {MAX_FRAME}")));
        }
        if header.count == 0 || header.count > header.size.min(1 << 15) {
            return Err(refusal("a garbled frame, whose count of messages is impossible"));
        }
        Ok((header, rest))
    }

    /// What it takes of the receiver's credit.
    pub fn cost(self) -> u64 {
        u64::from(self.size) + MESSAGE_COST * u64::from(self.count)
    }
}

/// The messages of a frame that is still to be sent. A large payload is not copied until then.
#[derive(Default)]
pub struct Draft {
    owner: Owner,
    head: Vec<u8>,
    tail: Bytes,
    count: u32,
}

impl Draft {
    /// A larger payload ends its frame.
    pub const SMALL: usize = 16 << 10;

    pub fn new(owner: Owner) -> Self {
        Self { owner, ..Self::default() }
    }

    pub fn push(&mut self, message: &impl Serialize, payload: Bytes) {
        self.head = postcard::to_extend(&(message, payload.len() as u32), std::mem::take(&mut self.head))
            .expect("every message has an encoding");
        self.count += 1;
        if payload.len() <= Self::SMALL { self.head.extend_from_slice(&payload) } else { self.tail = payload }
    }

    pub fn size(&self) -> usize {
        self.head.len() + self.tail.len()
    }

    pub fn has_room(&self) -> bool {
        self.tail.is_empty() && self.head.len() < 2 * Self::SMALL
    }

    pub fn is_bulk(&self) -> bool {
        !self.tail.is_empty()
    }

    /// `choose` sees the expanded bytes. They are stored as they are unless its method makes them smaller.
    pub fn seal(
        self,
        encoder: &mut Encoder,
        choose: impl FnOnce(&mut Encoder, &[u8]) -> Method,
    ) -> (Header, Bytes) {
        let size = self.size() as u32;
        let mut frame = [&[0; Header::BYTES][..], &self.head, &self.tail].concat();
        let mut header =
            Header { codec: 0, planes: 1, owner: self.owner, count: self.count, size, stored: size };
        let method = choose(encoder, &frame[Header::BYTES..]);
        if let Some(packed) = encoder.compressor.compress(method, &frame[Header::BYTES..], Header::BYTES) {
            let stored = (packed.len() - Header::BYTES) as u32;
            header = Header { codec: method.codec.number(), planes: method.planes, stored, ..header };
            frame = packed;
        }
        frame[..Header::BYTES].copy_from_slice(&header.to_bytes());
        (header, frame.into())
    }
}

/// A frame that has arrived and been expanded.
pub struct Frame {
    pub header: Header,
    rest: Bytes,
    left: u32,
}

impl Frame {
    /// Its next message, with the payload.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<Option<(T, Bytes)>> {
        let garbled = |why: &dyn std::fmt::Display| refusal(format!("a garbled frame: {why}"));
        let Some(left) = self.left.checked_sub(1) else {
            return if self.rest.is_empty() { Ok(None) } else { Err(garbled(&"bytes follow its messages")) };
        };
        let ((message, length), rest) =
            postcard::take_from_bytes::<(T, u32)>(&self.rest).map_err(|error| garbled(&error))?;
        if length as usize > rest.len() {
            return Err(garbled(&"a payload is cut short"));
        }
        self.left = left;
        self.rest = self.rest.slice_ref(rest);
        Ok(Some((message, self.rest.split_to(length as usize))))
    }
}

/// Puts one lane's frames together. Each starts with a piece of its own.
#[derive(Default)]
pub struct Decoder {
    open: Option<(Header, Vec<u8>)>,
    expander: codec::Expander,
}

impl Decoder {
    pub fn feed(&mut self, piece: &[u8]) -> Result<Option<Frame>> {
        let (header, mut stored, piece) = match self.open.take() {
            Some((header, stored)) => (header, stored, piece),
            None => {
                let (header, rest) = Header::parse(piece)?;
                (header, Vec::with_capacity(header.stored as usize), rest)
            }
        };
        if stored.len() + piece.len() > header.stored as usize {
            return Err(refusal("a garbled frame, which is longer than its header says"));
        }
        stored.extend_from_slice(piece);
        if stored.len() < header.stored as usize {
            self.open = Some((header, stored));
            return Ok(None);
        }
        let rest = self.expander.expand(header, stored)?.into();
        Ok(Some(Frame { header, rest, left: header.count }))
    }
}
