//! A kernel's `printf`. The kernel only records which format it used and with what values; the
//! host makes the text, from its own copy of the format.

use crate::format::{MAX_FIELD, Piece};
use crate::ir::Kernel;

/// Appends the text of a launch's records, until `out` has `limit` bytes. Returns whether that was
/// all of it. `data` is the address of the module's variables.
pub fn render(kernel: &Kernel, data: u64, records: &[u64], limit: usize, out: &mut Vec<u8>) -> bool {
    let mut variables: Vec<_> = kernel.variables.iter().collect();
    variables.sort_unstable_by_key(|variable| variable.start);
    let string = |address: u64| {
        let offset = address.wrapping_sub(data);
        match variables[..variables.partition_point(|variable| variable.start <= offset)].last() {
            _ if address == 0 => "(null)".into(),
            Some(variable) if offset - variable.start < variable.size => {
                let bytes = variable.initial.get((offset - variable.start) as usize..).unwrap_or_default();
                let length = bytes.iter().take(MAX_FIELD as usize).take_while(|byte| **byte != 0).count();
                String::from_utf8_lossy(&bytes[..length]).into_owned()
            }
            _ => "(not a constant)".into(),
        }
    };
    let mut words = records.iter().copied();
    let mut field = String::new();
    while let Some(format) =
        words.next().and_then(|number| kernel.formats.get(number.checked_sub(1)? as usize))
    {
        for piece in &format.pieces {
            let text = match piece {
                Piece::Text(text) => &text[..],
                Piece::Conversion(conversion) => {
                    field.clear();
                    conversion.write(&mut words, string, &mut field);
                    field.as_bytes()
                }
            };
            let room = limit.saturating_sub(out.len());
            out.extend(&text[..text.len().min(room)]);
            if text.len() > room {
                return false;
            }
        }
    }
    true
}

/// How many of the words at the start of a launch's hidden buffer are records.
pub fn recorded_words(kernel: &Kernel, word: impl Fn(usize) -> Option<u64>) -> usize {
    let mut length = 0;
    while let Some(format) =
        word(length).and_then(|number| kernel.formats.get(number.checked_sub(1)? as usize))
    {
        length += 1 + format.sizes.len();
    }
    length
}
