//! A borrower's launch: a box of a grid, on buffers of which it may have sent only a window.
//!
//! It is checked and proved here like any other. It runs only if that proof keeps it inside the windows, and
//! the guard then holds it to the proof.
//!
//! All of a borrower's tenants share the thread that calls this, so a slow proof must not run on it. Such a
//! launch comes back as [`Deferred`], is proved in the compilers' queue, and is queued by the caller
//! afterwards.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::{SmallVec, smallvec};
use warpbox_compile::Ticket;
use warpbox_device::{ALIGNMENT, Code, Error, Part, Result, Shape, Variant};
use warpbox_ptx::Interrupt;
use warpbox_sched::fleet::footprint;

use super::Packed;
use super::checked::CheckedLaunch;
use super::division::Pieces;
use crate::engine::Engine;
use crate::piece::Piece;
use crate::queued::Queued;
use crate::stand_in::MAX_SIZE;
use crate::{Arg, Buffer, Kernel, Pointer};

/// A kernel with more statements than this has its new launches proved on another thread. For a smaller one,
/// the hand-over, which takes about a millisecond, would cost more than it saves.
const MAX_STATEMENTS_PROVED_INLINE: usize = 1024;
/// A known launch of a large kernel may still need new proofs, for the pieces that it is divided into. They
/// get as long as a hand-over takes.
const INLINE_PROOF_TIME: Duration = Duration::from_millis(1);

/// A view that may start before a whole buffer, and end after it.
pub struct Window<'a> {
    pub buffer: &'a Buffer,
    pub offset: i64,
    pub size: u64,
    pub writable: bool,
}

/// A window that a pointer among the parameters leads into.
pub struct LoanedView<'a> {
    /// Of the pointer, in bytes.
    pub position: u32,
    pub window: Window<'a>,
}

#[derive(Clone, Copy)]
pub struct Loan<'a> {
    pub tag: u64,
    pub shape: Shape,
    pub part: Part,
    /// With each pointer as an offset in its view.
    pub params: &'a [u8],
    /// In order of position.
    pub views: &'a [LoanedView<'a>],
    /// The buffer of the module's variables, and where they start in it.
    pub data: &'a Buffer,
    pub data_offset: i64,
    /// The tenant's own limit holds too.
    pub time_limit: Duration,
    pub variant: Variant,
    pub is_timed: bool,
}

impl Window<'_> {
    fn view(&self) -> Option<Buffer> {
        let end = self.offset.checked_add_unsigned(self.size)?;
        (self.offset > -(MAX_SIZE as i64) && end <= MAX_SIZE as i64 && self.size <= MAX_SIZE)
            .then(|| self.buffer.beyond(self.offset, self.size, self.writable))
    }

    fn is_inside(&self) -> bool {
        self.buffer.size() == 0 || (self.offset >= 0 && self.offset as u64 + self.size <= self.buffer.size())
    }
}

pub enum Launched {
    /// It runs in this many pieces.
    Queued { pieces: usize },
    /// Nothing was queued, since its proof would take long.
    Deferred(Box<Deferred>),
}

/// A launch that waits for its proof. Dropping it stops the proof.
pub struct Deferred {
    loan: Arc<OwnedLoan>,
    interrupt: Interrupt,
    /// Set by [`Self::start_proof`].
    ticket: Option<Ticket<Result<Arc<Pieces>>>>,
}

/// A [`Loan`] that another thread can hold.
struct OwnedLoan {
    kernel: Kernel,
    tag: u64,
    shape: Shape,
    part: Part,
    params: Vec<u8>,
    views: Vec<OwnedView>,
    data: Buffer,
    data_offset: i64,
    time_limit: Duration,
    variant: Variant,
    is_timed: bool,
}

struct OwnedView {
    position: u32,
    buffer: Buffer,
    offset: i64,
    size: u64,
    writable: bool,
}

impl OwnedLoan {
    fn new(kernel: &Kernel, loan: &Loan<'_>) -> Self {
        let Loan { tag, shape, part, time_limit, variant, is_timed, data, data_offset, .. } = *loan;
        let mut views = Vec::new();
        for &LoanedView { position, window: Window { buffer, offset, size, writable } } in loan.views {
            views.push(OwnedView { position, buffer: buffer.clone(), offset, size, writable });
        }
        Self {
            kernel: kernel.clone(),
            tag,
            shape,
            part,
            params: loan.params.to_vec(),
            views,
            data: data.clone(),
            data_offset,
            time_limit,
            variant,
            is_timed,
        }
    }

    fn windows(&self) -> Vec<LoanedView<'_>> {
        let mut windows = Vec::new();
        for &OwnedView { position, ref buffer, offset, size, writable } in &self.views {
            windows.push(LoanedView { position, window: Window { buffer, offset, size, writable } });
        }
        windows
    }

    fn loan<'a>(&'a self, windows: &'a [LoanedView<'a>]) -> Loan<'a> {
        let Self {
            tag, shape, part, time_limit, variant, is_timed, ref params, ref data, data_offset, ..
        } = *self;
        Loan { tag, shape, part, params, views: windows, data, data_offset, time_limit, variant, is_timed }
    }
}

impl Deferred {
    pub fn has_started(&self) -> bool {
        self.ticket.is_some()
    }

    pub fn is_proved(&self) -> bool {
        self.ticket.as_ref().is_some_and(Ticket::is_over)
    }

    /// Queues the proof among the compilers, at the borrower's cost.
    pub fn start_proof(&mut self) {
        let owned = self.loan.clone();
        let interrupt = self.interrupt.clone();
        let prove = move || {
            let windows = owned.windows();
            let loan = owned.loan(&windows);
            let views = owned.kernel.loan_views(&loan)?;
            let checked = owned.kernel.check_loan(&loan, &views, &interrupt)?;
            owned.kernel.prove_loan(&loan, &checked).map(Arc::new)
        };
        let owner = self.loan.kernel.module.0.context.code().owner.clone();
        self.ticket = Some(warpbox_compile::submit(owner, prove));
    }

    /// Queues the launch once it is proved. Returns how many pieces it runs in.
    pub async fn launch(&self) -> Result<usize> {
        let ticket = self.ticket.as_ref().expect("its proof has started");
        let pieces = ticket.wait().await??;
        let kernel = &self.loan.kernel;
        let windows = self.loan.windows();
        let loan = self.loan.loan(&windows);
        let views = kernel.loan_views(&loan)?;
        let checked = kernel.check_loan(&loan, &views, &self.interrupt)?;
        kernel.enqueue_loan(&loan, &checked, &pieces).await?;
        Ok(pieces.len())
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        self.interrupt.raise();
    }
}

impl Kernel {
    pub(crate) async fn launch_loan(&self, loan: Loan<'_>) -> Result<Launched> {
        let views = self.loan_views(&loan)?;
        let checked = self.check_loan(&loan, &views, &self.module.0.context.invocation.interrupt)?;
        let Some(pieces) = self.prove_loan_inline(&loan, &views, &checked)? else {
            let loan = Arc::new(OwnedLoan::new(self, &loan));
            let deferred = Deferred { loan, interrupt: Interrupt::default(), ticket: None };
            return Ok(Launched::Deferred(Box::new(deferred)));
        };
        self.enqueue_loan(&loan, &checked, &pieces).await?;
        Ok(Launched::Queued { pieces: pieces.len() })
    }

    fn refuse_loan(&self, reason: &str) -> Error {
        let name = self.prepared.name();
        let message = format!("the lender refused a launch of kernel `{name}`, since {reason}");
        Code::InvalidArgument.because(message).with("kernel", name)
    }

    fn data_window<'a>(&self, loan: &Loan<'a>) -> Window<'a> {
        Window { buffer: loan.data, offset: loan.data_offset, size: self.module.data_bytes(), writable: true }
    }

    /// A buffer for each of its windows, and then one for the module's variables.
    fn loan_views(&self, loan: &Loan<'_>) -> Result<SmallVec<[Buffer; 4]>> {
        let Loan { shape, part, .. } = loan;
        let is_in_grid = |axis: usize| {
            part.blocks[axis] > 0
                && part.first[axis].checked_add(part.blocks[axis]).is_some_and(|end| end <= shape.grid[axis])
        };
        if !(0..3).all(is_in_grid) {
            return Err(self.refuse_loan("its blocks are not in its grid"));
        }
        let data = self.data_window(loan);
        let windows = loan.views.iter().map(|view| &view.window).chain([&data]);
        match windows.map(Window::view).collect() {
            Some(views) if data.offset % ALIGNMENT as i64 == 0 => Ok(views),
            _ => Err(self.refuse_loan("no buffer can lie so")),
        }
    }

    /// Checks its arguments. The same loan always gives the same checked launch, so a proof of one holds for
    /// the next.
    fn check_loan<'a>(
        &'a self,
        loan: &Loan<'a>,
        views: &'a [Buffer],
        interrupt: &'a Interrupt,
    ) -> Result<CheckedLaunch<'a>> {
        let kernel = &*self.prepared;
        let engine = &self.module.0.context.engine;
        let args =
            self.arguments(loan, views).ok_or_else(|| self.refuse_loan("its arguments do not fit it"))?;
        let packed = Packed::new(&kernel.valid, loan.shape, &args, engine.devices.max_shared_bytes())?;
        let data = views.last().filter(|_| !kernel.valid.kernel().variables.is_empty());
        Ok(CheckedLaunch { kernel, shape: loan.shape, packed, data, interrupt })
    }

    /// `None` if the proof would hold up the calling thread.
    fn prove_loan_inline(
        &self,
        loan: &Loan<'_>,
        views: &[Buffer],
        checked: &CheckedLaunch<'_>,
    ) -> Result<Option<Pieces>> {
        if self.prepared.valid.kernel().body.len() <= MAX_STATEMENTS_PROVED_INLINE {
            return self.prove_loan(loan, checked).map(Some);
        }
        let params = loan.shape.launch_params(loan.part, &checked.packed.params, &checked.packed.bindings);
        if !self.prepared.proofs.knows(&params) {
            return Ok(None);
        }
        let deadline = Interrupt::default();
        let checked = self.check_loan(loan, views, &deadline)?;
        deadline.raise_at(Instant::now() + INLINE_PROOF_TIME);
        let pieces = self.prove_loan(loan, &checked);
        if deadline.is_raised() {
            return Ok(None);
        }
        pieces.map(Some)
    }

    /// Proves that it stays inside its windows, and divides it among the devices.
    fn prove_loan(&self, loan: &Loan<'_>, checked: &CheckedLaunch<'_>) -> Result<Pieces> {
        let engine = &self.module.0.context.engine;
        let data = self.data_window(loan);
        let windows = || loan.views.iter().map(|view| &view.window).chain([&data]);
        let mut sizes: SmallVec<[_; 4]> =
            windows().map(|window| (window.buffer.storage_id().0, window.buffer.size())).collect();
        sizes.sort_unstable();
        let fits = |piece: &Piece| {
            piece.needs.iter().all(|need| {
                let size =
                    sizes.binary_search_by_key(&need.buffer.0, |(id, _)| *id).map_or(0, |at| sizes[at].1);
                need.uses.iter().all(|(range, _)| range.start < range.end && range.end <= size)
            })
        };
        let whole = checked.piece(loan.part);
        if !fits(&whole) {
            return Err(self.refuse_loan(
                "it may touch bytes that were not sent; install the same release on both hosts",
            ));
        }
        // The pieces of one that prints would each have their own address for its strings.
        let prints = !self.prepared.valid.kernel().formats.is_empty();
        if loan.part != loan.shape.whole() || prints || !windows().all(Window::is_inside) {
            return checked.undivided(engine, whole);
        }
        let proof = whole.proof.clone();
        let pieces = checked.divide(engine, whole)?;
        if pieces.iter().all(fits) {
            return Ok(pieces);
        }
        checked.undivided(engine, checked.piece_under(loan.part, proof))
    }

    async fn enqueue_loan(
        &self,
        loan: &Loan<'_>,
        checked: &CheckedLaunch<'_>,
        pieces: &[Piece],
    ) -> Result<()> {
        let kernel = &*self.prepared;
        let context = &self.module.0.context;
        let engine = &context.engine;
        let variant =
            if engine.config.variant == Variant::Auto { loan.variant } else { engine.config.variant };
        let mut queued = SmallVec::<[Queued; 1]>::new();
        for piece in pieces {
            let program = kernel.program(engine, piece, variant).await?;
            let mut next = Queued {
                tag: loan.tag,
                is_timed: loan.is_timed,
                ..Queued::new(checked, piece, program, context)
            };
            let launch = Arc::get_mut(&mut next.launch).expect("it is new");
            launch.variant = variant;
            launch.time_limit = launch.time_limit.min(loan.time_limit);
            queued.push(next);
        }
        kernel.enqueue(context, pieces, queued, false, None);
        Ok(())
    }

    /// Each parameter as bytes, with the pointers in it.
    fn arguments<'a>(&self, loan: &Loan<'a>, views: &'a [Buffer]) -> Option<Vec<Arg<'a>>> {
        let signature = self.prepared.valid.kernel();
        if loan.params.len() != signature.param_bytes() {
            return None;
        }
        let mut left = loan.views.iter().map(|view| view.position).zip(views).peekable();
        let mut args = Vec::new();
        for param in &signature.params {
            let mut pointers = Vec::new();
            while let Some((at, target)) = left.next_if(|(at, _)| param.bytes().contains(&(*at as usize))) {
                let offset = u64::from_le_bytes(*loan.params[at as usize..].first_chunk()?);
                pointers.push((at - param.offset, Pointer { target, offset }));
            }
            args.push(Arg::Packed(&loan.params[param.bytes()], pointers));
        }
        left.next().is_none().then_some(args)
    }
}

impl CheckedLaunch<'_> {
    fn undivided(&self, engine: &Engine, piece: Piece) -> Result<Pieces> {
        let device = engine.state().fleet.place(engine.now(), &piece.needs, piece.cost).ok_or_else(|| {
            let name = self.kernel.name();
            let size = footprint(&piece.needs);
            Code::OutOfMemory.because(format!(
                "kernel `{name}` may touch {size} bytes at once, which none of the lender's devices holds; \
                 ask for less with `--device remote:HOST:PORT,memory=SIZE`"
            ))
        })?;
        Ok(smallvec![Piece { device, ..piece }])
    }
}
