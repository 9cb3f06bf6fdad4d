//! `warpbox logs`

use std::io::Write;
use std::time::Duration;

use warpbox_runtime::Result;
use warpbox_server::api::{LogEntry, Name, VersionInfo, word};

use crate::admin::TenantFlags;
use crate::terminal::plain;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this function's lines
    function: Option<Name>,
    /// Go on showing lines as they come
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    tenant: TenantFlags,
}

pub async fn main(Arguments { function, follow, tenant }: Arguments) -> Result<()> {
    let session = tenant.open().await?;
    let only = function.as_ref().map(|name| format!("&function={name}")).unwrap_or_default();
    let mut after = 0;
    loop {
        let entries: Vec<LogEntry> =
            session.client.get(&session.path(format_args!("logs?after={after}{only}"))).await?;
        if let Some(name) = function.as_ref().filter(|_| entries.is_empty() && after == 0 && !follow) {
            // Silence would hide a mistyped name.
            session
                .client
                .get::<Vec<VersionInfo>>(&session.path(format_args!("functions/{name}/versions")))
                .await?;
        }
        let is_last = entries.len() < LogEntry::PAGE;
        for LogEntry { position, time, function, request, stream, text } in entries {
            let line = plain(&format!("{time} {function} {request} {}: {text}", word(stream)));
            if writeln!(std::io::stdout(), "{line}").is_err() {
                // Whoever was reading has seen enough.
                return Ok(());
            }
            after = position;
        }
        match (is_last, follow) {
            (true, false) => return Ok(()),
            (true, true) => tokio::time::sleep(Duration::from_millis(500)).await,
            (false, _) => {}
        }
    }
}
