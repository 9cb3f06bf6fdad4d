//! A warp's registers, each a row of 32 lanes. Constants and special registers get rows too.

use super::{ALL, LANES};
use crate::semantics::POISON;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Row<T>(pub [T; LANES]);

/// A row in one of the three files. Values of up to 32 bits are narrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    Pred(usize),
    /// A predicate that is read negated.
    Not(usize),
    Narrow(usize),
    Wide(usize),
}

impl Slot {
    pub fn index(self) -> usize {
        let (Self::Pred(index) | Self::Not(index) | Self::Narrow(index) | Self::Wide(index)) = self;
        index
    }

    /// What to exclusive-or a predicate with, to read it.
    pub fn inversion(self) -> u32 {
        if matches!(self, Self::Not(_)) { ALL } else { 0 }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Registers {
    /// A bit for each lane.
    pub preds: Vec<u32>,
    pub narrow: Vec<Row<u32>>,
    pub wide: Vec<Row<u64>>,
}

impl Registers {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.narrow[..]) + size_of_val(&self.wide[..])
    }

    /// Adds a row of the same file as `like`, with `value` in every lane.
    pub fn push(&mut self, like: Slot, value: Option<u64>) -> Slot {
        let bits = value.unwrap_or(POISON);
        match like {
            Slot::Pred(_) | Slot::Not(_) => {
                self.preds.push(value.map_or(bits as u32, |value| if value == 0 { 0 } else { ALL }));
                Slot::Pred(self.preds.len() - 1)
            }
            Slot::Narrow(_) => {
                self.narrow.push(Row([bits as u32; LANES]));
                Slot::Narrow(self.narrow.len() - 1)
            }
            Slot::Wide(_) => {
                self.wide.push(Row([bits; LANES]));
                Slot::Wide(self.wide.len() - 1)
            }
        }
    }

    pub fn reset(&mut self, initial: &Self) {
        self.preds.copy_from_slice(&initial.preds);
        self.narrow.copy_from_slice(&initial.narrow);
        self.wide.copy_from_slice(&initial.wide);
    }

    #[inline(always)]
    pub fn pred(&self, slot: Slot) -> u32 {
        self.preds[slot.index()] ^ slot.inversion()
    }

    #[inline(always)]
    pub fn set_pred(&mut self, index: usize, mask: u32, value: u32) {
        let pred = &mut self.preds[index];
        *pred = (*pred & !mask) | (value & mask);
    }

    /// Any row, as 64-bit values.
    #[inline(always)]
    pub fn get(&self, slot: Slot) -> [u64; LANES] {
        match slot {
            Slot::Narrow(index) => {
                let row = &self.narrow[index].0;
                each(|lane| row[lane].into())
            }
            Slot::Wide(index) => self.wide[index].0,
            _ => {
                let bits = self.pred(slot);
                each(|lane| u64::from(bits >> lane & 1))
            }
        }
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, mask: u32, values: &[u64; LANES]) {
        match slot {
            Slot::Narrow(index) => u32::store(self, index, mask, each(|lane| values[lane] as u32)),
            Slot::Wide(index) => u64::store(self, index, mask, *values),
            _ => self.set_pred(slot.index(), mask, ballot(|lane| values[lane] & 1 == 1)),
        }
    }
}

/// A value for each lane. Unlike `array::from_fn`, this is sure to be inlined and so vectorised.
#[inline(always)]
pub(crate) fn each<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; LANES] {
    let mut row = [T::default(); LANES];
    for (lane, out) in row.iter_mut().enumerate() {
        *out = value(lane);
    }
    row
}

/// A bit for each lane.
#[inline(always)]
pub(crate) fn ballot(test: impl Fn(usize) -> bool) -> u32 {
    super::simd::top_bits(each(|lane| if test(lane) { u8::MAX } else { 0 }))
}

/// A type that lanes compute with, which says what file it lives in.
pub(crate) trait Value: Copy + Default + PartialOrd + 'static {
    fn load(registers: &Registers, index: usize) -> [Self; LANES];
    fn store(registers: &mut Registers, index: usize, mask: u32, values: [Self; LANES]);
}

macro_rules! values {
    ($file:ident: $($ty:ty),*) => {$(
        impl Value for $ty {
            #[inline(always)]
            fn load(registers: &Registers, index: usize) -> [Self; LANES] {
                bytemuck::cast(registers.$file[index].0)
            }

            #[inline(always)]
            fn store(registers: &mut Registers, index: usize, mask: u32, values: [Self; LANES]) {
                let row = &mut registers.$file[index].0;
                let values = bytemuck::cast(values);
                *row = if mask == ALL { values } else { blend(mask, &values, row) };
            }
        }
    )*};
}

values!(narrow: u32, i32, f32);
values!(wide: u64, i64, f64);

/// `chosen` in the lanes of `mask`, and `other` in the rest.
#[inline(always)]
pub(crate) fn blend<T: Copy + Default>(mask: u32, chosen: &[T; LANES], other: &[T; LANES]) -> [T; LANES] {
    each(|lane| {
        let chosen = chosen[lane];
        let other = other[lane];
        if mask & (1 << lane) != 0 { chosen } else { other }
    })
}
