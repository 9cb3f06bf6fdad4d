//! `warpbox model check`

use std::path::PathBuf;
use std::process::ExitCode;

use bytesize::ByteSize;
use warpbox_onnx::{Port, Weight, excerpt};
use warpbox_runtime::Result;

use super::source::{describe, external_path};
use crate::files;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: String = lines.map(|line| format!("  {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
}

fn port_line(port: &Port) -> String {
    format!("{}: {port}", excerpt(&port.name))
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let model = describe(&arguments.model)?;
    let bytes = ByteSize(model.weights().iter().map(Weight::bytes).fold(0, u64::saturating_add));
    let opset = model.opset().map_or(String::new(), |opset| format!("Opset: {opset}\n"));
    let sections = [
        format!("{opset}Weights: {bytes}\n"),
        section("Inputs", model.inputs().iter().map(port_line)),
        section("Outputs", model.outputs().iter().map(port_line)),
        section("External data", model.external_files().iter().map(|name| excerpt(name))),
        section("Missing", model.missing().iter().cloned()),
    ];
    files::print(&sections.concat())?;
    model.check_supported()?;
    for name in model.external_files() {
        external_path(&arguments.model, name)?;
    }
    files::print("Warpbox has all that it needs.\n")?;
    Ok(ExitCode::SUCCESS)
}
