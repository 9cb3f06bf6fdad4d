//! `warpbox tenant`

use http::Method;
use warpbox_runtime::Result;
use warpbox_server::api::{self, Isolation, Name, SettingsChange, TenantInfo};
use warpbox_server::{Limits, values};

use crate::admin::ServerFlags;
use crate::admin::table::table;
use crate::files;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a tenant. Give it a key with `warpbox key add`
    Add(Change),
    /// Change a tenant's settings. Those not named stay as they are
    Set(Change),
    /// Show the tenants and their settings
    List,
    /// Remove a tenant, with all its keys, functions and files
    Remove {
        /// As `warpbox tenant list` shows it
        name: Name,
    },
}

#[derive(clap::Args)]
struct Change {
    /// The first part of its functions' paths: a-z, 0-9, `-` and `_`
    name: Name,
    /// Its share of a busy GPU's time, against the others' [at first: 1]
    #[arg(long, value_name = "NUMBER")]
    weight: Option<u32>,
    /// Whether it shares a cell, through the guard, or has its own [at first: shared]
    #[arg(long, value_name = "shared|dedicated", value_parser = api::from_word::<Isolation>)]
    isolation: Option<Isolation>,
    /// All the places that its functions may send HTTP requests to: example.com, example.com:8080 or *.example.com
    #[arg(long, value_name = "HOST", value_parser = values::destination)]
    outbound: Option<Vec<String>>,
    /// Let its functions send no HTTP requests, as at first
    #[arg(long, conflicts_with = "outbound")]
    no_outbound: bool,
    #[arg(long = "limit", value_name = "NAME=VALUE", value_parser = assignment, help = format!("Give it a limit of its own, or the server's again with `default`: {}", Limits::tenant_names().join(", ")))]
    limits: Vec<(String, Option<String>)>,
}

fn assignment(text: &str) -> std::result::Result<(String, Option<String>), String> {
    match text.split_once('=').ok_or("expected NAME=VALUE, such as gpu-memory=8GiB")? {
        (name, "default") if Limits::tenant_names().contains(&name) => Ok((name.into(), None)),
        (name, value) => {
            Limits::default().tenant.set(name, value).map(|()| (name.into(), Some(value.into())))
        }
    }
}

pub async fn main(Arguments { action, server }: Arguments) -> Result<()> {
    let client = server.client()?;
    let (method, Change { name, weight, isolation, outbound, no_outbound, limits }) = match action {
        Action::Add(change) => (Method::POST, change),
        Action::Set(change) => (Method::PATCH, change),
        Action::List => return show(client.get("/tenants").await?),
        Action::Remove { name } => {
            client.delete(&format!("/tenants/{name}")).await?;
            return files::print(&format!("Removed {name}\n"));
        }
    };
    let outbound = if no_outbound { Some(Vec::new()) } else { outbound };
    let change = SettingsChange { weight, isolation, outbound, limits: limits.into_iter().collect() };
    show(vec![client.send(method, &format!("/tenants/{name}"), &change).await?])
}

fn show(tenants: Vec<TenantInfo>) -> Result<()> {
    let row = |TenantInfo { name, settings }| {
        let limits: Vec<_> = settings.limits.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let weight = settings.weight.to_string();
        let isolation = api::word(settings.isolation);
        [name.to_string(), weight, isolation, settings.outbound.join(","), limits.join(",")]
    };
    files::print(&table(
        ["TENANT", "WEIGHT", "ISOLATION", "OUTBOUND", "LIMITS"],
        tenants.into_iter().map(row),
    ))
}
