//! The commands that manage a running server.

mod deploy;
mod functions;
mod key;
mod logs;
mod tenant;
mod top;
mod upload;

use std::process::ExitCode;

use warpbox_runtime::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Upload a function, a project or a model to a server, as a new version
    Deploy(deploy::Arguments),
    /// Show a tenant's functions, or one function's versions
    List(functions::List),
    /// Make an earlier version of a function the one that serves
    Rollback(functions::RollBack),
    /// Remove a function, or one of its versions
    Remove(functions::Remove),
    /// Show what a tenant's functions have written
    Logs(logs::Arguments),
    /// Add, change, list and remove a server's tenants
    Tenant(tenant::Arguments),
    /// Add, list and remove keys
    Key(key::Arguments),
    /// Watch what tenants use
    Top(top::Arguments),
}

pub async fn main(command: Command) -> Result<ExitCode> {
    match command {
        Command::Deploy(arguments) => deploy::main(arguments).await,
        Command::List(arguments) => functions::list(arguments).await,
        Command::Rollback(arguments) => functions::roll_back(arguments).await,
        Command::Remove(arguments) => functions::remove(arguments).await,
        Command::Logs(arguments) => logs::main(arguments).await,
        Command::Tenant(arguments) => tenant::main(arguments).await,
        Command::Key(arguments) => key::main(arguments).await,
        Command::Top(arguments) => top::main(arguments).await,
    }
    .map(|()| ExitCode::SUCCESS)
}
