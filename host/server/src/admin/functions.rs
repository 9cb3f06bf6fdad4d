//! The routes of blobs, functions and versions.

use std::sync::Arc;

use http::StatusCode;
use http_body::Body;
use http_body_util::BodyExt;
use warpbox_runtime::Code;

use super::{Answer, Call, created, ok};
use crate::api::{Deployment, Name, Rollback};
use crate::error::Failure;
use crate::http::reply;
use crate::tasks::{on_disk, to_the_end};
use crate::tenant::Version;

/// An upload goes to the disk in batches of this many bytes, or pieces.
const BATCH: (usize, usize) = (1 << 20, 64);

pub async fn has_blob(call: Call) -> Answer {
    let (tenant, digest) = (call.tenant()?, call.parameter("hash")?);
    call.blocking(move |_, state| match state.has_blob(&tenant, digest) {
        true => Ok(reply::empty()),
        false => Err(Failure::not_found("the tenant has no such blob")),
    })
    .await
}

pub async fn upload(mut call: Call) -> Answer {
    let (tenant, digest, server) = (call.tenant()?, call.parameter("hash")?, call.server.clone());
    // Its size is fixed by its header, and checked against the tenant's disk below.
    let mut body = call.body(u64::MAX, "")?;
    let size = body.size_hint().exact().ok_or_else(|| {
        Failure::new(
            StatusCode::LENGTH_REQUIRED,
            Code::InvalidArgument,
            "an upload needs a `Content-Length` header",
        )
    })?;
    call.prepare().await?;
    let owner = tenant.clone();
    let mut upload = on_disk(move || server.site.state()?.begin_upload(&owner, digest, size)).await?;
    loop {
        let (mut pieces, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH.0
            && pieces.len() < BATCH.1
            && let Some(frame) = body.frame().await
        {
            let piece = frame?.into_data().unwrap_or_default();
            bytes += piece.len();
            pieces.push(piece);
        }
        if pieces.is_empty() {
            return match &call.server.cluster {
                Some(cluster) => cluster.keep(tenant, upload).await.map(|()| reply::empty()),
                None => call.blocking(|_, _| upload.finish().map(|()| reply::empty())).await,
            };
        }
        upload =
            on_disk(move || pieces.iter().try_for_each(|piece| upload.write(piece)).map(|()| upload)).await?;
    }
}

pub async fn list(call: Call) -> Answer {
    let functions = call.tenant()?.functions.read().clone();
    ok(&functions.iter().map(|(name, version)| version.info(name, true)).collect::<Vec<_>>())
}

pub async fn versions(call: Call) -> Answer {
    let (tenant, name) = (call.tenant()?, call.parameter("function")?);
    call.blocking(move |_, state| ok(&state.versions(&tenant, &name)?)).await
}

pub async fn deploy(mut call: Call) -> Answer {
    let (tenant, name): (_, Name) = (call.tenant()?, call.parameter("function")?);
    let deployment: Deployment = call.json().await?;
    if let Some(name) = deployment.secrets.keys().find(|name| deployment.env.contains_key(*name)) {
        return Err(Failure::invalid(format!(
            "{name:?} is both a variable and a secret; keep one of the two"
        )));
    }
    // A compiler goes on if the client leaves, so what bounds their number must be held in a task too.
    let validated = to_the_end(async move {
        let turn = tenant.deploying.lock().await;
        call.prepare().await?;
        call.state()?.check(&tenant, &name, &deployment)?;
        if let Some(cluster) = &call.server.cluster {
            cluster.fetch(&tenant, deployment.component).await?;
        }
        let compiler = call.server.compilers.acquire().await.map_err(Failure::internal)?;
        call.server.cells.validate(&call.state()?.for_cells(&tenant, &name, 0, &deployment)).await?;
        drop((turn, compiler));
        Ok((call, tenant, name, deployment))
    });
    let (call, tenant, name, deployment) = validated.await?;
    call.change(move |call, state| {
        let switch = state.deploy(&tenant, &name, &deployment)?;
        call.retire(switch.previous);
        created(&switch.current)
    })
    .await
}

pub async fn roll_back(mut call: Call) -> Answer {
    let (tenant, name) = (call.tenant()?, call.parameter("function")?);
    let Rollback { version } = call.json().await?;
    call.change(move |call, state| {
        let switch = state.roll_back(&tenant, &name, version)?;
        call.retire(switch.previous);
        ok(&switch.current)
    })
    .await
}

pub async fn remove(call: Call) -> Answer {
    let (tenant, name) = (call.tenant()?, call.parameter("function")?);
    call.change(move |call, state| {
        call.retire(state.remove_function(&tenant, &name)?);
        Ok(reply::empty())
    })
    .await
}

pub async fn remove_version(call: Call) -> Answer {
    let (tenant, name, number) = (call.tenant()?, call.parameter("function")?, call.parameter("version")?);
    call.change(move |_, state| state.remove_version(&tenant, &name, number).map(|()| reply::empty())).await
}

impl Call {
    fn retire(&self, version: Option<Arc<Version>>) {
        if let Some(version) = version {
            self.server.cells.retire(version.for_cells.version);
        }
    }
}
