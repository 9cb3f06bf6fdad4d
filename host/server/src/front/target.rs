//! Which function a request is for, and whether its sender may call it.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use warpbox_cell::Function;
use warpbox_runtime::Code;

use crate::api::Role;
use crate::error::{Failure, Outcome};
use crate::site::Site;
use crate::state::State;
use crate::tenant::{Tenant, Version};

pub struct Target {
    pub tenant: Arc<Tenant>,
    pub function: Arc<Function>,
    /// The part of the path that named it, which it does not see.
    pub prefix: String,
    standing: Standing,
}

enum Standing {
    /// The function is a lone app, which never changes.
    App,
    Public,
    /// The sender has a key to the tenant.
    Key,
}

impl Target {
    /// Takes any key of ours out of the headers, even for a public function.
    pub fn find(site: &Site, request: &mut Parts) -> Outcome<Self> {
        match site {
            Site::App { tenant, function, .. } => Ok(Self {
                tenant: tenant.clone(),
                function: function.clone(),
                prefix: String::new(),
                standing: Standing::App,
            }),
            Site::Tenants(state) => Self::among(state, request.uri.path(), &mut request.headers),
        }
    }

    /// Without a key to the tenant, what is private cannot be told from what does not exist.
    fn among(state: &State, path: &str, headers: &mut HeaderMap) -> Outcome<Self> {
        let mut segments = path.split('/').skip(1);
        let (Some(owner), Some(name)) = (segments.next(), segments.next().filter(|name| !name.is_empty()))
        else {
            return Err(Failure::not_found("there is nothing here; a function is at /TENANT/FUNCTION"));
        };
        let caller = state.caller(headers);
        let tenant = state.tenant(owner);
        let version = tenant.as_ref().and_then(|tenant| tenant.function(name));
        let has_key = caller.as_ref().is_some_and(|caller| {
            caller.role == Role::Operator || tenant.as_ref().is_some_and(|tenant| caller.belongs_to(tenant))
        });
        if !has_key && !version.as_ref().is_some_and(|version| version.deployment.public) {
            let foreign = |_| {
                Failure::forbidden("there is no public function here, and the key is not for this tenant")
            };
            return Err(caller.map_or_else(not_public, foreign));
        }
        let tenant = tenant.ok_or_else(|| State::no_tenant(owner))?;
        let function = version.ok_or_else(|| tenant.no_function(name))?.for_cells.clone();
        if caller.is_some() {
            headers.remove(AUTHORIZATION);
        }
        let standing = if has_key { Standing::Key } else { Standing::Public };
        Ok(Self { tenant, function, prefix: format!("/{owner}/{name}"), standing })
    }

    /// The version that serves now. It may have been replaced or removed while the call was queued.
    pub fn latest(self) -> Outcome<Arc<Function>> {
        match self.standing {
            Standing::App => Ok(self.function),
            _ => Ok(serving(&self.tenant, &self.function.name, self.has_key())?.for_cells.clone()),
        }
    }

    pub fn has_key(&self) -> bool {
        matches!(self.standing, Standing::Key)
    }
}

/// The current version of a function, for a sender with or without a key to its tenant.
pub fn serving(tenant: &Tenant, name: &str, has_key: bool) -> Outcome<Arc<Version>> {
    match tenant.function(name) {
        Some(version) if has_key || version.deployment.public => Ok(version),
        None if has_key => Err(tenant.no_function(name)),
        _ => Err(not_public()),
    }
}

fn not_public() -> Failure {
    let message = "there is no public function here; for a private one, send `Authorization: Bearer KEY` with a key of its tenant";
    Failure::new(StatusCode::UNAUTHORIZED, Code::AccessDenied, message)
}
