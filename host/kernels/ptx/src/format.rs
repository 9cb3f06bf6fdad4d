//! The format of one call of `printf`, parsed.

use std::fmt::Write;

use fish_printf::Arg;

/// CUDA's own limit. Conversions after these are printed as they stand.
const MAX_VALUES: usize = 32;
/// A wider field or a longer precision is cut to this.
pub(crate) const MAX_FIELD: i64 = 4096;
/// No sensible conversion is longer. With this limit, a long run of flags is not read again and again.
const MAX_CONVERSION_BYTES: usize = 32;

#[derive(Clone, Debug)]
pub struct Format {
    pub(crate) pieces: Vec<Piece>,
    /// The size of each value that it takes, in bytes.
    pub(crate) sizes: Vec<u32>,
}

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(Vec<u8>),
    Conversion(Conversion),
}

#[derive(Clone, Debug)]
pub(crate) struct Conversion {
    flags: String,
    width: Count,
    precision: Option<Count>,
    bits: u32,
    letter: u8,
}

/// `None` for `*`.
type Count = Option<i64>;

impl Conversion {
    /// Reads what follows a `%`.
    fn parse(text: &mut &[u8]) -> Option<Self> {
        fn take<'a>(text: &mut &'a [u8], bytes: &[u8]) -> &'a [u8] {
            let (taken, rest) = text.split_at(text.iter().take_while(|byte| bytes.contains(byte)).count());
            *text = rest;
            taken
        }
        let count = |text: &mut &[u8]| match text.split_first() {
            Some((b'*', rest)) => {
                *text = rest;
                None
            }
            _ => Some(
                take(text, b"0123456789")
                    .iter()
                    .fold(0, |n, digit| (10 * n + i64::from(digit - b'0')).min(MAX_FIELD)),
            ),
        };
        let given = take(text, b"-+ #0");
        let flags = "-+ #0".chars().filter(|flag| given.contains(&(*flag as u8))).collect();
        let width = count(text);
        let precision = if take(text, b".").is_empty() { None } else { Some(count(text)) };
        let length = take(text, b"hlzjtL");
        let letter = *text.split_off_first()?;
        let bits = match (letter, length) {
            (b'c', _) => 32,
            (b's' | b'p' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' | b'a' | b'A', _) => 64,
            _ if !b"diouxX".contains(&letter) => return None,
            (_, b"") => 32,
            (_, b"h") => 16,
            (_, b"hh") => 8,
            _ => 64,
        };
        Some(Self { flags, width, precision, bits, letter })
    }

    pub(crate) fn write(
        &self,
        values: &mut impl Iterator<Item = u64>,
        string: impl Fn(u64) -> String,
        out: &mut String,
    ) -> Option<()> {
        let mut count = |count: Count| {
            count.or_else(|| Some(i64::from(values.next()? as i32).clamp(-MAX_FIELD, MAX_FIELD)))
        };
        let width = count(self.width)?;
        let precision = self.precision.map_or(Some(-1), count)?;
        let bits = values.next()?;
        let unused = 64 - self.bits;
        let (letter, mut arg) = match self.letter {
            b'd' | b'i' => ('d', Arg::SInt((bits << unused) as i64 >> unused, 64)),
            b'o' | b'u' | b'x' | b'X' => (self.letter.into(), Arg::UInt(bits << unused >> unused)),
            b'c' => ('s', Arg::String(char::from(bits as u8).into())),
            b's' => ('s', Arg::String(string(bits))),
            b'p' => ('s', Arg::String(if bits == 0 { "(nil)".into() } else { format!("{bits:#x}") })),
            letter => (letter.into(), Arg::Float(f64::from_bits(bits))),
        };
        let mut spec = format!("%{}{}", self.flags, if width < 0 { "-" } else { "" });
        if width != 0 {
            write!(spec, "{}", width.abs()).ok()?;
        }
        if precision >= 0 {
            write!(spec, ".{precision}").ok()?;
        }
        spec.push(letter);
        fish_printf::printf_c_locale(out, &spec[..], std::slice::from_mut(&mut arg)).ok().map(drop)
    }
}

impl Format {
    /// The most that [`Self::parse`] allocates for `text`.
    pub(crate) fn most_bytes(text: &[u8]) -> usize {
        text.len() + (2 * MAX_VALUES + 1) * size_of::<Piece>()
    }

    pub(crate) fn host_bytes(&self) -> usize {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => text.len(),
            Piece::Conversion(conversion) => conversion.flags.len(),
        };
        size_of_val(&self.pieces[..]) + self.pieces.iter().map(text).sum::<usize>()
    }

    /// `text` ends at its first zero, if it has one.
    pub(crate) fn parse(text: &[u8]) -> Self {
        let mut rest = text.split(|byte| *byte == 0).next().unwrap_or_default();
        let mut pieces = Vec::new();
        let mut sizes = Vec::new();
        let mut plain = Vec::new();
        while let Some(&byte) = rest.split_off_first() {
            let window = rest.len().min(MAX_CONVERSION_BYTES);
            let mut after = &rest[..window];
            let may_convert = byte == b'%' && sizes.len() < MAX_VALUES;
            let conversion = if may_convert { Conversion::parse(&mut after) } else { None };
            match conversion {
                Some(conversion) => {
                    rest = &rest[window - after.len()..];
                    // Each `*` takes an `int` before the value.
                    if conversion.width.is_none() {
                        sizes.push(4);
                    }
                    if conversion.precision == Some(None) {
                        sizes.push(4);
                    }
                    sizes.push(conversion.bits.max(32) / 8);
                    pieces.push(Piece::Text(std::mem::take(&mut plain)));
                    pieces.push(Piece::Conversion(conversion));
                }
                None => {
                    plain.push(byte);
                    if byte == b'%' {
                        rest = rest.strip_prefix(b"%").unwrap_or(rest);
                    }
                }
            }
        }
        pieces.push(Piece::Text(plain));
        Self { pieces, sizes }
    }
}
