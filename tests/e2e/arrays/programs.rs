//! Seeded random programs, each run twice. One run computes every result at once and keeps it, so nothing is fused or
//! changed in place. The other is lazy, and drops what it can. Their bits must be equal.

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use warpbox_array::Operand::{Integer, Text};
use warpbox_array::{Array, Element, Operand, Subscript};
use warpbox_runtime::{Limits, Result, Runtime, Split, Variant};

use super::{Desk, code, of, span};
use crate::support::rig::config;
use crate::support::{device, on_gpu};

const VARIABLES: usize = 5;
const UNARY: [&str; 7] = ["negative", "absolute", "square", "exp", "copy", "isnan", "logical_not"];
const BINARY: [&str; 8] =
    ["add", "add", "subtract", "multiply", "maximum", "less", "remainder", "bitwise_xor"];
const REDUCTIONS: [&str; 6] = ["sum", "max", "mean", "argmin", "any", "min"];

/// Makes a program's next value.
type Step = fn(&mut Program) -> Result<Array>;

struct Program<'a> {
    desk: &'a Desk,
    random: SmallRng,
    variables: Vec<Array>,
}

impl Program<'_> {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.random).unwrap().clone()
    }

    fn variable(&mut self) -> Array {
        self.variables.choose(&mut self.random).unwrap().clone()
    }

    fn fresh(&mut self, element: Element, shape: &[u64], most: i64) -> Array {
        let count = shape.iter().product();
        let values: Vec<f64> =
            (0..count).map(|_| self.random.random_range(-most..most.max(1)) as f64).collect();
        self.desk.put(element, shape, &values)
    }

    /// A variable that broadcasts to the shape, or else a new array.
    fn suiting(&mut self, shape: &[u64]) -> Operand {
        let suits = |array: &&Array| {
            array.shape().len() <= shape.len()
                && array
                    .shape()
                    .iter()
                    .rev()
                    .zip(shape.iter().rev())
                    .all(|(own, other)| own == other || *own == 1)
        };
        let mut choices: Vec<Operand> = self.variables.iter().filter(suits).map(of).collect();
        let element = self.pick(&Element::ALL);
        choices.extend([Integer(2), of(&self.fresh(element, shape, 9))]);
        self.pick(&choices)
    }

    fn subscripts(&mut self, shape: &[u64]) -> Vec<Subscript> {
        let mut subscripts = Vec::new();
        for length in shape.iter().map(|length| *length as i64) {
            subscripts.push(match self.random.random_range(0..9) {
                0 if length > 0 => Subscript::At(self.random.random_range(-length..length)),
                1 if length > 0 => Subscript::Array(self.fresh(Element::Int64, &[3], length)),
                2 => Subscript::Array(self.fresh(Element::Bool, &[length as u64], 1)),
                3 | 4 => Subscript::Span {
                    start: self.pick(&[None, Some(1)]),
                    stop: None,
                    step: self.pick(&[1, 2, -1]),
                },
                5 => Subscript::Span { start: None, stop: Some(self.pick(&[-1, length / 4])), step: 1 },
                _ => Subscript::Span { start: None, stop: None, step: 1 },
            });
        }
        subscripts
    }

    fn pad(&mut self, a: &Array) -> Result<Array> {
        let widths: Vec<i64> = (0..2 * a.shape().len()).map(|_| self.pick(&[0, 0, 1, 2])).collect();
        let operands = [of(a), Text("constant".into()), Integer(self.pick(&[0, 1]))];
        block_on(self.desk.apply("pad", &operands, &widths))
    }

    /// One of a network's, on an array of (batch, channels, rows, columns). Results are small whole numbers, whose sums
    /// are exact in any order.
    fn layer(&mut self) -> Result<Array> {
        let desk = self.desk;
        let a = self.variable();
        let element = a.element();
        let [_, channels, _, columns] = a.shape().try_into().unwrap();
        let apply =
            |name: &str, operands: &[Operand], options: &[i64]| block_on(desk.apply(name, operands, options));
        let result = match self.random.random_range(0..12) {
            0..=3 => {
                let outputs = self.pick(&[columns, columns, 33]);
                let weights = match self.random.random() {
                    true => self.fresh(element, &[columns, outputs], 2),
                    false => desk.with("transpose", &self.fresh(element, &[outputs, columns], 2), &[1, 0]),
                };
                apply("matmul", &[of(&a), of(&weights)], &[])?
            }
            4 => {
                let groups = self.pick(&[1, 1, channels]);
                let weights = self.fresh(element, &[channels, channels / groups, 1, 3], 2);
                apply("conv", &[of(&a), of(&weights)], &[groups as i64, 1, 0, 0, 1, 1, 1, 1, 1])?
            }
            5..=7 => {
                let others = self.variables.iter().filter(|other| other.shape() == a.shape());
                let other = self.pick(&others.cloned().collect::<Vec<_>>());
                apply(self.pick(&["add", "multiply", "maximum"]), &[of(&a), of(&other)], &[])?
            }
            8 | 9 => {
                let reduced = apply(self.pick(&["max", "sum"]), &[of(&a)], &[1, self.pick(&[1, 3, 3])])?;
                apply("subtract", &[of(&a), of(&reduced)], &[])?
            }
            10 => desk.part(
                &self.pad(&a)?,
                &a.shape().iter().map(|length| span(0, *length as i64)).collect::<Vec<_>>(),
            ),
            _ => {
                let joined = apply("concatenate", &[of(&a), of(&a)], &[3])?;
                desk.part(&joined, &[Subscript::Ellipsis, span(1, 1 + columns as i64)])
            }
        };
        apply("subtract", &[of(&apply("remainder", &[of(&result), Integer(3)], &[])?), Integer(1)], &[])
    }

    fn step(&mut self) -> Result<Array> {
        let desk = self.desk;
        let a = self.variable();
        let shape = a.shape().to_vec();
        let axis = self.random.random_range(0..shape.len().max(1)) as i64;
        let apply = |name: &str, others: &[Operand], options: &[i64]| {
            block_on(desk.apply(name, &[&[of(&a)], others].concat(), options))
        };
        match self.random.random_range(0..20) {
            0 | 1 => apply(self.pick(&UNARY), &[], &[]),
            2..=5 => apply(self.pick(&BINARY), &[self.suiting(&shape)], &[]),
            6 => apply("where", &[self.suiting(&shape), self.suiting(&shape)], &[]),
            7 => apply("astype", &[], &[code(self.pick(&Element::ALL))]),
            8 | 9 => block_on(desk.index(&a, &self.subscripts(&shape))),
            10 => {
                let mut order: Vec<i64> = (0..shape.len() as i64).collect();
                order.shuffle(&mut self.random);
                apply("transpose", &[], &order)
            }
            11 => apply("reshape", &[], self.pick(&[&[-1][..], &[2, -1], &[-1, 4]])),
            12 | 13 => apply(self.pick(&REDUCTIONS), &[], &[self.pick(&[0, 1, 1]), axis]),
            14 => apply("subtract", &[of(&apply(self.pick(&REDUCTIONS), &[], &[1, -1])?)], &[]),
            15 => match self.random.random_range(0..7) {
                0 => apply("cumsum", &[], &[axis]),
                1 => apply("argsort", &[], &[axis, 0]),
                2 => apply("roll", &[], &[3, axis]),
                3 => apply("concatenate", &[of(&a)], &[axis]),
                4 => apply("pad", &[Text("reflect".into())], &vec![1; 2 * shape.len()]),
                5 => self.pad(&a),
                _ => apply("diff", &[], &[1, axis]),
            },
            _ => {
                let subscripts = self.subscripts(&shape);
                let target = block_on(desk.index(&a, &subscripts))?;
                let value = match self.random.random() {
                    true => self.suiting(target.shape()),
                    false => of(&block_on(desk.apply("add", &[of(&target), Integer(1)], &[]))?),
                };
                drop(target);
                let combine = self.pick(&[None, None, Some("add")]).filter(|_| !a.element().is_real());
                block_on(desk.assign(&a, &subscripts, &value, combine))?;
                Ok(a)
            }
        }
    }
}

/// What each step failed with, and then the bytes of each variable. Every NaN is the same.
fn run(desk: &Desk, seed: u64, is_eager: bool) -> Vec<String> {
    let mut program = Program { desk, random: SmallRng::seed_from_u64(seed), variables: Vec::new() };
    let small = [0, 1, 2, 3, 4, 4, 5, 8, 9, 20];
    let mut shape = match seed % 16 {
        0 => vec![program.pick(&[256, 259]), program.pick(&[256, 260, 257])],
        _ => (0..program.pick(&[1, 2, 2, 3])).map(|_| program.pick(&small)).collect(),
    };
    let mut elements = Element::ALL.to_vec();
    let mut step: Step = |program| program.step();
    if seed % 4 == 1 {
        shape = program.pick(&[[1, 1, 1, 264], [1, 1, 1, 264], [1, 1, 3, 40], [2, 8, 2, 32]]).to_vec();
        elements = vec![program.pick(&[Element::Float16, Element::Float32])];
        step = |program| program.layer();
    }
    for _ in 0..VARIABLES {
        let element = program.pick(&elements);
        let array = program.fresh(element, &shape, if seed % 4 == 1 { 2 } else { 9 });
        program.variables.push(array);
    }
    let mut outcome = Vec::new();
    let mut kept = Vec::new();
    for _ in 0..30 {
        let result = step(&mut program);
        let place = program.random.random_range(0..VARIABLES);
        match result {
            Ok(array) if array.shape().iter().product::<u64>() < 150_000 => program.variables[place] = array,
            Ok(_) => {}
            Err(error) => outcome.push(error.to_string()),
        }
        let evaluated = program.random.random_range(0..8 * VARIABLES);
        if is_eager {
            block_on(desk.evaluate(&program.variables[place..=place])).unwrap();
            for variable in &program.variables {
                block_on(desk.evaluate(std::slice::from_ref(variable))).unwrap();
                kept.push(block_on(desk.buffer(variable)).unwrap());
            }
        } else if evaluated < VARIABLES {
            block_on(desk.evaluate(&program.variables[evaluated..])).unwrap();
        }
    }
    for variable in &program.variables {
        let numbers: Vec<_> = variable.element().decode_all(&desk.bytes(variable).unwrap()).collect();
        outcome.push(format!("{} {:?} {numbers:?}", variable.element(), variable.shape()));
    }
    outcome
}

#[test]
fn lazy_programs_give_the_bits_of_eager_ones_on_one_device_and_on_four() {
    let runtime = |device: String, variant, split| {
        let mut config = config(&device);
        config.variant = variant;
        config.split = split;
        Runtime::new(&config).unwrap()
    };
    let oracle = runtime("cpu".into(), Variant::Checked, Split::Never);
    let one = runtime(device(), Variant::Lean, Split::Never);
    let four = runtime(
        if on_gpu() { format!("{}/4", device()) } else { "cpu/4,memory=8MiB".into() },
        Variant::Checked,
        Split::Always,
    );
    let count =
        std::env::var("WARPBOX_SEEDS").map_or(if on_gpu() { 12 } else { 64 }, |count| count.parse().unwrap());
    for seed in 0..count {
        let wanted = run(&Desk::on(&oracle, Limits::default()), seed, true);
        let got = run(&Desk::on(if seed % 3 == 0 { &four } else { &one }, Limits::default()), seed, false);
        let first = got
            .iter()
            .zip(&wanted)
            .find(|(got, wanted)| got != wanted)
            .map(|(got, wanted)| format!("{got:.300}, not {wanted:.300}"));
        assert_eq!((got.len(), first), (wanted.len(), None), "seed {seed}");
    }
}
