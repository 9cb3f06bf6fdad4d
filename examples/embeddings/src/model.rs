//! Opens the model. Each request has a fresh instance, so the first one leaves an index of the files
//! in the store, and the others parse nothing.

use anyhow::{Context, Result, anyhow, ensure};
use warpbox::{Buffer, Values, store};

use crate::layout::{Layout, VOCABULARY};
use crate::vocabulary::Vocabulary;

const WEIGHTS_FILE: &str = "model.safetensors";
const VOCABULARY_FILE: &str = "vocab.txt";
const INDEX_KEY: &str = "index";

/// A safetensors file has the length of its header, the header, and then the tensors.
const LENGTH_BYTES: u64 = 8;
const LONGEST_HEADER: u64 = 1 << 20;

/// The index is where the tensors start, their layout, and then the vocabulary's table.
const LAYOUT_AT: usize = size_of::<u64>();
const TABLE_AT: usize = LAYOUT_AT + size_of::<Layout>();

pub struct Model {
    /// All the tensors. They stay on the GPU, and never pass through this guest.
    pub weights: Buffer<f32>,
    pub layout: Layout,
    index: Values<u8>,
}

impl Model {
    pub fn open() -> Result<Self> {
        let index = match store::get(INDEX_KEY)? {
            Some(index) => index,
            None => {
                let index = Buffer::from_slice(&make_index()?)?;
                store::put(INDEX_KEY, &index)?;
                index
            }
        };
        let index = index.read(..)?;
        let start: u64 = bytemuck::pod_read_unaligned(&index[..LAYOUT_AT]);
        let layout = bytemuck::pod_read_unaligned(&index[LAYOUT_AT..TABLE_AT]);
        Ok(Self { weights: store::load_file(WEIGHTS_FILE, start..)?, layout, index })
    }

    pub fn vocabulary(&self) -> Result<Vocabulary<'_>> {
        Vocabulary::new(&self.index[TABLE_AT..])
    }
}

fn make_index() -> Result<Vec<u8>> {
    let unusable = |file, error| anyhow!("cannot use {file}: {error:#}\n`cargo xtask model` fetches it");
    let (start, layout) = read_header().map_err(|error| unusable(WEIGHTS_FILE, error))?;
    let table = read_vocabulary().map_err(|error| unusable(VOCABULARY_FILE, error))?;
    Ok([bytemuck::bytes_of(&start), bytemuck::bytes_of(&layout), &table].concat())
}

fn read_header() -> Result<(u64, Layout)> {
    let length = store::load_file::<u64>(WEIGHTS_FILE, ..LENGTH_BYTES)?.get(0)?;
    ensure!(length <= LONGEST_HEADER, "it is not a safetensors file");
    let start = LENGTH_BYTES + length;
    let layout = Layout::from_header(&store::load_file(WEIGHTS_FILE, LENGTH_BYTES..start)?.read(..)?)?;
    let floats = store::load_file::<f32>(WEIGHTS_FILE, start..).context("cannot load its tensors")?.len();
    ensure!(floats >= layout.end().into(), "it is cut short");
    Ok((start, layout))
}

fn read_vocabulary() -> Result<Vec<u8>> {
    let bytes = store::load_file(VOCABULARY_FILE, ..)?.read(..)?;
    let lines = str::from_utf8(&bytes)?;
    let count = lines.lines().count();
    ensure!(count == VOCABULARY as usize, "it has {count} lines, not {VOCABULARY}");
    Vocabulary::prepare(lines)
}
