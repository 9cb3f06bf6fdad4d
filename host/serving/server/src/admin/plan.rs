//! Checking a deployment against the tenant's limits, before its files are uploaded.

use bytesize::ByteSize;
use http::StatusCode;

use super::{AdminRequest, Answer};
use crate::api::{DeploymentPlan, Name};
use crate::error::Failure;
use crate::reply;
use crate::tenant::charged_size;

/// It sets nothing aside, so the uploads and the deployment are checked again.
pub async fn check(mut request: AdminRequest) -> Answer {
    let tenant = request.tenant()?;
    let name: Name = request.parameter("function")?;
    let plan: DeploymentPlan = request.json().await?;
    tenant.check_room_for(&name)?;

    let limit = request.server.limits.cells.limits.run.max_component_size();
    if plan.component_size > limit {
        let message = format!(
            "the component takes {}, and the limit is {} (`component-size`); deploy its data as files, or ask the operator for more",
            ByteSize(plan.component_size),
            ByteSize(limit)
        );
        return Err(Failure::over_quota(StatusCode::PAYLOAD_TOO_LARGE, message));
    }

    let needed = plan.upload_sizes.into_iter().map(charged_size).fold(0, u64::saturating_add);
    let room = tenant.terms().quota.disk.saturating_sub(tenant.disk.get());
    if needed > room {
        let message = format!(
            "the new files take {}, and the tenant has room for {} (`disk`). \
             Free some with `warpbox remove`, or ask the operator for more",
            ByteSize(needed),
            ByteSize(room)
        );
        return Err(Failure::over_quota(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(reply::empty())
}
