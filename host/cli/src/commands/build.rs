//! `warpbox build`

use std::path::PathBuf;
use std::process::ExitCode;

use warpbox_runtime::Result;

use crate::files;
use crate::limit::default_settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// The project's folder, or one inside it
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let component = warpbox_project::build(&arguments.dir, &default_settings().config.compiler())?;
    files::print(&format!("{}\n", component.display()))?;
    Ok(ExitCode::SUCCESS)
}
