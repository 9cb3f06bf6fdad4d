//! `warpbox kernel check`

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use warpbox_ptx::ir::Param;
use warpbox_ptx::{Effect, Guarded, Module, ParameterKind, Source, Target, Valid};
use warpbox_runtime::{Code, CudaOptions, Error, Result, compile_error};

use crate::files;
use crate::formats::source::KernelSource;
use crate::options::LimitFlags;

/// What guests are told on any GPU that has it.
const CAPABILITY: u32 = 80;

#[derive(clap::Args)]
pub struct Arguments {
    /// A .ptx or .cu file
    file: PathBuf,
    /// Print the guarded PTX, and the summary on standard error
    #[arg(long)]
    emit: bool,
    #[command(flatten)]
    limits: LimitFlags,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let settings = arguments.limits.settings();
    let KernelSource { mut name, mut text, is_cuda } = KernelSource::read(&arguments.file, &settings.tenant)?;
    if is_cuda {
        text = settings
            .config
            .compiler()
            .compile(&name, &text, &CudaOptions::default(), CAPABILITY)
            .map_err(compile_error)?
            .ptx;
        settings.tenant.check_ptx_size(text.len() as u64)?;
        name += ".ptx";
    }
    let source = Source::new(&name, text);
    let module = Module::parse(&source).map_err(|error| Error::from_diagnostic(&error, &source))?;
    if module.kernel_names().next().is_none() {
        let message = format!(
            "{} has no kernel; mark one `__global__`, and instantiate it if it is a template",
            source.name()
        );
        return Err(Code::NotFound.because(message));
    }

    let (mut status, mut guarded) = (ExitCode::SUCCESS, Vec::new());
    for symbol in module.kernel_names() {
        match module.link(symbol).and_then(|kernel| Valid::new(kernel, settings.tenant.local_memory)) {
            Ok(valid) if arguments.emit => {
                files::complain(&summary(&valid).trim_end());
                guarded.push(Guarded::new(&valid));
            }
            Ok(valid) => files::print(&summary(&valid))?,
            Err(refusal) => {
                files::complain(&Error::from_diagnostic(&refusal, &source));
                status = ExitCode::FAILURE;
            }
        }
    }
    if !guarded.is_empty() {
        files::print(&Guarded::listing(&guarded))?;
    }
    Ok(status)
}

fn words(effect: Effect) -> &'static str {
    match (effect.reads, effect.writes) {
        (true, true) => "reads and writes",
        (true, false) => "reads",
        (false, true) => "writes",
        (false, false) => "",
    }
}

fn summary(valid: &Valid) -> String {
    let kernel = valid.kernel();
    let mut text = format!("kernel `{}`: accepted\n", kernel.name);
    let mut row = |name: &str, kind: &str, effect: &str| {
        let _ = writeln!(text, "{}", format!("  {name:<12} {kind:<10} {effect}").trim_end());
    };
    for (index, param) in kernel.params.iter().enumerate() {
        let kind = match (valid.parameter_kind(param), param.ty) {
            (ParameterKind::Pointer, _) => "pointer".into(),
            (_, Some(ty)) => ty.name().into(),
            (_, None) => format!("{} bytes", param.layout.size),
        };
        row(&format!("argument {index}"), &kind, &parameter_effects(valid, param));
    }
    for variable in kernel.variables.iter() {
        let effect = valid.variable_effect(variable);
        if effect != Effect::default() {
            row(
                &format!("`{}`", variable.name()),
                if variable.constant { "constant" } else { "variable" },
                words(effect),
            );
        }
    }
    let _ = writeln!(
        text,
        "  {} global accesses; {} bytes of shared and {} of local memory",
        valid.global_accesses(),
        kernel.shared_bytes,
        kernel.local_bytes
    );
    if valid.untraced_accesses() > 0 {
        let _ = writeln!(
            text,
            "  note: {} of the accesses cannot be traced to an argument, so they count for every buffer",
            valid.untraced_accesses()
        );
    }
    text
}

fn parameter_effects(valid: &Valid, param: &Param) -> String {
    let describe = |position: usize| {
        let effect = words(valid.effect(Target::Argument(position as u32)));
        match (param.ty, valid.parameter_kind(param)) {
            _ if effect.is_empty() => None,
            (None, _) => Some(format!("{effect} through byte {}", position - param.offset as usize)),
            (_, ParameterKind::Pointer) => Some(effect.into()),
            _ => Some(format!("{effect}, if it is a buffer")),
        }
    };
    param.bytes().filter_map(describe).collect::<Vec<String>>().join("; ")
}
