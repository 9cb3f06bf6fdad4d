//! Checks each request, and finds the buffers and the kernel that it names.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use warpbox_device::MAX_STAGING_BYTES;
use warpbox_remote::link::{Credit, LANES, Route};
use warpbox_remote::message::{
    Launch, MAX_OWNERS, Name, Origin, Reply, Request, SegmentRun, Spot, Step, Stream, Target, fingerprint,
    refusal,
};
use warpbox_runtime::{Buffer, Result};

use super::Session;
use super::answers::cancelled;
use super::segments::{check_views, check_width};
use super::task::{Action, Run, RunOrigin, Task, Ticket};
use crate::wait::wait;

const MAX_ALLOCATIONS: usize = 1 << 20;
/// A transfer that is to be kept is gathered in memory. While so many are, further ones are not kept.
const MAX_KEEPING: usize = 8;

/// Bytes that are on their way.
pub(super) struct Transfer {
    target: Target,
    size: u64,
    done: u64,
    /// Set if they are to be kept.
    name: Option<Name>,
    gathered: Vec<u8>,
}

impl Session {
    pub(super) fn handle_request(
        &mut self,
        request: Request,
        payload: Bytes,
        credit: &Arc<Credit>,
    ) -> Result<()> {
        let (op, spots, action) = match request {
            Request::Allocate { allocation, size } => return self.allocate(allocation, size),
            Request::Free(allocation) => {
                return self.allocations.remove(&allocation).map(drop).ok_or_else(|| unknown(allocation));
            }
            Request::Open { target, size, origin } => return self.open(target, size, origin, credit),
            Request::More(stream) => return self.more(stream, payload, credit),
            Request::Kernel { module, kernel } => {
                return self.catalogue.define(module, kernel, payload, credit);
            }
            Request::Unload(module) => return self.catalogue.unload(module),
            Request::Cancel(op) => {
                self.cancel(op);
                return Ok(());
            }
            Request::Launch(launch) => return self.launch(launch, payload, credit),
            Request::Segment(run) => return self.segment(*run, credit),
            Request::Forget(segment) => return self.segments.forget(segment),
            Request::Read { size, .. } if size == 0 || size > MAX_STAGING_BYTES as u64 => {
                return Err(refusal(format!("a read of {size} bytes at once")));
            }
            Request::Read { op, from, size } => (op, [from; 2], self.view(from, size)?.map(Action::Read)),
            Request::Copy { op, to, from, size } => {
                let target = self.view(to, size)?;
                let source = self.view(from, size)?;
                (op, [to, from], target.and_then(|to| Ok(Action::Copy { to, from: source? })))
            }
            Request::Fill { op, to, size, pattern, width } => {
                check_width(width)?;
                (op, [to; 2], self.view(to, size)?.map(|to| Action::Fill { to, pattern, width }))
            }
            Request::Nothing(op) => {
                self.answers.finish(&self.link, self.ticket(op), Ok(()));
                return Ok(());
            }
        };
        self.start(Task::new(self.ticket(op), spots.into_iter(), action, credit));
        Ok(())
    }

    /// For an operation of the tenant whose frame is being read.
    fn ticket(&self, op: u64) -> Ticket {
        Ticket { owner: self.owner, op, step: None }
    }

    fn segment(
        &mut self,
        SegmentRun { op, segment, changes, origins, timed }: SegmentRun,
        credit: &Arc<Credit>,
    ) -> Result<()> {
        let steps = self.segments.update(segment, changes)?;
        let mut kernels = HashMap::new();
        for step in steps.iter() {
            if let Step::Launch { launch, .. } = &**step
                && let Entry::Vacant(entry) = kernels.entry((launch.module, launch.kernel))
            {
                entry.insert(self.catalogue.kernel(launch.module, launch.kernel)?);
            }
        }
        let mut found = Vec::new();
        for &spot in &origins {
            found.push(RunOrigin { spot, buffer: self.buffer(spot.allocation)? });
        }
        let run = Run { steps, origins: found, kernels, timed };
        self.start(Task::new(
            self.ticket(op),
            origins.into_iter(),
            Ok(Action::Segment(Box::new(run))),
            credit,
        ));
        Ok(())
    }

    fn allocate(&mut self, allocation: u32, size: u64) -> Result<()> {
        if allocation == 0
            || self.allocations.len() > MAX_ALLOCATIONS
            || self.allocations.contains_key(&allocation)
        {
            return Err(refusal(format!("to make allocation {allocation}, which is one too many")));
        }
        let buffer = wait(&self.link, self.borrower.tenant().zeroed(size));
        let on_lender = |error: warpbox_runtime::Error| {
            error.code().because(format!("on the lender, {}", error.message())).with_size(size)
        };
        self.allocations.insert(allocation, buffer.map_err(on_lender));
        Ok(())
    }

    fn buffer(&self, allocation: u32) -> Result<Result<Buffer>> {
        self.allocations.get(&allocation).cloned().ok_or_else(|| unknown(allocation))
    }

    /// The inner error is that of an allocation that could not be made.
    fn view(&self, Spot { allocation, offset }: Spot, size: u64) -> Result<Result<Buffer>> {
        let buffer = match self.buffer(allocation)? {
            Ok(buffer) => buffer,
            failed => return Ok(failed),
        };
        let view = u64::try_from(offset).ok().and_then(|offset| buffer.slice(offset, size).ok());
        view.map(Ok)
            .ok_or_else(|| refusal(format!("{size} bytes at offset {offset}, outside their allocation")))
    }

    fn launch(&mut self, launch: Box<Launch>, params: Bytes, credit: &Arc<Credit>) -> Result<()> {
        check_views(&launch, &params)?;
        let kernel = self.catalogue.kernel(launch.module, launch.kernel)?;
        let spots: Vec<Spot> = launch.views.iter().map(|view| view.start).chain([launch.data]).collect();
        let find = |spot: &Spot| match spot.allocation {
            0 => Ok(Ok(None)),
            allocation => self.buffer(allocation).map(|buffer| buffer.map(Some)),
        };
        let buffers: Result<Vec<_>> = spots.iter().map(find).collect::<Result<_>>()?;
        let op = launch.op;
        let action = buffers.map(|buffers| Action::Launch { launch, params, kernel, buffers });
        self.start(Task::new(self.ticket(op), spots.into_iter(), action, credit));
        Ok(())
    }

    fn open(&mut self, target: Target, size: u64, origin: Origin, credit: &Arc<Credit>) -> Result<()> {
        match &target {
            Target::Memory { .. } if size > MAX_STAGING_BYTES as u64 => {
                return Err(refusal(format!("a write of {size} bytes at once")));
            }
            Target::Memory { to, .. } => drop(self.view(*to, size)?),
            Target::Module { module, .. } => self.catalogue.reserve(*module, size)?,
        }
        let stream = target.stream();
        if self.transfers.len() >= LANES * MAX_OWNERS || self.transfers.contains_key(&stream) {
            return Err(refusal("more transfers at once than there are lanes"));
        }
        let (name, kept) = match origin {
            Origin::Follows(name) => {
                (name.filter(|_| self.keeping < MAX_KEEPING && self.lease.may_keep(size as usize)), None)
            }
            Origin::Kept(name) => {
                let bytes = self.lease.get(&fingerprint(&name)).filter(|bytes| bytes.len() as u64 == size);
                (None, Some(bytes.ok_or_else(|| refusal("to use bytes that this borrower has not sent"))?))
            }
        };
        self.keeping += usize::from(name.is_some());
        self.transfers.insert(stream, Transfer { target, size, done: 0, name, gathered: Vec::new() });
        if let Some(bytes) = kept {
            self.more(stream, bytes, credit)?;
        }
        Ok(())
    }

    fn more(&mut self, stream: Stream, bytes: Bytes, credit: &Arc<Credit>) -> Result<()> {
        let mut transfer = self.transfers.remove(&stream).ok_or_else(|| refusal("bytes of no transfer"))?;
        let start = transfer.done;
        let size = bytes.len() as u64;
        transfer.done += size;
        if transfer.done > transfer.size {
            return Err(refusal(format!(
                "more than the {} bytes that a transfer was to have",
                transfer.size
            )));
        }
        let is_last = transfer.done == transfer.size;
        let is_wanted_whole = transfer.name.is_some() || matches!(stream, Stream::Module(_));
        if is_wanted_whole {
            transfer.gathered.reserve_exact((transfer.size - start) as usize);
            transfer.gathered.extend_from_slice(&bytes);
        }
        if let Target::Memory { op, to } = transfer.target {
            let view = self.view(Spot { offset: to.offset.saturating_add(start as i64), ..to }, size)?;
            // An allocation that failed fails every chunk, and the last says so.
            if is_last || view.is_ok() {
                let action = view.map(|to| Action::Write { to, bytes, is_last });
                self.start(Task::new(self.ticket(op), [to].into_iter(), action, credit));
            }
        }
        if !is_last {
            self.transfers.insert(stream, transfer);
            return Ok(());
        }
        self.keeping -= usize::from(transfer.name.is_some());
        let whole = Bytes::from(transfer.gathered);
        if let Some(label) = transfer.name.as_ref().map(fingerprint)
            && self.lease.keep(label, whole.clone())
        {
            self.link.send(Route::HOST, &Reply::Kept(label), Bytes::new());
        }
        match transfer.target {
            Target::Module { module, name, realm } => self.catalogue.load(module, &name, whole, realm),
            Target::Memory { .. } => Ok(()),
        }
    }

    fn cancel(&mut self, op: u64) {
        if let Some(write) = self.transfers.remove(&Stream::Memory(op)) {
            self.keeping -= usize::from(write.name.is_some());
        } else if !self.queue.withdraw(op) {
            self.answers.cancel(&self.link, self.owner, op);
            return;
        }
        self.answers.finish(&self.link, self.ticket(op), Err(cancelled()));
    }
}

fn unknown(allocation: u32) -> warpbox_runtime::Error {
    refusal(format!("to use allocation {allocation}, which this borrower does not have"))
}
