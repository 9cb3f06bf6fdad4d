//! Routes that use the GPU, well or badly.

use std::time::{Duration, Instant};

use warpbox::http::{Body, Result};
use warpbox::{Buffer, ErrorCode, Kernel, Module, Shape};

use crate::query::Query;

const PTX: &str = include_str!("kernels.ptx");

pub fn kernel(name: &str) -> warpbox::Result<Kernel> {
    Module::from_ptx(PTX)?.kernel(name)
}

/// `seed`, `n`: launches one kernel, checks every element, and answers `ok SEED`.
pub fn check(query: &Query) -> Result<String> {
    let seed = query.word("seed", 0);
    let n = query.word("n", 256);
    let out = Buffer::<u32>::zeroed(n.into())?;
    kernel("affine")?.launch(Shape::covering(n), (n, seed, &out))?;
    match (0..n).zip(out.to_vec()?).find(|(index, value)| *value != seed.wrapping_add(3 * index)) {
        Some((index, value)) => Err(format!("element {index} is {value}").into()),
        None => Ok(format!("ok {seed}")),
    }
}

/// A buffer that a kernel will have overrun.
pub fn spoiled() -> warpbox::Result<Buffer<u32>> {
    let out = Buffer::zeroed(8)?;
    kernel("set")?.launch(Shape::new(4, 64), (7u32, &out))?;
    Ok(out)
}

/// Overruns a buffer. With `unseen=1` it never looks at the result.
pub fn fault(query: &Query) -> Result<String> {
    let out = spoiled()?;
    out.pending()?.block();
    Ok(if query.flag("unseen") { "unseen".into() } else { out.get(0)?.to_string() })
}

/// A buffer that a kernel will never be done with; or on a GPU, not for some seconds.
pub fn endless() -> warpbox::Result<Buffer<u32>> {
    let out = Buffer::zeroed(1)?;
    let rounds = if warpbox::limits().accelerated { 1_000_000_000 } else { u64::MAX };
    kernel("work")?.launch(Shape::new(1, 32), (rounds, &out))?;
    Ok(out)
}

/// Waits for a kernel that never ends.
pub fn hang() -> Result<String> {
    let out = endless()?;
    println!("hanging");
    Ok(out.get(0)?.to_string())
}

/// `count` (without end), `bytes`: queues launches and writes, and never waits for them.
pub fn flood(query: &Query) -> Result<String> {
    let words = vec![1u32; query.number("bytes", 64 << 10) as usize / 4 + 32];
    let set = kernel("set")?;
    let out = Buffer::from_slice(&words)?;
    for round in 0..query.number("count", u64::MAX) {
        out.write(0, &words)?;
        set.launch(Shape::new(1, 32), (round as u32, &out))?;
    }
    Ok("flooded".into())
}

/// `bytes`, `ms`: makes buffers until the quota refuses, holds them, and answers their total size.
pub fn fill(query: &Query) -> Result<String> {
    let bytes = query.number("bytes", 1 << 20);
    let mut held = Vec::new();
    loop {
        match Buffer::<u8>::zeroed(bytes) {
            Ok(buffer) => held.push(buffer),
            Err(error) if error.code() == ErrorCode::QuotaExceeded => break,
            Err(error) => return Err(error.into()),
        }
    }
    let total = held.len() as u64 * bytes;
    println!("filled {total}");
    std::thread::sleep(Duration::from_millis(query.number("ms", 0)));
    Ok(total.to_string())
}

/// `count`, `bytes`: makes and drops tiny and huge buffers and views, and answers how many were refused.
pub fn churn(query: &Query) -> Result<String> {
    let huge = query.number("bytes", 1 << 20);
    let mut refused = 0;
    for size in [1, huge, 0, 513, u64::MAX].into_iter().cycle().take(query.number("count", 100) as usize) {
        match Buffer::<u8>::zeroed(size) {
            Ok(buffer) => buffer.slice(..size.min(64))?.fill(1)?,
            Err(error) if error.code() == ErrorCode::QuotaExceeded => refused += 1,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(refused.to_string())
}

/// `bytes`, `ms`: holds a buffer on the device for a while.
pub fn hold(query: &Query) -> Result<String> {
    let buffer = Buffer::<u8>::zeroed(query.number("bytes", 1 << 20))?;
    buffer.fill(1)?;
    buffer.wait()?;
    println!("holding");
    std::thread::sleep(Duration::from_millis(query.number("ms", 1000)));
    Ok("held".into())
}

/// `bytes`: makes a buffer that lasts as long as the instance.
pub fn hoard(query: &Query) -> Result<String> {
    std::mem::forget(Buffer::<u8>::zeroed(query.number("bytes", 1 << 20))?);
    Ok("hoarded".into())
}

/// `add`: adds to a module's variable, which starts at zero, and answers its value.
pub fn variable(query: &Query) -> Result<String> {
    let module = Module::from_ptx(PTX)?;
    module.kernel("tally")?.launch(Shape::new(1, 1), (query.word("add", 1),))?;
    Ok(module.variable::<u32>("total")?.get(0)?.to_string())
}

/// `mark`: answers how many words of fresh global and shared memory are not zero, and marks both.
pub fn leftovers(query: &Query) -> Result<String> {
    let value = query.word("mark", 0xabcd);
    let shape = Shape::new(4, 256);
    let fresh = Buffer::<u32>::zeroed(1024)?;
    let found = Buffer::<u32>::zeroed(1024)?;
    kernel("mark")?.launch(shape, (value, &found))?;
    let words = [fresh.to_vec()?, found.to_vec()?].concat();
    fresh.fill(value)?;
    found.fill(value)?;
    warpbox::synchronize()?;
    Ok(words.iter().filter(|word| **word != 0).count().to_string())
}

/// `blocks`, `threads`, and `rounds` of arithmetic in each thread: launches and waits, `count` times
/// and for at least `ms`. It answers the number of launches and the microseconds that they took.
pub fn work(query: &Query) -> Result<String> {
    let rounds = query.number("rounds", 1000);
    let kernel = kernel("work")?;
    let out = Buffer::<u32>::zeroed(1)?;
    let shape = Shape::new(query.word("blocks", 16), query.word("threads", 32));
    let count = query.number("count", 1);
    let time = Duration::from_millis(query.number("ms", 0));
    let start = Instant::now();
    let mut launches = 0;
    while launches < count || start.elapsed() < time {
        kernel.launch(shape, (rounds, &out))?;
        out.wait()?;
        launches += 1;
    }
    Ok(format!("{launches} {}", start.elapsed().as_micros()))
}

/// `count`, `salt`: loads and runs modules whose code differs, for each salt too.
pub fn modules(query: &Query) -> Result<String> {
    let out = Buffer::<u32>::zeroed(1)?;
    let count = query.word("count", 1);
    for index in 0..count {
        let constant = query.word("salt", 0).wrapping_mul(65_537).wrapping_add(index);
        let work = Module::from_ptx(&PTX.replace("12345", &constant.to_string()))?.kernel("work")?;
        work.launch(Shape::new(1, 32), (1u64, &out))?;
        out.wait()?;
    }
    Ok(count.to_string())
}

/// Compiles the request's body as CUDA C++.
pub fn compile(source: Body) -> Result<String> {
    Module::from_cuda(&source.into_string()?)?;
    Ok("compiled".into())
}

/// `value`: a kernel prints `the kernel says VALUE`.
pub fn printf(query: &Query) -> Result<String> {
    kernel("say")?.launch(Shape::new(1, 1), (query.word("value", 0),))?;
    warpbox::synchronize()?;
    Ok("printed".into())
}
