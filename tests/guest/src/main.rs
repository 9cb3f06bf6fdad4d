//! Runs the scenario that its first argument names. Each asserts what it expects, and so traps if
//! that does not hold; `done` is printed only at its end.

mod arrays;
mod blas;
mod calls;
mod dedicated;
mod failures;
mod models;
mod process;
mod replaced;
mod store;

use warpbox::{ErrorCode, Module, Shape};

fn module() -> warpbox::Result<Module> {
    Module::from_ptx(include_str!("kernels.ptx"))
}

fn threads(count: u32) -> Shape {
    Shape::new(1, count)
}

/// Rounds of `spin` that outlast the tests' time limits, yet end within seconds on a GPU.
fn many_rounds() -> u64 {
    if warpbox::limits().accelerated { 10_000_000 } else { u64::MAX }
}

#[track_caller]
fn fails<T: std::fmt::Debug>(result: warpbox::Result<T>, code: ErrorCode, words: &str) -> warpbox::Error {
    let error = result.expect_err("it should fail");
    assert!(
        error.code() == code && error.message().contains(words),
        "expected {code:?} and `{words}`, got {error}"
    );
    error
}

fn main() -> warpbox::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args[0].as_str() {
        "buffers" => calls::buffers()?,
        "large-transfers" => calls::large_transfers()?,
        "arguments" => calls::arguments()?,
        "variables" => calls::variables()?,
        "timing" => calls::timing()?,
        "flood" => calls::flood()?,
        "arrays" => arrays::run(&args[1])?,
        "blas" => blas::run()?,
        "blas-beside-slow" => blas::beside_slow()?,
        "cuda" => calls::cuda()?,
        "wrong-calls" => failures::wrong_calls()?,
        "fault" => failures::fault()?,
        "timeout" => failures::timeout()?,
        "busy" => failures::busy()?,
        "quota" => failures::quota()?,
        "out-of-memory" => failures::out_of_memory()?,
        "counts" => failures::counts()?,
        "no-compiler" => failures::no_compiler(),
        "dedicated" => dedicated::run(&args[1])?,
        "replaced" => replaced::call(),
        "models" => models::run()?,
        "store" => store::run()?,
        other => process::run(other, &args[1..])?,
    }
    println!("done");
    Ok(())
}
