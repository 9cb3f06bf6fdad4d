//! The routes of keys.

use super::{Answer, Call, created, ok};
use crate::api::{NewKey, Role};
use crate::error::Failure;
use crate::http::reply;

pub async fn identity(call: Call) -> Answer {
    ok(&call.caller()?.identity())
}

pub async fn list(call: Call) -> Answer {
    ok(&call.state()?.keys(call.caller()?))
}

pub async fn add(mut call: Call) -> Answer {
    let NewKey { role, tenant, label } = call.json().await?;
    let caller = call.caller()?;
    if caller.role != Role::Operator && matches!(role, Role::Operator | Role::Monitor) {
        return Err(Failure::forbidden("a tenant can make keys with the roles `deploy` and `call` alone"));
    }
    let tenant = tenant.map(|name| call.tenant_named(name.as_str())).transpose()?.or(caller.tenant.clone());
    call.change(move |_, state| created(&state.add_key(role, tenant.clone(), label.clone())?)).await
}

pub async fn remove(call: Call) -> Answer {
    let id: String = call.parameter("id")?;
    call.change(move |call, state| state.remove_key(call.caller()?, &id).map(|()| reply::empty())).await
}
