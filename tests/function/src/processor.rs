//! Routes that hold one of the host's threads for long, without running much code of their own.

use std::hint::black_box;
use std::time::{Duration, Instant};

use warpbox::http::{Body, Result};
use warpbox::{Buffer, Module, Shape};

use crate::loops::kernel_of_loops;
use crate::query::Query;

/// `ms`: computes for that long.
pub fn burn(query: &Query) -> Result<String> {
    let end = Instant::now() + Duration::from_millis(query.number("ms", 50));
    while Instant::now() < end {
        for round in 0..100_000 {
            black_box(round);
        }
    }
    Ok("burnt".into())
}

/// `bytes`: moves that much of its memory with one instruction, without end.
pub fn shift(query: &Query) -> Result<String> {
    let mut bytes = vec![1u8; query.number("bytes", 64 << 20) as usize];
    println!("shifting");
    loop {
        black_box(&mut bytes).copy_within(1.., 0);
    }
}

/// `loops`, `count` (without end): launches a kernel of so many loops, each time with a bound that
/// needs a new proof.
pub fn prove(query: &Query) -> Result<String> {
    let kernel = Module::from_ptx(&kernel_of_loops(query.number("loops", 2000)))?.kernel("loops")?;
    let out = Buffer::<u32>::zeroed(64)?;
    println!("proving");
    for round in 0..query.number("count", u64::MAX) {
        kernel.launch(Shape::new(1, 1), (&out, (round % 1_000_000) as i32))?;
        out.wait()?;
    }
    Ok("proved".into())
}

/// `bytes`, `count`: reads a buffer of that size so many times, and checks it.
pub fn download(query: &Query) -> Result<String> {
    let buffer = Buffer::<u8>::zeroed(query.number("bytes", 1 << 20))?;
    for round in 0..query.number("count", 1) {
        let value = 1 + (round % 255) as u8;
        buffer.fill(value)?;
        buffer.wait()?;
        println!("downloading");
        if buffer.to_vec()?.iter().any(|byte| *byte != value) {
            return Err("the bytes are wrong".into());
        }
    }
    Ok("downloaded".into())
}

/// `count`: loads the request's body as PTX, and its kernels `k0`, `k1` and so on.
pub fn kernels(query: &Query, ptx: Body) -> Result<String> {
    let module = Module::from_ptx(&ptx.into_string()?)?;
    let load = |index| module.kernel(&format!("k{index}"));
    let kernels = (0..query.number("count", 1)).map(load).collect::<warpbox::Result<Vec<_>>>()?;
    Ok(kernels.len().to_string())
}
