//! The baseline: a plan's steps, unguarded, on the streams and with the waits that the plan gives.
//!
//! Each partition has its own copy of every array, as a GPU of its own would.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Error, Result, anyhow};
use workloads::{Arg, Array, Plan, Round, Size, Step};

use crate::driver::{DeviceBytes, Event, Function, Gpu, Partition, PinnedBytes, Stream};
use crate::sample::Contender;

/// How a baseline runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// On the plan's streams, with inputs and results in pinned memory.
    Pinned,
    /// On the plan's streams, with inputs and results in ordinary memory.
    Pageable,
    /// In ordinary memory, and the host waits for each step.
    Serial,
}

/// A plan with its memory, which all its baselines share.
pub struct Loaded {
    plan: Plan,
    functions: Vec<Function>,
    /// For each partition, every array.
    memories: Vec<Vec<DeviceBytes>>,
    is_input: Vec<bool>,
    events: Vec<Event>,
    pinned_inputs: Vec<PinnedBytes>,
    results: RefCell<Results>,
}

struct Results {
    pinned: Vec<PinnedBytes>,
    pageable: Vec<Vec<u8>>,
    scalar: PinnedBytes,
}

impl Results {
    fn download(&mut self, style: Style, index: usize) -> &mut [u8] {
        if style == Style::Pinned { &mut self.pinned[index] } else { &mut self.pageable[index] }
    }
}

impl Loaded {
    /// With memory for so many partitions.
    pub fn new(gpu: &Gpu, name: &str, partitions: usize) -> Result<Rc<Self>> {
        let plan = workloads::plan(name, Size::Full).map_err(Error::msg)?;
        let pageable: Vec<Vec<u8>> = plan.downloads.iter().map(|&len| vec![0xff; len]).collect();
        let pinned = pageable.iter().map(|bytes| PinnedBytes::copy_of(bytes)).collect::<Result<_>>()?;
        let pinned_inputs = plan.inputs().map(PinnedBytes::copy_of).collect::<Result<_>>()?;
        let memory = |_| plan.arrays.iter().map(|&len| DeviceBytes::new(len)).collect();
        Ok(Rc::new(Self {
            functions: gpu.functions(plan.ptx(), &plan.kernels)?,
            memories: (0..partitions).map(memory).collect::<Result<_>>()?,
            is_input: (0..plan.arrays.len()).map(|index| plan.is_input(Array(index))).collect(),
            events: (0..plan.events).map(|_| Event::new()).collect::<Result<_>>()?,
            pinned_inputs,
            results: RefCell::new(Results { pinned, pageable, scalar: PinnedBytes::copy_of(&[0; 4])? }),
            plan,
        }))
    }

    /// The size of the inputs and the results together.
    pub fn transferred_bytes(&self) -> usize {
        self.plan.inputs().map(<[u8]>::len).chain(self.plan.downloads.iter().copied()).sum()
    }

    /// On these partitions, or with none, on the whole GPU.
    pub fn baseline(self: &Rc<Self>, style: Style, partitions: &[Partition]) -> Result<Baseline> {
        let mut streams = Vec::new();
        let mut known = HashMap::new();
        let mut stream_of_step = Vec::new();
        for (stream, _) in &self.plan.steps {
            let index = *known.entry((style != Style::Serial).then_some(stream)).or_insert(streams.len());
            if index == streams.len() {
                streams.push(Stream::new(stream.part.checked_rem(partitions.len()).map(|i| &partitions[i]))?);
            }
            stream_of_step.push(index);
        }
        Ok(Baseline {
            loaded: self.clone(),
            style,
            partitions: partitions.len().max(1),
            streams,
            stream_of_step,
        })
    }
}

pub struct Baseline {
    loaded: Rc<Loaded>,
    style: Style,
    partitions: usize,
    streams: Vec<Stream>,
    stream_of_step: Vec<usize>,
}

impl Baseline {
    /// A part's copy of an array.
    fn array(&self, part: usize, array: Array) -> &DeviceBytes {
        &self.loaded.memories[part % self.partitions][array.0]
    }

    /// An array that holds a result: where it is downloaded from, or else in the first part.
    fn result(&self, array: Array) -> &DeviceBytes {
        let is_download = |step: &Step| matches!(step, Step::Download { from, .. } if *from == array);
        let download = self.loaded.plan.steps.iter().find(|(_, step)| is_download(step));
        self.array(download.map_or(0, |(on, _)| on.part), array)
    }

    fn send(
        &self,
        stream: &Stream,
        array: Array,
        bytes: Range<usize>,
        from_part: usize,
        to_part: usize,
    ) -> Result<()> {
        if from_part % self.partitions == to_part % self.partitions {
            return Ok(());
        }
        stream.copy(self.array(to_part, array), self.array(from_part, array), bytes)
    }

    /// Sets the results to NaN, on the device and where they are read to.
    fn scrub(&self, results: &mut Results) -> Result<()> {
        for check in &self.loaded.plan.checks {
            self.streams[0].fill(self.result(check.array), u32::MAX)?;
            if let Some(index) = check.download {
                for range in check.ranges() {
                    results.download(self.style, index)[range].fill(0xff);
                }
            }
        }
        self.streams[0].synchronize()
    }

    fn run(&self, transfers: bool, results: &mut Results) -> Result<()> {
        let Loaded { plan, functions, is_input, events, pinned_inputs, .. } = &*self.loaded;
        let mut scalars = vec![0.0f32; plan.scalars];
        for ((on, step), &stream) in plan.steps.iter().zip(&self.stream_of_step) {
            let local = |array| self.array(on.part, array);
            let stream = &self.streams[stream];
            match *step {
                Step::Upload { .. } | Step::Download { .. } if !transfers => continue,
                Step::Broadcast(array) if is_input[array.0] && !transfers => continue,
                Step::Record(_) | Step::Wait(_) if self.style == Style::Serial => continue,
                Step::Upload { input, to } => {
                    let bytes =
                        if self.style == Style::Pinned { &pinned_inputs[input] } else { plan.input(input) };
                    stream.upload(local(to), bytes)?;
                }
                Step::Download { from, to } => {
                    stream.download(results.download(self.style, to), local(from))?
                }
                Step::Fill { array, word } => stream.fill(local(array), word)?,
                Step::Launch(ref launch) => {
                    let args = launch.args.iter().map(|arg| match *arg {
                        Arg::Int(value) => value.cast_unsigned().into(),
                        Arg::Real(value) => value.to_bits().into(),
                        Arg::Array(array) => local(array).address(),
                        Arg::Ratio(over, under) => (scalars[over.0] / scalars[under.0]).to_bits().into(),
                    });
                    stream.launch(functions[launch.kernel], launch.shape, args)?;
                }
                Step::Fetch { from, to } => {
                    stream.download(&mut results.scalar, local(from))?;
                    stream.synchronize()?;
                    scalars[to.0] = f32::from_le_bytes(results.scalar[..].try_into()?);
                }
                Step::Broadcast(array) => {
                    for to_part in 0..self.partitions {
                        self.send(stream, array, 0..plan.arrays[array.0], on.part, to_part)?;
                    }
                }
                Step::Send { array, ref bytes, to_part } => {
                    self.send(stream, array, bytes.clone(), on.part, to_part)?
                }
                Step::Record(event) => stream.record(&events[event.0])?,
                Step::Wait(event) => stream.wait(&events[event.0])?,
            }
            if self.style == Style::Serial {
                stream.synchronize()?;
            }
        }
        Ok(())
    }

    fn check(&self, transfers: bool, results: &mut Results) -> Result<()> {
        for check in &self.loaded.plan.checks {
            let checked = match check.download {
                Some(index) if transfers => check.bytes(results.download(self.style, index)),
                _ => check.fetching(|range| {
                    self.result(check.array).read(range).map_err(|error| error.to_string())
                }),
            };
            checked.map_err(|mismatch| anyhow!("the native result is wrong: {mismatch}"))?;
        }
        Ok(())
    }
}

impl Contender for Baseline {
    fn round(&mut self, round: Round) -> Result<f64> {
        let results = &mut *self.loaded.results.borrow_mut();
        let transfers = round == Round::Whole;
        if round != Round::Resident {
            self.scrub(results)?;
        }
        let start = Instant::now();
        let queued = self.run(transfers, results);
        // Even after a failure, nothing may be left running.
        for stream in &self.streams {
            stream.synchronize()?;
        }
        queued?;
        let seconds = start.elapsed().as_secs_f64();
        self.check(transfers, results)?;
        Ok(seconds)
    }
}
