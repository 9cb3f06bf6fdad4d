//! `warpbox key`

use http::Method;
use warpbox_runtime::Result;
use warpbox_server::api::{self, KeyInfo, Name, NewKey, Role};

use crate::admin::ServerFlags;
use crate::admin::table::table;
use crate::files;
use crate::terminal::plain;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key, and print it this once
    Add {
        /// deploy (manage and call one tenant's functions), call (only call them) or monitor (read all tenants' metrics)
        #[arg(long, default_value = "deploy", value_name = "deploy|call|monitor", value_parser = api::from_word::<Role>)]
        role: Role,
        /// Whose it is, if your own key is the operator's
        #[arg(long, env = "WARPBOX_TENANT", value_name = "NAME")]
        tenant: Option<Name>,
        /// What it is for, to tell it from the others
        #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
        label: String,
    },
    /// Show the keys that yours can remove
    List,
    /// Remove a key, at once
    Remove {
        /// As `warpbox key list` shows it
        #[arg(value_parser = id)]
        id: String,
    },
}

fn id(text: &str) -> std::result::Result<String, &'static str> {
    let is_id = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !is_id {
        return Err("expected an id of 16 hexadecimal digits, from `warpbox key list`");
    }
    Ok(text.to_ascii_lowercase())
}

pub async fn main(Arguments { action, server }: Arguments) -> Result<()> {
    let client = server.client()?;
    match action {
        Action::Add { role, tenant, label } => {
            // A monitor's key is no tenant's, whichever the shell has as its default.
            let is_default =
                |name: &Name| std::env::var("WARPBOX_TENANT").is_ok_and(|text| text == name.as_str());
            let tenant = tenant.filter(|name| !(role == Role::Monitor && is_default(name)));
            let made: KeyInfo = client.send(Method::POST, "/keys", &NewKey { role, tenant, label }).await?;
            files::complain(&format!("Made the key {}. It cannot be shown again.", plain(&made.id)));
            files::print(&format!("{}\n", plain(&made.key.unwrap_or_default())))
        }
        Action::List => {
            let row = |KeyInfo { id, identity, label, created, .. }| {
                [
                    id,
                    api::word(identity.role),
                    identity.tenant.map(|name| name.to_string()).unwrap_or_default(),
                    created,
                    label,
                ]
            };
            let keys: Vec<KeyInfo> = client.get("/keys").await?;
            files::print(&table(["ID", "ROLE", "TENANT", "CREATED", "LABEL"], keys.into_iter().map(row)))
        }
        Action::Remove { id } => {
            client.delete(&format!("/keys/{id}")).await?;
            files::print(&format!("Removed the key {id}\n"))
        }
    }
}
