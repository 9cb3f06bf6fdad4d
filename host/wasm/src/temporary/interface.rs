//! `wasi:filesystem`, over the temporary folder and the granted directories together.
//!
//! A handle is an index into the guest's resource table, and the type of the entry there says whose it is.
//! Each function answers for a temporary descriptor, and passes any other on.

use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream,
    ErrorCode, HostDescriptor, HostDirectoryEntryStream, MetadataHashValue, NewTimestamp, OpenFlags,
    PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::Files;
use super::streams::{Reader, Writer};
use super::tree::{MAX_TRANSFER, Node};

type Handle = Resource<Descriptor>;

const USUAL_PATH: &str = "/tmp";
/// For when the usual path would hide granted files. Python's `tempfile` looks here too.
const OTHER_PATH: &str = "/usr/tmp";

/// A temporary file or folder that the guest has open.
#[derive(Clone)]
struct Opened {
    node: Arc<Node>,
    flags: DescriptorFlags,
}

impl Opened {
    /// The file, if it was opened for `access`.
    fn file(self, access: DescriptorFlags) -> Result<Arc<Node>, ErrorCode> {
        if self.node.is_folder() {
            return Err(ErrorCode::IsDirectory);
        }
        if self.flags.contains(access) { Ok(self.node) } else { Err(ErrorCode::BadDescriptor) }
    }
}

/// A temporary folder that the guest is listing.
struct Listing {
    folder: Arc<Node>,
    last_name: String,
}

/// The same entry of the table, under another type. The table checks the type on each use.
fn cast<From: 'static, To: 'static>(handle: &Resource<From>) -> Resource<To> {
    Resource::new_own(handle.rep())
}

fn identity(node: &Node) -> MetadataHashValue {
    // C's library makes an inode number of `lower`, where 0 would mean that there is none.
    MetadataHashValue { lower: node.id + 1, upper: 0 }
}

impl Files<'_> {
    fn opened(&self, handle: &Handle) -> Option<Opened> {
        self.granted.table.get::<Opened>(&cast(handle)).ok().cloned()
    }

    /// Whether files at [`USUAL_PATH`] are, or could be made, in this granted directory.
    fn covers_usual_path(&self, handle: &Handle, name: &str) -> bool {
        let Ok(Descriptor::Dir(directory)) = self.granted.table.get(handle) else { return false };
        let mut steps = name.split('/').filter(|step| !matches!(*step, "" | "."));
        let usual_name = USUAL_PATH.trim_start_matches('/');
        match (steps.next(), steps.next()) {
            (None, _) if directory.perms.write_not_permitted() => {
                let root = directory.dir.try_clone().map(cap_std::fs::Dir::from_std_file);
                root.is_ok_and(|root| root.exists(usual_name))
            }
            (None, _) => true,
            (Some(only), None) => only == usual_name,
            _ => false,
        }
    }
}

impl preopens::Host for Files<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        let mut directories = preopens::Host::get_directories(&mut self.granted)?;
        let is_covered = directories.iter().any(|(handle, name)| self.covers_usual_path(handle, name));
        let path = if is_covered { OTHER_PATH } else { USUAL_PATH };
        if directories.iter().all(|(_, name)| name.trim_matches('/') != path.trim_matches('/')) {
            let temporary = &mut *self.temporary;
            let node = temporary.root.get_or_insert_with(|| Node::root(&temporary.budget)).clone();
            let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
            let handle = self.granted.table.push(Opened { node, flags })?;
            directories.push((cast(&handle), path.into()));
        }
        Ok(directories)
    }
}

impl types::Host for Files<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        self.granted.convert_error_code(error)
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        match self.granted.table.get(&error)?.downcast_ref::<ErrorCode>() {
            Some(code) => Ok(Some(*code)),
            None => self.granted.filesystem_error_code(error),
        }
    }
}

impl HostDescriptor for Files<'_> {
    async fn advise(&mut self, handle: Handle, offset: u64, length: u64, advice: Advice) -> FsResult<()> {
        match self.opened(&handle) {
            Some(_) => Ok(()),
            None => self.granted.advise(handle, offset, length, advice).await,
        }
    }

    async fn sync(&mut self, handle: Handle) -> FsResult<()> {
        match self.opened(&handle) {
            Some(_) => Ok(()),
            None => self.granted.sync(handle).await,
        }
    }

    async fn sync_data(&mut self, handle: Handle) -> FsResult<()> {
        match self.opened(&handle) {
            Some(_) => Ok(()),
            None => self.granted.sync_data(handle).await,
        }
    }

    async fn get_flags(&mut self, handle: Handle) -> FsResult<DescriptorFlags> {
        match self.opened(&handle) {
            Some(opened) => Ok(opened.flags),
            None => self.granted.get_flags(handle).await,
        }
    }

    async fn get_type(&mut self, handle: Handle) -> FsResult<DescriptorType> {
        match self.opened(&handle) {
            Some(opened) => Ok(opened.node.kind()),
            None => self.granted.get_type(handle).await,
        }
    }

    async fn stat(&mut self, handle: Handle) -> FsResult<DescriptorStat> {
        match self.opened(&handle) {
            Some(opened) => Ok(opened.node.stat()),
            None => self.granted.stat(handle).await,
        }
    }

    async fn stat_at(&mut self, handle: Handle, lookup: PathFlags, path: String) -> FsResult<DescriptorStat> {
        match self.opened(&handle) {
            Some(opened) => Ok(opened.node.find(&path)?.stat()),
            None => self.granted.stat_at(handle, lookup, path).await,
        }
    }

    async fn metadata_hash(&mut self, handle: Handle) -> FsResult<MetadataHashValue> {
        match self.opened(&handle) {
            Some(opened) => Ok(identity(&opened.node)),
            None => self.granted.metadata_hash(handle).await,
        }
    }

    async fn metadata_hash_at(
        &mut self,
        handle: Handle,
        lookup: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        match self.opened(&handle) {
            Some(opened) => Ok(identity(&*opened.node.find(&path)?)),
            None => self.granted.metadata_hash_at(handle, lookup, path).await,
        }
    }

    async fn set_size(&mut self, handle: Handle, size: u64) -> FsResult<()> {
        match self.opened(&handle) {
            Some(opened) => Ok(opened.file(DescriptorFlags::WRITE)?.set_size(size)?),
            None => self.granted.set_size(handle, size).await,
        }
    }

    async fn set_times(
        &mut self,
        handle: Handle,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.set_times(handle, accessed, modified).await;
        };
        opened.node.set_times(accessed, modified);
        Ok(())
    }

    async fn set_times_at(
        &mut self,
        handle: Handle,
        lookup: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.set_times_at(handle, lookup, path, accessed, modified).await;
        };
        opened.node.find(&path)?.set_times(accessed, modified);
        Ok(())
    }

    async fn read(&mut self, handle: Handle, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.read(handle, length, offset).await;
        };
        let bytes = opened.file(DescriptorFlags::READ)?.read(offset, length)?;
        let is_at_end = bytes.is_empty() && length > 0;
        Ok((bytes, is_at_end))
    }

    async fn write(&mut self, handle: Handle, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.write(handle, bytes, offset).await;
        };
        let length = bytes.len().min(MAX_TRANSFER);
        opened.file(DescriptorFlags::WRITE)?.write(offset, &bytes[..length])?;
        Ok(length as u64)
    }

    fn read_via_stream(&mut self, handle: Handle, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.read_via_stream(handle, offset);
        };
        let reader = Reader { file: opened.file(DescriptorFlags::READ)?, position: offset };
        Ok(self.granted.table.push::<DynInputStream>(Box::new(reader))?)
    }

    fn write_via_stream(&mut self, handle: Handle, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.write_via_stream(handle, offset);
        };
        let writer = Writer { file: opened.file(DescriptorFlags::WRITE)?, position: Some(offset) };
        Ok(self.granted.table.push::<DynOutputStream>(Box::new(writer))?)
    }

    fn append_via_stream(&mut self, handle: Handle) -> FsResult<Resource<DynOutputStream>> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.append_via_stream(handle);
        };
        let writer = Writer { file: opened.file(DescriptorFlags::WRITE)?, position: None };
        Ok(self.granted.table.push::<DynOutputStream>(Box::new(writer))?)
    }

    async fn open_at(
        &mut self,
        handle: Handle,
        lookup: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Handle> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.open_at(handle, lookup, path, how, flags).await;
        };
        let node = opened.node.open(&path, how)?;
        if node.is_folder() && flags.contains(DescriptorFlags::WRITE) {
            return Err(ErrorCode::IsDirectory.into());
        }
        Ok(cast(&self.granted.table.push(Opened { node, flags })?))
    }

    async fn read_directory(&mut self, handle: Handle) -> FsResult<Resource<DirectoryEntryStream>> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.read_directory(handle).await;
        };
        let listing = Listing { folder: opened.node.find(".")?, last_name: String::new() };
        Ok(cast(&self.granted.table.push(listing)?))
    }

    async fn create_directory_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        match self.opened(&handle) {
            Some(opened) => Ok(opened.node.create_folder(&path)?),
            None => self.granted.create_directory_at(handle, path).await,
        }
    }

    async fn remove_directory_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        match self.opened(&handle) {
            Some(opened) => Ok(opened.node.remove_folder(&path)?),
            None => self.granted.remove_directory_at(handle, path).await,
        }
    }

    async fn unlink_file_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        match self.opened(&handle) {
            Some(opened) => Ok(opened.node.remove_file(&path)?),
            None => self.granted.unlink_file_at(handle, path).await,
        }
    }

    async fn readlink_at(&mut self, handle: Handle, path: String) -> FsResult<String> {
        let Some(opened) = self.opened(&handle) else {
            return self.granted.readlink_at(handle, path).await;
        };
        opened.node.find(&path)?;
        // It is there, and is not a link.
        Err(ErrorCode::Invalid.into())
    }

    async fn symlink_at(&mut self, handle: Handle, target: String, path: String) -> FsResult<()> {
        match self.opened(&handle) {
            Some(_) => Err(ErrorCode::Unsupported.into()),
            None => self.granted.symlink_at(handle, target, path).await,
        }
    }

    async fn link_at(
        &mut self,
        handle: Handle,
        lookup: PathFlags,
        path: String,
        new_handle: Handle,
        new_path: String,
    ) -> FsResult<()> {
        match (self.opened(&handle), self.opened(&new_handle)) {
            (None, None) => self.granted.link_at(handle, lookup, path, new_handle, new_path).await,
            (Some(_), Some(_)) => Err(ErrorCode::Unsupported.into()),
            _ => Err(ErrorCode::CrossDevice.into()),
        }
    }

    async fn rename_at(
        &mut self,
        handle: Handle,
        path: String,
        new_handle: Handle,
        new_path: String,
    ) -> FsResult<()> {
        match (self.opened(&handle), self.opened(&new_handle)) {
            (None, None) => self.granted.rename_at(handle, path, new_handle, new_path).await,
            (Some(old), Some(new)) => Ok(old.node.rename(&path, &new.node, &new_path)?),
            _ => Err(ErrorCode::CrossDevice.into()),
        }
    }

    async fn is_same_object(&mut self, one: Handle, other: Handle) -> wasmtime::Result<bool> {
        match (self.opened(&one), self.opened(&other)) {
            (None, None) => self.granted.is_same_object(one, other).await,
            (Some(one), Some(other)) => Ok(one.node.id == other.node.id),
            _ => Ok(false),
        }
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        if self.opened(&handle).is_none() {
            return HostDescriptor::drop(&mut self.granted, handle);
        }
        self.granted.table.delete::<Opened>(cast(&handle))?;
        Ok(())
    }
}

impl HostDirectoryEntryStream for Files<'_> {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let Ok(listing) = self.granted.table.get_mut::<Listing>(&cast(&stream)) else {
            return self.granted.read_directory_entry(stream).await;
        };
        let entry = listing.folder.entry_after(&listing.last_name)?;
        if let Some(entry) = &entry {
            listing.last_name.clone_from(&entry.name);
        }
        Ok(entry)
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        if self.granted.table.get::<Listing>(&cast(&stream)).is_err() {
            return HostDirectoryEntryStream::drop(&mut self.granted, stream);
        }
        self.granted.table.delete::<Listing>(cast(&stream))?;
        Ok(())
    }
}
