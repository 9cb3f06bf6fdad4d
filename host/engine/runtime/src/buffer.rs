//! Buffers and their views.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use warpbox_device::{ALIGNMENT, Code, MAX_STAGING_BYTES, Result};
use warpbox_sched::{Access, BufferId, Mode};

use crate::context::Context;
use crate::job::Promise;
use crate::mirror::Mirror;
use crate::parallel_copy::copy_in_parallel;
use crate::storage::Storage;

/// An overlapping copy goes through scratch memory of at most this size.
const SCRATCH_BYTES: u64 = 16 << 20;

/// A range of bytes that kernels can use. A clone is another view of the same bytes.
///
/// Bytes that a failed launch may have written are *spoiled*: reading them, or anything computed
/// from them, gives that launch's error until a write, fill or copy replaces them.
#[derive(Clone)]
pub struct Buffer {
    pub(crate) context: Context,
    pub(crate) storage: Arc<Storage>,
    offset: u64,
    size: u64,
    pub(crate) writable: bool,
    /// Whether it shows the elements of an array, which a typed launch refuses as an output.
    pub(crate) is_array: bool,
}

/// A device fills with a byte, or with an aligned word: the low `width` bytes of `pattern`.
#[derive(Clone, Copy)]
pub(crate) struct FillWord {
    pub pattern: u32,
    pub width: u8,
}

impl Buffer {
    pub(crate) fn whole(context: &Context, storage: Arc<Storage>) -> Self {
        let size = storage.size;
        Self { context: context.clone(), storage, offset: 0, size, writable: true, is_array: false }
    }

    pub(crate) async fn zeroed(context: &Context, size: u64) -> Result<Self> {
        Ok(Self::whole(context, Storage::new(context, size).await?))
    }

    pub(crate) fn lend_to(&self, context: &Context) -> Result<Self> {
        self.use_in(context)?;
        Ok(Self { context: context.clone(), ..self.clone() })
    }

    pub(crate) fn storage_id(&self) -> BufferId {
        self.storage.id
    }

    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn access(&self, mode: Mode) -> Access {
        Access { buffer: self.storage.id, range: self.offset..self.offset + self.size, mode }
    }

    /// A view of a range that is known to be inside.
    pub(crate) fn part(&self, offset: u64, size: u64) -> Self {
        Self { offset: self.offset + offset, size, ..self.clone() }
    }

    /// A view of a whole buffer that may reach beyond it, and so is good only for a borrower's launch.
    pub(crate) fn beyond(&self, offset: i64, size: u64, writable: bool) -> Self {
        Self { offset: offset as u64, size, writable: writable && self.writable, ..self.clone() }
    }

    pub(crate) fn check_owner(&self, context: &Context) -> Result<()> {
        if Arc::ptr_eq(&self.context.invocation.tenant, &context.invocation.tenant) {
            return Ok(());
        }
        Err(Code::AccessDenied.because("this buffer belongs to another tenant"))
    }

    /// Refuses a placeholder, which has no bytes.
    pub(crate) fn check_real(&self) -> Result<()> {
        if !self.storage.is_placeholder() {
            return Ok(());
        }
        Err(Code::InvalidArgument.because(
            "this buffer only stands for an input or a temporary of a plan; use it in that plan's launches, \
             products, writes, fills and copies, while they are recorded",
        ))
    }

    /// Call it before an invocation that may not be this view's own queues work on it.
    pub(crate) fn use_in(&self, context: &Context) -> Result<()> {
        self.check_owner(context)?;
        self.check_real()?;
        self.storage.note_user(context);
        Ok(())
    }

    /// The bytes that a write of `size` at `offset` goes to.
    pub(crate) fn check_write(&self, offset: u64, size: u64) -> Result<Self> {
        self.check_writable()?;
        self.slice(offset, size)
    }

    /// Gives the pattern as a device fills with it, if one can.
    pub(crate) fn check_fill(&self, pattern: &[u8]) -> Result<Option<FillWord>> {
        self.check_writable()?;
        let length = pattern.len() as u64;
        if length == 0 || !self.size.is_multiple_of(length) {
            let message =
                format!("a pattern of {length} bytes does not divide a buffer of {} bytes", self.size);
            return Err(Code::InvalidArgument.because(message));
        }
        let repeats_every = |period: usize| {
            pattern.len() <= 64
                && pattern.iter().zip(pattern.iter().cycle().skip(period)).all(|(a, b)| a == b)
        };
        let fits_words = (self.offset | self.size).is_multiple_of(4);
        let width = if repeats_every(1) {
            1
        } else if fits_words && repeats_every(4) {
            4
        } else {
            return Ok(None);
        };
        let pattern = u32::from_le_bytes(std::array::from_fn(|index| pattern[index % pattern.len()]));
        Ok(Some(FillWord { pattern, width }))
    }

    pub(crate) fn check_copy(&self, source: &Self) -> Result<()> {
        self.check_writable()?;
        source.check_owner(&self.context)?;
        if source.size == self.size {
            return Ok(());
        }
        let message = format!(
            "cannot copy {} bytes into a buffer of {} bytes; slice the larger one",
            source.size, self.size
        );
        Err(Code::InvalidArgument.because(message))
    }

    /// For two views of one size.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage) && self.offset.abs_diff(other.offset) < self.size
    }

    fn check_writable(&self) -> Result<()> {
        if self.writable {
            return Ok(());
        }
        Err(Code::AccessDenied
            .because("this view is read-only; write through the buffer that it was made from"))
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// A view of part of this buffer. A kernel that is given the view reaches only that part.
    pub fn slice(&self, offset: u64, size: u64) -> Result<Self> {
        if offset.checked_add(size).is_some_and(|end| end <= self.size) {
            return Ok(self.part(offset, size));
        }
        let message =
            format!("{size} bytes at offset {offset} do not fit in a buffer of {} bytes", self.size);
        Err(Code::InvalidArgument
            .because(message)
            .with("offset", offset)
            .with("size", size)
            .with("length", self.size))
    }

    /// Whether any other view of these bytes exists, so that dropping this one would free nothing.
    #[doc(hidden)]
    pub fn has_other_views(&self) -> bool {
        Arc::strong_count(&self.storage) > 1
    }

    /// Whether a write through this view is seen through no other, and it is aligned as a new one is.
    #[doc(hidden)]
    pub fn is_private(&self) -> bool {
        self.writable && !self.has_other_views() && self.offset == 0
    }

    #[doc(hidden)]
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Whether some other view may yet write to these bytes.
    #[doc(hidden)]
    pub fn may_change_elsewhere(&self) -> bool {
        self.has_other_views() && !self.is_array && !self.storage.is_final()
    }

    /// A power of two that divides its address on any device.
    #[doc(hidden)]
    pub fn alignment(&self) -> u64 {
        1 << (self.offset | ALIGNMENT).trailing_zeros()
    }

    /// Gives up writing to it. If this is its only view, its bytes need be fetched from a device only once.
    #[doc(hidden)]
    pub fn into_final(self) -> Self {
        if self.is_private() {
            self.storage
                .mirror
                .get_or_init(|| Mirror::new(self.context.invocation.tenant.clone(), self.size));
        }
        Self { writable: false, ..self }
    }

    pub(crate) fn mirror(&self) -> Option<&Mirror> {
        self.storage.mirror.get()
    }

    /// A view through which nothing can be written.
    pub fn read_only(&self) -> Self {
        Self { writable: false, ..self.clone() }
    }

    /// A read-only view that stands for an array.
    #[doc(hidden)]
    pub fn array_view(&self) -> Self {
        Self { is_array: true, ..self.read_only() }
    }

    /// Queues a write. Each chunk is on its way to the device while the next is being copied.
    pub async fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.check_real()?;
        let target = self.check_write(offset, data.len() as u64)?;
        let Context { engine, invocation } = &self.context;
        let step = engine.devices.step().min(MAX_STAGING_BYTES as u64) as usize;
        for (index, chunk) in data.chunks(step).enumerate() {
            let part = target.part((index * step) as u64, chunk.len() as u64);
            self.context.room(part.size).await;
            let mut from = engine.devices.stage(chunk.len())?;
            copy_in_parallel((*from).as_mut(), chunk);
            engine.write(invocation, part.access(Mode::Replace), from);
        }
        Ok(())
    }

    /// Queues a fill with `pattern` repeated. Its length must divide the size.
    pub async fn fill(&self, pattern: &[u8]) -> Result<()> {
        self.check_real()?;
        let word = self.check_fill(pattern)?;
        if self.size == 0 {
            return Ok(());
        }
        if let Some(FillWord { pattern, width }) = word {
            let Context { engine, invocation } = &self.context;
            let mut done = 0;
            while done < self.size {
                self.context.room(0).await;
                done += engine.fill(
                    invocation,
                    self.part(done, self.size - done).access(Mode::Replace),
                    pattern,
                    width,
                );
            }
            return Ok(());
        }
        // Any other pattern is written once, and then doubled by copies.
        self.write(0, pattern).await?;
        let mut done = pattern.len() as u64;
        while done < self.size {
            let size = done.min(self.size - done);
            self.part(done, size).copy_disjoint(&self.part(0, size)).await;
            done += size;
        }
        Ok(())
    }

    /// Queues a copy from a buffer of the same size. The two may overlap.
    pub async fn copy_from(&self, source: &Self) -> Result<()> {
        self.check_real()?;
        self.check_copy(source)?;
        source.use_in(&self.context)?;
        if !self.overlaps(source) {
            self.copy_disjoint(source).await;
        } else if self.offset != source.offset {
            self.copy_overlapping(source).await?;
        }
        Ok(())
    }

    async fn copy_disjoint(&self, source: &Self) {
        let Context { engine, invocation } = &self.context;
        for offset in (0..self.size).step_by(engine.devices.step() as usize) {
            let size = engine.devices.step().min(self.size - offset);
            self.context.room(0).await;
            let to = self.part(offset, size);
            let from = source.part(offset, size);
            engine.copy(invocation, to.access(Mode::Replace), from.access(Mode::Source));
        }
    }

    /// Chunk by chunk, starting at the end that the copy moves towards.
    async fn copy_overlapping(&self, source: &Self) -> Result<()> {
        let step = self.size.min(SCRATCH_BYTES);
        let scratch = Self::whole(&self.context, Storage::scratch(&self.context, step).await?);
        let count = self.size.div_ceil(step);
        for index in 0..count {
            let offset = step * if self.offset < source.offset { index } else { count - 1 - index };
            let size = step.min(self.size - offset);
            scratch.part(0, size).copy_disjoint(&source.part(offset, size)).await;
            self.part(offset, size).copy_disjoint(&scratch.part(0, size)).await;
        }
        Ok(())
    }

    /// Waits for the work that writes this buffer, without transferring it.
    pub async fn wait(&self) -> Result<()> {
        self.check_real()?;
        if self.wait_without_operation().await {
            return Ok(());
        }
        self.context.redeem(&self.watch(Mode::Read).await).await.map(drop)
    }

    /// A program that waits after each launch needs no operation to wait with: its queue holds only the launch.
    /// Returns whether that was so, and nothing can be spoiled.
    async fn wait_without_operation(&self) -> bool {
        let Context { engine, invocation } = &self.context;
        if self.storage.is_shared() || self.size != self.storage.size || engine.config.record {
            return false;
        }
        self.context.end_window();
        let verdict = || {
            if !invocation.only_writes(self.storage.id) {
                return Some(false);
            }
            invocation.is_idle().then(|| !invocation.has_failed.load(SeqCst) && !engine.has_lost_bytes())
        };
        self.context.until(verdict).await
    }

    /// A way to learn when the work queued so far that writes this buffer is over, well or badly.
    pub async fn pending(&self) -> Pending {
        Pending { promise: self.watch(Mode::Watch).await, context: self.context.clone() }
    }

    async fn watch(&self, mode: Mode) -> Promise {
        if let Err(error) = self.check_real() {
            return Arc::new(Some(Err(error)).into());
        }
        self.context.room(0).await;
        self.context.engine.wait(&self.context.invocation, self.access(mode))
    }
}

/// From [`Buffer::pending`].
pub struct Pending {
    context: Context,
    promise: Promise,
}

impl Pending {
    pub fn is_over(&self) -> bool {
        self.promise.lock().is_some()
    }

    pub async fn over(&self) {
        self.context.sleep_until(|| self.is_over().then_some(())).await;
    }
}
