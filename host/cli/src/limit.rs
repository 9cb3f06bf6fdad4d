//! `--limit NAME=VALUE`, for the limits that have no flag of their own. [`RunLimits`] has the table of them.

pub use warpbox_cell::RunSettings as Settings;
pub use warpbox_cell::values::{positive_count, size, time};
use warpbox_cell::{Command, RunLimits};

/// The limits of `run`, as its help lists them.
pub fn names() -> String {
    RunLimits::names(Command::Run).join(", ")
}

/// Checks an assignment for clap, so that a bad one is wrong usage.
pub fn assignment(text: &str) -> Result<String, String> {
    if !assign(&mut RunLimits::default(), Command::Run, text)? {
        return Err(format!("expected NAME=VALUE, where NAME is one of: {}", names()));
    }
    Ok(text.into())
}

/// Returns false if the text names none of the command's limits.
pub fn assign(limits: &mut RunLimits, command: Command, text: &str) -> Result<bool, String> {
    match text.split_once('=') {
        Some((name, value)) => limits.set(command, name, value),
        None => Ok(false),
    }
}

/// The defaults, with this program as the helper that compilers run in.
pub fn default_settings() -> Settings {
    let mut settings = Settings::default();
    if let Ok(program) = std::env::current_exe() {
        settings.config.helper = program;
    }
    settings
}

/// The defaults, changed by assignments that clap has checked.
pub fn settings(command: Command, assignments: &[String]) -> Settings {
    let mut limits = RunLimits::default();
    for text in assignments {
        assign(&mut limits, command, text).expect("clap has checked it");
    }
    let mut settings = default_settings();
    limits.apply(&mut settings);
    settings
}
