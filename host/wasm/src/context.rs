//! What a store must hold for its guest to use the interface.

use std::sync::Arc;

use warpbox_array::{Arrays, Calls};
use warpbox_runtime::{Code, Recording, Tenant};
use wasmtime::component::{Resource, ResourceTable};

use crate::Directories;
use crate::bindings::Answer;
use crate::handle::{Handle, HandlePermit};
use crate::store::{Storage, TenantStore};

/// One guest's tenant and handles. Dropping it cancels the guest's work.
pub struct GpuContext {
    storage: Arc<Storage>,
    pub(crate) arrays: Arc<Arrays>,
    pub(crate) calls: Calls,
    /// Apart from WASI's, whose entries can be far larger, so that each has a limit of its own.
    pub(crate) table: ResourceTable,
    /// While it is set, the calls that would queue work go to it.
    pub(crate) recording: Option<Recording>,
    max_handles: usize,
    /// Each handle holds a clone.
    handles: Arc<()>,
}

impl GpuContext {
    /// The guest may hold up to `max_handles` buffers, views, modules and so on at once. What it
    /// stores lasts as long as this does, and it can load no file.
    pub fn new(tenant: Tenant, max_handles: usize) -> Self {
        Self::with_directories(tenant, max_handles, Directories::default())
    }

    /// The same, for a guest that may load the files in `directories`.
    pub fn with_directories(tenant: Tenant, max_handles: usize, directories: Directories) -> Self {
        let tenant_store = Arc::new(TenantStore::new(&tenant));
        Self::of(
            Arc::new(Storage { tenant: Arc::new(tenant), tenant_store, scope: 0, directories }),
            max_handles,
        )
    }

    pub(crate) fn of(storage: Arc<Storage>, max_handles: usize) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(usize::MAX);
        let arrays = Arc::new(Arrays::new(storage.tenant.clone(), storage.tenant_store.programs.clone()));
        let calls = Calls::new(storage.tenant_store.costs.clone(), storage.scope);
        Self { storage, arrays, calls, table, recording: None, max_handles, handles: Arc::new(()) }
    }

    /// Cancels the guest's work and drops all that it holds, as dropping this would.
    pub(crate) fn clear(&mut self) {
        self.tenant().cancel();
        *self = Self::of(self.storage(), self.max_handles);
    }

    /// Refuses a call that would see buffers without the work that is being recorded. `doing` completes "cannot".
    pub(crate) fn check_not_recording(&self, doing: &str) -> warpbox_runtime::Result<()> {
        if self.recording.is_none() {
            return Ok(());
        }
        let message = format!(
            "cannot {doing} while a plan is being recorded, since its work has not run; finish the plan first"
        );
        Err(Code::InvalidArgument.because(message))
    }

    pub fn tenant(&self) -> &Tenant {
        &self.storage.tenant
    }

    /// The tenant with what it has stored, for a call that borrows the guest's memory meanwhile.
    pub(crate) fn storage(&self) -> Arc<Storage> {
        self.storage.clone()
    }

    /// [`Self::handle_permit`], for a call that [`Self::check_not_recording`] applies to.
    pub(crate) fn permit_unless_recording(&self, doing: &str) -> warpbox_runtime::Result<HandlePermit> {
        self.check_not_recording(doing)?;
        self.handle_permit()
    }

    /// Room for one more handle. Take it before doing what the handle is for.
    pub(crate) fn handle_permit(&self) -> warpbox_runtime::Result<HandlePermit> {
        self.check_handles(1)?;
        Ok(HandlePermit::new(&self.handles))
    }

    /// Whether there is room for so many more handles.
    pub(crate) fn check_handles(&self, count: usize) -> warpbox_runtime::Result<()> {
        // This context holds one clone itself.
        if Arc::strong_count(&self.handles) - 1 + count <= self.max_handles {
            return Ok(());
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

/// What a lookup gives the guest.
type Found<T> = Option<Resource<Handle<T>>>;

type Several<T> = Vec<Resource<Handle<T>>>;

impl GpuContextView<'_> {
    pub(crate) fn get<T: 'static>(&self, handle: &Resource<Handle<T>>) -> wasmtime::Result<&T> {
        Ok(&self.context.table.get(handle)?.value)
    }

    /// Gives `record` the recording and the rest of this, if a plan is being recorded.
    pub(crate) fn record<T>(&mut self, record: impl FnOnce(&mut Recording, &Self) -> T) -> Option<T> {
        let mut recording = self.context.recording.take()?;
        let outcome = record(&mut recording, self);
        self.context.recording = Some(recording);
        Some(outcome)
    }

    /// Gives the guest a handle to what was made, or the reason why nothing was.
    pub(crate) fn hand_over<T: Send + 'static>(
        &mut self,
        made: warpbox_runtime::Result<(HandlePermit, T)>,
    ) -> wasmtime::Result<(Answer<Resource<Handle<T>>>,)> {
        Ok((match made {
            Ok((permit, value)) => Ok(self.context.table.push(Handle::new(permit, value))?),
            Err(error) => Err(error.into()),
        },))
    }

    /// The same for several things. They have been made already, since only that tells how many there are.
    pub(crate) fn hand_over_all<T: Send + 'static>(
        &mut self,
        made: warpbox_runtime::Result<Vec<T>>,
    ) -> wasmtime::Result<(Answer<Several<T>>,)> {
        let with_permit = |value| Ok(Handle::new(self.context.handle_permit()?, value));
        let handles: Vec<Handle<T>> =
            match made.and_then(|values| values.into_iter().map(with_permit).collect()) {
                Ok(handles) => handles,
                Err(error) => return Ok((Err(error.into()),)),
            };
        let resources = handles.into_iter().map(|handle| self.context.table.push(handle));
        Ok((Ok(resources.collect::<Result<_, _>>()?),))
    }

    /// The same for what a lookup has found, if anything. Finding nothing needs no permit.
    pub(crate) fn hand_over_found<T: Send + 'static>(
        &mut self,
        permit: warpbox_runtime::Result<HandlePermit>,
        found: warpbox_runtime::Result<Option<T>>,
    ) -> wasmtime::Result<(Answer<Found<T>>,)> {
        let Some(found) = found.transpose() else { return Ok((Ok(None),)) };
        let (handle,) = self.hand_over(found.and_then(|found| Ok((permit?, found))))?;
        Ok((handle.map(Some),))
    }
}
