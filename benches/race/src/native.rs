//! The baseline: a plan's steps, unguarded, on the streams and with the waits that the plan gives.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Error, Result, anyhow};
use workloads::{Arg, Plan, Round, Size, Step};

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
    arrays: Vec<DeviceBytes>,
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
    pub fn new(gpu: &Gpu, name: &str) -> Result<Rc<Self>> {
        let plan = workloads::plan(name, Size::Full).map_err(Error::msg)?;
        let pageable: Vec<Vec<u8>> = plan.downloads.iter().map(|&len| vec![0xff; len]).collect();
        let pinned = pageable.iter().map(|bytes| PinnedBytes::copy_of(bytes)).collect::<Result<_>>()?;
        let pinned_inputs = plan.inputs().map(PinnedBytes::copy_of).collect::<Result<_>>()?;
        Ok(Rc::new(Self {
            functions: gpu.functions(plan.ptx(), &plan.kernels)?,
            arrays: plan.arrays.iter().map(|&len| DeviceBytes::new(len)).collect::<Result<_>>()?,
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
        Ok(Baseline { loaded: self.clone(), style, streams, stream_of_step })
    }
}

pub struct Baseline {
    loaded: Rc<Loaded>,
    style: Style,
    streams: Vec<Stream>,
    stream_of_step: Vec<usize>,
}

impl Baseline {
    /// Sets the results to NaN, on the device and where they are read to.
    fn scrub(&self, results: &mut Results) -> Result<()> {
        for check in &self.loaded.plan.checks {
            self.streams[0].fill(&self.loaded.arrays[check.array.0], u32::MAX)?;
            if let Some(index) = check.download {
                for range in check.ranges() {
                    results.download(self.style, index)[range].fill(0xff);
                }
            }
        }
        self.streams[0].synchronize()
    }

    fn run(&self, transfers: bool, results: &mut Results) -> Result<()> {
        let Loaded { plan, functions, arrays, events, pinned_inputs, .. } = &*self.loaded;
        let mut scalars = vec![0.0f32; plan.scalars];
        for ((_, step), &stream) in plan.steps.iter().zip(&self.stream_of_step) {
            let stream = &self.streams[stream];
            match *step {
                Step::Upload { .. } | Step::Download { .. } if !transfers => continue,
                Step::Record(_) | Step::Wait(_) if self.style == Style::Serial => continue,
                Step::Upload { input, to } => {
                    let bytes =
                        if self.style == Style::Pinned { &pinned_inputs[input] } else { plan.input(input) };
                    stream.upload(&arrays[to.0], bytes)?;
                }
                Step::Download { from, to } => {
                    stream.download(results.download(self.style, to), &arrays[from.0])?
                }
                Step::Fill { array, word } => stream.fill(&arrays[array.0], word)?,
                Step::Launch(ref launch) => {
                    let args = launch.args.iter().map(|arg| match *arg {
                        Arg::Int(value) => value.cast_unsigned().into(),
                        Arg::Real(value) => value.to_bits().into(),
                        Arg::Array(array) => arrays[array.0].address(),
                        Arg::Ratio(over, under) => (scalars[over.0] / scalars[under.0]).to_bits().into(),
                    });
                    stream.launch(functions[launch.kernel], launch.shape, args)?;
                }
                Step::Fetch { from, to } => {
                    stream.download(&mut results.scalar, &arrays[from.0])?;
                    stream.synchronize()?;
                    scalars[to.0] = f32::from_le_bytes(results.scalar[..].try_into()?);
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
                    self.loaded.arrays[check.array.0].read(range).map_err(|error| error.to_string())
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
