//! One run of a plan: from its arguments to the queue.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpbox_device::{ALIGNMENT, Code, Error, Result};
use warpbox_ptx::ElementType;
use warpbox_sched::BufferId;

use super::binding::{Joined, Layout, Stage, label};
use super::call::Frame;
use super::{Input, Plan, Slot};
use crate::quota::LEAST_CHARGE;
use crate::{Buffer, Number, Pointer, TypedArg, TypedPointer};

/// A run's arguments, by kind.
#[derive(Default)]
struct Arguments<'a> {
    buffers: SmallVec<[&'a Buffer; 4]>,
    numbers: SmallVec<[Number; 4]>,
}

fn refuse(kind: &str, complaint: String) -> Error {
    Code::InvalidArgument.because(format!("this plan {complaint}")).with("kind", kind)
}

/// Where each storage first comes in a list.
fn first_places(storages: impl ExactSizeIterator<Item = BufferId>) -> FxHashMap<BufferId, usize> {
    let mut places = FxHashMap::with_capacity_and_hasher(storages.len(), Default::default());
    for (place, storage) in storages.enumerate() {
        places.entry(storage).or_insert(place);
    }
    places
}

impl Plan {
    /// Queues the plan's calls, with an argument for each of its inputs in order. A buffer need not have the size
    /// that was recorded. If any call would be refused with these arguments, nothing is queued. An error has the
    /// detail `step`, which is its call's place in the plan.
    pub async fn run(&self, args: &[TypedArg<'_>]) -> Result<()> {
        let context = &self.context;
        let Arguments { buffers: inputs, numbers } = self.check_arguments(args)?;
        let shares_arena = self.fits_with_arena(&inputs);
        let temporaries = self.make_temporaries(shares_arena).await?;
        let in_slot = |slot: &Slot| match *slot {
            Slot::Input(index) => inputs[index],
            Slot::Temporary(index) => &temporaries[index],
            Slot::Captured(index) => &self.captured[index],
        };
        let frame = Frame { context, buffers: self.script.slots.iter().map(in_slot).collect(), numbers };
        let storages: SmallVec<[BufferId; 8]> =
            frame.buffers.iter().map(|buffer| buffer.storage_id()).collect();
        let binding = self.script.bind(&frame, self.layout(&inputs, &storages, shares_arena)).await?;
        for Stage { calls, joined } in &binding.stages {
            context.invocation.check_interrupt()?;
            if let Some(Joined { segment, labels }) = joined {
                context.room(0).await;
                if context.queue_segment(segment, &storages, labels.clone(), None) {
                    continue;
                }
            }
            for index in calls.clone() {
                let made = Box::pin(self.script.calls[index].make(&frame, label(index))).await;
                made.map_err(|error| error.in_step(index as u32))?;
            }
        }
        // A run is meant to start now, even if it ends in brief launches that are held.
        context.end_window();
        Ok(())
    }

    fn check_arguments<'a>(&self, args: &[TypedArg<'a>]) -> Result<Arguments<'a>> {
        let inputs = &self.script.inputs;
        if args.len() != inputs.len() {
            return Err(refuse(
                "type",
                format!("takes {} arguments, but was given {}", inputs.len(), args.len()),
            ));
        }
        let mut arguments = Arguments::default();
        for (index, (input, arg)) in inputs.iter().zip(args).enumerate() {
            let takes = |wanted: &str| refuse("type", format!("takes {wanted} as argument {index}"));
            let checked = match (*input, arg) {
                (Input::Number, TypedArg::Number(number)) => {
                    arguments.numbers.push(*number);
                    Ok(())
                }
                (Input::Number, _) => Err(takes("a number")),
                (Input::Buffer(expected), TypedArg::Pointer(pointer)) => {
                    self.check_buffer(index, expected, pointer).map(|buffer| arguments.buffers.push(buffer))
                }
                (Input::Buffer(_), _) => Err(takes("a buffer")),
            };
            checked.map_err(|error| error.with("argument", index))?;
        }
        Ok(arguments)
    }

    fn check_buffer<'a>(
        &self,
        index: usize,
        expected: Option<ElementType>,
        &TypedPointer { pointer: Pointer { target, offset }, element }: &TypedPointer<'a>,
    ) -> Result<&'a Buffer> {
        if offset != 0 {
            let complaint =
                format!("takes a buffer as argument {index}, but was given a pointer into one; pass a slice");
            return Err(refuse("type", complaint));
        }
        if let Some(expected) = expected
            && let Some(given) = element.filter(|given| *given != expected)
        {
            let complaint = format!(
                "takes {expected} elements as argument {index}, but was given {given}; convert the data, or `cast` \
                 the buffer"
            );
            return Err(refuse("element-type", complaint).with("expected", expected).with("given", given));
        }
        target.use_in(&self.context)?;
        Ok(target)
    }

    /// Whether all that the plan uses fits any device at once. Then the temporaries can be views of one buffer,
    /// which is cleared by one fill, and yet no step needs more memory than it can have.
    fn fits_with_arena(&self, inputs: &[&Buffer]) -> bool {
        let others = inputs.iter().copied().chain(&self.captured).map(|buffer| buffer.storage.size);
        let sizes = self.script.temporaries.iter().copied().chain(others);
        self.script.temporaries.len() > 1
            && sizes.fold(0, |all: u64, size| all.saturating_add(size + LEAST_CHARGE))
                <= self.context.engine.devices.least_memory()
    }

    async fn make_temporaries(&self, shares_arena: bool) -> Result<Vec<Buffer>> {
        let sizes = &self.script.temporaries;
        let mut temporaries = Vec::with_capacity(sizes.len());
        if !shares_arena {
            for size in sizes {
                temporaries.push(Buffer::zeroed(&self.context, *size).await?);
            }
            return Ok(temporaries);
        }
        let padded = |size: &u64| size.next_multiple_of(ALIGNMENT);
        let arena = Buffer::zeroed(&self.context, sizes.iter().map(padded).sum()).await?;
        let mut offset = 0;
        for size in sizes {
            temporaries.push(arena.part(offset, *size));
            offset += padded(size);
        }
        Ok(temporaries)
    }

    /// `storages` has that of each slot.
    fn layout(&self, inputs: &[&Buffer], storages: &[BufferId], shares_arena: bool) -> Layout {
        let time_limit = self.context.invocation.limits.kernel_timeout;
        let mut layout = Layout::from_slice(&[
            time_limit.as_secs(),
            time_limit.subsec_nanos().into(),
            shares_arena.into(),
        ]);
        let slots = first_places(storages.iter().copied());
        let captures = first_places(self.captured.iter().map(Buffer::storage_id));
        for input in inputs {
            // Which storages are the same decides what the steps depend on, and what their proofs may assume.
            let first = slots.get(&input.storage_id()).copied().unwrap_or_default();
            let captured = captures.get(&input.storage_id()).copied();
            let flags = u64::from(input.writable) | u64::from(input.is_array) << 1;
            layout.extend([
                input.offset(),
                input.size(),
                flags,
                first as u64,
                captured.map_or(u64::MAX, |index| index as u64),
            ]);
        }
        layout
    }
}
