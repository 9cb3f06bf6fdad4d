//! The routes of keys.

use super::{AdminRequest, Answer, created, ok};
use crate::api::{NewKey, Role};
use crate::error::Failure;
use crate::reply;

pub async fn identity(request: AdminRequest) -> Answer {
    ok(&request.caller()?.identity())
}

pub async fn list(request: AdminRequest) -> Answer {
    ok(&request.state()?.keys(request.caller()?))
}

pub async fn add(mut request: AdminRequest) -> Answer {
    let NewKey { role, tenant, label } = request.json().await?;
    let caller = request.caller()?;
    if caller.role != Role::Operator && matches!(role, Role::Operator | Role::Monitor) {
        return Err(Failure::forbidden("a tenant can make keys with the roles `deploy` and `call` alone"));
    }
    let tenant =
        tenant.map(|name| request.tenant_named(name.as_str())).transpose()?.or(caller.tenant.clone());
    request.change(move |_, state| created(&state.add_key(role, tenant.clone(), label.clone())?)).await
}

pub async fn remove(request: AdminRequest) -> Answer {
    let id: String = request.parameter("id")?;
    request
        .change(move |request, state| state.remove_key(request.caller()?, &id).map(|()| reply::empty()))
        .await
}
