//! A model among the files that a guest may read.

use warpbox_model::{BoxFuture, Files, Reader};
use warpbox_runtime::{Key, Result};

use super::files::{Directories, GrantedFile};

pub(super) struct ModelFiles {
    directories: Directories,
    own: GrantedFile,
}

impl ModelFiles {
    pub fn new(directories: Directories, path: &str) -> Result<Self> {
        Ok(Self { own: directories.find(path)?, directories })
    }

    fn find(&self, external: Option<&str>) -> Result<GrantedFile> {
        let Some(external) = external else { return Ok(self.own.clone()) };
        let own_name = self.own.name();
        let folder = own_name.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.directories.find(&format!("{folder}/{external}"))
    }
}

impl Files for ModelFiles {
    fn identify<'a>(&'a self, external: Option<&'a str>) -> BoxFuture<'a, Result<Key>> {
        Box::pin(async move { self.find(external)?.content_key().await })
    }

    fn open(&self, external: Option<&str>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(self.find(external)?.open()?))
    }
}
