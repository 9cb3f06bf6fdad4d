//! NumPy's `.npy` files. The header gives the shape and the element type, and is also kept as it is.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use py_literal::Value;
use warpbox_runtime::{Buffer, Code, ElementType, Result, Tenant};

use crate::files::io_error;

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 14;
/// The parser of Python's literals takes exponential time in this.
const MAX_NESTING: i32 = 5;
const PIECE_BYTES: u64 = 32 << 20;

type Parsed<T> = std::result::Result<T, String>;

pub struct Array {
    path: PathBuf,
    /// Everything before the data.
    pub header: Vec<u8>,
    pub size: u64,
    /// `None` for structures and raw bytes.
    pub element: Option<ElementType>,
    /// Such as `f4`. It is empty for structures.
    pub type_code: String,
    pub shape: Vec<u64>,
    pub is_column_major: bool,
}

impl Array {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| io_error("read", path, &error);
        let file = File::open(path).map_err(failed)?;
        let mut header = Vec::new();
        (&file).take(MAX_HEADER_BYTES as u64).read_to_end(&mut header).map_err(failed)?;
        let invalid = |why| {
            Code::InvalidArgument.because(format!(
                "{path:?} is not a usable .npy file: {why}; save it again with `numpy.save`"
            ))
        };
        let array = parse(&header, path).map_err(invalid)?;
        let found = file.metadata().map_err(failed)?.len().saturating_sub(array.header.len() as u64);
        if found != array.size {
            return Err(invalid(format!(
                "its header describes {} bytes of data, but it has {found}",
                array.size
            )));
        }
        Ok(array)
    }

    /// The quota is checked before any data is read.
    pub async fn upload(&self, tenant: &Tenant) -> Result<Buffer> {
        let buffer = tenant.zeroed(self.size).await?;
        let failed = |error| io_error("read", &self.path, &error);
        let mut file = File::open(&self.path).map_err(failed)?;
        file.seek(SeekFrom::Start(self.header.len() as u64)).map_err(failed)?;
        let mut piece = Vec::new();
        for offset in (0..self.size).step_by(PIECE_BYTES as usize) {
            piece.resize(PIECE_BYTES.min(self.size - offset) as usize, 0);
            file.read_exact(&mut piece).map_err(failed)?;
            buffer.write(offset, &piece).await?;
        }
        Ok(buffer)
    }
}

/// Reads the header at the start of a file.
fn parse(start: &[u8], path: &Path) -> Parsed<Array> {
    let (prefix, length) = match start.strip_prefix(MAGIC) {
        Some([1, _, a, b, ..]) => (10, u16::from_le_bytes([*a, *b]).into()),
        Some([2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        _ => return Err("it does not start like one".into()),
    };
    let text = start[prefix..].get(..length).ok_or("its header is cut short, or longer than 16 KiB")?;
    let text = String::from_utf8_lossy(text);
    let depths = text.chars().scan(0, |depth, c| {
        *depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c) && *depth > 0);
        Some(*depth)
    });
    if depths.max() > Some(MAX_NESTING) {
        return Err("its element type is nested too deeply".into());
    }
    let Ok(Value::Dict(entries)) = text.trim().parse() else { return Err("its header is garbled".into()) };
    let entry = |name: &str| {
        let found = entries.iter().find(|(key, _)| key.as_string().is_some_and(|key| key == name));
        found.map(|(_, value)| value).ok_or_else(|| format!("its header has no `{name}`"))
    };
    let code = entry("descr")?.as_string();
    let length_of = |length: &Value| length.as_integer()?.try_into().ok();
    Ok(Array {
        path: path.into(),
        header: start[..prefix + length].to_vec(),
        is_column_major: *entry("fortran_order")? == Value::Boolean(true),
        size: array_bytes(entry("descr")?, Some(entry("shape")?))?,
        element: code.and_then(|code| element_type(code)),
        type_code: code.and_then(|code| code.get(1..)).unwrap_or_default().into(),
        // Finding the size has checked these.
        shape: entry("shape")?.as_tuple().into_iter().flatten().filter_map(length_of).collect(),
    })
}

/// The type that a code such as `<f4` names. A complex number is two floats.
fn element_type(code: &str) -> Option<ElementType> {
    Some(match code.get(1..)? {
        "b1" => ElementType::Bool,
        "i1" => ElementType::Int8,
        "u1" => ElementType::Uint8,
        "i2" => ElementType::Int16,
        "u2" => ElementType::Uint16,
        "i4" => ElementType::Int32,
        "u4" => ElementType::Uint32,
        "i8" => ElementType::Int64,
        "u8" => ElementType::Uint64,
        "f2" => ElementType::Float16,
        "f4" | "c8" => ElementType::Float32,
        "f8" | "c16" => ElementType::Float64,
        _ => return None,
    })
}

fn array_bytes(element: &Value, shape: Option<&Value>) -> Parsed<u64> {
    let lengths = shape
        .map_or(Some(&[][..]), |shape| shape.as_tuple().map(Vec::as_slice))
        .ok_or("its shape is garbled")?;
    let grow = |size: u64, length: &Value| size.checked_mul(length.as_integer()?.try_into().ok()?);
    lengths.iter().try_fold(element_bytes(element)?, grow).ok_or_else(|| "its shape is garbled".into())
}

fn element_bytes(element: &Value) -> Parsed<u64> {
    const GARBLED: &str = "its element type is garbled";
    let field = |size: u64, field: &Value| match field.as_tuple().map(Vec::as_slice) {
        Some([_, element, shape @ ..]) => {
            size.checked_add(array_bytes(element, shape.first())?).ok_or_else(|| GARBLED.to_owned())
        }
        _ => Err(GARBLED.into()),
    };
    match element {
        Value::List(fields) => fields.iter().try_fold(0, field),
        Value::String(code) => match code.split_at_checked(2) {
            Some((kind, _)) if kind.starts_with('>') => {
                Err("it is big-endian, which `astype` can change".into())
            }
            Some((kind, size)) if kind.ends_with(['b', 'i', 'u', 'f', 'c', 'V', 'S']) => {
                size.parse().map_err(|_| GARBLED.into())
            }
            _ => Err(format!("its elements, of type {code:?}, are not numbers")),
        },
        _ => Err(GARBLED.into()),
    }
}
