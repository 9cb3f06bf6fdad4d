//! What a store must hold for its guest to use the interface.

use std::sync::Arc;

use warpbox_runtime::{Code, Tenant};
use wasmtime::component::{Resource, ResourceTable};

use crate::bindings::Answer;

/// One guest's tenant and handles. Dropping it cancels the guest's work.
pub struct GpuContext {
    tenant: Arc<Tenant>,
    max_handles: usize,
    /// Each handle holds a clone.
    handles: Arc<()>,
}

impl GpuContext {
    /// The guest may hold up to `max_handles` buffers, views, modules and so on at once.
    pub fn new(tenant: Tenant, max_handles: usize) -> Self {
        Self { tenant: Arc::new(tenant), max_handles, handles: Arc::new(()) }
    }

    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    /// A place and the tenant, for a call that needs the store meanwhile to read the guest's memory.
    pub(crate) fn detach(&self) -> (warpbox_runtime::Result<Place>, Arc<Tenant>) {
        (self.place(), self.tenant.clone())
    }

    /// Room for one more handle. Take it before doing what the handle is for.
    pub(crate) fn place(&self) -> warpbox_runtime::Result<Place> {
        if Arc::strong_count(&self.handles) <= self.max_handles {
            return Ok(Place { _count: self.handles.clone() });
        }
        let message = format!(
            "the guest holds {} handles, which is the limit (`handles`); drop some buffers or views",
            self.max_handles
        );
        Err(Code::QuotaExceeded.because(message).with("limit", "handles"))
    }
}

/// The table must be the one that WASI uses, since pollables are shared with it.
pub struct GpuContextView<'a> {
    pub context: &'a mut GpuContext,
    pub table: &'a mut ResourceTable,
}

/// Implemented by a store's data.
pub trait GpuView: Send + 'static {
    fn gpu(&mut self) -> GpuContextView<'_>;
}

pub(crate) struct Place {
    _count: Arc<()>,
}

/// A resource of the guest's, which counts towards its limit.
pub struct Handle<T> {
    pub(crate) value: T,
    _place: Place,
}

impl GpuContextView<'_> {
    pub(crate) fn get<T: 'static>(&self, handle: &Resource<Handle<T>>) -> wasmtime::Result<&T> {
        Ok(&self.table.get(handle)?.value)
    }

    /// Gives the guest a handle to what was made, or the reason why nothing was.
    pub(crate) fn hand_over<T: Send + 'static>(
        &mut self,
        made: warpbox_runtime::Result<(Place, T)>,
    ) -> wasmtime::Result<(Answer<Resource<Handle<T>>>,)> {
        Ok((match made {
            Ok((place, value)) => Ok(self.table.push(Handle { value, _place: place })?),
            Err(error) => Err(error.into()),
        },))
    }
}

/// Makes a resource only if there is a place for it.
pub(crate) async fn placed<T>(
    place: warpbox_runtime::Result<Place>,
    make: impl Future<Output = warpbox_runtime::Result<T>>,
) -> warpbox_runtime::Result<(Place, T)> {
    Ok((place?, make.await?))
}
