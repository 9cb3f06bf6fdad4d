//! The result of `buffer.read`, copied from the device's staging straight into the guest's memory.
//!
//! Returning a `Vec` would copy the bytes twice, once on a single thread, at a fraction of the
//! link's speed. wasmtime has no public way round that, so this implements its lowering trait.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::Mutex;

use warpbox_runtime::{Buffer, Code, Download};
use wasmtime::component::__internal::{CanonicalAbiInfo, InstanceType, InterfaceType, LowerContext};
use wasmtime::component::{ComponentType, Lower};
use wasmtime::{Result, bail};

use crate::bindings::Answer;
use crate::executor;

/// The WIT's `result<list<u8>, error>`.
type Plain = Answer<Vec<u8>>;

/// A guest has 32-bit addresses, and no allocator of its gives more than half of them at once.
const MAX_BYTES: u64 = i32::MAX as u64;

type Afterwards = Box<dyn Fn() + Send + Sync>;

pub(super) struct Reading {
    /// Lowering takes it out, and has only a shared reference.
    download: Mutex<Option<warpbox_runtime::Result<Download>>>,
    afterwards: Option<Afterwards>,
}

impl Reading {
    pub async fn start(view: warpbox_runtime::Result<Buffer>) -> Self {
        let download = match view {
            Ok(view) if view.size() > MAX_BYTES => Err(Code::InvalidArgument.because(format!(
                "{} bytes do not fit in a guest's memory; read them in pieces",
                view.size()
            ))),
            Ok(view) => view.download().await,
            Err(error) => Err(error),
        };
        Self { download: Mutex::new(Some(download)), afterwards: None }
    }

    /// `afterwards` is called once the guest has the bytes.
    pub fn then(self, afterwards: impl Fn() + Send + Sync + 'static) -> Self {
        Self { afterwards: Some(Box::new(afterwards)), ..self }
    }
}

// SAFETY: every item is that of `Plain`.
unsafe impl ComponentType for Reading {
    type Lower = <Plain as ComponentType>::Lower;
    const ABI: CanonicalAbiInfo = Plain::ABI;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        Plain::typecheck(ty, types)
    }
}

// SAFETY: it writes only to guest memory, through checked slices, in the layout of `Plain`.
unsafe impl Lower for Reading {
    fn linear_lower_to_flat<T>(
        &self,
        _: &mut LowerContext<'_, T>,
        _: InterfaceType,
        _: &mut MaybeUninit<Self::Lower>,
    ) -> Result<()> {
        bail!("a result this large is always returned in memory")
    }

    fn linear_lower_to_memory<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        offset: usize,
    ) -> Result<()> {
        let Some(download) = self.download.lock().ok().and_then(|mut download| download.take()) else {
            bail!("a result is returned once")
        };
        let written = match download {
            Ok(download) => {
                let size = download.size() as usize;
                let start = cx.realloc(0, 0, 1, size)?;
                let Some(out) = cx.as_slice_mut().get_mut(start..start + size) else {
                    bail!("the guest allocated outside its memory")
                };
                // The bytes are final, so this waits only for transfers. Lowering cannot yield, and to
                // gather the bytes beforehand would take as much of the host's memory again.
                let interrupt = download.interrupt();
                let Some(copied) = executor::block_on(download.copy_to(out), &interrupt) else {
                    bail!("the guest was stopped while it read a buffer")
                };
                copied.map(|()| (start as u32, size as u32))
            }
            Err(error) => Err(error),
        };
        if let Some(afterwards) = &self.afterwards {
            afterwards();
        }
        match written {
            // The case, then the list's address and length at the next multiples of four.
            Ok((start, size)) => *cx.get::<12>(offset) = bytemuck::cast([0, start.to_le(), size.to_le()]),
            Err(error) => Plain::Err(error.into()).linear_lower_to_memory(cx, ty, offset)?,
        }
        Ok(())
    }
}
