//! The routes of tenants.

use super::{Answer, Call, created, ok};
use crate::api::{Name, SettingsChange};
use crate::http::reply;

pub async fn list(call: Call) -> Answer {
    ok(&call.visible_tenants().iter().map(|tenant| tenant.info()).collect::<Vec<_>>())
}

pub async fn add(mut call: Call) -> Answer {
    let (name, settings): (Name, SettingsChange) = (call.parameter("tenant")?, call.json().await?);
    call.change(move |_, state| created(&state.add_tenant(name.clone(), settings.clone())?.info())).await
}

pub async fn change(mut call: Call) -> Answer {
    let (tenant, change): (_, SettingsChange) = (call.tenant()?, call.json().await?);
    call.change(move |_, state| {
        state.change_tenant(&tenant, change.clone())?;
        ok(&tenant.info())
    })
    .await
}

pub async fn remove(call: Call) -> Answer {
    let tenant = call.tenant()?;
    call.change(move |call, state| {
        state.remove_tenant(&tenant, || call.server.cells.forget(tenant.name.as_str()))?;
        Ok(reply::empty())
    })
    .await
}

pub async fn logs(call: Call) -> Answer {
    let (after, function) = (call.query("after")?.unwrap_or(0), call.query::<Name>("function")?);
    let tenant = call.tenant()?;
    let entries = match &call.server.cluster {
        Some(cluster) => cluster.logs(&tenant, after, function).await,
        None => tenant.log.lock().read(after, function.as_ref().map(Name::as_str)),
    };
    ok(&entries)
}
