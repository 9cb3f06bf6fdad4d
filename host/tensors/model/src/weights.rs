//! A model's weights: where each lies in the *bank*, which is one buffer for all of them, and how that is filled.

use std::collections::HashMap;
use std::io::SeekFrom;
use std::sync::Arc;

use warpbox_onnx::{Model, Origin, Weight, excerpt};
use warpbox_runner::{BankPart, Runner};
use warpbox_runtime::{Buffer, Charge, Code, Result, Tenant};
use warpbox_tensor::{Literal, Tensor};

use crate::files::{Files, Reader, unreadable};

/// About what each weight takes here and in a bank's list, in the host's memory.
const ENTRY_BYTES: u64 = 1024;

pub(crate) struct Weights {
    /// One for each of the model's weights, for tracing. A small one is a literal, and any other stands for part of the bank.
    pub placeholders: Arc<[Tensor]>,
    /// Likewise. It is `None` for a literal.
    parts: Vec<Option<BankPart>>,
    /// What the bank is filled from: each part's offset and its weight, in order. Weights that are the same bytes of a file
    /// have one part.
    order: Vec<(u64, usize)>,
    pub bank_bytes: u64,
}

/// A bank that is on the device, and final.
pub(crate) struct Bank {
    pub buffer: Buffer,
}

/// Keeps open the file that it last read.
struct Cursor<'a> {
    files: &'a dyn Files,
    open: Option<(Option<&'a str>, Box<dyn Reader>)>,
}

impl<'a> Cursor<'a> {
    fn file(&mut self, external: Option<&'a str>) -> Result<&mut dyn Reader> {
        let open = match self.open.take().filter(|(name, _)| *name == external) {
            Some(open) => open,
            None => (external, self.files.open(external)?),
        };
        Ok(&mut *self.open.insert(open).1)
    }

    /// Fills `bytes` from so far into a weight.
    fn read(&mut self, weight: &'a Weight, start: u64, bytes: &mut [u8]) -> Result<()> {
        match &weight.origin {
            Origin::Memory(literal) => bytes.copy_from_slice(&literal.0[start as usize..][..bytes.len()]),
            Origin::File { external, offset } => {
                let file = self.file(external.as_deref())?;
                file.seek(SeekFrom::Start(offset + start))
                    .and_then(|_| file.read_exact(bytes))
                    .map_err(unreadable)?;
            }
        }
        Ok(())
    }

    fn check_extent(&mut self, weight: &'a Weight) -> Result<()> {
        let Origin::File { external: Some(name), offset } = &weight.origin else { return Ok(()) };
        let length = self.file(Some(name))?.seek(SeekFrom::End(0)).map_err(unreadable)?;
        if offset.checked_add(weight.bytes()).is_some_and(|end| end <= length) {
            return Ok(());
        }
        Err(Code::InvalidArgument.because(format!(
            "the model's external data `{}` has {length} bytes, so it ends before {} bytes at offset {offset} do; copy or download it again",
            excerpt(name),
            weight.bytes()
        )))
    }
}

impl Weights {
    /// Checks that the external data is all there, and reads the small weights. It blocks.
    pub fn lay_out(model: &Model, files: &dyn Files, charge: &mut Charge) -> Result<Self> {
        let mut cursor = Cursor { files, open: None };
        let mut placeholders = Vec::new();
        let mut parts = Vec::new();
        let mut order = Vec::new();
        let mut known = HashMap::new();
        let mut bank_bytes = 0u64;
        for (place, weight) in model.weights().iter().enumerate() {
            charge.add(ENTRY_BYTES)?;
            cursor.check_extent(weight)?;
            if weight.is_small() {
                charge.add(weight.bytes())?;
                let mut bytes = vec![0; weight.bytes() as usize];
                cursor.read(weight, 0, &mut bytes)?;
                placeholders.push(Tensor::of_literal(
                    weight.element,
                    &[weight.size],
                    Arc::new(Literal(bytes)),
                )?);
                parts.push(None);
                continue;
            }
            let next =
                BankPart { offset: bank_bytes.next_multiple_of(BankPart::ALIGNMENT), bytes: weight.bytes() };
            let part = match &weight.origin {
                Origin::File { external, offset } => {
                    *known.entry((external, offset, next.bytes)).or_insert(next)
                }
                Origin::Memory(_) => next,
            };
            if part.offset == next.offset {
                order.push((part.offset, place));
                // A description has too few weights for this to overflow.
                bank_bytes = part.offset + part.bytes;
            }
            placeholders.push(Tensor::of_source(weight.element, &[weight.size], Arc::new(part))?);
            parts.push(Some(part));
        }
        Ok(Self { placeholders: placeholders.into(), parts, order, bank_bytes })
    }

    /// Waits until the bytes are there, so that no later cancellation can spoil them. `keeper` then holds them.
    pub async fn load(
        self: Arc<Self>,
        model: Arc<Model>,
        files: Arc<dyn Files>,
        caller: &Tenant,
        keeper: &Tenant,
    ) -> Result<Bank> {
        let buffer = caller.zeroed(self.bank_bytes).await?;
        buffer.write_stored(move |offset, piece| self.read_piece(&model, &*files, offset, piece)).await?;
        buffer.wait().await?;
        Ok(Bank { buffer: keeper.adopt(&buffer.into_final())? })
    }

    /// Sets every byte of a piece of the bank, with zeros between the weights.
    fn read_piece(&self, model: &Model, files: &dyn Files, piece_start: u64, piece: &mut [u8]) -> Result<()> {
        let mut cursor = Cursor { files, open: None };
        let piece_end = piece_start + piece.len() as u64;
        let within = |offset: u64| (offset.clamp(piece_start, piece_end) - piece_start) as usize;
        let first = self.order.partition_point(|(offset, _)| *offset <= piece_start).saturating_sub(1);
        let mut filled = 0;
        for (offset, place) in self.order[first..].iter().take_while(|(offset, _)| *offset < piece_end) {
            let weight = &model.weights()[*place];
            let range = within(*offset)..within(offset + weight.bytes());
            piece[filled..range.start].fill(0);
            filled = range.end;
            if !range.is_empty() {
                cursor.read(weight, piece_start.saturating_sub(*offset), &mut piece[range])?;
            }
        }
        piece[filled..].fill(0);
        Ok(())
    }

    /// One for each of the model's weights, with its elements.
    pub fn tensors(&self, runner: &Runner, bank: &Bank) -> Result<Arc<[Tensor]>> {
        let buffer = runner.tenant.adopt(&bank.buffer)?;
        let tensor = |(placeholder, part): (&Tensor, &Option<BankPart>)| match part {
            Some(part) => {
                let source = runner.source(buffer.slice(part.offset, part.bytes)?);
                Tensor::of_source(placeholder.element(), placeholder.shape(), source)
            }
            None => Ok(placeholder.clone()),
        };
        self.placeholders.iter().zip(&self.parts).map(tensor).collect()
    }
}
