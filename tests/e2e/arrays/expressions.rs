//! Seeded random programs against the model. Their operations round alike in any order, so results must be equal.

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use warpbox_array::Element::{self, *};
use warpbox_array::{Array, Binary, Operand, Reduction, Subscript};

use super::Desk;
use super::model::{Plain, broadcast, cast, places, promoted};
use crate::support::on_gpu;
use crate::support::rig::each_variant;

const ELEMENTS: [Element; 4] = [Boolean, Int32, Real32, Real64];
const REDUCTIONS: [Reduction; 9] = {
    use Reduction::*;
    [Sum, Prod, Min, Max, Mean, Any, All, Argmin, Argmax]
};

/// An array under test, and what the model says that it holds.
type Pair = (Array, Plain);

/// Makes a random program, one operation at a time, on the device and in the model alike.
struct Maker {
    desk: Desk,
    random: SmallRng,
    made: Vec<Pair>,
}

impl Maker {
    fn new(seed: u64) -> Self {
        Self { desk: Desk::new(), random: SmallRng::seed_from_u64(seed), made: Vec::new() }
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.random).unwrap().clone()
    }

    fn put(&self, plain: Plain) -> Pair {
        (self.desk.put(plain.element, &plain.shape, &plain.values), plain)
    }

    fn fresh(&mut self, shape: &[u64]) -> Pair {
        let element = self.pick(&ELEMENTS);
        let plain = Plain::new(element, shape, |_| match self.random.random_range(0..40) {
            0 => self.pick(&[f64::NAN, f64::INFINITY, -f64::INFINITY, 3e9]),
            _ => f64::from(self.random.random_range(-12..12)) / 3.0,
        });
        self.put(plain)
    }

    /// An earlier array that broadcasts to `shape`, or a new one.
    fn within(&mut self, shape: &[u64]) -> Pair {
        let fits = |pair: &&Pair| broadcast(&pair.1.shape, shape).is_some_and(|both| both == shape);
        let fitting: Vec<Pair> = self.made.iter().filter(fits).cloned().collect();
        if !fitting.is_empty() && self.random.random_bool(0.7) {
            return self.pick(&fitting);
        }
        let own: Vec<u64> = shape.iter().map(|length| self.pick(&[1, *length, *length])).collect();
        let skipped = self.random.random_range(0..=shape.len()) / 2;
        self.fresh(&own[skipped..])
    }

    fn cast(&self, (array, plain): &Pair, element: Element) -> Pair {
        (
            block_on(self.desk.cast(array, element)).unwrap(),
            Plain::new(element, &plain.shape, |place| plain.at(place)),
        )
    }

    /// Ones and minus ones, whose sums and products are exact.
    fn tamed(&self, (array, plain): &Pair) -> Pair {
        let is_less =
            block_on(self.desk.binary(Binary::Less, Operand::Array(array), Operand::Integer(1))).unwrap();
        let signs = block_on(self.desk.select(
            Operand::Array(&is_less),
            Operand::Integer(-1),
            Operand::Boolean(true),
        ));
        let wanted = Plain::new(Int32, &plain.shape, |place| if plain.at(place) < 1.0 { -1.0 } else { 1.0 });
        self.cast(&(signs.unwrap(), wanted), plain.element)
    }

    /// Some subscripts, the shape that they give, and the flat place of each element of that.
    fn subscripts(&mut self, source: &Plain) -> (Vec<Subscript>, Vec<u64>, Vec<usize>) {
        let mut subscripts = Vec::new();
        let mut shape = Vec::new();
        let mut flats = vec![0];
        for &length in &source.shape {
            let length = length as i64;
            if self.random.random_bool(0.1) {
                subscripts.push(Subscript::NewAxis);
                shape.push(1);
            }
            let taken: Vec<i64> = if length > 0 && self.random.random_bool(0.2) {
                let place = self.random.random_range(-length..length);
                subscripts.push(Subscript::At(place));
                vec![place.rem_euclid(length)]
            } else {
                let step: i64 = self.pick(&[1, 1, 1, 2, -1, -3]);
                let [start, stop] = [(); 2].map(|()| {
                    self.random.random_bool(0.3).then(|| self.random.random_range(-length - 2..length + 2))
                });
                let before = |bound: i64, place: i64| {
                    (place - if bound < 0 { bound + length } else { bound }) * step < 0
                };
                let inside = |place: &i64| {
                    !start.is_some_and(|start| before(start, *place))
                        && stop.is_none_or(|stop| before(stop, *place))
                };
                let in_order = (0..length).map(|count| if step > 0 { count } else { length - 1 - count });
                let taken: Vec<i64> = in_order.filter(inside).step_by(step.unsigned_abs() as usize).collect();
                subscripts.push(Subscript::Span { start, stop, step });
                shape.push(taken.len() as u64);
                taken
            };
            flats = flats
                .iter()
                .flat_map(|flat| taken.iter().map(move |own| flat * length as usize + *own as usize))
                .collect();
        }
        (subscripts, shape, flats)
    }

    fn reduce(&mut self, source: &Pair, operation: Reduction, axes: &[usize]) -> Option<Pair> {
        let is_arithmetic = matches!(operation, Reduction::Sum | Reduction::Prod | Reduction::Mean);
        let (array, plain) = &if is_arithmetic { self.tamed(source) } else { source.clone() };
        let named: Vec<i32> =
            axes.iter().map(|axis| *axis as i32 - self.pick(&[0, plain.shape.len() as i32])).collect();
        let is_all = axes.len() == plain.shape.len();
        if matches!(operation, Reduction::Argmin | Reduction::Argmax) && !is_all && axes.len() != 1 {
            return None;
        }
        let result = block_on(self.desk.reduce(array, operation, (!is_all).then_some(&named), false));
        let wanted = plain.reduce(operation, axes);
        assert_eq!(result.is_ok(), wanted.is_some());
        // Adding `false` loses the sign of a zero, which depends on the order.
        let zero = self.put(Plain::new(Boolean, &[], |_| 0.0));
        Some((self.desk.two(Binary::Add, &result.ok()?, &zero.0), wanted?.binary(Binary::Add, &zero.1)?))
    }

    fn step(&mut self, source: &Pair) -> Option<Pair> {
        let (array, plain) = source;
        let rank = source.1.shape.len();
        let element = plain.element;
        let shape = &plain.shape[..];
        match self.random.random_range(0..15) {
            0..=3 => {
                use Binary::*;
                let operation =
                    self.pick(&[Add, Add, Subtract, Multiply, Divide, Maximum, Less, NotEqual, LogicalXor]);
                let wider: Vec<u64> = shape
                    .iter()
                    .map(|length| if *length == 1 { self.pick(&[1, 3]) } else { *length })
                    .collect();
                let other = self.within(&wider);
                let wanted = plain.binary(operation, &other.1)?;
                Some((self.desk.two(operation, array, &other.0), wanted))
            }
            4 => {
                let yes = self.within(shape);
                let no = self.within(shape);
                let result =
                    self.desk.select(Operand::Array(array), Operand::Array(&yes.0), Operand::Array(&no.0));
                let pick = |place: &[u64]| if plain.at(place) != 0.0 { &yes.1 } else { &no.1 }.at(place);
                Some((
                    block_on(result).unwrap(),
                    Plain::new(promoted(yes.1.element, no.1.element), shape, pick),
                ))
            }
            5 => {
                let element = self.pick(&ELEMENTS);
                Some(self.cast(source, element))
            }
            6 | 7 => {
                let (subscripts, shape, flats) = self.subscripts(plain);
                let values = flats.iter().map(|flat| plain.values[*flat]).collect();
                Some((self.desk.part(array, &subscripts), Plain { element, shape, values }))
            }
            8 => {
                let mut order: Vec<i32> = (0..rank as i32).collect();
                order.shuffle(&mut self.random);
                let shape: Vec<u64> = order.iter().map(|axis| shape[*axis as usize]).collect();
                let back = |place: &[u64]| {
                    (0..rank as i32)
                        .map(|axis| place[order.iter().position(|own| *own == axis).unwrap()])
                        .collect::<Vec<_>>()
                };
                let wanted = Plain::new(element, &shape, |place| plain.at(&back(place)));
                Some((block_on(self.desk.transpose(array, Some(&order))).unwrap(), wanted))
            }
            9 => {
                let first = Some(self.pick(&[1, 2, 3, 5]))
                    .filter(|first| (plain.values.len() as u64).is_multiple_of(*first))?;
                let wanted = Plain { shape: vec![first, plain.values.len() as u64 / first], ..plain.clone() };
                Some((block_on(self.desk.reshape(array, &[first as i64, -1])).unwrap(), wanted))
            }
            10 => {
                let (subscripts, window, flats) = self.subscripts(plain);
                let mut wanted = plain.clone();
                let value = self.within(&window);
                for (flat, place) in flats.iter().zip(places(&window)) {
                    wanted.values[*flat] = cast(value.1.at(&place), element);
                }
                Some((
                    block_on(self.desk.with_slice(array, &subscripts, Operand::Array(&value.0))).unwrap(),
                    wanted,
                ))
            }
            11 => {
                let leading = self.random.random_range(0..=rank);
                let mask = self.fresh(&shape[..leading]);
                let value = self.within(&shape[leading..]);
                let mask = self.cast(&mask, Boolean);
                let pick = |place: &[u64]| {
                    if mask.1.at(&place[..leading]) != 0.0 { &value.1 } else { plain }.at(place)
                };
                let result = self.desk.with_mask(array, &mask.0, Operand::Array(&value.0));
                Some((block_on(result).unwrap(), Plain::new(element, shape, pick)))
            }
            12 => {
                let operation = self.pick(&REDUCTIONS);
                let axes = (0..rank).filter(|_| self.random.random()).collect::<Vec<_>>();
                self.reduce(source, operation, &axes)
            }
            13 if rank > 0 => {
                let axis = self.random.random_range(0..rank);
                let mut own = shape.to_vec();
                own[axis] = self.pick(&[0, 1, 2]);
                let other = self.fresh(&own);
                own[axis] += shape[axis];
                let wanted = Plain::new(promoted(element, other.1.element), &own, |place| {
                    let mut place = place.to_vec();
                    let Some(past) = place[axis].checked_sub(shape[axis]) else { return plain.at(&place) };
                    place[axis] = past;
                    other.1.at(&place)
                });
                Some((
                    block_on(self.desk.concatenate(&[array.clone(), other.0], axis as i32)).unwrap(),
                    wanted,
                ))
            }
            14 if rank > 1 => {
                let batch: Vec<u64> =
                    shape[..rank - 2].iter().map(|length| self.pick(&[1, *length])).collect();
                let own = [&batch[..], &[shape[rank - 1], self.pick(&[1, 2, 5])]].concat();
                let other = self.fresh(&own);
                let a = self.tamed(source);
                let b = self.tamed(&other);
                Some((block_on(self.desk.matmul(&a.0, &b.0)).unwrap(), a.1.matmul(&b.1)))
            }
            _ => None,
        }
    }

    #[track_caller]
    fn check(&self, (array, plain): &Pair, context: &str) {
        assert_eq!((array.element(), array.shape()), (plain.element, &plain.shape[..]), "{context}");
        let got = self.desk.get(array);
        let is_same = |(got, wanted): (&f64, &f64)| got == wanted || (got.is_nan() && wanted.is_nan());
        assert!(
            got.len() == plain.values.len() && got.iter().zip(&plain.values).all(is_same),
            "{context}: {got:?}, not {plain:?}"
        );
    }
}

#[test]
fn random_programs_agree_with_the_model() {
    let seeds = std::cell::Cell::new(0);
    each_variant(|| {
        for _ in 0..if on_gpu() { 5 } else { 150 } {
            let seed = seeds.replace(seeds.get() + 1);
            let mut maker = Maker::new(seed);
            let shape: Vec<u64> = (0..maker.pick(&[0, 1, 2, 2, 3, 3, 4]))
                .map(|_| maker.pick(&[0, 1, 1, 2, 3, 3, 4, 5, 5, 6, 7, 7, 9]))
                .collect();
            maker.made = vec![maker.fresh(&shape)];
            for _ in 0..24 {
                let back = maker.pick(&[1, 1, 1, 2, 3, 6]).min(maker.made.len());
                let source = maker.made[maker.made.len() - back].clone();
                if let Some(next) = maker.step(&source).filter(|(_, plain)| plain.values.len() < 2000) {
                    maker.made.push(next);
                }
            }
            // What nobody holds any more may be changed in place.
            let Maker { made, random, desk } = &mut maker;
            let last = made.pop();
            made.retain(|_| random.random_bool(0.3));
            if let Some(last) = last {
                made.push(last);
            }
            if seed.is_multiple_of(2) {
                block_on(desk.evaluate(&made.iter().map(|pair| pair.0.clone()).collect::<Vec<_>>())).unwrap();
            }
            for pair in maker.made.iter().rev() {
                maker.check(pair, &format!("seed {seed}"));
            }
        }
    });
}

#[test]
fn reductions_of_every_layout_agree_with_the_model() {
    let mut maker = Maker::new(0);
    let cases: [(&[u64], &[usize]); 8] = [
        (&[20_001], &[0]),
        (&[300, 45], &[1]),
        (&[300, 45], &[0]),
        (&[3, 17_000], &[1]),
        (&[5000, 3], &[0]),
        (&[3, 70, 33], &[1]),
        (&[9, 4, 50], &[0, 2]),
        (&[2, 1500, 32], &[1]),
    ];
    for (number, (shape, axes)) in cases.into_iter().enumerate() {
        let source = maker.fresh(shape);
        for operation in REDUCTIONS.into_iter().skip(number % 3).step_by(if on_gpu() { 3 } else { 1 }) {
            if let Some(result) = maker.reduce(&source, operation, axes) {
                maker.check(&result, &format!("{operation:?} of {shape:?} along {axes:?}"));
            }
        }
    }
}

#[test]
fn products_take_vectors_transposes_and_blocks_where_they_lie() {
    let maker = Maker::new(0);
    let desk = &maker.desk;
    let number = |place: &[u64]| (place[0] * 7 + place[1] * 3) as f64 % 5.0;
    let (array, plain) = maker.put(Plain::new(Real32, &[6, 9], number));
    let block = desk.part(&array, &[super::span(1, 5), super::span(2, 8)]);
    let transposed = block_on(desk.transpose(&array, None)).unwrap();
    let wanted = Plain::new(Real32, &[4, 6], |place| plain.at(&[place[0] + 1, place[1] + 2])).matmul(&plain);
    maker.check(&(block_on(desk.matmul(&block, &array)).unwrap(), wanted), "a block");
    let wanted = plain.matmul(&Plain::new(Real32, &[9, 6], |place| plain.at(&[place[1], place[0]])));
    maker.check(&(block_on(desk.matmul(&array, &transposed)).unwrap(), wanted.clone()), "a transpose");
    let row = desk.part(&array, &[Subscript::At(0)]);
    let first = Plain::new(Real32, &[6], |place| wanted.at(&[0, place[0]]));
    maker.check(&(block_on(desk.matmul(&array, &row)).unwrap(), first.clone()), "by a vector");
    maker.check(&(block_on(desk.matmul(&row, &transposed)).unwrap(), first.clone()), "of a vector");
    maker.check(
        &(block_on(desk.matmul(&row, &row)).unwrap(), Plain::new(Real32, &[], |_| first.values[0])),
        "two vectors",
    );
    assert_eq!(desk.launches(), 5);
}
