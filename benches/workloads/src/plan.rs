//! A program as data: its arrays, its inputs, and its steps with the streams that an expert would use, and the copies
//! that they would make between GPUs.
//!
//! No step changes an input in a way that a second run would see, so a plan can be run again with its
//! data resident.

use std::ops::Range;

use bytemuck::Pod;

use crate::Check;

/// An index into [`Plan::arrays`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array(pub usize);

/// A point in a stream that other streams can wait for. They count from 0.
#[derive(Clone, Copy, Debug)]
pub struct Event(pub usize);

/// An `f32` that the host has fetched. They count from 0.
#[derive(Clone, Copy, Debug)]
pub struct Scalar(pub usize);

/// One of the streams of a part of the data. With G GPUs, part i is on GPU i mod G.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    pub part: usize,
    pub lane: usize,
}

impl Stream {
    pub(crate) const MAIN: Self = Self::of(0, 0);

    pub(crate) const fn of(part: usize, lane: usize) -> Self {
        Self { part, lane }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub grid: (u32, u32),
    pub block: (u32, u32),
}

impl Shape {
    /// Blocks of 256 threads, which the kernels that reduce rely on.
    pub(crate) fn blocks(count: usize) -> Self {
        Self { grid: (count as u32, 1), block: (256, 1) }
    }

    pub(crate) fn line(threads: usize) -> Self {
        Self::blocks(threads.div_ceil(256))
    }

    /// Small blocks, to spread a few long threads over many multiprocessors.
    pub(crate) fn thin_line(threads: usize) -> Self {
        Self { grid: (threads.div_ceil(64) as u32, 1), block: (64, 1) }
    }

    /// For a grid-stride reduction.
    pub(crate) fn reducing(elements: usize) -> Self {
        Self::blocks(elements.div_ceil(256).min(1024))
    }

    pub(crate) fn square(side: usize) -> Self {
        let blocks = side.div_ceil(16) as u32;
        Self { grid: (blocks, blocks), block: (16, 16) }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Arg {
    Int(i32),
    Real(f32),
    Array(Array),
    /// The first over the second, worked out by the host.
    Ratio(Scalar, Scalar),
}

impl From<usize> for Arg {
    fn from(count: usize) -> Self {
        Self::Int(count.try_into().expect("a workload's counts fit an `int`"))
    }
}

impl From<f32> for Arg {
    fn from(value: f32) -> Self {
        Self::Real(value)
    }
}

impl From<Array> for Arg {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

/// The arguments of a launch.
macro_rules! args {
    ($($arg:expr),*) => { vec![$($crate::Arg::from($arg)),*] };
}
pub(crate) use args;

#[derive(Debug)]
pub struct Launch {
    /// An index into [`Plan::kernels`].
    pub kernel: usize,
    pub shape: Shape,
    pub args: Vec<Arg>,
}

#[derive(Debug)]
pub enum Step {
    /// Sets a whole array from [`Plan::input`].
    Upload {
        input: usize,
        to: Array,
    },
    /// Sets every four bytes.
    Fill {
        array: Array,
        word: u32,
    },
    Launch(Launch),
    /// The host waits for an array's first element, and keeps it for later arguments.
    Fetch {
        from: Array,
        to: Scalar,
    },
    /// Reads a whole array as one of [`Plan::downloads`].
    Download {
        from: Array,
        to: usize,
    },
    /// Copies a whole array from the memory of this stream's GPU to that of every other.
    Broadcast(Array),
    /// Copies some bytes from the memory of this stream's GPU to that of a part's GPU.
    Send {
        array: Array,
        bytes: Range<usize>,
        to_part: usize,
    },
    Record(Event),
    Wait(Event),
}

trait Input: Send {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod + Send> Input for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// The file that holds a plan's kernels.
#[derive(Clone, Copy, Default)]
pub(crate) enum Source {
    #[default]
    Kernels,
    Classifiers,
}

#[derive(Default)]
pub struct Plan {
    pub(crate) source: Source,
    /// The bytes in each.
    pub arrays: Vec<usize>,
    /// The bytes in each.
    pub downloads: Vec<usize>,
    pub kernels: Vec<&'static str>,
    pub events: usize,
    pub scalars: usize,
    /// In an order that gives the right result with no streams at all.
    pub steps: Vec<(Stream, Step)>,
    pub checks: Vec<Check>,
    inputs: Vec<Box<dyn Input>>,
}

impl Plan {
    pub fn ptx(&self) -> &'static str {
        match self.source {
            Source::Kernels => include_str!("kernels.ptx"),
            Source::Classifiers => include_str!("classifiers.ptx"),
        }
    }

    pub fn input(&self, index: usize) -> &[u8] {
        self.inputs[index].bytes()
    }

    pub fn inputs(&self) -> impl Iterator<Item = &[u8]> {
        self.inputs.iter().map(|input| input.bytes())
    }

    pub fn is_input(&self, array: Array) -> bool {
        self.steps.iter().any(|(_, step)| matches!(step, Step::Upload { to, .. } if *to == array))
    }

    pub(crate) fn array<T>(&mut self, len: usize) -> Array {
        self.arrays.push(len * size_of::<T>());
        Array(self.arrays.len() - 1)
    }

    pub(crate) fn floats<const N: usize>(&mut self, len: usize) -> [Array; N] {
        [(); N].map(|()| self.array::<f32>(len))
    }

    /// A new array with these values.
    pub(crate) fn upload<T: Pod + Send>(&mut self, on: Stream, values: Vec<T>) -> Array {
        let array = self.array::<T>(values.len());
        self.upload_to(on, array, values);
        array
    }

    pub(crate) fn upload_to<T: Pod + Send>(&mut self, on: Stream, to: Array, values: Vec<T>) {
        assert_eq!(size_of_val(&values[..]), self.arrays[to.0], "an upload sets a whole array");
        self.steps.push((on, Step::Upload { input: self.inputs.len(), to }));
        self.inputs.push(Box::new(values));
    }

    pub(crate) fn fill(&mut self, on: Stream, array: Array, value: f32) {
        self.steps.push((on, Step::Fill { array, word: value.to_bits() }));
    }

    pub(crate) fn launch(&mut self, on: Stream, name: &'static str, shape: Shape, args: Vec<Arg>) {
        let kernel = self.kernels.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.kernels.push(name);
            self.kernels.len() - 1
        });
        self.steps.push((on, Step::Launch(Launch { kernel, shape, args })));
    }

    pub(crate) fn fetch(&mut self, on: Stream, from: Array) -> Scalar {
        let to = Scalar(self.scalars);
        self.scalars += 1;
        self.steps.push((on, Step::Fetch { from, to }));
        to
    }

    /// Reads the array that `check` is about, and checks what was read.
    pub(crate) fn download(&mut self, on: Stream, mut check: Check) {
        let to = self.downloads.len();
        self.downloads.push(self.arrays[check.array.0]);
        self.steps.push((on, Step::Download { from: check.array, to }));
        check.download = Some(to);
        self.checks.push(check);
    }

    pub(crate) fn broadcast(&mut self, from: Stream, arrays: impl IntoIterator<Item = Array>) {
        for array in arrays {
            self.steps.push((from, Step::Broadcast(array)));
        }
    }

    /// Sends so many floats of an array, from the one at `first`.
    pub(crate) fn send(&mut self, from: Stream, to: Stream, array: Array, first: usize, count: usize) {
        let bytes = first * size_of::<f32>()..(first + count) * size_of::<f32>();
        self.steps.push((from, Step::Send { array, bytes, to_part: to.part }));
    }

    pub(crate) fn record(&mut self, on: Stream) -> Event {
        let event = Event(self.events);
        self.events += 1;
        self.steps.push((on, Step::Record(event)));
        event
    }

    pub(crate) fn wait(&mut self, on: Stream, event: Event) {
        self.steps.push((on, Step::Wait(event)));
    }

    /// Makes `on` wait for all that the other streams have been given so far.
    pub(crate) fn join(&mut self, on: Stream, others: impl IntoIterator<Item = Stream>) {
        for other in others.into_iter().filter(|&other| other != on) {
            let event = self.record(other);
            self.wait(on, event);
        }
    }

    /// Makes the other streams wait for all that `from` has been given so far.
    pub(crate) fn fork(&mut self, from: Stream, others: impl IntoIterator<Item = Stream>) {
        let event = self.record(from);
        for other in others.into_iter().filter(|&other| other != from) {
            self.wait(other, event);
        }
    }
}
