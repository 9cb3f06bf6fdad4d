//! Which function a request is for, and whether its sender may call it.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use warpbox_cell::Function;
use warpbox_runtime::Code;

use super::origin::Origin;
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
    pub origin: Origin,
    permission: Permission,
}

/// Why the sender may call the function.
enum Permission {
    /// The function is a lone app, which never changes.
    App,
    Public,
    /// The sender has a key to the tenant.
    Key,
}

impl Target {
    /// Takes any key of ours out of the headers, even for a public function. `host_owner` is the tenant
    /// whose own host name the request came to, if any.
    pub fn find(site: &Site, host_owner: Option<&str>, request: &mut Parts) -> Outcome<Self> {
        match site {
            Site::App { tenant, function, .. } => Ok(Self {
                tenant: tenant.clone(),
                function: function.clone(),
                prefix: String::new(),
                origin: Origin::Exclusive,
                permission: Permission::App,
            }),
            Site::Tenants(state) => Self::among(state, host_owner, request.uri.path(), &mut request.headers),
        }
    }

    /// Without a key to the tenant, what is private cannot be told from what does not exist.
    fn among(state: &State, host_owner: Option<&str>, path: &str, headers: &mut HeaderMap) -> Outcome<Self> {
        let mut segments = path.split('/').skip(1);
        let owner = host_owner.or_else(|| segments.next()).unwrap_or_default();
        let Some(name) = segments.next().filter(|name| !name.is_empty()) else {
            let form = if host_owner.is_some() { "/FUNCTION" } else { "/TENANT/FUNCTION" };
            return Err(Failure::not_found(format!("there is nothing here; a function is at {form}")));
        };
        let caller = state.caller(headers);
        let tenant = state.tenant(owner);
        let version = tenant.as_ref().and_then(|tenant| tenant.function(name));
        let may_call_private = caller.as_ref().is_some_and(|caller| {
            caller.role == Role::Operator || tenant.as_ref().is_some_and(|tenant| caller.belongs_to(tenant))
        });
        let is_public = version.as_ref().is_some_and(|version| version.deployment.public);
        let has_key =
            match caller.as_deref().filter(|_| may_call_private).map(|caller| state.vouch_for(caller)) {
                Some(Ok(())) => true,
                Some(Err(failure)) if !is_public => return Err(failure),
                _ => false,
            };
        if !has_key && !is_public {
            return Err(match caller {
                Some(_) => {
                    Failure::forbidden("there is no public function here, and the key is not for this tenant")
                }
                None => not_public(),
            });
        }
        let tenant = tenant.ok_or_else(|| State::no_tenant(owner))?;
        let function = version.ok_or_else(|| tenant.no_function(name))?.for_cells.clone();
        if caller.is_some() {
            headers.remove(AUTHORIZATION);
        }
        let permission = if has_key { Permission::Key } else { Permission::Public };
        Ok(match host_owner {
            Some(_) => {
                Self { tenant, function, prefix: format!("/{name}"), origin: Origin::TenantHost, permission }
            }
            None => Self {
                tenant,
                function,
                prefix: format!("/{owner}/{name}"),
                origin: Origin::Shared,
                permission,
            },
        })
    }

    /// The version that serves now. It may have been replaced or removed while the call was queued.
    pub fn latest(self) -> Outcome<Arc<Function>> {
        match self.permission {
            Permission::App => Ok(self.function),
            _ => {
                let version = serving(&self.tenant, &self.function.name, self.has_key())?;
                version.check_secrets()?;
                Ok(version.for_cells.clone())
            }
        }
    }

    pub fn has_key(&self) -> bool {
        matches!(self.permission, Permission::Key)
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
