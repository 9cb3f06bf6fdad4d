fn main() -> std::process::ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some(warpbox_runtime::HELPER_ARGUMENT) => warpbox_runtime::run_helper(),
        _ => warpbox_cell::run_cell(),
    }
}
