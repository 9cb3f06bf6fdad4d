//! Routes that hold one of the host's threads for long, without running much code of their own.

use std::fmt::Write;
use std::hint::black_box;
use std::time::{Duration, Instant};

use warpbox::http::{Body, Result};
use warpbox::{Buffer, Module, Shape};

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
    let kernel = Module::from_ptx(&kernel_of_loops(query.number("loops", 2000))?)?.kernel("loops")?;
    let out = Buffer::<u32>::zeroed(64)?;
    println!("proving");
    for round in 0..query.number("count", u64::MAX) {
        kernel.launch(Shape::new(1, 1), (&out, (round % 1_000_000) as i32))?;
        out.wait()?;
    }
    Ok("proved".into())
}

/// It skips its loops by a test of floats. The prover cannot follow that and walks them all, while an
/// assembler, which would take minutes over them, drops them.
fn kernel_of_loops(count: u64) -> Result<String> {
    let mut ptx = String::from(
        ".version 8.0\n.target sm_70\n.address_size 64\n.entry loops(.param .u64 out, .param .s32 n) {
        .reg .b32 %n, %i; .reg .b64 %out, %at; .reg .pred %more, %skips; .reg .f32 %one;
        ld.param.u64 %out, [out]; ld.param.s32 %n, [n];
        mov.f32 %one, 0f3F800000; setp.gt.f32 %skips, %one, 0f00000000; @%skips bra END;\n",
    );
    for label in 0..count {
        writeln!(
            ptx,
            "mov.u32 %i, %tid.x; L{label}: mad.wide.s32 %at, %i, 4, %out; st.global.u32 [%at], %i; \
             add.s32 %i, %i, 32; setp.lt.s32 %more, %i, %n; @%more bra L{label};"
        )?;
    }
    Ok(ptx + "END: ret; }")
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
