//! The distinct elements of a tensor: by counting, if they are integers in a small range, and otherwise by sorting.

use super::gather::counting_type;
use super::search::Selection;
use crate::error::Result;
use crate::{Binary, Bounds, Element, Tensor, Unary};

/// A table with this many bins is small, however few the elements are.
const SMALL_TABLE: u64 = 1 << 16;
/// So many distinct values stay in a GPU's cache. To search them for each element then costs less than to sort the places.
const MAX_SEARCHED: u64 = 1 << 20;
/// A hash table has so many bits more than it needs, so that about one value in 32 loses its place to another.
const SPARE_HASH_BITS: u32 = 4;
/// 2^64 over the golden ratio, for Knuth's multiplicative hash.
const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// How many there are must be read before they can be had.
pub struct Unique {
    elements: Tensor,
    /// One for each distinct element.
    selection: Selection,
    method: Method,
}

enum Method {
    /// The selection is of the bins that are not empty.
    Counting { least: i128, bins: Tensor, counts: Tensor },
    /// The selection is of the sorted elements that start a run.
    Sorting { sorted: Tensor },
}

impl Unique {
    pub fn new(tensor: &Tensor, are_nans_equal: bool) -> Result<Self> {
        let elements = tensor.flatten()?.dense();
        let size = elements.size();
        let is_narrow =
            |bounds: &Bounds| size > 0 && bounds.most - bounds.least < size.max(SMALL_TABLE).into();
        if let Some(Bounds { least, most }) = elements.viewed().bounds().filter(is_narrow) {
            let bins = elements.cast(Element::Int64).with(Binary::Subtract, least);
            let counts = bins.count_in_bins((most - least + 1) as u64, None)?;
            return Ok(Self {
                elements,
                selection: Selection::new(&counts)?,
                method: Method::Counting { least, bins, counts },
            });
        }
        let sorted = elements.sort(0, false)?;
        let earlier = sorted.narrow(0, 0, size.saturating_sub(1));
        let mut differs = sorted.narrow(0, size.min(1), earlier.size()).binary(Binary::NotEqual, &earlier)?;
        if are_nans_equal {
            differs = differs.binary(Binary::And, &earlier.is_nan().unary(Unary::Invert))?;
        }
        let starts = Tensor::concatenate(&[Tensor::full(Element::Bool, &[size.min(1)], true)?, differs], 0)?;
        Ok(Self { elements, selection: Selection::new(&starts)?, method: Method::Sorting { sorted } })
    }

    /// A single integer.
    pub fn count(&self) -> Tensor {
        self.selection.count()
    }

    /// The sorted values, where each first occurs, which of them each element is, and how often each occurs. `count`
    /// must be what [`Self::count`] came to.
    pub fn results(&self, count: u64) -> Result<[Tensor; 4]> {
        let size = self.elements.size();
        let places = self.selection.places(count)?;
        let ranks = self.selection.ranks();
        let [values, firsts, inverse, counts] = match &self.method {
            Method::Counting { least, bins, counts } => {
                let firsts = first_places(bins, counts.size())?;
                let values = places.with(Binary::Add, *least).cast(self.elements.element());
                [values, firsts.take(0, &places)?, ranks.take(0, bins)?, counts.take(0, &places)?]
            }
            Method::Sorting { sorted } => {
                let values = sorted.take(0, &places)?;
                // No search could tell one NaN from another.
                let (firsts, inverse) = if count <= MAX_SEARCHED && !values.element().is_real() {
                    let inverse = places_among(&values, &self.elements)?;
                    (first_places(&inverse, count)?, inverse)
                } else {
                    let order = self.elements.argsort(0, false)?;
                    let inverse = Tensor::full(Element::Int64, &[size], 0)?.scatter(&order, &ranks, None)?;
                    (order.take(0, &places)?, inverse)
                };
                let ends =
                    Tensor::concatenate(&[places.clone(), Tensor::full(Element::Int64, &[1], size)?], 0)?;
                [values, firsts, inverse, ends.diff(0, 1)?]
            }
        };
        let firsts = firsts.cast(Element::Int64).bounded(Bounds::below(size));
        Ok([values, firsts, inverse.cast(Element::Int64).bounded(Bounds::below(count)), counts])
    }
}

/// For each of so many bins, the place of the first element that is in it.
fn first_places(bins: &Tensor, count: u64) -> Result<Tensor> {
    let size = bins.size();
    let turns = Tensor::iota(&[size])?.cast(counting_type(size));
    Tensor::full(turns.element(), &[count], size)?.scatter(bins, &turns, Some(Binary::Minimum))
}

/// The place of each of some integers among the distinct, sorted ones. A hash table has most of them. The others are
/// searched for, while those that are found all search for one value, which makes a warp's loads one load.
fn places_among(distinct: &Tensor, integers: &Tensor) -> Result<Tensor> {
    let distinct = distinct.dense();
    let bits = distinct.size().next_power_of_two().ilog2() + SPARE_HASH_BITS;
    let hash = |values: &Tensor| {
        let mixed = values.cast(Element::Uint64).with(Binary::Multiply, HASH_FACTOR);
        mixed.with(Binary::RightShift, u64::from(64 - bits)).cast(Element::Int32)
    };
    let empty = Tensor::full(Element::Int32, &[1 << bits], 0)?;
    let table = empty.scatter(&hash(&distinct), &Tensor::iota(distinct.shape())?, None)?;
    let guess = table.take(0, &hash(integers))?;
    let is_found = distinct.take(0, &guess)?.binary(Binary::Equal, integers)?;
    let missing = is_found.select(&Tensor::constant(integers.element(), 0), integers)?;
    is_found.select(&guess, &distinct.search_sorted(&missing, false)?)
}
