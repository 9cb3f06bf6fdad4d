//! A borrower's launch: a box of a grid, on buffers of which it may have sent only a window.
//!
//! It is checked and proved here like any other. It runs only if that proof keeps it inside the windows, and
//! the guard then holds it to the proof.

use std::sync::Arc;
use std::time::Duration;

use smallvec::{SmallVec, smallvec};
use warpbox_device::{ALIGNMENT, Code, Part, Result, Shape, Variant};
use warpbox_sched::fleet::footprint;

use super::call::{Call, Piece};
use super::division::Pieces;
use super::{Packed, Queued};
use crate::context::called_back;
use crate::engine::Engine;
use crate::storage::MAX_SIZE;
use crate::{Arg, Buffer, Kernel, Pointer};

/// A view that may start before a whole buffer, and end after it.
pub struct Window<'a> {
    pub buffer: &'a Buffer,
    pub offset: i64,
    pub size: u64,
    pub writable: bool,
}

pub struct Loan<'a> {
    pub tag: u64,
    pub shape: Shape,
    pub part: Part,
    /// With each pointer as an offset in its view.
    pub params: &'a [u8],
    /// In order of position.
    pub views: &'a [(u32, Window<'a>)],
    /// Where the module's variables start.
    pub data: (&'a Buffer, i64),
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

impl Kernel {
    pub(crate) async fn launch_loan(&self, loan: Loan<'_>) -> Result<usize> {
        let (kernel, context, Loan { shape, part, .. }) = (&*self.prepared, &self.module.0.context, &loan);
        let (engine, signature) = (&context.engine, kernel.valid.kernel());
        let wrong = |what: &str| {
            let message = format!("the lender refused a launch of kernel `{}`, since {what}", signature.name);
            Code::InvalidArgument.because(message).with("kernel", &signature.name)
        };
        let is_in_grid = |axis: usize| {
            part.blocks[axis] > 0
                && part.first[axis].checked_add(part.blocks[axis]).is_some_and(|end| end <= shape.grid[axis])
        };
        if !(0..3).all(is_in_grid) {
            return Err(wrong("its blocks are not in its grid"));
        }
        let (buffer, offset) = loan.data;
        let data = Window { buffer, offset, size: self.module.data_bytes(), writable: true };
        let windows = || loan.views.iter().map(|(_, window)| window).chain([&data]);
        let views = windows().map(Window::view).collect::<Option<SmallVec<[Buffer; 4]>>>();
        let views =
            views.filter(|_| offset % ALIGNMENT as i64 == 0).ok_or_else(|| wrong("no buffer can lie so"))?;
        let args = self.arguments(&loan, &views).ok_or_else(|| wrong("its arguments do not fit it"))?;
        let most_shared = engine.devices.iter().map(|device| device.info().max_shared_bytes).min();
        let packed = Packed::new(&kernel.valid, *shape, &args, most_shared.unwrap_or_default())?;
        let variables = views.last().filter(|_| !signature.variables.is_empty());
        let call =
            Call { kernel, shape: *shape, data: variables.map(|own| (own, packed.stand_in(own))), packed };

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
        let whole = call.piece(*part);
        if !fits(&whole) {
            return Err(wrong(
                "it may touch bytes that were not sent; install the same release on both hosts",
            ));
        }
        // The pieces of one that prints would each have their own address for its strings.
        let may_divide =
            *part == shape.whole() && signature.formats.is_empty() && windows().all(Window::is_inside);
        let pieces = match may_divide {
            true => Some(call.divide(engine, whole)?).filter(|pieces| pieces.iter().all(fits)),
            false => None,
        };
        let pieces = pieces.map_or_else(|| call.undivided(engine, *part), Ok)?;

        let variant =
            if engine.config.variant == Variant::Auto { loan.variant } else { engine.config.variant };
        let mut queued = SmallVec::<[Queued; 1]>::new();
        for piece @ Piece { device, proof, .. } in &pieces {
            let mut program = kernel.programs[*device].clone()?;
            if variant == Variant::Lean {
                program =
                    called_back(|done| engine.devices[*device].specialize(&program, &proof.claims, done))
                        .await?;
            }
            let mut own = Queued {
                tag: loan.tag,
                is_timed: loan.is_timed,
                ..Queued::new(&call, piece, program, context)
            };
            let launch = Arc::get_mut(&mut own.launch).expect("it is new");
            (launch.variant, launch.time_limit) = (variant, launch.time_limit.min(loan.time_limit));
            queued.push(own);
        }
        kernel.enqueue(context, &pieces, queued, false, None);
        Ok(pieces.len())
    }

    /// Each parameter as bytes, with the pointers in it.
    fn arguments<'a>(&self, loan: &Loan<'a>, views: &'a [Buffer]) -> Option<Vec<Arg<'a>>> {
        let signature = self.prepared.valid.kernel();
        (loan.params.len() == signature.param_bytes()).then_some(())?;
        let (mut left, mut args) = (loan.views.iter().map(|(at, _)| *at).zip(views).peekable(), Vec::new());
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

impl Call<'_> {
    fn undivided(&self, engine: &Engine, part: Part) -> Result<Pieces> {
        let piece = self.piece(part);
        let device = engine.state().fleet.place(engine.now(), &piece.needs, piece.cost).ok_or_else(|| {
            let (name, size) = (self.kernel.name(), footprint(&piece.needs));
            Code::OutOfMemory.because(format!(
                "kernel `{name}` may touch {size} bytes at once, which none of the lender's devices holds; \
                 ask for less with `--device remote:HOST:PORT,memory=SIZE`"
            ))
        })?;
        Ok(smallvec![Piece { device, ..piece }])
    }
}
