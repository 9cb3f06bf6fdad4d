//! The routes of tenants.

use super::{AdminRequest, Answer, created, ok};
use crate::api::{Name, SettingsChange};
use crate::reply;

pub async fn list(request: AdminRequest) -> Answer {
    ok(&request.visible_tenants().iter().map(|tenant| tenant.info()).collect::<Vec<_>>())
}

pub async fn add(mut request: AdminRequest) -> Answer {
    let name: Name = request.parameter("tenant")?;
    let settings: SettingsChange = request.json().await?;
    request.change(move |_, state| created(&state.add_tenant(name.clone(), settings.clone())?.info())).await
}

pub async fn change(mut request: AdminRequest) -> Answer {
    let tenant = request.tenant()?;
    let change: SettingsChange = request.json().await?;
    request
        .change(move |_, state| {
            state.change_tenant(&tenant, change.clone())?;
            ok(&tenant.info())
        })
        .await
}

pub async fn remove(request: AdminRequest) -> Answer {
    let tenant = request.tenant()?;
    request
        .change(move |request, state| {
            state.remove_tenant(&tenant, || request.server.cells.forget(tenant.name.as_str()))?;
            Ok(reply::empty())
        })
        .await
}

pub async fn logs(request: AdminRequest) -> Answer {
    let after = request.query("after")?.unwrap_or(0);
    let function = request.query::<Name>("function")?;
    let tenant = request.tenant()?;
    let entries = match &request.server.cluster {
        Some(cluster) => cluster.logs(&tenant, after, function).await,
        None => tenant.log.lock().read(after, function.as_ref().map(Name::as_str)),
    };
    ok(&entries)
}
